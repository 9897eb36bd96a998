"""Read, merge, prune and check the files that loghandlers writes, also while jobs run."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module, metadata
from typing import NoReturn

from loghandlers.cli.terminal import accept_any_text, printable

# Each is a module of this package, with a docstring, EXAMPLES, add_arguments(parser) and run(args).
COMMANDS = (
    "cat",
    "merge",
    "remove",
    "check",
    "status",
    "follow",
    "summary",
    "compare",
    "plot",
    "watch",
    "demo",
)

_EXAMPLES = """\
loghandlers demo run
loghandlers watch run
loghandlers cat run/metrics.csv --follow
loghandlers merge 'results/node*.csv' -o results.csv
loghandlers merge --help
"""
_TEXT_OPTIONS = (
    "by",
    "columns",
    "max",
    "mean_over",
    "min",
    "where",
    "x",
    "y",
)  # they name columns or cells, not paths
_FAILED = 2
_INTERRUPTED = 130  # as a shell reports death by SIGINT
_PIPE_CLOSED = 141  # and by SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    accept_any_text(sys.stdout)
    try:
        status = _run(argv)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (OSError, ValueError, ModuleNotFoundError) as error:
        print(f"loghandlers: {printable(_one_line(error), sys.stderr)}", file=sys.stderr)
        return _FAILED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see '{self.prog} --help'")


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args(argv)
    except SystemExit:  # after --help or --version
        return 0
    for name in _TEXT_OPTIONS:
        if hasattr(args, name):
            setattr(args, name, _as_utf8(getattr(args, name)))
    return int(args.run(args))


def _as_utf8(value: object) -> object:
    """In the C locale Python leaves the bytes of `é` undecoded, and they would match no cell."""
    if isinstance(value, list):
        return [_as_utf8(item) for item in value]
    if isinstance(value, str) and sys.getfilesystemencoding() == "ascii":
        return value.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return value


def _version() -> str:
    try:
        return metadata.version("loghandlers")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _parser() -> argparse.ArgumentParser:
    style = argparse.RawDescriptionHelpFormatter
    parser = _Parser("loghandlers", description=__doc__, epilog=_epilog(_EXAMPLES), formatter_class=style)
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"loghandlers.cli.{name}")
        description = (module.__doc__ or "").strip()
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=_epilog(module.EXAMPLES),
            formatter_class=style,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _epilog(examples: str) -> str:
    return "\n  ".join(["examples:", *(line.strip() for line in examples.strip().splitlines())])


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())
