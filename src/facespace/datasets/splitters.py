"""scikit-learn's splitters as protocols. scikit-learn itself is not needed here."""

import typing
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets.faces import Faces, counted
from facespace.datasets.generic import MAX_SPLITS, leak_notes, unseen_split
from facespace.datasets.splits import Protocol, Split, assemble
from facespace.errors import LimitError, RequestError


class CrossValidator(typing.Protocol):
    """What yields the indices of the images to train on and to test, for each split."""

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterable[tuple[Any, Any]]: ...


# As with scikit-learn's `cv`, the splits themselves will do too.
Splitter = CrossValidator | Iterable[tuple[Any, Any]]


def from_splitter(faces: Faces, splitter: Splitter) -> Protocol:
    """A split for each pair of training and test indices that the splitter gives.

    The training images are enrolled too. If a split keeps people apart, so that no tested person
    is trained on, then each tested person's first image is enrolled instead.
    """
    name = type(splitter).__name__ if hasattr(splitter, "split") else "splits"
    try:
        given = [
            (_indices(train, faces), _indices(test, faces))
            for train, test in islice(_pairs(faces, splitter), MAX_SPLITS + 1)
        ]
    except (TypeError, ValueError) as error:
        raise RequestError(f"{name} cannot split these faces: {error}") from error
    if not given:
        raise RequestError(f"{name} gave no split. A generator of splits serves only once.")
    if len(given) > MAX_SPLITS:
        raise LimitError(f"{name}: the limit is {MAX_SPLITS:,} splits.")

    subjects = np.array(faces.subjects)
    splits, by_person = [], 0
    for number, (train, test) in enumerate(given, 1):
        if np.isin(subjects[test], subjects[train]).any():
            splits.append(Split.of(train, train, [], test))
        else:
            splits.append(unseen_split(faces, train, test, f"Split {number} of {name}"))
            by_person += 1
    description = f"{counted(len(splits), 'split')} by {name}."
    if by_person < len(splits):
        description += " The training images are enrolled."
    if by_person:
        description += " A tested person who is not trained on enrolls their first image."
    return assemble(name, faces, splits, description, leak_notes(faces, splits))


def _pairs(faces: Faces, splitter: Any) -> Iterable[tuple[Any, Any]]:
    """Split the faces, with the people as the classes and, if it takes any, as the groups."""
    if not hasattr(splitter, "split"):
        return splitter
    rows, people = np.zeros((len(faces), 1)), np.array(faces.subjects)
    # scikit-learn warns if a splitter gets groups that it has no use for.
    routing = getattr(splitter, "get_metadata_routing", None)
    if routing and not routing().consumes("split", ["groups"]):
        return splitter.split(rows, people)
    return splitter.split(rows, people, people)


def _indices(given: Any, faces: Faces) -> Array:
    indices = np.asarray(given)
    is_whole = indices.ndim == 1 and indices.size > 0 and indices.dtype.kind in "iu"
    if not is_whole or indices.min() < 0 or indices.max() >= len(faces):
        raise ValueError(f"each side of a split must list indices from 0 to {len(faces) - 1}.")
    return indices
