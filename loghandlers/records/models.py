"""Find the fields of an object that has named ones. Fields that its `repr` hides are left out."""

import dataclasses
from collections import deque
from collections.abc import ItemsView, Mapping
from typing import Any


def fields_of(value: Any) -> Any:
    """Return the object's fields as a dict, or None if it has none. A pydantic model may give any value."""
    if hasattr(type(value), "model_dump") and hasattr(type(value), "__repr_args__"):
        return _without_hidden(value.model_dump(by_alias=False, warnings=False), value)
    return _shown_fields(value)


def _shown_fields(value: Any) -> dict[Any, Any] | None:
    kind = type(value)
    if hasattr(kind, "__repr_args__"):  # pydantic
        return dict(value.__repr_args__())
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(value) if field.repr]
    elif hasattr(kind, "__attrs_attrs__"):
        # A `repr` that is a function is how attrs masks a field.
        fields = ((field, getattr(value, field.name)) for field in kind.__attrs_attrs__ if field.repr)
        return {field.name: item if field.repr is True else field.repr(item) for field, item in fields}
    elif hasattr(kind, "__struct_fields__"):  # msgspec
        names = kind.__struct_fields__
    elif isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    elif isinstance(value, ItemsView):
        return dict(value)
    elif any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__):
        return dict(vars(value))
    else:
        return None
    return {name: getattr(value, name) for name in names}


def _without_hidden(dumped: Any, original: Any) -> Any:
    """Remove from the result of `model_dump`, which applies a model's masks, the fields with `repr=False`."""
    if getattr(type(original), "__pydantic_root_model__", False):
        return _without_hidden(dumped, original.root)
    if isinstance(dumped, dict) and isinstance(original, Mapping):
        return {key: _without_hidden(item, original.get(key)) for key, item in dumped.items()}
    if isinstance(dumped, tuple) and len(dumped) == len(getattr(original, "_fields", ())) > 0:
        dumped = dict(zip(original._fields, dumped, strict=True))  # a named tuple is dumped without names
    if isinstance(dumped, dict) and (shown := _shown_fields(original)) is not None:
        kept = (key for key in dumped if key in shown or not hasattr(original, str(key)))
        return {key: _without_hidden(dumped[key], shown.get(key)) for key in kept}
    if all(isinstance(items, list | tuple | deque) for items in (dumped, original)):
        originals = iter(original)
        return [_without_hidden(item, next(originals, None)) for item in dumped]
    return dumped
