"""Name runs by the settings that tell them apart."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_LONGEST_VALUE = 30
_OWN_NAME = re.compile(
    r"(.*[./])?((out(put)?|log(ging)?|save|checkpoint|ckpt|work|run|exp(eriment)?|trial)_?(dir|path|name|id)"
    r"|out(put)?|run|trial|name|id)",
    re.IGNORECASE,
)


def is_own_name(name: str) -> bool:
    """Whether a setting only says what a run is called, or where it is stored."""
    return bool(_OWN_NAME.fullmatch(name))


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """List the settings that differ between runs. A run that has none yet is ignored."""
    names = dict.fromkeys(name for own in settings for name in own)
    return [name for name in names if len({value_text(own.get(name)) for own in settings if own}) > 1]


def labels_by_settings(settings: Sequence[Mapping[str, Any]], first: Sequence[str] = ()) -> list[str]:
    """Describe each run by as few short settings as tell the runs apart, as far as any do."""
    labels = [""] * len(settings)
    preferred = set(first)
    for name in sorted(differing(settings), key=lambda n: (n not in preferred, is_own_name(n), n == "seed")):
        texts = [pairs_text({name: own.get(name)}) for own in settings]
        longer = [", ".join(filter(None, pair)) for pair in zip(labels, texts, strict=True)]
        is_short = name in preferred or max(map(len, texts)) <= len(name) + 1 + _LONGEST_VALUE
        if len(set(longer)) > len(set(labels)) and is_short:
            labels = longer
    return labels


def pairs_text(settings: Mapping[Any, Any]) -> str:
    """Write settings as `lr=0.1, rank 2`. A name that is None, `run` or `file` is left out."""
    prefixes = {None: "", "run": "", "file": "", "rank": "rank "}
    pairs = ((name, value) for name, value in settings.items() if value is not None)
    return ", ".join(prefixes.get(name, f"{name}=") + value_text(value) for name, value in pairs)


def value_text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
