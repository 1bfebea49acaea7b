"""Commands' use of a camera, with the prompts that the person sees."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

import facespace
from facespace.cli.output import say
lazy from facespace.images import Picture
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

    return facespace.Video(pictures(), name=f"Camera {number}")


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
