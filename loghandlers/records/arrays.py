"""Convert arrays and tensors. They are known by their methods, so that no array library is imported."""

import math
import re
import sys
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import orjson

from loghandlers.errors import MAX_ARRAY_ELEMENTS

_SIGNIFICANT_BITS = {"float32": 24, "float": 24, "float16": 11, "halffloat": 11, "bfloat16": 8}


class NotConverted(Exception):
    """A value is not converted, on purpose. The text says what to log in its place."""


def is_array(value: object) -> bool:
    return (hasattr(value, "shape") and hasattr(value, "dtype")) or _is_arrow(value)


def may_hold_structures(array: Any) -> bool:
    return _is_arrow(array) or getattr(array.dtype, "kind", "") == "O"


def summary_if_large(array: Any) -> str | None:
    """Return the shape and type of an array that has too many elements to write."""
    if hasattr(array, "shape"):
        shape, dtype = array.shape, array.dtype
    else:
        shape, dtype = () if hasattr(array, "as_py") else (len(array),), array.type
    if math.prod(shape) <= MAX_ARRAY_ELEMENTS:
        return None
    return f"{type(array).__name__}(shape={tuple(shape)}, dtype={dtype})"


def elements_of(array: Any) -> Any:
    """Return the array as Python's own values: a nested list, or one number."""
    if not hasattr(array, "shape"):  # Arrow's
        values, dtype = array.as_py() if hasattr(array, "as_py") else array.to_pylist(), array.type
    elif hasattr(array, "to_list") and not hasattr(array, "tolist"):  # a polars Series
        values, dtype = array.to_list(), array.dtype
    else:
        values, dtype = _values(_dense(_local(array))), array.dtype
    shorten = _shortener(dtype if isinstance(dtype, Hashable) else str(dtype))
    return _shortened(values, shorten) if shorten else values


@lru_cache(maxsize=256)
def number_reader(kind: type) -> Callable[[Any], int | float | None] | None:
    """Return a fast way to read a NumPy scalar or a PyTorch tensor, which gives None unless it is one number.

    It goes by the exact type, since a subclass such as DTensor needs more care.
    """
    name = f"{kind.__module__}.{kind.__name__}"
    if name in ("torch.Tensor", "torch.nn.parameter.Parameter"):
        return _number_in_tensor
    if re.fullmatch(r"numpy\.u?int\d+", name):
        return int
    if name == "numpy.float16":
        return lambda value: _shortest(float(value), _SIGNIFICANT_BITS["float16"])
    if name == "numpy.float32":
        return _shortener(kind)
    return float if name == "numpy.float64" else None


def _number_in_tensor(tensor: Any) -> int | float | None:
    try:
        number = tensor.item()
    except Exception:  # it has more elements than one, or no data
        return None
    if type(number) is float:
        return shorten(number) if (shorten := _shortener(tensor.dtype)) else number
    return number if isinstance(number, int) else None


def _is_arrow(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "type") and (hasattr(kind, "as_py") or hasattr(kind, "to_pylist"))


def _local(array: Any) -> Any:
    """Return this rank's copy of a distributed tensor. Gathering one is a collective, which could hang."""
    if not hasattr(array, "placements"):
        return array
    if all(placement.is_replicate() for placement in array.placements):
        return array.to_local()
    raise NotConverted("other ranks hold parts of it; log its `to_local()`, or `full_tensor()` on every rank")


def _dense(array: Any) -> Any:
    if hasattr(array, "to_dense") and "sparse" in str(getattr(array, "layout", "")):
        return array.to_dense()
    return array.todense() if hasattr(array, "todense") else array


def _values(array: Any) -> Any:
    shape = tuple(array.shape)
    if not hasattr(array, "tolist"):
        array = array.numpy()
    kind = getattr(array.dtype, "kind", "") if hasattr(array, "astype") else ""
    if kind == "M":
        array = array.astype(str)  # else nanoseconds become ints
    elif kind == "m":
        array = array / array.dtype.type(1, "s")
    if math.prod(shape) != 1:
        return array.tolist()
    if hasattr(array, "filled") and array.mask.all():  # NumPy's masked arrays
        return None
    value = array.item()
    return float(value) if hasattr(value, "dtype") and not shape else value  # a long double stays one


@lru_cache(maxsize=64, typed=True)
def _shortener(dtype: object) -> Callable[[float], float] | None:
    """Return what shortens the floats of a type narrower than Python's, by its name in any library."""
    names = re.findall(r"\b(?:\w*float\d*|double)\b", str(dtype).lower())
    bits = _SIGNIFICANT_BITS.get(names[0]) if len(set(names)) == 1 else None
    if bits != _SIGNIFICANT_BITS["float32"] or "numpy" not in sys.modules:
        return partial(_shortest, bits=bits) if bits else None
    float32 = sys.modules["numpy"].float32

    def by_orjson(value: float) -> float:
        """Find the digits of `_shortest` in a fraction of its time. orjson writes NaN as null."""
        text = orjson.dumps(float32(value), option=orjson.OPT_SERIALIZE_NUMPY)
        return float(value if text == b"null" else text)

    return by_orjson


def _shortened(value: Any, shorten: Callable[[float], float]) -> Any:
    if type(value) is list:
        return [_shortened(item, shorten) for item in value]
    return shorten(value) if type(value) is float else value


def _shortest(value: float, bits: int) -> float:
    """Return the float with the fewest digits that reads back as the same float of `bits` bits."""
    if not abs(value) < 1e39 or (value.is_integer() and abs(value) <= 2**24):
        return value  # a count stays exact: 4100 would also read back as the bfloat16 4096
    return _shortest_by_trial(value, bits)


@lru_cache(maxsize=4096)  # floats of 16 bits are few, so a curve repeats them
def _shortest_by_trial(value: float, bits: int) -> float:
    for digits in range((bits - 1) * 3 // 10, 10):
        shorter = float(f"{value:.{digits}g}")
        fraction, exponent = math.frexp(shorter)
        if math.ldexp(round(math.ldexp(fraction, bits)), exponent - bits) == value:
            return shorter
    return value
