"""Faces as a decision sees them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facespace.arrays import Array


@dataclass(frozen=True, eq=False)
class Samples:
    """Some embedded faces, each with the quality of its photo.

    A degradation is 0 for a good photo, 1 for one that is only just fit to be enrolled, and higher
    for one that enrolment would refuse.
    """

    embeddings: Array  # (n, k)
    degradations: Array  # (n,)

    def __len__(self) -> int:
        return len(self.embeddings)

    def take(self, rows: Array | slice | list[int]) -> Self:
        """Only these faces."""
        return type(self)(self.embeddings[rows], self.degradations[rows])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The faces of all the parts, one part after another."""
        embeddings = np.concatenate([part.embeddings for part in parts])
        degradations = np.concatenate([part.degradations for part in parts])
        return cls(embeddings, degradations)
