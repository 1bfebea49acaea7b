"""Faces as a decision sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facespace.arrays import Array


@dataclass(frozen=True, eq=False)
class Samples:
    """Some embedded faces, with what is known of their photos. `Rule.samples` makes them."""

    embeddings: Array  # (n, k)
    # (n, c), as in `quality.conditions`. Under a model that keeps none, there are no columns.
    conditions: Array
    # (n,): 0 for a good photo, 1 for one that is only just fit to be enrolled, and then higher.
    degradations: Array
    # How the strangers most like each face score against it, if the model has `strangers.Crowds`.
    levels: Array
    cohort_levels: Array  # as `Matcher.cohort_levels` gives them

    def __len__(self) -> int:
        return len(self.embeddings)

    @property
    def templates(self) -> Array:
        """(n, k + c): what a gallery stores of each face."""
        return np.hstack([self.embeddings, self.conditions])

    def take(self, rows: Array | slice | list[int]) -> Self:
        """Only these faces."""
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The faces of all the parts, one part after another."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))
