"""What a gallery answers."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from facespace.arrays import Array
from facespace.images import Box
from facespace.times import iso

_NOT_CHECKED = "Liveness was not checked."


@dataclass(frozen=True)
class Person:
    """An enrolled person. From the moment `until`, if there is one, they match nothing."""

    name: str
    photos: int
    until: datetime | None = None

    def to_dict(self) -> dict[str, object]:
        ending = {"until": iso(self.until)} if self.until else {}
        return {"name": self.name, "photos": self.photos, **ending}


@dataclass(frozen=True)
class Photo:
    """An enrolled photo. `added` is None if it was enrolled in format 1, which kept no times."""

    id: int
    added: datetime | None

    def to_dict(self) -> dict[str, object]:
        return {"id": self.id, "added": self.added and self.added.isoformat()}


@dataclass(frozen=True)
class Verification:
    """True in a condition only if the claim was accepted.

    `chance` is the estimated chance that a stranger's claim scores so high. `advice` says what
    to change in a poor photo, or that the face matches another enrolled person better, and is
    otherwise None. `live` is None unless there was a challenge, and `liveness` says the same in
    words, with any cause.
    """

    name: str
    accepted: bool
    score: float
    threshold: float
    chance: float
    advice: str | None
    face: Array = field(repr=False, compare=False)  # the aligned face that was compared
    live: bool | None = None
    liveness: str = _NOT_CHECKED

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
    `advice`, `live` and `liveness` are as in `Verification`.
    """

    name: str | None
    score: float | None
    threshold: float
    chance: float
    candidates: tuple[Candidate, ...]
    box: Box  # x, y, width and height in the upright photo
    advice: str | None
    face: Array = field(repr=False, compare=False)
    live: bool | None = None
    liveness: str = _NOT_CHECKED

    def __bool__(self) -> bool:
        return self.name is not None

    def to_dict(self) -> dict[str, object]:
        plain = {key: value for key, value in vars(self).items() if key != "face"}
        return plain | {"candidates": [vars(candidate) for candidate in self.candidates]}


@dataclass(frozen=True)
class Sighting:
    """One visit. `name` is None for somebody unknown, and the rest is as in `Identification`.

    `start` and `end` are seconds from a video's start or, at a camera, since 1970. The face was
    seen in so many `frames` of the camera or video called `source`. `picture` shows the head in the
    best of them, in RGB, and `Gallery.enroll` takes it. `box` is the face's place in that frame.
    """

    name: str | None
    start: float
    end: float
    frames: int
    score: float | None
    threshold: float
    chance: float
    source: str
    box: Box
    picture: Array = field(repr=False, compare=False)


@dataclass(frozen=True)
class Enrolment:
    """`added` photos were new, and these people now have `photos` in all.

    `warnings` point out photos that were enrolled although they look like mistakes, and `skipped`
    says why a photo of a data set was refused. `promise` says how the thresholds now stand.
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


class Removal(int):
    """How many templates were erased. `note` says what is left to do, if anything may be."""

    note: str | None

    def __new__(cls, templates: int, note: str | None = None) -> Self:
        removal = super().__new__(cls, templates)
        removal.note = note
        return removal


@dataclass(frozen=True)
class Copy:
    """The `people` and `photos` of a backup or a restored gallery.

    If it replaced a gallery, `returned` are the people whom that one lacked, such as those who had
    been removed, and `dropped` are those whom it alone had. `returned_tokens` are the tokens
    that work again. If a restore could not read the gallery that it replaced, all three are empty,
    and `note` says so.
    """

    people: int
    photos: int
    returned: tuple[str, ...]
    dropped: tuple[str, ...]
    note: str | None = None
    returned_tokens: tuple[str, ...] = ()


@dataclass(frozen=True)
class Migration:
    """The `people` and `photos` that are on the new model, or in a dry run would be.

    `lost` are the people of whom no photo could be moved, `reduced` are those of whom only some
    could, and `skipped` gives each photo's cause.
    """

    people: int
    photos: int
    lost: tuple[str, ...]
    skipped: tuple[str, ...]
    reduced: tuple[str, ...]
