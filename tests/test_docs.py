"""The manual's code runs, and its links and option tables are true."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import loghandlers
from loghandlers.cli.main import main
from loghandlers.handlers.options import FileOptions
from tests import horovod
from tests.row_logs import write_rows

PROJECT = Path(__file__).resolve().parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_the_code_of_a_page_runs_in_an_empty_folder(page, tmp_path):
    (tmp_path / "page.py").write_text(python_in(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_option_is_in_the_manual():
    handlers = [getattr(loghandlers, name) for name in loghandlers.__all__ if name.endswith("Handler")]
    own = {name for handler in handlers for name in inspect.signature(handler).parameters} - {"options"}
    manual = (PROJECT / "docs" / "options.md").read_text(encoding="utf-8")
    assert [
        name for name in [*own, *FileOptions.__annotations__] if not re.search(rf"[`(]{name}\b", manual)
    ] == []


def test_the_examples_of_the_commands_run(tmp_path, monkeypatch, capsys):
    """All but those that never end."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOROVOD_TIMELINE", "horovod.json")
    subprocess.run([sys.executable, "-m", "loghandlers", "demo", "run"], capture_output=True, check=True)
    trace = horovod.timeline(horovod.workload(2))
    for name in "horovod.json", "profiles/a.json":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(trace)
    for name in "log/jobs.1.tab", "results/a.csv", "run/metrics.0.csv":
        write_rows(name, [{"return_code": 0, "time": 1, "loss": 0.5, "lr": 0.1}])
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = re.findall(r"^(?:\$ )?loghandlers (\w+ .*)", manual, re.M)
    assert len(commands) > 10
    for command in commands:
        arguments = shlex.split(os.path.expandvars(command))
        if "--follow" not in arguments:
            assert main([*arguments, *["--once"] * (arguments[0] == "follow")]) == 0, capsys.readouterr().err
