"""What a gallery answers."""

from dataclasses import dataclass, field

from facespace.arrays import Array
from facespace.images import Box


@dataclass(frozen=True)
class Person:
    name: str
    photos: int


@dataclass(frozen=True)
class Verification:
    """True in a condition only if the claim was accepted.

    `chance` is the estimated chance that a stranger's claim scores so high. `advice` is None for a
    usable photo. Otherwise it says what to change, and the threshold may have been stricter.
    """

    name: str
    accepted: bool
    score: float
    threshold: float
    chance: float
    advice: str | None
    face: Array = field(repr=False, compare=False)  # the aligned face that was compared

    def __bool__(self) -> bool:
        return self.accepted

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "face"}


@dataclass(frozen=True)
class Candidate:
    name: str
    score: float


@dataclass(frozen=True)
class Identification:
    """One face. `name` is None, and the result false in a condition, for an unknown one.

    `candidates` are the nearest people whether or not they match; `score` is the first one's, or
    None in an empty gallery. `chance` is that of a stranger's best score being so high.
    `advice` is as in `Verification`.
    """

    name: str | None
    score: float | None
    threshold: float
    chance: float
    candidates: tuple[Candidate, ...]
    box: Box  # x, y, width and height in the upright photo
    advice: str | None
    face: Array = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.name is not None

    def to_dict(self) -> dict[str, object]:
        plain = {key: value for key, value in vars(self).items() if key != "face"}
        return plain | {"candidates": [vars(candidate) for candidate in self.candidates]}


@dataclass(frozen=True)
class Enrolment:
    """`added` photos were new, and these people now have `photos` in all.

    `warnings` point out photos that match someone else or not their own person, and `skipped` says
    why a photo of a data set was refused. `promise` says how the thresholds now stand.
    """

    people: int
    added: int
    photos: int
    warnings: tuple[str, ...]
    skipped: tuple[str, ...]
    promise: str
    faces: Array = field(repr=False, compare=False)  # (images, height, width), as aligned

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "faces"}
