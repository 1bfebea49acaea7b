"""A data set made ready for methods: split, decoded, aligned and checked for leaks."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces, Protocol, Split, load_protocol
from facespace.datasets.pairs import PairProtocol
from facespace.datasets.splitters import Splitter
from facespace.datasets.strangers import StrangerProtocol
from facespace.embedders import NetworkSource, embedder_for
from facespace.embedders.chain import Chain, chain_in
from facespace.embedders.space import FeatureSpace
from facespace.errors import DataError
from facespace.evaluation.split_scores import SplitLabels
from facespace.images import Acquired, Cutter, Detector, DetectorSource, FaceFinder, acquire
from facespace.method import Method
from facespace.model.model import Model
from facespace.parallel import parallel_map
from facespace.version import __version__

ProtocolSource = str | Path | Protocol | Splitter | None


@dataclass(frozen=True)
class Experiment:
    """What every method of one run has in common: the splits and the aligned faces."""

    protocol: Protocol
    acquired: Acquired
    seed: int
    # Embeddings that were made elsewhere, by `Method.given`. A row of NaN is a failure.
    given: Mapping[str, Array] = field(default_factory=dict)
    keeps_chains: bool = False  # whether every split's fit will be needed again
    unneeded: tuple[str, ...] = ()  # a note on each file that was named and then not needed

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
        notes += self.unneeded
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
        """Each split's labels. Images that gave `method` no face are not trained on or enrolled."""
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

    def to_dict(self) -> dict[str, Any]:
        """The data, protocol and alignment of the run, as plain values for JSON."""
        protocol, acquired = self.protocol, self.acquired
        root = protocol.faces.root
        return {
            "data": {
                "root": str(root) if root else None,
                "images": len(protocol.faces),
                "people": len(self.people),
            },
            "protocol": {
                "name": protocol.name,
                "description": protocol.description,
                "seed": self.seed,
                **_sizes(protocol),
            },
            "detector": _detector(acquired.finder),
            "align": acquired.finder.mode,
            "alignment": acquired.alignment,
            "failures": [str(error) for error in acquired.failures.values()],
            "notes": list(self.notes),
            "version": __version__,
        }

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
    methods: Sequence[Method],
    *,
    protocol: ProtocolSource = None,
    align: str | FaceFinder = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
    seed: int = 0,
    model: Model | None = None,
) -> Experiment:
    """Split `faces`, and cut each image once for every kind of crop that `methods` use.

    With a saved `model`, its own settings find the faces, and it gets the crops that it needs.
    """
    if not isinstance(protocol, Protocol):
        protocol = load_protocol(faces, protocol, seed=seed)
    cutters: dict[Hashable, Cutter] = {m.up_to("crop"): embedder_for(m) for m in methods}
    if model is not None:
        align = model.finder
        cutters |= {model.method.up_to("crop"): model.chain.embedder, "quality": model.quality}
    acquired = acquire(protocol.faces, cutters, align=align, detector=detector)
    unneeded = []
    if detector is not None and _detector(acquired.finder) is None:
        unneeded.append("`detector` was not needed, since no face had to be found.")
    used = [*methods, model.method] if model else methods
    if network is not None and not any(method.uses_network for method in used):
        unneeded.append("`network` was not needed, since no method here has a network.")
    protocol = protocol.without_duplicates(acquired.face_digests())
    return Experiment(protocol, acquired, seed, unneeded=tuple(unneeded))


def fit_methods(
    space: FeatureSpace, methods: Sequence[Method], crops: Array
) -> Iterable[tuple[Chain, Array]]:
    """Fit methods that share one space. Each chain comes with the `crops` on its principal axes."""
    # This runs each PCA, on all cores, before the fits are shared out among threads.
    coordinates = space.coordinates(methods, crops)
    chains = list(parallel_map(partial(chain_in, space), methods, label="Fitting"))
    return zip(chains, coordinates, strict=True)


def _detector(finder: FaceFinder) -> str | None:
    """The detector that found the faces, with the start of its file's SHA-256, if one was used."""
    detector = finder.detector_source
    if not isinstance(detector, Detector):
        return None
    checksum = hashlib.sha256(detector.weights).hexdigest()[:12]
    return f"{detector.kind} {checksum}" if detector.weights else detector.kind


def _sizes(protocol: Protocol) -> dict[str, int]:
    """How many folds and pairs a protocol has, or how many splits and images in each role."""
    if isinstance(protocol, PairProtocol):
        return {"folds": len(protocol.pairs), "pairs": protocol.pairs.size // 2}
    if isinstance(protocol, StrangerProtocol):
        return {"train": len(protocol.train), "compared": len(protocol.compared)}
    split = protocol.splits[0]
    return {
        "splits": len(protocol.splits),
        "enrolled_people": len(set(protocol.faces.take(split.enroll).subjects)),
        **{role: len(getattr(split, role)) for role in ("train", "enroll", "dev", "test")},
    }
