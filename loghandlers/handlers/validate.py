"""Checks of single options. Each returns a plain value, or raises and names the option and the remedy.

Each also takes its value as text, since that is all that an environment variable can give.
"""

import codecs
import datetime as dt
import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, TypeVar

from loghandlers.fs.permissions import Permissions

T = TypeVar("T")

_FLAGS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
# Usual modes and masks that are valid, but mean something else, if their digits are read as a decimal number.
_MEANT_AS_OCTAL = {"chmod": (400, 440, 444), "umask": (22, 26, 27, 37, 66, 67, 77, 117, 137, 177)}
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_FOLDER_TRIES = 3  # GlusterFS may show a folder that another host is making, and then drop it.


def _wrong_type(name: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {value!r}")


def _parsed(value: object, parse: Callable[[str], object]) -> object:
    """Parse text. Any other value, and a text that does not parse, stays as it is."""
    try:
        return parse(value) if isinstance(value, str) else value
    except (ValueError, KeyError):
        return value


def flag(name: str, value: object) -> bool:
    value = _parsed(value, lambda text: _FLAGS[text.strip().lower()])
    if type(value) not in (bool, int) or value not in (0, 1):
        raise _wrong_type(name, value, "True or False")
    return bool(value)


def count(name: str, value: object, least: int = 0) -> int:
    value = _parsed(value, float)
    if isinstance(value, float) and value.is_integer():  # 1e6
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool):
        raise _wrong_type(name, value, "a whole number")
    if value < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")
    return value


def size(name: str, value: object) -> int:
    """Check a number of bytes. In text it may have a unit: kB, MB, GB and TB, or KiB, MiB, GiB and TiB."""
    if isinstance(value, str) and (match := _SIZE.fullmatch(value)):
        power = " kmgt".index((match[2] or " ").lower())
        return round(float(match[1]) * (1024 if match[3] else 1000) ** power)  # type: ignore[no-any-return]
    if isinstance(_parsed(value, float), str):
        raise _wrong_type(name, value, 'a number of bytes, or a size such as "10MB" or "512KiB"')
    return count(name, 0 if value is None else value)


def seconds(name: str, value: object) -> float:
    value = _parsed(value, float)
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise _wrong_type(name, value, "a number of seconds")
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a finite number of seconds, 0 or more, not {value}")
    return float(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _wrong_type(name, value, "text")
    return value


def one_of(name: str, value: object, choices: Sequence[object]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def many(name: str, value: object, check: Callable[[str, object], T]) -> list[T]:
    if value is None:
        return []
    if isinstance(value, Set):
        value = sorted(value, key=str)
    if isinstance(value, str):
        value = _parsed(value, json.loads if value.lstrip().startswith("[") else _split_at_commas)
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        raise _wrong_type(name, value, "a list, or text with commas between its items")
    # By index, since that is when dictConfig's lists resolve `ext://`.
    return [check(f"each of {name}", value[index]) for index in range(len(value))]


def patterns(name: str, value: object) -> list[re.Pattern[str]]:
    """Compile regular expressions. Text is one expression, commas and all, unless it is a JSON list."""
    if isinstance(value, str) and value.lstrip().startswith('["'):
        value = _parsed(value, json.loads)
    if isinstance(value, str | re.Pattern):
        value = [value] if value else []
    return many(name, value, _pattern)


def _pattern(name: str, value: object) -> re.Pattern[str]:
    source = text(name, value.pattern if isinstance(value, re.Pattern) else value)
    try:
        pattern = value if isinstance(value, re.Pattern) else re.compile(source)
    except re.error as error:
        raise ValueError(f"{name} must be a regular expression, and {source!r} is none: {error}") from None
    if pattern.fullmatch(""):
        raise ValueError(f"{name} must need some text, but {source!r} matches everywhere; use + for *")
    return pattern


def _split_at_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def mapping(name: str, value: object) -> dict[str, Any]:
    if value is None:
        return {}
    value = _parsed(value, json.loads)
    if not isinstance(value, Mapping):
        raise _wrong_type(name, value, "a mapping, or a JSON object as text")
    return {text(f"each key of {name}", key): _resolved(value[key]) for key in list(value)}


def _resolved(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(value[key]) for key in list(value)}
    if isinstance(value, list | tuple):
        return [_resolved(value[index]) for index in range(len(value))]
    return value


def file_mode(name: str, value: object) -> int | None:
    """Check `chmod` or `umask`. Text such as "664" is read as octal, since JSON has no octal numbers."""
    if value is None:
        return None
    try:
        mode = count(name, int(value, 8) if isinstance(value, str) else value)
    except ValueError:
        raise ValueError(f'{name}={value!r} is not octal; write it as 0o664 or "664"') from None
    if mode > 0o777:
        meant = str(mode) if re.fullmatch("[0-7]{3}", str(mode)) else "664"
        raise ValueError(f'{name}={mode} is {mode:#o}, which is no file mode; write 0o{meant} or "{meant}"')
    if value in _MEANT_AS_OCTAL[name]:
        raise ValueError(
            f'{name}={mode} is {mode:#o}, which is seldom meant; write 0o{mode} or "{mode:03}", '
            f'or "{mode:03o}" if it is'
        )
    return mode


def owner_names(name: str, value: object) -> list[str] | None:
    """Return the user and group if both are given by name, which is all that concurrent-log-handler takes."""
    names = [part for part in _user_and_group(name, value) if isinstance(part, str)]
    return names if len(names) == 2 else None


def owner(name: str, value: object) -> tuple[int, int] | None:
    """Return the ids of a user and a group. As in a container, an id need not have a name."""
    parts = _user_and_group(name, value)
    if not parts or os.name != "posix":
        return None
    import grp
    import pwd

    user, group = parts
    try:
        return (
            pwd.getpwnam(user).pw_uid if isinstance(user, str) else user,
            grp.getgrnam(group).gr_gid if isinstance(group, str) else group,
        )
    except KeyError as error:
        raise ValueError(f"{name}={parts!r}: {error.args[0]}; name an existing user and group") from None


def _user_and_group(name: str, value: object) -> list[str | int]:
    parts = many(name, value.replace(":", ",") if isinstance(value, str) else value, _name_or_id)
    if value is not None and len(parts) != 2:
        raise ValueError(f'{name} must be [user, group] or "user:group", not {value!r}')
    return parts


def _name_or_id(name: str, value: object) -> str | int:
    if isinstance(value, str) and not value.isdecimal():
        return value
    if (number := count(name, value)) >= 2**32 - 1:
        raise ValueError(f"{name} must be a name or an id below {2**32 - 1}, not {number}")
    return number


def time_of_day(name: str, value: object) -> dt.time | None:
    if value is None or isinstance(value, dt.time):
        return value
    if not isinstance(value, str):
        raise _wrong_type(name, value, 'a datetime.time, or quoted text such as "02:30"')
    try:
        return dt.time.fromisoformat(value)
    except ValueError:
        raise ValueError(f'{name}={value!r} is no time of day; write it as "02:30"') from None


def encoding(name: str, value: object) -> str:
    """Return the codec's name. Looking it up also imports the codec, which the write path must not do."""
    codec = "utf-8" if value is None else text(name, value)
    try:
        "".encode(codec)
        return codecs.lookup(codec).name
    except LookupError:
        raise ValueError(f'{name}={codec!r} is not a text encoding; use one such as "utf-8"') from None


def error_handler(name: str, value: object) -> str | None:
    if value is None:
        return None
    try:
        codecs.lookup_error(handler := text(name, value))
    except LookupError:
        raise ValueError(f'{name}={value!r} is no error handler; use one such as "replace"') from None
    return handler


def append_mode(value: object) -> None:
    if value not in ("a", "a+", "at"):
        raise ValueError(
            f"mode={value!r} is refused: each process that starts would erase the records of the others. "
            'Use mode="a" with a new file name for each run, or delete the file before the run'
        )


def folder(name: str, path: str, permissions: Permissions) -> str:
    """Create the folder if it is missing, and make sure that files can be made in it."""
    try:
        for _ in range(_FOLDER_TRIES):
            permissions.make_folder(path)
            if os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK):
                return path
        reason = "this user cannot write to it" if os.path.isdir(path) else "it is not a folder"
    except OSError as error:
        reason = str(error.strerror)
    raise ValueError(f"{name}: the folder {path} is unusable ({reason}); choose another, or fix its mode")
