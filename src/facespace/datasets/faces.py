"""A labelled image, and a set of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
lazy from PIL.Image import Image

from facespace.errors import DataError, RequestError
from facespace.images.geometry import Eyes, checked_eyes
from facespace.images.sources import Upload, read_in
from facespace.names import natural_key, person_name, with_plain_spaces
lazy from facespace.arrays import Array


@dataclass(frozen=True, slots=True)
class Face:
    """An image of a known person. `eyes` is x and y of the eye on the image's left, then right."""

    source: Path | Array | Image | Upload = field(repr=False, compare=False)
    subject: str
    name: str
    session: str | None = None
    eyes: Eyes | None = None
    # A manifest's other columns, as text.
    columns: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "subject", with_plain_spaces(self.subject))


@dataclass(frozen=True, repr=False)
class Faces(Sequence[Face]):
    """Labelled images, not yet decoded: a sequence of `Face` records.

    `facespace.load_faces` reads one from a folder or a manifest, and `Faces.from_images` makes one
    from memory. `notes` say what was assumed or left out in loading.
    """

    items: Sequence[Face]
    root: Path | None = None
    notes: tuple[str, ...] = ()
    # The path and the pattern that load just these faces. A changed copy has none.
    origin: tuple[Path, str | None] | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "items", tuple(self.items))

    @classmethod
    def from_images(
        cls,
        images: Iterable[str | Path | Array | Image],
        subjects: Iterable[object],
        *,
        sessions: Iterable[object] | None = None,
        eyes: Iterable[Any] | None = None,
    ) -> Faces:
        """Label images that you already have.

        Parameters
        ----------
        images
            Paths, Pillow images, or grey or RGB arrays.
        subjects
            The person in each image. Labels that are not text become text.
        sessions
            The occasion on which each image was taken. Protocols cut between sessions.
        eyes
            For each image, (x1, y1, x2, y2) in pixels with eye 1 on the image's left, or None.
            An array or a data frame of four columns will do, with NaN where they are not known.

        Examples
        --------
        >>> facespace.Faces.from_images(["ada1.png", "ada2.png", "bo.png"], ["Ada", "Ada", "Bo"])
        <Faces: 3 images of 2 people>
        """
        if isinstance(images, str | Path) or isinstance(subjects, str):
            raise RequestError("Give a list of images and a list of subjects, one for each image.")
        sources: list[Any] = [Path(i) if isinstance(i, str) else read_in(i) for i in images]
        if hasattr(eyes, "columns") or (isinstance(eyes, np.ndarray) and eyes.dtype != object):
            # A data frame would be read by its columns' names.
            eyes = [None if np.isnan(row).all() else row for row in np.asarray(eyes, float)]
        labels = zip(
            sources,
            _one_each(subjects, "subjects", len(sources)),
            _one_each(sessions, "sessions", len(sources)),
            _one_each(eyes, "eyes", len(sources)),
            strict=True,
        )
        faces = []
        for index, (source, subject, session, points) in enumerate(labels):
            name = source.as_posix() if isinstance(source, Path) else f"image {index}"
            try:
                person = person_name("" if subject is None else str(subject))
                centres = None if points is None else checked_eyes(points)
            except RequestError as error:
                raise RequestError(f"{name}: {error}") from error
            visit = None if session is None else str(session)
            faces.append(Face(source, person, name, visit, centres))
        return cls(faces)

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The person in each image."""
        return tuple(face.subject for face in self.items)

    @cached_property
    def people(self) -> tuple[str, ...]:
        """Each person once, in natural order."""
        return tuple(sorted(set(self.subjects), key=natural_key))

    def take(self, indices: Iterable[int]) -> Faces:
        """Some of the faces.

        Parameters
        ----------
        indices
            Their places in this set, in the order that is wanted, or True or False for each face.

        Examples
        --------
        >>> faces = facespace.load_sample()
        >>> faces.take([0, 1, 10]).people
        ('s1', 's2')
        """
        places = list(indices)
        if places and np.asarray(places[0]).dtype == bool:
            if len(places) != len(self):
                raise RequestError(f"A mask needs {len(self):,} values, and has {len(places):,}.")
            places = np.flatnonzero(places).tolist()
        return replace(self, items=[self.items[index] for index in places])

    def refuse_two_people(self, groups: list[list[int]]) -> None:
        """Stop if any group of equal images is under more than one person."""
        for first, *copies in (self.take(group) for group in groups):
            for copy in copies:
                if copy.subject != first.subject:
                    raise DataError(
                        f"{first.name} and {copy.name} are the same image, under two people: "
                        f"{first.subject} and {copy.subject}. Remove the wrong one."
                    )

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Face]:
        return iter(self.items)

    @overload
    def __getitem__(self, index: int) -> Face: ...
    @overload
    def __getitem__(self, index: slice) -> Faces: ...
    def __getitem__(self, index: int | slice) -> Face | Faces:
        if isinstance(index, slice):
            return replace(self, items=self.items[index])
        return self.items[index]

    def __repr__(self) -> str:
        return f"<Faces: {len(self):,} images of {len(self.people):,} people>"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in `1 image` or `2,414 images`."""
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def examples(names: Sequence[str]) -> str:
    """The first few names, for a one-line note."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _one_each(values: Iterable[Any] | None, what: str, count: int) -> list[Any]:
    given = [None] * count if values is None else list(values)
    if len(given) != count:
        raise RequestError(f"There are {counted(count, 'image')} but {len(given):,} {what}.")
    return given
