"""The protocol for a set with one photo a person, where every pair of photos is of strangers."""

from dataclasses import dataclass, field

import numpy as np

from facespace.arrays import Array
from facespace.datasets.faces import Faces, counted
from facespace.datasets.splits import Protocol
from facespace.errors import RequestError

# The answers on every pair are held in memory, and this many people make 50 million pairs.
_MOST_COMPARED = 10_000


@dataclass(frozen=True)
class StrangerProtocol(Protocol):
    """One photo of each person. It has no splits: those `compared` each meet all the others."""

    train: Array = field(kw_only=True, repr=False, compare=False)
    compared: Array = field(kw_only=True, repr=False, compare=False)


def strangers(faces: Faces, seed: int, *, trains: bool) -> StrangerProtocol:
    """Compare each person's first photo with everybody else's.

    If `trains`, a random half of the people are set aside to train on.
    """
    firsts = np.unique(faces.subjects, return_index=True)[1]
    least = 4 if trains else 2
    if len(firsts) < least:
        raise RequestError(f"strangers needs {least} people; these data have {len(firsts)}.")
    shuffled = np.random.default_rng(seed).permutation(np.sort(firsts))
    train, others = np.split(shuffled, [min(len(firsts) // 2, _MOST_COMPARED) if trains else 0])
    compared = others[:_MOST_COMPARED]

    notes = []
    if len(firsts) < len(faces):
        notes.append("Only each person's first image is used.")
    if len(compared) < len(others):
        notes.append(f"{len(compared):,} of {len(others):,} people were drawn to be compared.")
    description = f"One photo each of {counted(len(compared), 'person')}, in every pair."
    if trains:
        description += f" {len(train):,} others are trained on."
    used = np.sort(np.concatenate([train, compared]))
    return StrangerProtocol(
        "strangers",
        faces.take(used.tolist()),
        (),
        description,
        tuple(notes),
        train=used.searchsorted(np.sort(train)),
        compared=used.searchsorted(np.sort(compared)),
    )
