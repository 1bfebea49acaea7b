"""A challenge that a photo fails: a random series of head turns."""

import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from facespace.decision.rule import Rule
from facespace.errors import RequestError
from facespace.images import FoundFace
from facespace.model.model import Model, Probe, samples_of
from facespace.parallel import parallel_map
from facespace.video.parallax import Parallax, turn_between
from facespace.video.selection import MOST_FRAMES, evenly

_PROMPTS = {
    "left": "Turn your head to your left",
    "right": "Turn your head to your right",
    "up": "Tip your head up",
    "down": "Tip your head down",
}
_LOOK = "Look at the camera"
_MOVE_SECONDS, _REST_SECONDS = 1.6, 1.0

# These were chosen on Pointing's first three people, on prints of them, and on NUAA's first two.
# The least turn and the least nod that count as a move:
_LEAST_TURN, _LEAST_NOD = 0.1, 0.018
# What a turn and a nod of 30 degrees measure:
_FULL_TURN, _FULL_NOD = 0.2, 0.04
# A solid head shows new sides of itself, so a moved frame correlates less with the frame at rest
# than a print's does. These are the highest correlations allowed on average, and in any one move.
_MOST_MEAN_CORRELATION, _MOST_CORRELATION = 0.85, 0.93

# Sideways turns tell a head from a print best, so every series has both, and a nod too.
_SERIES = [
    steps
    for steps in itertools.product(_PROMPTS, repeat=4)
    if {"left", "right"} < set(steps) and all(a != b for a, b in itertools.pairwise(steps))
]


class Challenge:
    """Moves of the head for a person to make, one after another. Use each challenge once.

    Its `steps` are of "left", "right", "up" and "down", as the person would call them. The frames
    must not be mirrored, and the first must show the person looking at the camera.

    Parameters
    ----------
    steps
        By default four, drawn at random from 60 series. No step may follow itself.

    Examples
    --------
    >>> len(facespace.Challenge().steps)
    4
    """

    def __init__(self, steps: Sequence[str] | None = None) -> None:
        self.steps = secrets.choice(_SERIES) if steps is None else tuple(steps)
        repeats = any(a == b for a, b in itertools.pairwise(self.steps))
        if repeats or not self.steps or not set(self.steps) <= _PROMPTS.keys():
            raise RequestError("A challenge's steps are left, right, up or down, and don't repeat.")

    @property
    def prompts(self) -> list[tuple[str, float]]:
        """What to tell the person, each with the seconds to film before the next."""
        prompts = [(_LOOK, _REST_SECONDS)]
        for step in self.steps:
            prompts += [(_PROMPTS[step], _MOVE_SECONDS), (_LOOK, _REST_SECONDS)]
        return prompts

    def __repr__(self) -> str:
        return f"Challenge({list(self.steps)})"


@dataclass(frozen=True)
class Attempt:
    """The frames at rest, by which to tell who it was, and why the challenge failed, if it did."""

    probes: list[Probe]
    failure: str | None


def can_challenge(model: Model) -> bool:
    """Whether the model finds faces with the landmarks that show a turn."""
    return model.finder.mode != "none" and model.finder.detector().kind == "yunet"


def require_landmarks(model: Model) -> None:
    if not can_challenge(model):
        raise RequestError(
            "A challenge needs a model that finds faces in whole photos with YuNet, as the ready "
            "model does. This one takes crops, or uses the Haar detector."
        )


def attempt_of(
    faces: Sequence[FoundFace], challenge: Challenge, model: Model, rule: Rule
) -> Attempt:
    """Check whether the faces of a video make the moves of a challenge, and show one person."""
    rest = faces[0]
    seen = list(parallel_map(partial(_move_in, rest), faces))
    moving = [(face, *move) for face, move in zip(faces, seen, strict=True) if move]
    # Each move is represented by its first frame of 30 degrees or more, or else by its furthest.
    runs = [list(run) for _, run in itertools.groupby(moving, key=lambda item: item[1])]
    moves = [max(run, key=lambda item: min(item[2], 1))[:2] for run in runs]
    resting = [face for face, move in zip(faces, seen, strict=True) if not move]
    chosen = [resting[place] for place in evenly(len(resting), MOST_FRAMES)]
    probes = model.probes(chosen)

    if not moves:
        return Attempt(probes, "no move of the head was seen. Turn it further, and in good light.")
    if tuple(step for _, step in moves) != challenge.steps:
        return Attempt(probes, "the moves were not those that were asked for.")
    if not _is_solid(rest, [face for face, _ in moves]):
        return Attempt(probes, "the face did not move as a head does. Turn it further.")
    others = dict.fromkeys([*(face for face, _ in moves), faces[-1]])
    throughout = probes + model.probes([face for face in others if face not in chosen])
    if not rule.same_person(samples_of(throughout[1:]), samples_of(probes[:1])).accepted.all():
        return Attempt(probes, "the face was not the same throughout.")
    return Attempt(probes, None)


def _move_in(rest: FoundFace, face: FoundFace) -> tuple[str, float] | None:
    """The move that a frame shows, and its size as a share of 30 degrees. None at rest."""
    if face is rest:
        return None
    turn = turn_between(rest, face)
    if abs(turn) >= _LEAST_TURN:
        # A camera faces the person, so their own left is its right.
        return "left" if turn > 0 else "right", abs(turn) / _FULL_TURN
    nod = Parallax.between(rest, face).nod
    if abs(nod) >= _LEAST_NOD:
        return "down" if nod > 0 else "up", abs(nod) / _FULL_NOD
    return None


def _is_solid(rest: FoundFace, moved: Sequence[FoundFace]) -> bool:
    correlation = np.array([Parallax.between(rest, face).correlation for face in moved])
    return bool(
        correlation.mean() <= _MOST_MEAN_CORRELATION and correlation.max() <= _MOST_CORRELATION
    )
