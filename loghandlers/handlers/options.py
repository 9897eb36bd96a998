"""The options that every handler has."""

import datetime as dt
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, TypeVar

from loghandlers.fs.permissions import Permissions
from loghandlers.handlers import validate
from loghandlers.handlers.template import Template
from loghandlers.store.options import Retention, StoreOptions
from loghandlers.store.policy import WHENS, Policy, by_time

StrPath = str | os.PathLike[str]
H = TypeVar("H", bound=type)

_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(s|seconds?|min|minutes?|h|hours?|d|days?|w|weeks?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


class StorageOptions(TypedDict, total=False):
    """
    flush_interval: above 0, write in batches this many seconds apart. They survive a kill too.
    fsync: sync each write, so that it survives a power loss.
    lock: "auto", "flock" or "soft".
    lock_timeout: seconds to wait for other processes before spilling.
    spill_directory: where records wait while the file cannot be written; by default beside it.
    inherit: carry the handler into spawned children.
    retention: delete the oldest rotated files past an age, such as "14d", or a total size, such as "5GB".
    exclude: keys to leave out: names, or patterns such as "*token".
    redact: regular expressions whose matches are masked in all text.
    """

    flush_interval: float
    fsync: bool
    lock: str
    lock_timeout: float
    spill_directory: StrPath | None
    inherit: bool
    retention: str | dt.timedelta | Iterable[str] | None
    exclude: Iterable[str] | None
    redact: Iterable[str | re.Pattern[str]] | str | None


class CommonOptions(StorageOptions, total=False):
    """
    context: facts to put in front of each row, such as ["time", "rank"].
    static_fields: constant values to add to each row.
    ranks: write on these ranks only.
    maxBytes: rotate before the file would pass this size, such as "10MB".
    backupCount: how many rotated files to keep; 0 keeps all.
    use_gzip: compress rotated files, in the background.
    chmod, umask, owner: the mode, and the [user, group], of new files.
    lock_file_directory: where the lock is; by default beside the file.
    mode: only "a".
    """

    mode: str
    maxBytes: int | str | None
    backupCount: int
    use_gzip: bool
    chmod: int | str | None
    owner: Sequence[str | int] | str | None
    umask: int | str | None
    lock_file_directory: StrPath | None
    context: Sequence[str] | None
    static_fields: Mapping[str, Any] | None
    ranks: Iterable[int] | None


class FileOptions(CommonOptions, total=False):
    """
    when, interval, utc, atTime: rotate by time, as TimedRotatingFileHandler does.
    """

    when: str | None
    interval: float
    utc: bool
    atTime: dt.time | str | None


def lists_options(shared: type) -> Callable[[H], H]:
    """Add the shared options to a handler's docstring, for `help`."""

    def extend(handler: H) -> H:
        groups: list[type] = [FileOptions, CommonOptions, StorageOptions]
        texts = [
            inspect.cleandoc(owner.__doc__ or "") for owner in [handler, *groups[groups.index(shared) :]]
        ]
        handler.__doc__ = "\n".join(texts)
        return handler

    return extend


def refuse_unknown(handler: type, options: Mapping[str, Any], shared: type) -> None:
    for name in options.keys() - shared.__annotations__.keys():
        import difflib

        own = [p.name for p in inspect.signature(handler).parameters.values() if p.default is not p.empty]
        known = sorted({*own, *shared.__annotations__.keys()})
        if shared is CommonOptions and name in FileOptions.__annotations__:
            remedy = "it rotates by `max_age`, `maxBytes` and the hour"
        elif name in ("level", "formatter", "filters"):
            remedy = "call setLevel, setFormatter or addFilter on the handler"
        elif near := difflib.get_close_matches(name, known, 1):
            remedy = f"did you mean {near[0]!r}?"
        else:
            remedy = f"its options are {', '.join(known)}"
        raise TypeError(f"{handler.__name__} has no option {name!r}; {remedy}")


def store_options(options: Mapping[str, Any]) -> StoreOptions:
    get = options.get
    validate.append_mode(get("mode", "a"))
    permissions = _permissions(options)
    max_bytes = validate.size("maxBytes", get("maxBytes", 0))
    policy = _time_policy(options)
    return StoreOptions(
        lock=validate.one_of("lock", get("lock", "auto"), ("auto", "flock", "soft")),
        lock_timeout=validate.seconds("lock_timeout", get("lock_timeout", 5.0)),
        permissions=permissions,
        fsync=validate.flag("fsync", get("fsync", False)),
        flush_interval=validate.seconds("flush_interval", get("flush_interval", 0)),
        policy=replace(policy or Policy(), max_bytes=max_bytes) if max_bytes else policy,
        backups=validate.count("backupCount", get("backupCount") or 0),
        retention=_retention(get("retention")),
        use_gzip=validate.flag("use_gzip", get("use_gzip", False)),
        lock_folder=_folder("lock_file_directory", get("lock_file_directory"), permissions),
        spill_folder=_folder("spill_directory", get("spill_directory"), permissions),
    )


def ranks(value: object) -> frozenset[int] | None:
    if value in (None, "all", ""):
        return None
    return frozenset(validate.many("ranks", value, validate.count))


def _permissions(options: Mapping[str, Any]) -> Permissions:
    mode = validate.file_mode("chmod", options.get("chmod"))
    mask = validate.file_mode("umask", options.get("umask"))
    if mode is None and mask is not None:
        mode = 0o666 & ~mask
    if mode is not None and mode & 0o600 != 0o600:
        raise ValueError(
            f"chmod or umask gives the mode {mode:#o}; let the owner read and write, as in 0o640"
        )
    return Permissions(mode, validate.owner("owner", options.get("owner")))


def _retention(value: object) -> Retention | None:
    """Read an age, a size, or both. A bare number could be either, or a count."""
    if isinstance(value, dt.timedelta):
        value = f"{value.total_seconds():f}s"
    elif isinstance(value, int | float):
        value = str(value)
    limits = {}
    for text in validate.many("retention", value, lambda name, item: str(item)):
        if match := _AGE.fullmatch(text):
            limits["seconds"] = float(match[1]) * _SECONDS[match[2][0]]
        elif text[-1:] in "bB":
            limits["size"] = validate.size("retention", text)
        else:
            raise ValueError(
                f'retention={value!r} must be an age, such as "14d" or "12h", or a size, such as "5GB"; '
                "`backupCount` keeps a number of files"
            )
    if 0 in limits.values():
        raise ValueError(f"retention={value!r} would delete every rotated file; leave it out to keep all")
    return Retention(**limits) if limits else None


def _time_policy(options: Mapping[str, Any]) -> Policy | None:
    when, interval = options.get("when"), options.get("interval", 1)
    utc = validate.flag("utc", options.get("utc", False))
    at = validate.time_of_day("atTime", options.get("atTime"))
    if when is None:
        for name, stated in ("interval", interval not in (1, "1")), ("utc", utc), ("atTime", at is not None):
            if stated:
                raise ValueError(f'{name} does nothing without `when`; add one such as when="midnight"')
        return None
    when = validate.one_of("when", validate.text("when", when).upper(), WHENS)
    if len(when) > 1:
        interval = validate.count("interval", interval, least=1)
    elif not (interval := validate.seconds("interval", interval)):
        raise ValueError("interval must be above 0; leave out `when` not to rotate by time")
    return by_time(when, interval, utc, at)


def _folder(name: str, value: object, permissions: Permissions) -> str | None:
    if value is None:
        return None
    template = Template.for_path(name, value)
    if not template.is_fixed:
        raise ValueError(f"{name} takes no placeholders, since writers share it; name one folder")
    return validate.folder(name, os.path.abspath(template.fixed_start), permissions)
