"""A data set made ready for methods: split, decoded, aligned and checked for leaks."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces, Protocol, Split, load_protocol
from facespace.embedders import embedder_for
from facespace.errors import DataError
from facespace.evaluation.split_scores import SplitLabels
from facespace.images import Acquired, Cutter, DetectorSource, FaceFinder, acquire
from facespace.method import Method
from facespace.model.model import Model

ProtocolSource = str | Path | Protocol | None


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
        """Every person's name. `SplitLabels.identity` indexes this."""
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

    def split_labels(self, method: Method) -> list[SplitLabels]:
        """Who is who in each split, given the images that failed under `method`."""
        found = self.found(method)
        subjects = np.searchsorted(self.people, self.protocol.faces.subjects)
        return [self._labels(split, subjects, found) for split in self.protocol.splits]

    def training_rank(self, method: Method, most: int) -> int:
        """How many principal axes every split's training set has, up to `most`."""
        largest = method.variant(pca=most)
        for labels in self.split_labels(method):
            rows = labels.feature_space(method, self.crops(method)).rows(largest)
            most = min(most, rows.coordinates.shape[1])
        return most

    def _labels(self, split: Split, subjects: Array, found: Array) -> SplitLabels:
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
        return SplitLabels(
            usable, found, subjects, owner_of_subject[subjects], identity, len(enrolled)
        )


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
