"""One split of a protocol: whose each image is, and the scores that a method gave on it."""

import typing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from facespace.arrays import Array, spillable, take_rows
from facespace.datasets import Split
from facespace.embedders import embedder_for
from facespace.embedders.chain import Chain
from facespace.embedders.space import FeatureSpace
from facespace.method import Method
from facespace.metrics import Claims
from facespace.parallel import single_threaded_blas

Role = Literal["dev", "test"]


class Scorer(typing.Protocol):
    """What compares embeddings: a `Matcher`, or something that stands in for one."""

    def references(self, embeddings: Array, owner: Array, /) -> Any: ...

    def scores(self, probes: Array, references: Any, /) -> Array: ...


@dataclass(frozen=True)
class SplitLabels:
    """One split, with the person in each image. An image is an index into the protocol's faces."""

    split: Split  # its training and enrolment hold only the images that gave a face
    found: Array  # for each image, whether it gave a face
    subjects: Array  # for each image, its person's index in `Experiment.people`
    owner: Array  # for each image, its person's column in the scores; strangers come after those
    identity: Array  # for each value of `owner`, that person's index in `Experiment.people`
    people: int  # how many people the protocol enrolls

    @cached_property
    def _enrolled(self) -> tuple[Array, Array]:
        """The columns that have an enrolled face, and each such face's index among them."""
        columns, of_image = np.unique(self.owner[self.split.enroll], return_inverse=True)
        return columns, of_image

    @property
    def compared(self) -> Array:
        """The images that are embedded: the enrolled ones, the validation set and the test set."""
        return np.concatenate([self.split.enroll, self.split.dev, self.split.test])

    def by_role(self, rows: Array) -> list[Array]:
        """Cut `rows`, one for each image of `compared`, into the enrolled, dev and test parts."""
        return np.split(rows, np.cumsum([len(self.split.enroll), len(self.split.dev)]))

    def probes(self, role: Role) -> Array:
        """The images of the validation set or of the test set."""
        return self.split.dev if role == "dev" else self.split.test

    def feature_space(self, method: Method, crops: Array) -> FeatureSpace:
        """Fit the embedder of `method` to the training set."""
        train = self.split.train
        return FeatureSpace.fit(embedder_for(method), take_rows(crops, train), self.subjects[train])

    def claims(self, matcher: Scorer, enrolled: Array, probed: Array, role: Role) -> Claims:
        """Compare the embeddings of the probes of `role` with those of the enrolled images.

        A score is NaN wherever the probe, or every photo of the person, gave no face.
        """
        columns, of_image = self._enrolled
        scores = matcher.scores(probed, matcher.references(enrolled, of_image))
        if len(columns) < self.people:
            known, scores = scores, spillable((len(scores), self.people), np.float32)
            scores[:] = np.nan
            scores[:, columns] = known
        probes = self.probes(role)
        scores[~self.found[probes]] = np.nan
        return Claims(scores, self.owner[probes], self.split.cross_claims, identity=self.identity)


@dataclass(frozen=True)
class SplitScores:
    """The scores of one method on one split, and what fitting it found."""

    method: Method  # with the sizes that were really used
    labels: SplitLabels
    test: Claims
    dev: Claims | None
    converged: bool | None = None
    notes: tuple[str, ...] = ()
    # The chain is kept for the first split alone, unless the probes are to be degraded.
    chain: Chain | None = None
    spectrum: Array | None = None  # each leading eigenvalue's share of the total variance
    verified: Array | None = None  # for a saved model, the test claims that `verify` accepts

    @property
    def threshold(self) -> float | Array:
        """The validation set's threshold or, without one, the test set's equal-error threshold."""
        if self.dev is not None and self.method.threshold == "client":
            return self.dev.client_thresholds()
        return (self.dev or self.test).equal_error().threshold

    @classmethod
    def of_embeddings(
        cls, chain: Chain, labels: SplitLabels, enrolled: Array, dev: Array, test: Array
    ) -> Self:
        """Compare the embeddings of a split's probes with those of its enrolled images."""
        with single_threaded_blas():
            test_claims = labels.claims(chain.matcher, enrolled, test, "test")
            dev_claims = labels.claims(chain.matcher, enrolled, dev, "dev") if len(dev) else None
        convergence, notes = chain.projection.convergence, chain.projection.notes
        converged = None if convergence is None else convergence.converged
        return cls(chain.method, labels, test_claims, dev_claims, converged, notes, chain)
