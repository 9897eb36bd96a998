"""A path with placeholders, which gives each writer a shard of its own."""

import os
import re
import string

from loghandlers.records.launchers import ProcessInfo
from loghandlers.report import Reporter
from loghandlers.store.paths import is_system_stream, refuse_url

_NAMES = ("host", "pid", "thread", "rank", "job")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_HOME = re.compile(r"((?:^~[^/]*|(?<=/)~))/")
_NOT_IN_A_NAME = re.compile(r'[/\\\0:*?"<>|\r\n]')


class Template:
    def __init__(self, option: str, text: str, base: str = "") -> None:
        """`text` is the value of `option`. It is taken relative to `base`, which holds no placeholders."""
        try:
            fields = list(string.Formatter().parse(text))
            self.names = frozenset(name for _, name, _, _ in fields if name is not None)
            if not self.names <= set(_NAMES):
                raise ValueError(f"{{{min(self.names - set(_NAMES))}}} is not a placeholder")
            text.format(host="", pid=1, thread="", rank=0, job="")
        except (ValueError, KeyError, IndexError) as error:
            known = ", ".join(f"{{{name}}}" for name in _NAMES)
            remedy = f"Use {known}, or {{{{ and }}}} for braces"
            raise ValueError(f"{option}={text!r}: {error}. {remedy}") from None
        self.option = option
        self.is_fixed = not self.names
        self.label = os.path.normpath(os.path.join(base, text))
        self._base = base
        self._text = text
        literal = ""
        for before, name, _, _ in fields:
            literal += before
            if name is not None:
                break
        self.fixed_start = os.path.join(base, literal)  # All that comes before the first placeholder.

    @classmethod
    def for_path(cls, option: str, path: object, *, placeholders: bool = True) -> "Template":
        """Check a path option, and make it absolute now, so that `os.chdir` does not move the log."""
        if not isinstance(path, str | os.PathLike) or not isinstance(text := os.fspath(path), str):
            raise TypeError(f"{option} must be a path, as text or a pathlib.Path, not {path!r}")
        if not text or "\0" in text:
            raise ValueError(f"{option}={text!r} is not a path; name a file or folder")
        text = _expanded(option, text, placeholders)
        refuse_url(option, text)
        template = cls(option, text, "" if os.path.isabs(text) else os.getcwd())
        return template._with_links_resolved()

    def _with_links_resolved(self) -> "Template":
        """Fix the folder now, so that a link such as `latest` may later point to the next run."""
        folder = os.path.dirname(self.fixed_start)
        if self.is_fixed and self.option not in ("filename", "follow"):
            folder = self.fixed_start
        real = os.path.realpath(folder)
        if real == os.path.abspath(folder) or is_system_stream(self.fixed_start) or self.option == "follow":
            return self
        rest = os.path.join(_escaped(self._base), self._text).removeprefix(_escaped(folder))
        return Template(self.option, _escaped(real) + rest)

    def fill(self, process: ProcessInfo, thread: str | None) -> str:
        text = self._text.format(
            host=_as_name(process.host),
            pid=os.getpid(),
            thread=_as_name(thread or "none"),
            rank=process.rank,
            job=_as_name(process.job or "none"),
        )
        return os.path.join(self._base, text)


def _expanded(option: str, path: str, placeholders: bool) -> str:
    """Expand variables and `~`. What stays unexpanded may name a folder only if that already exists."""

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if value := os.environ.get(name):
            return _escaped(value) if placeholders else value
        if not (
            os.path.lexists(path[: match.end()] + path[match.end() :].partition("/")[0]) or match[2] in _NAMES
        ):
            problem = f"{option}={path!r}: the environment variable {name} is empty or not set"
            if match[2] or os.path.basename(path[: match.start()]) == "":
                raise ValueError(f"{problem}; set it, or write the path out")
            Reporter().warn_once(f"{problem}, so ${name} stays in the name")
        return match[0]

    text = os.path.expanduser(_VARIABLE.sub(value_of, path))
    if (home := _HOME.search(text)) and not os.path.isdir(text[: home.end()]):
        raise ValueError(f"{option}={path!r}: {home[1]} is no home folder here; write the path out")
    return text if placeholders else _escaped(text)


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _as_name(value: str) -> str:
    """Make a placeholder's value safe in a name: it never adds a folder, leaves one, or hides a file."""
    name = _NOT_IN_A_NAME.sub("_", value[:80]).encode(errors="replace").decode().replace("?", "_")
    return "_" + name[1:] if name.startswith(".") else name
