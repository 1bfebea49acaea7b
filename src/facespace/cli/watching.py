"""The command that follows the faces at cameras and in videos."""

import json
import re
import signal
import sys
import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.camera import camera_option
from facespace.cli.output import say
lazy from facespace.events import Event, event_table
lazy from facespace.gallery.answers import Sighting
lazy from facespace.tables import write_rows
lazy from facespace.times import moment, shown

_OF_A_VISIT = "name", "start", "end", "frames", "score", "threshold", "chance"
_NAMED = re.compile(r"(?P<name>[^=:]+)=(?P<address>[a-zA-Z]+://.*)", re.DOTALL)
# A second signal ends the command at once, unless it comes this soon, as that of `timeout` does.
_GRACE_SECONDS = 2


@click.command()
@options.gallery
@click.argument("sources", nargs=-1, envvar="FACESPACE_CAMERAS", metavar="[SOURCE]...")
@camera_option
@click.option("--events", is_flag=True, help="Print arrivals and departures, in place of visits.")
@options.webhook
@click.option("--json", "as_csv", flag_value=False, default=False, help="A line of JSON for each.")
@click.option("--csv", "as_csv", flag_value=True, default=False, help="A row of CSV for each.")
@options.files
def watch(
    path: str,
    sources: tuple[str, ...],
    camera: int | None,
    events: bool,
    webhook: str | None,
    as_csv: bool,
    **files: Any,
) -> None:
    """Follow the faces at cameras or in videos, and report each visit once.

    A visit is printed when it is over, and with --events an arrival as soon as it is sure. The name
    is null, or empty in CSV, for somebody unknown. A video's times are seconds from its start, and
    a camera's are the clock's. Liveness is not checked, so this suits greeting and not a lock.

    A SOURCE is a file, or an rtsp://, rtsps://, http:// or https:// address, perhaps after NAME=.
    Without any, they are taken from FACESPACE_CAMERAS, where other users cannot see a password. A
    lost stream is opened again for ever. A file is read as far as it goes, and stderr says how far.

    \b
    Examples:
      facespace watch office.gallery lobby.mp4 --csv
      facespace watch office.gallery --camera 0 --events
      facespace watch office.gallery Porch=rtsp://admin:PASSWORD@192.168.1.20/stream1 --events
    """
    videos = [_video(source) for source in sources]
    videos += [] if camera is None else [facespace.Video(camera)]
    if not videos:
        raise click.UsageError("Give at least one SOURCE, or --camera N.")
    cameras = {video.name for video in videos if video.is_camera}
    columns = (*_OF_A_VISIT, "source") if len(videos) > 1 else _OF_A_VISIT

    with facespace.Gallery.open(path, **files) as gallery, options.webhook_at(webhook) as hook:

        def tell(event: Event) -> None:
            if hook:
                hook.post(event)
            if events:
                _print(event.to_dict(), as_csv)

        if as_csv:
            _print_csv(event_table([]) if events else [columns])
        stop = _set_by_signals()
        for visit in gallery.watch(*videos, on_event=tell, stop=stop):
            if not events:
                _print(_row(visit, columns, visit.source in cameras), as_csv)
    if stop.is_set():
        raise KeyboardInterrupt
    for video in videos:
        say(f"{video.name}: read to its end, after {video.seconds_read:.1f} s.", err=True)


def _video(source: str) -> facespace.Video:
    if named := _NAMED.fullmatch(source):
        return facespace.Video(named["address"], name=named["name"])
    return facespace.Video(source)


def _set_by_signals() -> threading.Event:
    """A flag that Ctrl-C or SIGTERM sets. An exception could strike in the middle of an event."""
    stop, signalled_at = threading.Event(), None

    def on_signal(*_: object) -> None:
        nonlocal signalled_at
        if signalled_at is None:
            signalled_at = time.monotonic()
            stop.set()
        elif time.monotonic() - signalled_at > _GRACE_SECONDS:
            raise KeyboardInterrupt

    for number in signal.SIGINT, signal.SIGTERM:
        # A shell's background job is meant to ignore Ctrl-C.
        if signal.getsignal(number) != signal.SIG_IGN:
            restore = partial(signal.signal, number, signal.signal(number, on_signal))
            click.get_current_context().call_on_close(restore)
    return stop


def _row(visit: Sighting, columns: tuple[str, ...], by_the_clock: bool) -> dict[str, object]:
    row = {column: getattr(visit, column) for column in columns}
    for column in "start", "end":
        row[column] = shown(moment(row[column]) if by_the_clock else row[column])
    return row


def _print(row: dict[str, object], as_csv: bool) -> None:
    if as_csv:
        _print_csv([row.values()])
    else:
        click.echo(json.dumps(row))


def _print_csv(rows: Iterable[Iterable[object]]) -> None:
    write_rows(sys.stdout, rows, "\n")
    sys.stdout.flush()
