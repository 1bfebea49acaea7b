"""A data set made ready for methods: split, decoded, aligned and checked for leaks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from facespace.arrays import Array, spillable, take_rows
from facespace.datasets import Faces, Protocol, Split, load_protocol
from facespace.errors import DataError, NoFaceError
from facespace.images import DetectorSource, choose_aligner
from facespace.method import Method
from facespace.metrics import Claims
from facespace.model.acquire import Acquired, acquire, frame_of, image_list
from facespace.model.space import FeatureSpace
from facespace.subspace.compare import Matcher

ProtocolSource = str | Path | Protocol | None


@dataclass(frozen=True)
class Probes:
    """The validation or test images of one split."""

    faces: Array  # (probes,), indices into the protocol's faces
    found: Array  # (probes,), false for failures to acquire
    owner: Array  # (probes,), as in Claims


@dataclass(frozen=True)
class Roster:
    """Who is who in one split. Training and enrolment hold only the images that gave a face."""

    train: Array  # indices into the protocol's faces
    train_subjects: Array
    enroll: Array
    enroll_owner: Array  # 0 to len(columns) - 1
    columns: Array  # which of the enrolled people have a face at all
    people: int
    identity: Array  # each owner's place among all the protocol's people
    dev: Probes | None
    test: Probes
    cross: bool

    def space(self, method: Method, crops: Array) -> FeatureSpace:
        return FeatureSpace(method, take_rows(crops, self.train), self.train_subjects)

    def claims(self, matcher: Matcher, enrolled: Array, probes: Probes, embedded: Array) -> Claims:
        """Compare embeddings of `probes` with those of the enrolled images."""
        scores = matcher.scores(embedded, matcher.references(enrolled, self.enroll_owner))
        return Claims(
            self.completed(scores, probes), probes.owner, self.cross, identity=self.identity
        )

    def completed(self, scores: Array, probes: Probes) -> Array:
        """`scores` with NaN wherever the probe, or every photo of the person, gave no face."""
        if len(self.columns) < self.people:
            partial, scores = scores, spillable((len(scores), self.people), np.float32)
            scores[:] = np.nan
            scores[:, self.columns] = partial
        if not probes.found.all():
            scores[~probes.found] = np.nan
        return scores


@dataclass(frozen=True)
class Trial:
    """What every method of one run has in common."""

    protocol: Protocol
    acquired: Acquired
    align: str
    alignment: str  # a sentence on how faces were aligned, and why
    seed: int

    @cached_property
    def people(self) -> Array:
        """Every person's name. A roster's `identity` indexes this."""
        return np.unique(self.protocol.faces.subjects)

    @cached_property
    def rosters(self) -> tuple[Roster, ...]:
        subjects = np.searchsorted(self.people, self.protocol.faces.subjects)
        return tuple(_roster(split, subjects, self.acquired) for split in self.protocol.splits)

    def failing(self, failures: dict[int, NoFaceError]) -> "Trial":
        """The same splits, with other images as the failures to acquire."""
        return replace(self, acquired=replace(self.acquired, failures=failures))

    def crops(self, method: Method) -> Array:
        """The aligned faces (n, height, width), in the order of `protocol.faces`."""
        return self.acquired.crops[frame_of(method)]

    @property
    def notes(self) -> tuple[str, ...]:
        notes = self.protocol.faces.notes + self.protocol.notes + self.acquired.notes
        return tuple(dict.fromkeys(notes))


def prepare_trial(
    faces: Faces | str | Path,
    methods: Iterable[Method],
    *,
    protocol: ProtocolSource = None,
    align: str = "auto",
    detector: DetectorSource = None,
    seed: int = 0,
) -> Trial:
    """Split `faces`, and cut each image once for every frame that `methods` use."""
    if isinstance(protocol, Protocol):
        chosen = protocol
    else:
        chosen = load_protocol(faces, protocol, seed=seed)
    sources, eyes = image_list(chosen.faces)
    aligner, alignment = choose_aligner(sources, has_eyes=any(eyes), align=align, detector=detector)
    acquired = acquire(aligner, sources, eyes, {frame_of(method) for method in methods})
    chosen = chosen.without_duplicates(acquired.face_digests())
    return Trial(chosen, acquired, aligner.mode, alignment, seed)


def _roster(split: Split, subjects: Array, acquired: Acquired) -> Roster:
    train, enroll = (faces[acquired.found(faces)] for faces in (split.train, split.enroll))
    if not len(enroll) or len(train) < min(2, len(split.train)):
        cause = next(iter(acquired.failures.values()), "")
        raise DataError(f"Too few of the images to train on and enroll gave a face. {cause}")
    enrolled = np.unique(subjects[split.enroll])
    strangers = np.setdiff1d(subjects[np.concatenate([split.dev, split.test])], enrolled)
    identity = np.concatenate([enrolled, strangers])
    owner = np.zeros(subjects.max() + 1, int)
    owner[identity] = np.arange(len(identity))
    columns, enroll_owner = np.unique(owner[subjects[enroll]], return_inverse=True)

    def probes(faces: Array) -> Probes:
        return Probes(faces, acquired.found(faces), owner[subjects[faces]])

    return Roster(
        train=train,
        train_subjects=subjects[train],
        enroll=enroll,
        enroll_owner=enroll_owner,
        columns=columns,
        people=len(enrolled),
        identity=identity,
        dev=probes(split.dev) if len(split.dev) else None,
        test=probes(split.test),
        cross=split.cross_claims,
    )
