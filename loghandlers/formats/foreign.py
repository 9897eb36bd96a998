"""Recognise a file that is no table, so that nothing is appended to it or cut from it."""

import json
import re

_SIGNATURES = {
    b"PK\x03\x04": "a workbook or a zip archive, such as a checkpoint",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "compressed",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "a NumPy array",
    **{bytes([0x80, protocol]): "a pickle" for protocol in range(2, 6)},
}
_CONTROL = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f]")  # except the codes that terminal output has
_ZEROS = re.compile("\\A\0+|\0{16,}|\0+\\Z")  # as a power loss or a truncation leaves them


def kind_by_signature(start: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


def is_binary(start: str) -> bool:
    return len(_CONTROL.findall(_ZEROS.sub("", start), 0, 256)) >= 3


def is_json_document(start: str, is_all: bool) -> bool:
    """Whether a file that starts so is one array, or one object of several lines. It may be unclosed."""
    text = start.strip()
    if not (text.startswith("[") or (text.startswith("{") and re.search("[\r\n]", text))):
        return False
    try:
        return json.JSONDecoder().raw_decode(text)[1] == len(text)
    except json.JSONDecodeError as error:
        if is_all:
            return error.pos == len(text)
        return error.pos > len(text) - 16 or error.msg.startswith("Unterminated")  # where the sample stops
    except (RecursionError, ValueError):
        return True
