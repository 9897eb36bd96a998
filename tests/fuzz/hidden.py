"""Fuzz the parsers of a log's hidden files with atheris. Any bytes must give rows or LogFileError.

    python -m tests.fuzz.hidden spill|state -max_total_time=180 [libFuzzer's other flags]

The first byte of an input chooses the handler, and the rest is the file.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.fuzz.harness import fuzz, instrumented

with instrumented(__name__):
    import loghandlers
    from loghandlers.operations import check
    from tests import audit
    from tests.children import ROOT
from tests.faults.logs import Writer, held, paths_of

KINDS = "csv", "jsonl", "trace"


def read_and_write(kind, folder):
    """Readers raise nothing but LogFileError, and a writer keeps the old record and stores its own."""
    for read in loghandlers.read_events if kind == "trace" else loghandlers.read_rows, loghandlers.check:
        with contextlib.suppress(loghandlers.LogFileError):
            list(read(audit.path_of(kind, folder)))
    writer = Writer(kind, folder, "new").log().close()
    assert writer.stats.written + writer.stats.spilled >= 1
    assert not any("bug in loghandlers" in line for line in sys.stderr.getvalue().splitlines())
    assert "old" in audit.path_of(kind, folder).read_text(errors="replace")


def spill(choice, data):
    with tempfile.TemporaryDirectory() as name:
        kind, folder = KINDS[choice % 3], Path(name)
        Writer(kind, folder, "old").log().close()
        Path(paths_of(kind, folder).default_spills).mkdir()
        Path(paths_of(kind, folder).default_spills, ".1-00000000-1-000000001.rest").write_bytes(data)
        read_and_write(kind, folder)


def in_batches(name):
    def target(choice, data):
        with tempfile.TemporaryDirectory() as temporary:
            kind, folder = KINDS[choice % 3], Path(temporary)
            Writer(kind, folder, "old").log().close()
            with held(kind, folder):
                Writer(kind, folder, "spilled", lock_timeout=0).log().close()
            next(Path(paths_of(kind, folder).batches).glob(name)).write_bytes(data)
            read_and_write(kind, folder)

    target.__name__ = name.strip("*.-")
    return target


def state(choice, data):
    with tempfile.TemporaryDirectory() as name:
        kind, folder = KINDS[choice % 3], Path(name)
        Writer(kind, folder, "old").log(2).close()
        Path(paths_of(kind, folder).state).write_bytes(data)
        read_and_write(kind, folder)


def samples(pattern):
    """The files that a real writer leaves."""
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as name, contextlib.redirect_stderr(None):
            Writer(kind, name, "old").log(2).close()
            with held(kind, name):
                Writer(kind, name, "spilled", lock_timeout=0).log(2).close()
            yield next(Path(name).glob(pattern)).read_bytes()


SEEDS = {
    spill: [
        path.read_bytes() for path in sorted((ROOT / "tests/fixtures/format1/spill").glob(".*.spill/.*"))
    ],
    state: list(samples(".*.state")),
    **{in_batches(name): list(samples(f".*.batches/{name}")) for name in ("*.batch", "progress-*")},
}


if __name__ == "__main__":
    check._SECOND_LOOK_SECONDS = 0
    target = {target.__name__: target for target in SEEDS}[sys.argv.pop(1)]
    fuzz(target, SEEDS[target], max_length=700)
