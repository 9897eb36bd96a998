"""The manual's code runs, and its links and option tables are true."""

import inspect
import os
import pydoc
import re
import shlex
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import loghandlers
from loghandlers.cli.main import main
from tests import audit, horovod

PROJECT = Path(__file__).resolve().parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
TUTORIAL = PROJECT / "docs" / "tutorial.md"
HANDLERS = [getattr(loghandlers, name) for name in loghandlers.__all__ if name.endswith("Handler")]


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


def commands_in(page):
    return re.findall(r"^(?:\$ )?loghandlers (\w+ .*)", page.read_text(encoding="utf-8"), re.M)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != TUTORIAL and (python_in(page) or commands_in(page))],
    ids=lambda page: page.name,
)
def test_a_page_works_as_written_in_an_empty_folder(page, tmp_path, monkeypatch, capsys):
    """Its code runs, and then its commands, but for those that never end."""
    (tmp_path / "page.py").write_text(python_in(page), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOROVOD_TIMELINE", "horovod.json")
    Path("horovod.json").write_bytes(horovod.timeline(horovod.workload(2)))
    for command in commands_in(page):
        arguments = shlex.split(os.path.expandvars(command))
        if arguments[0] == "demo":
            subprocess.run([sys.executable, "-m", "loghandlers", *arguments], capture_output=True, check=True)
        elif "--follow" not in arguments:
            assert main([*arguments, *["--once"] * (arguments[0] == "follow")]) == 0, capsys.readouterr().err


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    (tmp_path / "train.py").write_text(python_in(TUTORIAL))
    printed = []
    for command in re.findall(r"^\$ (.*)", TUTORIAL.read_text(), re.M):
        arguments = shlex.split(re.sub("^loghandlers", "python -m loghandlers", command))[1:]
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), command
        printed.append(done.stdout)
    assert "first: rank 1, killed in load at step 61. Ranks 0, 2-3 waited in barrier." in printed[1]
    assert re.search(r"^barrier +440 ", printed[-1], re.M)
    rows = [row for row in audit.csv_rows(tmp_path / "run/metrics.csv") if row["loss"]]
    for rank in "0123":
        assert [int(row["step"]) for row in rows if row["rank"] == rank] == [*range(1, 61), *range(51, 101)]
    assert list(loghandlers.read_curves(tmp_path / "run")["step"]) == [*range(1, 101)]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def options_of(handler):
    parameters = inspect.signature(handler).parameters
    [shared] = typing.get_args(parameters["options"].annotation)
    return {*parameters, *shared.__annotations__} - {"options"}


@pytest.mark.parametrize("handler", HANDLERS)
def test_every_option_is_in_the_manual_and_in_help(handler):
    manual = (PROJECT / "docs" / "options.md").read_text(encoding="utf-8")
    assert [name for name in options_of(handler) if not re.search(rf"[`(]{name}\b", manual)] == []
    listed = ", ".join(re.findall(r"^([\w, ]+): ", handler.__doc__, re.M)).split(", ")
    assert {*listed, *re.findall(r"`(mode)`", handler.__doc__)} == options_of(handler)
    assert "flush_interval: " in pydoc.render_doc(handler)


def signature_of(name):
    """As the reference has it: with no annotations."""
    signature = inspect.signature(pydoc.locate(f"loghandlers.{name}"))
    public = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(public))


def test_the_reference_has_every_public_name_with_its_signature():
    reference = (PROJECT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", reference, re.M))
    adapters = [name for name in listed if name.startswith("integrations.")]
    assert sorted(listed.keys() - adapters) == sorted(loghandlers.__all__)
    assert len(adapters) == 2
    for name in loghandlers.__all__:
        assert listed[name] == signature_of(name)
