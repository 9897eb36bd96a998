"""Keep a page on the terminal's alternate screen, and leave the terminal as it was."""

import io
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from loghandlers.report import visible

Draw = Callable[[int, int | None], RenderableType]  # from a width, and a height unless the page may scroll

_PAUSE_SECONDS = 1.0


def can_redraw() -> bool:
    return sys.stdout.isatty() and not Console().is_dumb_terminal


def print_once(draw: Draw) -> None:
    """Print through `sys.stdout`, where a closed pipe is handled as it is for every command."""
    console = Console()
    page = draw(console.width, None)
    with console.capture() as capture:
        console.print(page)
    print("\n".join(line.rstrip(" ") for line in capture.get().splitlines()))


def refreshes() -> Iterator[None]:
    """Yield once a second for ever, or less often if the caller would take over half of a core."""
    while True:
        began = time.monotonic()
        yield
        took = time.monotonic() - began
        time.sleep(max(_PAUSE_SECONDS - took, min(took, 5 * _PAUSE_SECONDS)))


def keep_showing(draw: Draw) -> None:
    """Redraw until interrupted. The latest warning takes the last line, and all are printed at the end."""
    console, warnings = Console(), dict[str, None]()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Live(Text("Reading..."), console=console, screen=True, auto_refresh=False) as live:
            live.refresh()
            for _ in refreshes():
                # Ask the terminal, since rich would believe a COLUMNS that is out of date.
                if all(size := os.get_terminal_size(sys.stdout.fileno())):
                    console.size = size.columns, size.lines
                with redirect_stderr(io.StringIO()) as stderr:
                    page = _drawn(draw, console.width, console.height - bool(warnings))
                warnings |= dict.fromkeys(map(visible, stderr.getvalue().splitlines()))
                last = [Text(text, "yellow", no_wrap=True, overflow="ellipsis") for text in [*warnings][-1:]]
                live.update(Group(page, *last), refresh=True)
    finally:
        for warning in warnings:
            print(warning, file=sys.stderr)


def _drawn(draw: Draw, width: int, height: int) -> RenderableType:
    """A job that has just begun may lack its files or a column, so the page waits for them."""
    try:
        return draw(width, height)
    except (ValueError, OSError) as error:
        return Text(visible(f"Waiting, since {error}"))
