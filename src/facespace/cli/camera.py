"""Commands' use of a camera, and the command that watches one."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import say
lazy from facespace.gallery.answers import Sighting
lazy from facespace.images import Picture
lazy from facespace.tables import write_rows
lazy from facespace.video.liveness import Progress

camera_option = click.option(
    "--camera", type=click.IntRange(0), metavar="N", help="Use this camera; the first is 0."
)
liveness_option = click.option(
    "--no-liveness", is_flag=True, help="With --camera, ask for no moves. A printed photo passes."
)

# A camera takes a moment to find its exposure, and the person to face it.
_SETTLING_SECONDS = 1.5
_ENROLMENT_PROMPTS = (
    ("Look at the camera", 2.0),
    ("Turn your head a little to your left", 1.5),
    ("Now a little to your right", 1.5),
    ("Look at the camera, and smile", 1.5),
)


def filmed(number: int, prompts: Sequence[tuple[str, float]] = _ENROLMENT_PROMPTS) -> Any:
    """A video from the camera, during which each prompt is shown for its seconds."""

    def pictures() -> Iterator[Picture]:
        waiting, until = list(prompts), None
        for time, picture in facespace.Video(number).frames(rate=5, longest_side=1024):
            if until is None:
                say(f"{waiting[0][0]}.", err=True)
                start = time + _SETTLING_SECONDS
                until = start + waiting.pop(0)[1]
            elif time >= until:
                if not waiting:
                    return
                say(f"{waiting[0][0]}.", err=True)
                until = time + waiting.pop(0)[1]
            if time >= start:
                yield picture

    video = facespace.Video(pictures())
    video.name = f"Camera {number}"
    return video


def challenged(number: int, no_liveness: bool) -> tuple[Any, facespace.Challenge | None]:
    """What a decision gets from the camera, and the challenge that the person is set."""
    if no_liveness:
        return filmed(number, [("Look at the camera", 2.0)]), None
    shown = Progress("")

    def show(progress: Progress) -> None:
        nonlocal shown
        if progress.moves > shown.moves:
            say(f"Seen: {progress.moves} of {len(challenge.steps)}.", err=True)
        if progress.prompt != shown.prompt and not progress.is_over:
            say(f"{progress.prompt}.", err=True)
        if progress.hint not in ("", shown.hint):
            say(f"  {progress.hint}", err=True)
        # Advice that comes and goes with the frames is said once.
        is_same_prompt = progress.prompt == shown.prompt
        shown = replace(progress, hint=progress.hint or (shown.hint if is_same_prompt else ""))

    challenge = facespace.Challenge(show=show)
    return facespace.Video(number), challenge


@click.command()
@options.gallery
@click.argument("video", type=options.PATH, required=False)
@camera_option
@click.option("--json", "as_csv", flag_value=False, default=False, help="A line of JSON a visit.")
@click.option("--csv", "as_csv", flag_value=True, default=False, help="A row of CSV a visit.")
@options.files
def watch(path: str, video: Path | None, camera: int | None, as_csv: bool, **files: Any) -> None:
    """Follow the faces in a video or at a camera, and report each visit once.

    A visit is printed when it is over, by default as a line of JSON. Its name is null, or empty in
    CSV, for somebody unknown. A video's times are seconds from its start, and a camera's are the
    clock's. Liveness is not checked.

    A file is read as far as it goes, and the last line on stderr says how far that was. A camera
    that stalls or drops is opened again.

    \b
    Examples:
      facespace watch office.gallery lobby.mp4 --csv
      facespace watch office.gallery --camera 0
    """

    if (video is None) == (camera is None):
        raise click.UsageError("Give a VIDEO, or else --camera N.")
    source = facespace.Video(video or camera or 0)
    with facespace.Gallery.open(path, **files) as gallery:
        if as_csv:
            write_rows(sys.stdout, [Sighting.__annotations__], "\n")
        for sighting in gallery.watch(source):
            row = _row(sighting, source.is_camera)
            if as_csv:
                write_rows(sys.stdout, [row.values()], "\n")
            else:
                click.echo(json.dumps(row))
            sys.stdout.flush()
    say(f"{source.name}: read to its end, after {source.seconds_read:.1f} s.", err=True)


def _row(sighting: Sighting, by_the_clock: bool) -> dict[str, Any]:
    def shown(time: float) -> str | float:
        if by_the_clock:
            return datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds")
        return round(time, 2)

    return vars(sighting) | {"start": shown(sighting.start), "end": shown(sighting.end)}
