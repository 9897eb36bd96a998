"""The manual's code runs, and its links and option tables are true."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import loghandlers
from loghandlers.handlers.options import FileOptions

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
