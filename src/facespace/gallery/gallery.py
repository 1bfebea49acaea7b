"""Enroll, verify and identify."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from facespace.arrays import Array
from facespace.embedders import NetworkSource
from facespace.errors import PoorPhotoError, RequestError, StorageError
from facespace.gallery.answers import Enrolment, Identification, Person, Verification
from facespace.gallery.database import FORMAT, Database, create_database
from facespace.gallery.decisions import decide_claim, decide_names
from facespace.gallery.records import Records, State
from facespace.gallery.review import lookalikes, outliers
from facespace.gallery.roll import Roll
from facespace.images import (
    Acquired,
    DetectorSource,
    Eyes,
    Images,
    ImageSource,
    Picture,
    describe,
    image_list,
)
from facespace.model.model import READY, Model, load_model
from facespace.model.promise import PANEL_PEOPLE, PANEL_PHOTOS, Promise
from facespace.model.storage import chain_arrays
from facespace.names import natural_key, person_name

if TYPE_CHECKING:
    from facespace.datasets import Faces


class Gallery:
    """Enrolled people and their model, in one file.

    Threads may share a gallery and processes may share its file: each call sees every change that
    was acknowledged before it. `Gallery.create` and `Gallery.open` give one, as a context manager.

    Examples
    --------
    >>> gallery = facespace.Gallery.open("office.gallery")
    >>> gallery.verify("Ada", "door.png").accepted
    True
    >>> gallery.close()
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        detector: DetectorSource = None,
        network: NetworkSource = None,
    ) -> None:
        self.path = Path(path)
        self._database = Database(self.path)
        try:
            with self._database.transaction() as connection:
                records = Records(connection, self.path)
                self._calibrations = records.state().calibrations
                content = records.model()
            self.model = Model.from_bytes(content, str(path)).using(detector, network)
        except BaseException:
            self.close()
            raise
        self._forget()

    @classmethod
    def create(
        cls, path: str | os.PathLike[str], model: Model | None = None, *, replace: bool = False
    ) -> Self:
        """Make a new, empty gallery, readable by its owner only.

        Parameters
        ----------
        path
            The gallery's file.
        model
            From `facespace.train` or `facespace.load_model`; by default, the ready model. The
            gallery keeps a copy, so a later release's ready model changes nothing in it.
        replace
            Whether a file that is already there may be replaced.

        Examples
        --------
        >>> model = facespace.load_model("office.model")
        >>> with facespace.Gallery.create("new.gallery", model) as gallery:
        ...     gallery.people()
        []
        """
        model = load_model(READY) if model is None else model
        create_database(Path(path), model.to_bytes(), replace=replace)
        gallery = cls(path)
        gallery.model = model
        return gallery

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        detector: DetectorSource = None,
        network: NetworkSource = None,
    ) -> Self:
        """Open an existing gallery.

        Parameters
        ----------
        path
            The gallery's file.
        detector
            A YuNet file, or "haar", to use in place of the detector that the model carries.
        network
            A copy of the network's file, if the model has one, as in `facespace.load_model`.

        Examples
        --------
        >>> with facespace.Gallery.open("office.gallery") as gallery:
        ...     gallery.people()[0].name
        'Ada'
        """
        return cls(path, detector=detector, network=network)

    def enroll(
        self, name: str, images: Images, *, eyes: Sequence[Eyes | None] | None = None
    ) -> Enrolment:
        """Add a person, or more photos of one. If any photo is refused, none is added.

        Parameters
        ----------
        name
            The person's name.
        images
            One photo or several: paths, Pillow images or arrays. Each must show one face. A photo
            that would let strangers in raises `PoorPhotoError`, which says what to change.
        eyes
            For each photo, (x1, y1, x2, y2) or None. They count only if the model was aligned by
            given eyes.

        Examples
        --------
        >>> gallery.enroll("Ada", ["ada3.png"]).photos
        3
        """
        name = person_name(name)
        sources, eyes = image_list(images, eyes)
        if not sources:
            raise RequestError(f"Give at least one photo of {name!r}.")
        labels = [describe(source) for source in sources]
        acquired, doubts = self._judged(self.model.acquire(sources, eyes), labels)
        acquired.require_all()
        return self._add([name] * len(sources), labels, acquired, doubts)

    def enroll_all(self, faces: "Faces") -> Enrolment:
        """Enroll a whole data set in one step. Photos that are refused are skipped and listed.

        Parameters
        ----------
        faces
            Labelled faces, as from `facespace.load_faces`.

        Examples
        --------
        >>> gallery.enroll_all(facespace.load_faces("photos")).people
        36
        """
        labels = [face.name for face in faces]
        acquired, doubts = self._judged(self.model.acquire(faces), labels)
        if not acquired.found.any():
            acquired.require_all()
        return self._add(faces.subjects, labels, acquired, doubts)

    def verify(self, name: str, image: ImageSource, *, eyes: Eyes | None = None) -> Verification:
        """Check that a photo shows the person whom it claims to.

        Parameters
        ----------
        name
            An enrolled person. Any other name raises `UnknownPersonError`.
        image
            A path, a Pillow image or an array. Unless it shows one face, `NoFaceError` is raised,
            and so the claim is never accepted.
        eyes
            (x1, y1, x2, y2), which count only if the model was aligned by given eyes.

        Examples
        --------
        >>> gallery.verify("Ada", "stranger.png").accepted
        False
        """
        name = person_name(name)
        face = self.model.finder.subject(image, eyes)
        (probe,) = self.model.probes([face])
        with self._records() as records:
            promise = self._promise(records)
            return decide_claim(records, self.model.chain.matcher, promise, name, probe)

    def identify(
        self, image: ImageSource | Picture, *, top: int = 5, eyes: Eyes | None = None
    ) -> list[Identification]:
        """Name each face in a photo, largest first, or say that it is unknown.

        Parameters
        ----------
        image
            A path, a Pillow image or an array. If it shows no face, `NoFaceError` is raised.
        top
            How many of the nearest people each result lists as `candidates`.
        eyes
            (x1, y1, x2, y2) of the one face to name, if the model was aligned by given eyes.

        Examples
        --------
        >>> [face.name for face in gallery.identify("door.png")]
        ['Ada']
        """
        if top < 1:
            raise RequestError(f"`top` must be 1 or more, not {top}.")
        finder = self.model.finder
        faces = finder.everyone(image) if eyes is None else [finder.subject(image, eyes)]
        probes = self.model.probes(faces)
        with self._records() as records:
            return decide_names(records, self._roll, self._promise(records), probes, top)

    def people(self) -> list[Person]:
        """Everyone who is enrolled, in natural order, each with `name` and `photos`.

        Examples
        --------
        >>> [person.name for person in gallery.people()]
        ['Ada']
        """
        with self._records() as records:
            rows = records.people()
        return sorted((Person(*row) for row in rows), key=lambda person: natural_key(person.name))

    def rename(self, old: str, new: str) -> None:
        """Change a person's name.

        Parameters
        ----------
        old
            An enrolled person.
        new
            A name that nobody else has.

        Examples
        --------
        >>> gallery.rename("Ada", "Ada L.")
        """
        old, new = person_name(old), person_name(new)
        with self._records(write=True) as records:
            records.rename(old, new)

    def remove(self, name: str) -> int:
        """Erase a person's name and templates, and return how many templates there were.

        Parameters
        ----------
        name
            An enrolled person.

        Examples
        --------
        >>> gallery.remove("Ada")
        2
        """
        name = person_name(name)
        with self._records(write=True) as records:
            removed = records.remove(name)
            self._forget()
        try:
            self._database.compact()
        except StorageError as error:
            raise StorageError(
                f"{name!r} is removed and matches no more, but traces may remain in the file until "
                f"the next removal, since it could not be rewritten. {error}"
            ) from error
        return removed

    def recalibrate(self, model: Model) -> None:
        """Take new thresholds. Every enrolment stays valid.

        Parameters
        ----------
        model
            What `facespace.recalibrate` made from this gallery's own model.

        Examples
        --------
        >>> gallery.recalibrate(facespace.recalibrate(gallery.model, far=0.0005))
        """
        self.require_same_fit(model)
        with self._records(write=True) as records:
            records.replace_model(model.to_bytes())
        self.model = replace(self.model, calibration=model.calibration)

    def require_same_fit(self, model: Model) -> None:
        """Refuse a model under which this gallery's templates would mean nothing."""
        ours, theirs = chain_arrays(self.model.chain), chain_arrays(model.chain)
        same = self.model.method == model.method and ours.keys() == theirs.keys()
        if not (same and all(np.array_equal(ours[key], theirs[key]) for key in ours)):
            raise RequestError(
                f"{self.path}: was made with another model, and its templates suit that one only. "
                "To change models, enroll the photos in a new gallery."
            )

    def summary(self) -> dict[str, Any]:
        """The gallery's size, and its model's summary with the thresholds as they now stand."""
        with self._records() as records:
            people, photos = len(records.people()), records.state().photos
            promise = self._promise(records)
        now = promise.standing
        threshold, expected_frr = now.threshold(now.far), now.expected_frr
        return {
            "format": FORMAT,
            "people": people,
            "photos": photos,
            "verify_threshold": threshold,
            "identify_threshold": now.search_threshold(photos, 1),
            "promise": promise.explain(),
            "model": self.model.summary() | {"threshold": threshold, "expected_frr": expected_frr},
        }

    def close(self) -> None:
        """Close the file. A `with` block does this by itself."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _records(self, *, write: bool = False) -> Iterator[Records]:
        """One transaction, in which the thresholds are those that the file holds."""
        try:
            with self._database.transaction(write=write) as connection:
                records = Records(connection, self.path)
                calibrations = records.state().calibrations
                if calibrations != self._calibrations:
                    stored = Model.from_bytes(records.model(), str(self.path))
                    self.model = replace(self.model, calibration=stored.calibration)
                    self._calibrations = calibrations
                yield records
        except BaseException:
            if write:
                # Templates may have been read that the failed transaction has taken back.
                self._forget()
            raise

    def _forget(self) -> None:
        """Drop all that has been read from the templates."""
        self._roll = Roll(self.model.chain.matcher)
        self._checked: tuple[State, Promise] | None = None

    def _promise(self, records: Records) -> Promise:
        """The thresholds as they stand. They are checked again after any change to the file."""
        state, checked = records.state(), self._checked
        if checked is None or checked[0] != state:
            panel = records.panel(PANEL_PEOPLE, PANEL_PHOTOS)
            matcher, calibration = self.model.chain.matcher, self.model.calibration
            promise = Promise.checked_on(panel.vectors, panel.people, matcher, calibration)
            self._checked = checked = state, promise
        return checked[1]

    def _judged(self, acquired: Acquired, labels: Sequence[str]) -> tuple[Acquired, Array]:
        """Count as failures the photos that would let strangers in, and give the judge's doubts."""
        refusals = {}
        faults, doubts = self.model.judge.assess(acquired.crops["judge"])
        for index, fault in enumerate(faults):
            if fault is not None:
                refusals[index] = PoorPhotoError(f"{labels[index]}: cannot be enrolled: {fault}")
        return acquired.failing(refusals), doubts

    def _add(
        self, names: Sequence[str], labels: Sequence[str], acquired: Acquired, doubts: Array
    ) -> Enrolment:
        """Store the photos that were not refused. `labels` are what messages call them."""
        kept = np.flatnonzero(acquired.found)
        usable = acquired.take(kept)
        names = [names[index] for index in kept.tolist()]
        vectors = self.model.chain.embed(usable.crops["face"])
        with self._records(write=True) as records:
            added = records.add(names, usable.digests, vectors, doubts[kept])
            photos = records.photo_count(added.people)
            promise = self._promise(records)
            warnings = [*lookalikes(records, self._roll, promise.standing, added)]
            warnings += outliers(records, self.model, added)
        return Enrolment(
            people=len(np.unique(added.people)),
            added=int(np.count_nonzero(added.ids)),
            photos=photos,
            warnings=tuple(f"{labels[kept[place]]} {text}" for place, text in sorted(warnings)),
            skipped=tuple(str(error) for error in acquired.failures.values()),
            promise=promise.explain(),
            faces=usable.crops["judge"]["pixels"],
        )
