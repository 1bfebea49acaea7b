"""A challenge that a photo fails: a random series of moves of the head, and the words for it."""

import itertools
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from facespace.errors import RequestError
from facespace.video.moves import OPPOSITE

PROMPTS = {
    "left": "Turn your head to your left",
    "right": "Turn your head to your right",
    "up": "Tip your head up",
    "down": "Tip your head down",
}
LOOK = "Look at the camera"
_MOVE_SECONDS, _REST_SECONDS = 1.6, 1.0
# A pose that goes this share of 30 degrees towards the asked step is taken for a try at it. If it
# does not count as a move, the person is told to go further.
TRIED = 0.3

# Sideways turns tell a head from a print best, so every series has both, and a nod too.
SERIES = [
    steps
    for steps in itertools.product(PROMPTS, repeat=4)
    if {"left", "right"} < set(steps) and all(a != b for a, b in itertools.pairwise(steps))
]


@dataclass(frozen=True)
class Progress:
    """What to show a person during a challenge. It says nothing of the verdict.

    `prompt` says what to do now, and `step` is the move that it asks for, if any. `hint` is advice,
    or empty. `moves` of the steps have been seen. Once it `is_over`, no more frames are read, and
    `failure` says why, unless all the moves were made.
    """

    prompt: str
    step: str | None = None
    hint: str = ""
    moves: int = 0
    is_over: bool = False
    failure: str | None = None


class Challenge:
    """Moves of the head for a person to make, one after another. Use each challenge once.

    Its `steps` are of "left", "right", "up" and "down", as the person would call them. The frames
    may come at any rate, and must not be mirrored.

    Parameters
    ----------
    steps
        By default four, drawn at random from 60 series. No step may follow itself.
    show
        A function that shows the person what to do. With one, the challenge waits for the person:
        while `verify` or `identify` reads a live camera, it calls `show(progress)` at each change,
        and it stops reading at the last move. `progress` has a `prompt`, a `hint` and the number of
        `moves` seen. Without one, film the person while you show the `prompts` by the clock.

    Examples
    --------
    >>> len(facespace.Challenge(show=lambda progress: print(progress.prompt)).steps)
    4
    """

    def __init__(
        self,
        steps: Sequence[str] | None = None,
        *,
        show: Callable[[Progress], object] | None = None,
    ) -> None:
        self.steps = secrets.choice(SERIES) if steps is None else tuple(steps)
        repeats = any(a == b for a, b in itertools.pairwise(self.steps))
        if repeats or not self.steps or not set(self.steps) <= PROMPTS.keys():
            raise RequestError("A challenge's steps are left, right, up or down, and don't repeat.")
        self.show = show
        # Whether the frames are those that a `Guide` has kept, so that the first is at rest.
        self.was_guided = False
        # How many moves the frames showed, once they have been judged.
        self.moves_seen = 0

    @property
    def prompts(self) -> list[tuple[str, float]]:
        """What to tell the person, each with the seconds to film before the next."""
        prompts = [(LOOK, _REST_SECONDS)]
        for step in self.steps:
            prompts += [(PROMPTS[step], _MOVE_SECONDS), (LOOK, _REST_SECONDS)]
        return prompts

    def __repr__(self) -> str:
        return f"Challenge({list(self.steps)})"


def moves_made(asked: Sequence[str], seen: Sequence[str]) -> int:
    """How many of the asked steps were seen before anything else was."""
    agree = [step == other for step, other in zip(asked, seen, strict=False)]
    return [*agree, False].index(False)


def mismatch(asked: Sequence[str], seen: Sequence[str], furthest: float) -> str | None:
    """Why the moves that were seen are not those asked for, or None if they are.

    `furthest` is how far the head went towards the first step that is missing.
    """
    made = moves_made(asked, seen)
    if made == len(asked) == len(seen):
        return None
    wrong = "the moves were not those that were asked for"
    if made == len(asked):
        return f"{wrong}: there were more."
    step = asked[made]
    is_turn = step in ("left", "right")
    move = f"turn to the {step}" if is_turn else f"nod {step}"
    if furthest >= TRIED:
        return f"the {move} was too small. Move the head further, and not only the eyes."
    is_first_turn = is_turn and OPPOSITE[step] not in asked[:made] and step not in asked[:made]
    if is_first_turn and list(seen[made : made + 1]) == [OPPOSITE[step]]:
        return (
            f"{wrong}: the head turned {OPPOSITE[step]}, not {step}. If it did turn to the "
            f"person's own {step}, the camera mirrors its picture: switch that off."
        )
    if not seen:
        return "no move of the head was seen. Move the head, and not only the eyes."
    if made == len(seen):
        return (
            f"{wrong}: they stopped after {made} of {len(asked)}, and no {move} was seen. "
            "Move the head, and not only the eyes."
        )
    return f"{wrong}: the head went {seen[made]}, not {step}."
