"""What a score means: the chance that a stranger scores so high, and thresholds from that."""

import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from facespace.arrays import Array

Rate = Annotated[float, Field(gt=0, lt=1)]


class Calibration(BaseModel):
    """One comparison with a stranger reaches `thresholds[i]` with a chance of at most `rates[i]`.

    The best of n comparisons reaches it with at most n times that chance, however alike the n
    photos are. That is how thresholds follow the number of photos of a person, or in a gallery.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    far: Rate
    fpir: Rate
    people: int = Field(ge=2)
    rates: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(min_length=2, repr=False)
    thresholds: tuple[float, ...] = Field(repr=False)
    # Evenly spaced quantiles of held-out people's scores against one other photo of themselves,
    # each less any rise of its pair's threshold.
    genuine: tuple[float, ...] = Field(repr=False)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        steps = pairwise(zip(self.rates, self.thresholds, strict=True))
        if not all(a[0] > b[0] and a[1] < b[1] for a, b in steps):
            raise ValueError("rates must fall and thresholds rise")
        return self

    def threshold(self, rate: float, comparisons: int = 1) -> float:
        """The score that a stranger's best of `comparisons` reaches with at most this chance."""
        rarity = math.log(max(comparisons, 1) / rate)
        return float(np.interp(rarity, -np.log(self.rates), self.thresholds, right=np.inf))

    def claim_rate(self, own_photos: int) -> float:
        """The chance that one comparison may give a stranger who claims to be a person."""
        return self.far / max(own_photos, 1)

    def search_rate(self, photos: int, own_photos: int) -> float:
        """The same for naming a person with `own_photos`, in a gallery of so many `photos`.

        It is never laxer than a claim to be that person would be.
        """
        return min(self.fpir / max(photos, 1), self.claim_rate(own_photos))

    def moved_to(self, thresholds: Array) -> Self:
        """The same rates at other thresholds."""
        rising = np.maximum.accumulate(thresholds)
        return self.model_copy(update={"thresholds": tuple(rising.tolist())})

    def chances(self, scores: Array, comparisons: int = 1) -> Array:
        """The estimated chance that a stranger's best of `comparisons` reaches each score."""
        single = np.exp(np.interp(scores, self.thresholds, np.log(self.rates)))
        return np.minimum(1.0, comparisons * single)

    @property
    def expected_frr(self) -> float | None:
        """At `far`, with one photo enrolled. None if too few people had photos of two moments."""
        return self.frr_at(self.threshold(self.far)) if self.genuine else None

    def frr_at(self, threshold: float) -> float:
        """The share of held-out people's true claims that `threshold` would have rejected."""
        return int(np.searchsorted(self.genuine, threshold)) / len(self.genuine)

    @property
    def supported_far(self) -> float:
        """The lowest FAR that so many pairs of people can show, by the rule of three."""
        return min(1.0, 3 / math.comb(self.people, 2))
