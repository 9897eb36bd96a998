from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files into a fresh current folder. A space in a file's text stands for a line end."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in ({"m.csv": files} if isinstance(files, str) else files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text.replace(" ", "\n") + "\n")

    return write
