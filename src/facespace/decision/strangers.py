"""A model of how strangers score, which gives each pair of photos the threshold that it needs.

Two things lift a stranger's score. One is being the same kind of face, as infants are to a network.
`Crowds` measures that. The other is a camera or a cover that both photos share. `Ramp` turns that
into a margin. benchmarks/make_ready_model.py fits both, and a model's file stores them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from facespace.arrays import Array, spans, unit_rows
from facespace.decision.samples import Samples

# A span is the distance from the strangers' median score to the score that this share of them pass.
SPAN_RATE = 0.001
_SPAN_DEVIATIONS = NormalDist().inv_cdf(1 - SPAN_RATE)
_FACES_AT_ONCE = 1024


class Ramp(NamedTuple):
    """A margin that is 0 up to `start`, and then rises with the `slope` until it is at its `most`.

    A margin is a share of the way from a threshold to the score of a photo against itself.
    """

    start: float
    slope: float
    most: float

    def margins(self, shared: Array) -> Array:
        """The margins of pairs of photos that have these `shared_conditions`."""
        return np.clip(self.slope * (shared - self.start), 0, self.most)


def shared_conditions(probes: Samples, templates: Samples) -> Array:
    """(p, n): how far each probe and each template were taken in the same unusual conditions."""
    if templates.conditions.shape[1]:
        return np.asarray(probes.conditions @ templates.conditions.T)
    # Nothing says what is wrong with these photos, so any two faults may be the same one.
    return np.minimum(probes.degradations[:, None], templates.degradations)


class Weights(NamedTuple):
    """From a crowd's mean and deviation to the median and the span that real strangers have.

    A crowd is broader than the real groups in it, whose differences it therefore understates.
    """

    mean: float
    deviation: float
    offset: float
    codes: float  # what ICA codes add to the median, if they count fully


@dataclass(frozen=True, eq=False)
class Crowds:
    """Kinds of face under a network. Each is the mean m and covariance S of 30 people or more.

    A face x scores x·m against a crowd on average, with the variance xᵀSx. It needs the threshold
    of the crowd that scores highest against it.
    """

    means: Array  # (crowds, d)
    covariances: Array  # (crowds, d, d)
    weights: Weights

    def levels(self, embeddings: Array) -> Array:
        """(n, 3): the hardest crowd's mean and deviation, and the network's share of each face."""
        network = embeddings[:, : self.means.shape[1]]
        levels = np.empty((len(embeddings), 3), np.float32)
        levels[:, 2] = np.vecdot(network, network) / np.vecdot(embeddings, embeddings)
        for rows in spans(len(embeddings), _FACES_AT_ONCE):
            faces = unit_rows(network[rows])
            means = self.means @ faces.T
            deviations = np.sqrt(np.vecdot(faces @ self.covariances, faces).clip(0))
            hardest = (means + _SPAN_DEVIATIONS * deviations).argmax(axis=0), np.arange(len(faces))
            levels[rows, 0], levels[rows, 1] = means[hardest], deviations[hardest]
        return levels

    def of_pairs(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The median score and the span of strangers like two faces, from their `levels`."""
        means, deviations, _ = np.moveaxis((first + second) / 2, -1, 0)
        medians = self.weights.mean * means
        widths = self.weights.deviation * deviations + self.weights.offset
        # A fused score is the sum of the network's cosine and the codes', each with its share.
        network = np.sqrt(first[..., 2] * second[..., 2])
        codes = np.sqrt(((1 - first[..., 2]) * (1 - second[..., 2])).clip(0))
        return network * medians + codes * self.weights.codes, network * widths


@dataclass(frozen=True, eq=False)
class Strangers:
    """What a model knows of strangers, beyond its calibration."""

    ramp: Ramp
    crowds: Crowds | None = None  # only for SFace, whose crowds come with facespace
    # The least cosine that is safe on an unknown camera, at the rate of a span. Very varied
    # training photos give a lower threshold than that, which any one camera's strangers would pass.
    least: float = -np.inf

    def margins(self, shared: Array, calibrated: float) -> Array:
        """The margins of pairs with these `shared_conditions`, over the `calibrated` threshold."""
        shortfall = (self.least - calibrated) / (1 - calibrated) if self.least > calibrated else 0
        return shortfall + (1 - shortfall) * self.ramp.margins(shared)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`."""
        crowds = None
        if "means" in arrays:
            weights = Weights(*arrays["weights"].tolist())
            count, length = arrays["means"].shape
            covariances = np.empty((count, length, length), np.float32)
            rows, columns = np.triu_indices(length)
            covariances[:, rows, columns] = covariances[:, columns, rows] = arrays["covariances"]
            crowds = Crowds(arrays["means"], covariances, weights)
        return cls(Ramp(*arrays["ramp"].tolist()), crowds, arrays["least"].item())

    def to_arrays(self) -> dict[str, Array]:
        """What a model's file stores."""
        numbers = {"ramp": self.ramp, "least": [self.least]}
        arrays = {name: np.array(values, np.float32) for name, values in numbers.items()}
        if crowds := self.crowds:
            arrays["weights"] = np.array(crowds.weights, np.float32)
            arrays["means"] = crowds.means
            # A covariance is symmetric, so one triangle of it is enough.
            rows, columns = np.triu_indices(crowds.means.shape[1])
            arrays["covariances"] = np.ascontiguousarray(crowds.covariances[:, rows, columns])
        return arrays
