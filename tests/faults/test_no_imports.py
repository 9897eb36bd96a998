"""A fork or a signal during an import hangs the child or loses the record, so a write imports nothing."""

from tests.children import run_program

EXISTING = {
    "utf16.csv": "a;b\r\n1,5;é\r\n".encode("utf-16"),
    "big-endian.csv": "\ufeffa,b\n".encode("utf-16-be"),
    "utf8.csv": "a,b\n1,é\n".encode(),
    "excel.csv": "\ufeffsep=;\na;b\n€;é".encode(),
    "bom.csv": b"\xef\xbb\xbfa,b\n1,2\n",
}

PROGRAM = """
import sys
import loghandlers
import dataclasses, datetime, decimal, enum, logging, os, pathlib, uuid
from pythonjsonlogger.json import JsonFormatter
from loghandlers.store.backlog.own import OwnBatches

@dataclasses.dataclass
class Point:
    x: int = 1

class Color(enum.Enum):
    RED = 1

class Broken:
    def __str__(self):
        raise ValueError

    __repr__ = __str__

VALUES = {
    "text": "é\\n😀", "surrogate": "\\ud800", "nan": float("nan"), "nested": {"a": [1, {2}]},
    "bytes": b"\\xff",
    "date": datetime.datetime.now(datetime.UTC), "path": pathlib.Path("a"), "decimal": decimal.Decimal(1),
    "uuid": uuid.UUID(int=1), "point": Point(), "color": Color.RED, "broken": Broken(), "huge": 10**30,
}

logger = logging.getLogger("test")
logger.setLevel(logging.INFO)
context = ["time", "level", "logger", "message", "host", "pid", "thread", "rank", "job"]
for folder, options in enumerate([
    {},
    {"maxBytes": 300, "use_gzip": True, "lock": "soft", "context": context, "chmod": 0o640},
    {"maxBytes": 300, "use_gzip": True, "backupCount": 2, "fsync": True, "spill_directory": "spills"},
    {"flush_interval": 0.001, "formatter": JsonFormatter()},
    {"formatter": logging.Formatter("%(asctime)s %(message)s")},
]):
    formatter = options.pop("formatter", None)
    for handler in (
        loghandlers.CSVRowHandler(f"{folder}/{{rank}}.csv", formats={"n": "human"}, when="W0", **options),
        loghandlers.JSONLinesHandler(f"{folder}/log.jsonl", **options),
        loghandlers.TraceEventHandler(f"{folder}/log.json", counters=["n"], **options),
        loghandlers.RotatingTimelineHandler(f"{folder}/log", **options),
    ):
        handler.setFormatter(formatter)
        logger.addHandler(handler)
for name in sys.argv[1:]:
    logger.addHandler(loghandlers.CSVRowHandler(name))
logger.addHandler(loghandlers.CSVRowHandler("latin.csv", encoding="latin-1"))
logger.addHandler(loghandlers.JSONLinesHandler("wide.jsonl", encoding="utf-16"))
logger.addHandler(loghandlers.JSONLinesHandler("japanese.jsonl", encoding="shift_jis"))
log = loghandlers.getLogger("test").bind(bound=1)

class Spy:
    def find_spec(self, name, *_):
        frame = sys._getframe()
        while "/loghandlers/" not in frame.f_code.co_filename and frame.f_back:
            frame = frame.f_back
        print(name, "from", frame.f_code.co_filename, frame.f_lineno)

def disk_full(*_):
    raise OSError(28, "No space left on device")

sys.meta_path.insert(0, Spy())
logger.info("first é", extra={"n": 0})
log.info(extra=VALUES)
with log.span("span", n=1):
    try:
        é = {"é": 1}["é"] + logging.Loger  # carets under wide characters, and a suggestion
    except AttributeError as error:
        logger.exception("failed", extra={"n": 2, "error": error}, stack_info=True)
real = os.pwrite, OwnBatches.append
for owner, name in (os, "pwrite"), (OwnBatches, "append"):
    setattr(owner, name, disk_full)
    log.info(extra={"n": 3, name: 1})
os.pwrite, OwnBatches.append = real
log.info(extra={"n": 4})
logging.shutdown()
print("written", min(handler.stats.written for handler in logger.handlers) >= 6, flush=True)
os._exit(0)
"""


def test_no_write_imports_a_module(tmp_path):
    for name, content in EXISTING.items():
        (tmp_path / name).write_bytes(content)
    assert run_program(tmp_path, PROGRAM, *EXISTING).stdout == "written True\n"
