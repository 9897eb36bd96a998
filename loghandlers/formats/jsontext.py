"""Encode plain data as strict JSON."""

import json
import math
import re
from typing import Any

import orjson


def dumps(value: Any) -> str:
    """Encode as one line. Non-finite numbers become strings, and lone surrogates backslash escapes."""
    try:
        text = orjson.dumps(value).decode()
        if "null" not in text:  # orjson also writes NaN as null
            return text
    except TypeError:
        pass
    return orjson.dumps(_fit_for_orjson(value)).decode()


def is_json_object(text: str | bytes) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def is_cut_object(line: str) -> bool:
    """Whether a line that lacks its line end is the start of a JSON object, and not all of it."""
    text = line.strip()
    try:
        json.JSONDecoder().raw_decode(text)
    except ValueError:
        return bool(re.match(r'\{\s*("|$)', text))
    except RecursionError:
        pass
    return False


def ends_lines_in_cr(start: str) -> bool:
    """Whether the first line of JSON lines ends in a bare CR."""
    return bool(re.match(r"\s*[^\r\n]*\}[ \t]*\r++(?!\n)", start))


def name_of_non_finite(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _fit_for_orjson(value: Any) -> Any:
    if isinstance(value, str):  # a subclass, such as a StrEnum, cannot be a key
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else name_of_non_finite(value)
    if isinstance(value, int):
        return value if value.bit_length() < 64 else orjson.Fragment(str(value))
    if isinstance(value, dict):
        return {_fit_for_orjson(key): _fit_for_orjson(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fit_for_orjson(item) for item in value]
    return value
