"""The one interface through which every method turns a found face into a vector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from facespace.arrays import Array
from facespace.images import FoundFace
from facespace.method import Method


@dataclass(frozen=True, eq=False)
class Embedder(ABC):
    """Cuts the crop that it needs out of a face, and describes crops by feature vectors.

    The two steps are apart because a data set is cut once, and then described by many fits.
    `learned` holds all that `fit` found, as float32 arrays, and is saved with a model.
    """

    method: Method
    learned: dict[str, Array]
    # Whether `cut` reads a face's landmarks. A set of ready crops has them found only if so.
    needs_landmarks: ClassVar[bool] = False

    @property
    @abstractmethod
    def crop_type(self) -> np.dtype[Any]:
        """The shape and type of one crop."""

    @abstractmethod
    def cut(self, face: FoundFace) -> Array:
        """One crop. It may depend on the method's keys of the stage "crop", and on no others."""

    @abstractmethod
    def describe(self, crops: Array) -> Array:
        """The features (n, d) of n crops. No row depends on another."""

    def fit(self, crops: Array, people: Array) -> Self:
        """This embedder after learning from the crops of `people` (n,), numbered from 0."""
        return self

    # Calibration fits an embedder again without some people. These three let it repeat only the
    # step that learns who is who. `describe` always equals `finish` after `prepare`.

    def prepare(self, crops: Array) -> Array:
        """A row for each crop: as much of `describe` as was learned without labels."""
        return self.describe(crops)

    def finish(self, prepared: Array) -> Array:
        """The features (n, d) of n prepared crops."""
        return prepared

    def refit(self, crops: Array, people: Array) -> Self:
        """This fitted embedder, with `finish` learned from these crops alone."""
        return self

    @property
    def copies(self) -> int:
        """How many training copies of each image it makes."""
        return 0

    def with_copies(self, crops: Array, copies: int, seed: int) -> Array:
        """Each crop, followed by so many training copies of it. It is called only with `copies`."""
        raise NotImplementedError
