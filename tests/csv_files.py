"""CSV files in memory, written as the store would write them, and the forms that people save them in."""

import io

from loghandlers.formats.base import KnownTail
from loghandlers.formats.csv import CSVFormat, CSVReader
from loghandlers.fs.streams import Content
from loghandlers.report import Reporter


def content(data):
    return Content(len(data), lambda length, offset: data[offset : offset + length])


def inspect(data, known=None, coming=(), **settings):
    return CSVFormat(Reporter(), **settings).inspect(content(data), known or KnownTail(), coming)


def append(data, *rows, **settings):
    """`data` after a new process has written `rows` to it."""
    layout, keep, patch = inspect(data, coming=rows, **settings)
    data = data[:keep] + patch
    for row in rows:
        if layout.encode(row) is None:
            layout, chunks = layout.rewrite([row], content(data))
            data = b"".join(chunks)
        data += layout.encode(row)
    return data


def read(data, **settings):
    return list(CSVReader(io.BytesIO(data), **settings))


CLEAN_ROWS = [{"step": "1", "note": "café"}, {"step": "2", "note": "b"}]
NEW_ROW = {"note": "é", "step": 3, "lr": 0.5}

# A file that holds CLEAN_ROWS, and the same file after NEW_ROW.
_SAVED = {
    "clean": ("step,note\n1,café\n2,b\n", "step,note,lr\n1,café,\n2,b,\n3,é,0.5\n"),
    "crlf": ("step,note\r\n1,café\r\n2,b\r\n", "step,note,lr\r\n1,café,\r\n2,b,\r\n3,é,0.5\r\n"),
    "cr": ("step,note\r1,café\r2,b\r", "step,note,lr\r1,café,\r2,b,\r3,é,0.5\r"),
    "mixed line ends": ("step,note\r\n1,café\r\n2,b\n", "step,note,lr\r\n1,café,\r\n2,b,\n3,é,0.5\r\n"),
    "semicolons": ("step;note\n1;café\n2;b\n", "step;note;lr\n1;café;\n2;b;\n3;é;0.5\n"),
    "tabs": ("step\tnote\n1\tcafé\n2\tb\n", "step\tnote\tlr\n1\tcafé\t\n2\tb\t\n3\té\t0.5\n"),
    "sep line": ("sep=:\nstep:note\n1:café\n2:b\n", "sep=:\nstep:note:lr\n1:café:\n2:b:\n3:é:0.5\n"),
    "spaces": (' step , "note"\n1,café\n2,b\n', ' step , "note",lr\n1,café,\n2,b,\n3,é,0.5\n'),
    "spaced cells": ("step, note\n1, café\n2, b\n", "step, note,lr\n1, café,\n2, b,\n3,é,0.5\n"),
    "reordered": ("note,step\ncafé,1\nb,2\n", "note,step,lr\ncafé,1,\nb,2,\né,3,0.5\n"),
    "blank rows": ("\nstep,note\n1,café\n\n,\n2,b\n", "\nstep,note,lr\n1,café,\n\n,,\n2,b,\n3,é,0.5\n"),
    "title": ("Run 3\n\nstep,note\n1,café\n2,b\n", "Run 3\n\nstep,note,lr\n1,café,\n2,b,\n3,é,0.5\n"),
    "padded title": ("Run;\n;\nstep;note\n1;café\n2;b\n", "Run;\n;\nstep;note;lr\n1;café;\n2;b;\n3;é;0.5\n"),
    "title with a comma": (
        "Run 3, May\nstep;note\n1;café\n2;b\n",
        "Run 3, May\nstep;note;lr\n1;café;\n2;b;\n3;é;0.5\n",
    ),
    "spare columns": ("step,note,,\n1,café,,\n2,b,,\n", "step,note,,,lr\n1,café,,,\n2,b,,,\n3,é,,,0.5\n"),
    "all quoted": (
        '"step","note"\n"1","café"\n"2","b"\n',
        '"step","note",lr\n"1","café",\n"2","b",\n3,é,0.5\n',
    ),
    "no final newline": ("step,note\n1,café\n2,b", "step,note,lr\n1,café,\n2,b,\n3,é,0.5\n"),
}
SAVED = {
    f"{name}, {encoding}": tuple((mark + text).encode(encoding.removesuffix(" marked")) for text in texts)
    for name, texts in _SAVED.items()
    for encoding, mark in [
        ("utf-8", ""),
        ("utf-8 marked", "\ufeff"),
        ("utf-16-le marked", "\ufeff"),
        ("utf-16-be marked", "\ufeff"),
    ]
}

_PIECES = [*"ab1 ,;\t|\"'=+-@.\n\r\\%\0é€\ufeff\u2028", "\r\n", "sep=", "0,5", "1.5", "nan", "-1", '{"']


def random_text(rng):
    return "".join(rng.choices(_PIECES, k=rng.choice([0, 1, 1, 2, 3, 6])))


def random_cell(rng):
    return rng.choice(
        [
            random_text(rng),
            random_text(rng),
            rng.randint(-999, 999),
            rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20),
            rng.choice([None, True, False, float("nan"), float("-inf"), ("-2.5K",), ["1,234"]]),
        ]
    )


def as_read(cell, missing=""):
    if isinstance(cell, (tuple, list)):
        return cell[0]
    return missing if cell is None else str(cell)
