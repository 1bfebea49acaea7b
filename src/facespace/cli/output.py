"""Printing. Names and paths are shown as text: never as markup, never as terminal controls."""

import json
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from typing import Any

import click
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Table

from facespace.errors import without_passwords
from facespace.progress import listening

# These are the control characters other than the newline, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A loop gets a progress bar only once it has run this long.
_QUIET_SECONDS = 0.4
# A table that goes to a file or a pipe may be this wide, so that its lines are not wrapped.
_PIPED_WIDTH = 1000

# The library's arguments that messages name, and the options that stand for them.
_SAME_NAME = (
    "align by degrade detector distances far features force fpir learn model network out pattern "
    "protocol top until vary"
)
_FLAGS = {name: f"--{name}" for name in _SAME_NAME.split()} | {
    "replace": "--force",
    "photos": "--from",
    "dry_run": "--dry-run",
}
_ARGUMENT = re.compile(rf"`(?P<name>{'|'.join(_FLAGS)})(=(?P<value>[^`]*))?`")


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line with its control characters escaped, on standard error if `err`."""
    click.echo(_printable(without_passwords(text)), err=err)


def note(notes: Iterable[str]) -> None:
    """Print each note on standard error."""
    for text in notes:
        say(f"Note: {with_flags(text)}", err=True)


def complain(text: str) -> None:
    """Print an error message on standard error."""
    say(f"Error: {with_flags(text)}", err=True)


def with_flags(message: str) -> str:
    """Reword a library message, so that each argument in backticks becomes its option."""

    def option(found: re.Match[str]) -> str:
        flag = _FLAGS[found["name"]]
        value = found["value"]
        if value is None or value == "True":
            return flag
        return flag + " " + value.strip('"')

    return _ARGUMENT.sub(option, message)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text: int = 1) -> None:
    """Print a table whose first `text` columns are aligned left, and the others right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(header):
        table.add_column(title, justify="left" if place < text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    on_screen = sys.stdout.isatty()
    width = None if on_screen else _PIPED_WIDTH
    console = Console(
        markup=False, emoji=False, highlight=False, force_terminal=on_screen, width=width
    )
    console.print(table)


def local_time(moment: datetime) -> str:
    """A moment by this machine's clock, to the minute."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def one_in(chance: float) -> str:
    """A chance in words: "25%" if it is large, and otherwise as in "1 in 1,200"."""
    if chance < 1e-6:
        return "under 1 in a million"
    if chance > 0.095:  # it rounds to 10% or more
        return f"{chance:.0%}"
    two_figures = float(f"{1 / chance:.2g}")
    return f"1 in {two_figures:,.0f}"


def command_line() -> str:
    """The command as it was typed, for a report's note on how to rerun it."""
    return shlex.join(["facespace", *map(without_passwords, sys.argv[1:])])


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show long loops on standard error, if that is a terminal."""
    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(listening(partial(_follow, threading.Lock(), stack)))
        yield


def _follow(
    busy: threading.Lock, cleanup: ExitStack, items: Iterable[Any], label: str, total: int
) -> Iterator[Any]:
    """Yield the items. The outermost loop gets a progress bar, once it has run for a moment."""
    if total < 2 or not busy.acquire(blocking=False):
        yield from items
        return
    started, bar = time.monotonic(), None
    with cleanup.enter_context(ExitStack()) as loop:
        loop.callback(busy.release)
        for done, item in enumerate(items, 1):
            if bar is None and time.monotonic() - started > _QUIET_SECONDS:
                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                task = loop.enter_context(bar).add_task(label, total=total)
            if bar is not None:
                bar.update(task, completed=done)
            # The consumer may never come back after the last item, so the bar ends before it.
            if done == total:
                loop.close()
            yield item


def _printable(text: str) -> str:
    """Replace each unprintable character by its escape sequence, as Python writes it."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
