"""What the rule answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facespace.arrays import Array


class Decision(NamedTuple):
    """`chance` is the estimated chance that a stranger like these faces scores so high."""

    accepted: bool
    score: float
    threshold: float
    chance: float


@dataclass(frozen=True, eq=False)
class Decisions:
    """Many decisions, as four arrays of one shape."""

    accepted: Array
    scores: Array
    thresholds: Array
    chances: Array

    def __getitem__(self, place: int) -> Decision:
        figures = self.scores[place], self.thresholds[place], self.chances[place]
        return Decision(bool(self.accepted[place]), *map(float, figures))

    def take(self, places: Array | tuple[Array, ...]) -> Decisions:
        """Only the decisions at these places."""
        return Decisions(*(column[places] for column in vars(self).values()))

    def median(self) -> Decision:
        """One decision for the frames of a video: that of the middle frame.

        Most frames must therefore pass, which a stranger manages about as rarely as with one
        photo. Taking the best frame would give them a new try with every frame.
        """
        worst_first = np.lexsort((self.scores - self.thresholds, self.accepted))
        # Of an even number of frames, the worse of the two middle ones counts.
        return self[int(worst_first[(len(worst_first) - 1) // 2])]
