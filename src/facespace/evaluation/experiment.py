"""A data set made ready for methods: split, decoded, aligned and checked for leaks."""

import typing
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from facespace.arrays import Array, spillable, take_rows
from facespace.datasets import Faces, Protocol, Split, load_protocol
from facespace.embedders import embedder_for
from facespace.embedders.space import FeatureSpace
from facespace.errors import DataError
from facespace.images import Acquired, Cutter, DetectorSource, FaceFinder, acquire
from facespace.method import Method
from facespace.metrics import Claims
from facespace.model.model import Model

ProtocolSource = str | Path | Protocol | None
Role = Literal["dev", "test"]


class Scorer(typing.Protocol):
    """What compares embeddings: a `Matcher`, or something that stands in for one."""

    def references(self, embeddings: Array, owner: Array, /) -> Any: ...

    def scores(self, probes: Array, references: Any, /) -> Array: ...


@dataclass(frozen=True)
class Roster:
    """Who is who in one split. Images are given by their places among the protocol's faces."""

    split: Split  # its training and enrolment hold only the images that gave a face
    found: Array  # for each image, whether it gave a face
    subjects: Array  # for each image, its person's place among all the protocol's people
    owner: Array  # for each image, its person's column in the scores; strangers come after those
    identity: Array  # for each owner, their place among all the protocol's people
    people: int  # how many people the protocol enrolls

    @cached_property
    def _enrolled(self) -> tuple[Array, Array]:
        """The columns of the people who have a face, and which of them each enrolled image is."""
        columns, of_image = np.unique(self.owner[self.split.enroll], return_inverse=True)
        return columns, of_image

    @property
    def compared(self) -> Array:
        """The images that are embedded: the enrolled ones, the validation set and the test set."""
        return np.concatenate([self.split.enroll, self.split.dev, self.split.test])

    def by_role(self, rows: Array) -> list[Array]:
        """One row for each of `compared`, cut into those three parts."""
        return np.split(rows, np.cumsum([len(self.split.enroll), len(self.split.dev)]))

    def probes(self, role: Role) -> Array:
        """The images of the validation set or of the test set."""
        return self.split.dev if role == "dev" else self.split.test

    def feature_space(self, method: Method, crops: Array) -> FeatureSpace:
        """Fit the embedder of `method` to the training set."""
        train = self.split.train
        return FeatureSpace(embedder_for(method), take_rows(crops, train), self.subjects[train])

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
class Experiment:
    """What every method of one run has in common: the splits and the aligned faces."""

    protocol: Protocol
    acquired: Acquired
    seed: int
    # Embeddings that were made elsewhere, by `Method.given`. A row of NaN is a failure.
    given: Mapping[str, Array] = field(default_factory=dict)
    keeps_chains: bool = False  # whether every split's fit will be needed again

    @cached_property
    def people(self) -> Array:
        """Every person's name. A roster's `identity` indexes this."""
        return np.unique(self.protocol.faces.subjects)

    @property
    def has_validation_set(self) -> bool:
        """Whether thresholds and sizes can be chosen without reading the test set."""
        return len(self.protocol.splits[0].dev) > 0

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed or left out on the way, each remark once."""
        notes = self.protocol.faces.notes + self.protocol.notes + self.acquired.notes
        return tuple(dict.fromkeys(notes))

    def crops(self, method: Method) -> Array:
        """What the embedder of `method` takes, for each of `protocol.faces`."""
        if method.features == "given":
            return np.nan_to_num(self.given[method.given], posinf=0, neginf=0)
        return self.acquired.crops[method.up_to("crop")]

    def found(self, method: Method) -> Array:
        """For each of `protocol.faces`, whether it gave `method` a face or an embedding."""
        if method.features == "given":
            return np.all(np.isfinite(self.given[method.given]), axis=1)
        return self.acquired.found

    def rosters(self, method: Method) -> list[Roster]:
        """Who is who in each split, given the images that failed under `method`."""
        found = self.found(method)
        subjects = np.searchsorted(self.people, self.protocol.faces.subjects)
        return [self._roster(split, subjects, found) for split in self.protocol.splits]

    def training_rank(self, method: Method, most: int) -> int:
        """How many principal axes every split's training set has, up to `most`."""
        largest = method.variant(pca=most)
        for roster in self.rosters(method):
            rows = roster.feature_space(method, self.crops(method)).rows(largest)
            most = min(most, rows.coordinates.shape[1])
        return most

    def _roster(self, split: Split, subjects: Array, found: Array) -> Roster:
        train, enroll = split.train[found[split.train]], split.enroll[found[split.enroll]]
        if not len(enroll) or len(train) < min(2, len(split.train)):
            cause = next(iter(self.acquired.failures.values()), "")
            raise DataError(f"Too few of the images to train on and enroll gave a face. {cause}")
        enrolled = np.unique(subjects[split.enroll])
        strangers = np.setdiff1d(subjects[np.concatenate([split.dev, split.test])], enrolled)
        identity = np.concatenate([enrolled, strangers])
        owner_of_subject = np.zeros(len(self.people), int)
        owner_of_subject[identity] = np.arange(len(identity))
        usable = replace(split, train=train, enroll=enroll)
        return Roster(usable, found, subjects, owner_of_subject[subjects], identity, len(enrolled))


def prepare_experiment(
    faces: Faces | str | Path,
    methods: Iterable[Method],
    *,
    protocol: ProtocolSource = None,
    align: str | FaceFinder = "auto",
    detector: DetectorSource = None,
    seed: int = 0,
    model: Model | None = None,
) -> Experiment:
    """Split `faces`, and cut each image once for every kind of crop that `methods` use.

    With a saved `model`, faces are found in its way, and also cut for it and its quality check.
    """
    if not isinstance(protocol, Protocol):
        protocol = load_protocol(faces, protocol, seed=seed)
    cutters: dict[Hashable, Cutter] = {m.up_to("crop"): embedder_for(m) for m in methods}
    if model is not None:
        align = model.finder
        cutters |= {model.method.up_to("crop"): model.chain.embedder, "quality": model.quality}
    acquired = acquire(protocol.faces, cutters, align=align, detector=detector)
    return Experiment(protocol.without_duplicates(acquired.face_digests()), acquired, seed)
