"""Splits and protocols, and the checks that keep probes out of training and enrolment."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.datasets.faces import Faces, counted, examples
from facespace.errors import DataError

ROLES = ("train", "enroll", "dev", "test")
# The pairs of roles that no image may have both of.
_KEPT_APART = (
    ("dev", "train"),
    ("dev", "enroll"),
    ("test", "train"),
    ("test", "enroll"),
    ("test", "dev"),
)


@dataclass(frozen=True, eq=False)
class Split:
    """Indices into a protocol's faces, by role. `dev` sets thresholds, and may be empty.

    A probe of somebody who is not enrolled is an impostor, and claims to be everybody who is.
    With `cross_claims`, the enrolled people's probes also claim to be each other.
    """

    train: Array
    enroll: Array
    dev: Array
    test: Array
    cross_claims: bool = True

    @classmethod
    def of(cls, *roles: Sequence[int] | Array, cross_claims: bool = True) -> Self:
        """A split from the plain indices of each role, in the order of `ROLES`."""
        train, enroll, dev, test = (np.asarray(indices, np.intp) for indices in roles)
        return cls(train, enroll, dev, test, cross_claims)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Split) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


@dataclass(frozen=True)
class Protocol:
    """Faces and their splits. A split with a probe among its training or enrolment is refused.

    A `fixed` protocol is a user's file, which is run as written or not at all.
    """

    name: str
    faces: Faces
    splits: tuple[Split, ...]
    description: str = ""
    notes: tuple[str, ...] = ()
    fixed: bool = False

    def __post_init__(self) -> None:
        files = [face.source if isinstance(face.source, Path) else None for face in self.faces]
        groups = duplicate_groups(files)
        self.faces.refuse_two_people(groups)
        for split in self.splits:
            self._refuse_leaks(split, _originals(len(files), groups))
            self._refuse_empty(split)

    def without_duplicates(self, digests: Sequence[Hashable]) -> Self:
        """Deal with equal pixels under several names, given a digest (or None) for each face.

        A probe that copies a training, enrolled or earlier probe image is dropped; in a fixed
        protocol, a copy across a split is refused. `faces` stays as it is.
        """
        if len(digests) != len(self.faces):
            raise ValueError(f"{len(digests)} digests were given for {len(self.faces)} faces.")
        groups = duplicate_groups(digests)
        if not groups:
            return self
        # A list of pairs has no splits. It is run as published, even where its labels disagree.
        if self.splits:
            self.faces.refuse_two_people(groups)
        original = _originals(len(digests), groups)
        names = [face.name for face in self.faces]
        pairs = examples([f"{names[first]} = {names[second]}" for first, second, *_ in groups])
        note = f"Found {counted(len(groups), 'image')} under several names: {pairs}."
        if self.fixed:
            for split in self.splits:
                self._refuse_leaks(split, original)
            return replace(self, notes=(*self.notes, note))
        splits = tuple(_without_copies(split, original) for split in self.splits)
        if splits != self.splits:
            note += " Copies were dropped from the probes."
        return replace(self, splits=splits, notes=(*self.notes, note))

    def _refuse_leaks(self, split: Split, original: Array) -> None:
        for probe_role, role in _KEPT_APART:
            probes = getattr(split, probe_role)
            others = getattr(split, role)
            leaked = probes[np.isin(original[probes], original[others])]
            if not leaked.size:
                continue
            probe = leaked[0]
            twin = others[original[others] == original[probe]][0]
            under_another_name = "" if twin == probe else f", as {self.faces[twin].name}"
            raise DataError(
                f"{self.name}: the split leaks. {self.faces[probe].name} is in "
                f"{probe_role} and also in {role}{under_another_name} "
                f"({counted(leaked.size, 'such image')} in all). Keep each on one side."
            )

    def _refuse_empty(self, split: Split) -> None:
        subjects = self.faces.subjects
        enrolled = {subjects[index] for index in split.enroll.tolist()}
        probe_roles = ("dev", "test") if split.dev.size else ("test",)
        for role in probe_roles:
            probed = {subjects[index] for index in getattr(split, role).tolist()}
            if enrolled.isdisjoint(probed):
                raise DataError(
                    f"{self.name}: no {role} image shows an enrolled person. Somebody needs "
                    f"one image to enroll and a different one in {role}."
                )


def duplicate_groups(digests: Iterable[Hashable]) -> list[list[int]]:
    """The places of each digest that occurs more than once. None is an unread image."""
    places = defaultdict(list)
    for index, digest in enumerate(digests):
        if digest is not None:
            places[digest].append(index)
    return [group for group in places.values() if len(group) > 1]


def assemble(
    name: str, faces: Faces, splits: Sequence[Split], description: str, notes: Iterable[str] = ()
) -> Protocol:
    """A protocol over just those of `faces` that the splits use."""
    members = [getattr(split, role) for split in splits for role in ROLES]
    used = np.unique(np.concatenate(members))

    def renumbered(split: Split) -> Split:
        roles = (used.searchsorted(np.unique(getattr(split, role))) for role in ROLES)
        return Split.of(*roles, cross_claims=split.cross_claims)

    kept = faces.take(used.tolist())
    return Protocol(name, kept, tuple(map(renumbered, splits)), description, tuple(notes))


def _originals(count: int, groups: list[list[int]]) -> Array:
    """For each image, the index of the first one like it."""
    original = np.arange(count)
    for group in groups:
        original[group] = group[0]
    return original


def _without_copies(split: Split, original: Array) -> Split:
    """Drop the probes that copy another image. Of a copy in both, `test` keeps its own."""

    def distinct(probes: Array, *others: Array) -> Array:
        _, first_places = np.unique(original[probes], return_index=True)
        probes = probes[np.sort(first_places)]
        taken = original[np.concatenate(others)]
        return probes[~np.isin(original[probes], taken)]

    test = distinct(split.test, split.train, split.enroll)
    dev = distinct(split.dev, split.train, split.enroll, test)
    return replace(split, dev=dev, test=test)
