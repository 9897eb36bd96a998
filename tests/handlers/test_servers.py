"""The recipes of docs/servers.md, as they are written there, under the real servers."""

import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import loghandlers
from tests import audit
from tests.children import PATIENCE, ROOT, wait_until
from tests.examples.running import needs, started
from tests.records.test_secrets import SECRET, stored

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs" / "servers.md").read_text(encoding="utf-8")
RECIPES = "\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M))
REQUESTS = 40

DJANGO = """
    import logging
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path

    def pay(request, order):
        loghandlers.getLogger("shop").info("paid", order=order)
        logging.getLogger("library").info("sent %s", order)
        return HttpResponse("paid")

    urlpatterns = [path("pay/<order>", pay), path("fail", lambda request: 1 / 0)]
    required = {"ROOT_URLCONF": "shop", "SECRET_KEY": "a", "ALLOWED_HOSTS": ["shop"]}
    settings.configure(LOGGING=LOGGING, MIDDLEWARE=["shop.request_ids"], **required)
    app = get_wsgi_application()
"""

FASTAPI = """
    import asyncio, logging
    from fastapi import FastAPI

    app = FastAPI()
    app.add_middleware(RequestIds)

    @app.get("/pay/{order}")
    async def pay(order: str):
        loghandlers.getLogger("shop").info("paid", order=order)
        await asyncio.sleep(0.005)
        await asyncio.to_thread(logging.getLogger("library").info, "sent %s", order)
        return "paid"

    @app.get("/fail")
    def fail():
        return 1 / 0
"""

CELERY = f"""
    import logging.config
    from celery import Celery, signals

    app = Celery("shop", broker="memory://")
    app.conf.broker_transport_options = {{"polling_interval": 0.01}}
    app.conf.worker_prefetch_multiplier = 0

    @signals.setup_logging.connect
    def configure(**_):
        logging.config.dictConfig(LOGGING)

    @app.task
    def pay(order, card, pin):
        loghandlers.getLogger("shop").info("paid", order=order)
        return card if order else 1 / 0

    for order in range({REQUESTS}):
        pay.delay(order, {SECRET!r}, pin={SECRET!r})
    app.worker_main(["worker", "--concurrency=2", "--without-mingle", "--without-gossip"])
"""


@pytest.fixture
def folder(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # another user cannot enter `tmp_path`
        os.chmod(name, 0o755)
        monkeypatch.chdir(name)
        yield Path(name)


def write_app(folder, source):
    (folder / "shop.py").write_text(RECIPES + textwrap.dedent(source))


def get(path):
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect("app.sock")
        connection.sendall(f"GET {path}?token={SECRET} HTTP/1.0\r\nHost: shop\r\n\r\n".encode())
        with connection.makefile("rb") as response:
            return response.read()
    return b""


def serve_and_audit(folder, *command):
    """Each request's own line and its library's share an id that no other has. Return all lines."""
    with started(folder, *command, HOME=str(folder)):
        wait_until(lambda: b" 500 " in get("/fail"))
        with ThreadPoolExecutor(4) as pool:
            assert all(b"paid" in answer for answer in pool.map(get, (f"/pay/{n}" for n in range(REQUESTS))))
    rows = audit.json_rows(folder / "logs/app.jsonl")
    paid = sorted((row["order"], row["request_id"]) for row in rows if row["logger"] == "shop")
    sent = sorted((row["message"][5:], row["request_id"]) for row in rows if row["logger"] == "library")
    assert (paid == sent, len(paid), len({id for _, id in paid})) == (True, REQUESTS, REQUESTS)
    assert any("ZeroDivisionError" in row.get("exc_info", "") for row in rows)
    assert SECRET not in stored(folder / "logs")
    assert "loghandlers:" not in (folder / "stderr").read_text()
    return rows


@needs("django")
@needs("gunicorn")
def test_django_under_gunicorn(folder):
    write_app(folder, DJANGO)
    options = ["--workers=2", "--threads=2", "--preload", "--bind=unix:app.sock"]
    rows = serve_and_audit(folder, "gunicorn", *options, "shop:app")
    assert {row["request"] for row in rows if "request" in row} == {"<WSGIRequest: GET '/fail?***'>"}


@needs("fastapi")
@needs("uvicorn")
def test_fastapi_under_uvicorn(folder):
    write_app(folder, FASTAPI)
    exec(RECIPES, recipes := {})
    (folder / "logging.json").write_text(json.dumps(recipes["LOGGING"]))
    options = ["--workers=2", "--uds=app.sock", "--log-config=logging.json"]
    rows = serve_and_audit(folder, "uvicorn", *options, "shop:app")
    assert sum("/pay/" in row["message"] and "request_id" in row for row in rows) == REQUESTS


@needs("celery")
def test_celerys_records_hold_no_argument_or_result(folder):
    def outcomes():
        rows = loghandlers.read_rows(folder / "logs") if (folder / "logs/app.jsonl").exists() else ()
        return sum(row["logger"] == "celery.app.trace" for row in rows)

    write_app(folder, CELERY)
    with started(folder, sys.executable, "shop.py") as worker:
        wait_until(lambda: outcomes() == REQUESTS)
        os.killpg(worker.pid, signal.SIGKILL)  # a warm shutdown takes seconds
        worker.wait(PATIENCE)
    rows = audit.json_rows(folder / "logs/app.jsonl")
    assert sorted(row["order"] for row in rows if row["logger"] == "shop") == [*range(REQUESTS)]
    assert len({row["data"]["id"] for row in rows if row["logger"] == "celery.app.trace"}) == REQUESTS
    assert SECRET not in stored(folder / "logs")


@needs("gunicorn")
@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can drop privileges")
def test_workers_write_and_rotate_what_a_root_master_has_begun(folder):
    source = """
        LOGGING["handlers"]["file"] |= {"owner": "65534:65534", "maxBytes": 2000}
        logconfig_dict = {**LOGGING, "loggers": {"gunicorn.access": {"propagate": True}}}
        logconfig_dict["loggers"]["gunicorn.error"] = {"propagate": True}
        access_log_format = "%(r)s %({Host}i)s %({Missing}i)s"

        def app(environ, start_response):
            start_response("200 OK", [])
            return [b"paid"]
    """
    write_app(folder, source)
    options = ["--config=shop.py", "--preload", "--user=65534", "--group=65534", "--bind=unix:app.sock"]
    with started(folder, "gunicorn", *options, "shop:app", HOME=str(folder)):
        wait_until(lambda: b"paid" in get("/first"))
        assert all(b"paid" in get(f"/{n}") for n in range(REQUESTS))
    shipped = list(folder.glob("logs/app*.jsonl"))
    messages = [row["message"] for file in shipped for row in audit.json_rows(file)]
    assert all(messages.count(f"GET /{n}?*** HTTP/1.0 shop -") == 1 for n in range(REQUESTS))
    assert len(shipped) > 2
    assert {path.stat().st_uid for path in folder.glob("logs/*")} == {65534}
    assert "loghandlers:" not in (folder / "stderr").read_text()


@pytest.mark.skipif(not shutil.which("logrotate"), reason="logrotate is not installed")
def test_logrotate_loses_nothing_while_a_program_logs(folder):
    [stanza] = re.findall(r"^```text\n(.*?)^```", PAGE, re.S | re.M)
    (folder / "stanza").write_text(stanza.replace("/srv/shop", str(folder)))
    handler, done = loghandlers.JSONLinesHandler(folder / "logs/app.jsonl"), threading.Event()
    for path, mode in (folder / "stanza", 0o644), (folder / "logs", 0o755):  # logrotate insists
        path.chmod(mode)

    def write():
        log, count = audit.logger_for(handler), 0
        while not done.wait(0.0002):
            log.info("", extra={"writer": 0, "n": count})
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(write)
        try:
            for _ in range(5):
                wait_until(lambda target=handler.stats.written + 20: handler.stats.written > target)
                subprocess.run(["logrotate", "--force", "--state=state", "stanza"], check=True)
        finally:
            done.set()
    handler.close()
    assert gzip.decompress((folder / "logs/app.jsonl.5.gz").read_bytes())
    files = [*sorted(folder.glob("logs/app.jsonl.*"), reverse=True), *folder.glob("logs/app.jsonl")]
    audit.assert_exactly_once([row for file in files for row in audit.json_rows(file)], {0: written.result()})
