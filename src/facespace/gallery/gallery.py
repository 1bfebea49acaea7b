"""Enroll, verify and identify."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from facespace.arrays import Array, take_rows
from facespace.errors import RequestError, StorageError
from facespace.gallery.answers import Candidate, Enrolment, Identification, Person, Verification
from facespace.gallery.database import FORMAT, Database, create_database
from facespace.gallery.matching import Roll, score_people
from facespace.gallery.records import Records
from facespace.gallery.review import review
from facespace.images import DetectorSource, Eyes, ImageSource, Located, Picture, describe
from facespace.model.acquire import Acquired, frame_of, image_list
from facespace.model.model import Model
from facespace.model.storage import chain_arrays
from facespace.names import natural_key, person_name

if TYPE_CHECKING:
    from facespace.datasets import Faces


class Gallery:
    """Enrolled people and their model, in one file.

    Threads may share a gallery and processes may share its file: each call sees every change that
    was acknowledged before it.
    """

    def __init__(self, path: str | os.PathLike[str], *, detector: DetectorSource = None) -> None:
        self.path = Path(path)
        self._database = Database(self.path)
        try:
            with self._database.transaction() as connection:
                records = Records(connection, self.path)
                self._calibrations = records.state().calibrations
                self.model = Model.from_bytes(records.model(), str(path)).using(detector)
        except BaseException:
            self.close()
            raise
        self._roll = Roll(self.model.chain.matcher)

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: Model, *, replace: bool = False) -> Self:
        """A new, empty gallery, readable by its owner only."""
        create_database(Path(path), model.to_bytes(), replace=replace)
        gallery = cls(path)
        gallery.model = model
        return gallery

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, detector: DetectorSource = None) -> Self:
        """An existing gallery. `detector` overrides the one that its model carries."""
        return cls(path, detector=detector)

    def enroll(
        self,
        name: str,
        images: Iterable[ImageSource] | ImageSource,
        *,
        eyes: Sequence[Eyes | None] | None = None,
    ) -> Enrolment:
        """Add a person, or more photos of one. If any photo is refused, none is added."""
        name = person_name(name)
        sources, own_eyes = image_list(images)
        if not sources:
            raise RequestError(f"Give at least one photo of {name!r}.")
        acquired = self.model.acquire(sources, eyes=own_eyes if eyes is None else eyes)
        acquired.require_all()
        return self._add([name] * len(sources), [describe(s) for s in sources], acquired)

    def enroll_all(self, faces: "Faces") -> Enrolment:
        """Enroll a whole data set in one step. Photos without a face are skipped and listed."""
        acquired = self.model.acquire(faces)
        if len(acquired.failures) == len(faces):
            acquired.require_all()
        return self._add(faces.subjects, [face.name for face in faces], acquired)

    def verify(self, name: str, image: ImageSource, *, eyes: Eyes | None = None) -> Verification:
        """Is this a photo of `name`? Raises, and so never accepts, unless it shows one face."""
        name = person_name(name)
        crops, probe = self._embed([self.model.aligner.subject(image, eyes)])
        with self._records() as records:
            claimed = [records.person(name)]
            score = float(
                score_people(records, self.model.chain.matcher, probe, claimed).scores[0, 0]
            )
            photos = records.photo_count(claimed)
        calibration = self.model.calibration
        threshold = calibration.threshold(calibration.far, photos)
        chance = calibration.chance(score, photos)
        return Verification(name, score >= threshold, score, threshold, chance, crops[0])

    def identify(
        self, image: ImageSource | Picture, *, top: int = 5, eyes: Eyes | None = None
    ) -> list[Identification]:
        """One result for each face in the photo, largest first, each with `top` candidates."""
        if top < 1:
            raise RequestError(f"top must be 1 or more, not {top}.")
        aligner = self.model.aligner
        faces = aligner.everyone(image) if eyes is None else [aligner.subject(image, eyes)]
        crops, probes = self._embed(faces)
        with self._records() as records:
            photos = records.state().photos
            ranked = self._candidates(records, probes, max(top, 2))
        calibration = self.model.calibration
        threshold = calibration.threshold(calibration.fpir, photos)
        results = []
        for face, crop, candidates in zip(faces, crops, ranked, strict=True):
            name, score, chance = None, None, 1.0
            if candidates:
                score = candidates[0].score
                chance = calibration.chance(score, photos)
                tied = len(candidates) > 1 and math.isclose(
                    candidates[1].score, score, rel_tol=1e-5
                )
                name = candidates[0].name if score >= threshold and not tied else None
            shown = tuple(candidates[:top])
            results.append(Identification(name, score, threshold, chance, shown, face.box, crop))
        return results

    def people(self) -> list[Person]:
        """Everyone who is enrolled, in natural order."""
        with self._records() as records:
            rows = records.people()
        return sorted((Person(*row) for row in rows), key=lambda person: natural_key(person.name))

    def rename(self, old: str, new: str) -> None:
        old, new = person_name(old), person_name(new)
        with self._records(write=True) as records:
            records.rename(old, new)

    def remove(self, name: str) -> int:
        """Erase the name and its templates from the file. Returns how many templates there were."""
        name = person_name(name)
        with self._records(write=True) as records:
            removed = records.remove(name)
            self._roll = Roll(self.model.chain.matcher)
        try:
            self._database.compact()
        except StorageError as error:
            raise StorageError(
                f"{name!r} is removed and matches no more, but traces may remain in the file until "
                f"the next removal, since it could not be rewritten. {error}"
            ) from error
        return removed

    def recalibrate(self, model: Model) -> None:
        """Take the thresholds of `model`, which `facespace.recalibrate` made from this one's."""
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
        """The gallery's size and thresholds, and its model's summary, as JSON."""
        people = self.people()
        photos, calibration = sum(person.photos for person in people), self.model.calibration
        return {
            "format": FORMAT,
            "people": len(people),
            "photos": photos,
            "identify_threshold": calibration.threshold(calibration.fpir, photos),
            "model": self.model.summary(),
        }

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _records(self, *, write: bool = False) -> Iterator[Records]:
        with self._database.transaction(write=write) as connection:
            records = Records(connection, self.path)
            if (calibrations := records.state().calibrations) != self._calibrations:
                stored = Model.from_bytes(records.model(), str(self.path))
                self.model = replace(self.model, calibration=stored.calibration)
                self._calibrations = calibrations
            yield records

    def _embed(self, faces: Sequence[Located]) -> tuple[Array, Array]:
        crops = np.stack([self.model.crop(face) for face in faces])
        return crops, self.model.chain.embed(crops)

    def _add(self, names: Sequence[str], labels: Sequence[str], acquired: Acquired) -> Enrolment:
        crops = acquired.crops[frame_of(self.model.method)]
        kept = [index for index in range(len(names)) if index not in acquired.failures]
        crops = take_rows(crops, np.array(kept)) if acquired.failures else crops
        vectors = self.model.chain.embed(crops)
        with self._records(write=True) as records:
            added = records.add(
                [names[i] for i in kept], [acquired.digests[i] for i in kept], vectors
            )
            photos = records.photo_count(added.people)
            warnings = review(records, self.model, added, [labels[i] for i in kept])
        return Enrolment(
            people=len(np.unique(added.people)),
            added=int(np.count_nonzero(added.ids)),
            photos=photos,
            warnings=tuple(warnings),
            skipped=tuple(str(error) for error in acquired.failures.values()),
            faces=crops,
        )

    def _candidates(self, records: Records, probes: Array, count: int) -> list[list[Candidate]]:
        nearest = self._roll.nearest(records, probes, count)
        return [
            [
                Candidate(records.name(int(nearest.people[place])), float(scores[place]))
                for place in np.argsort(-scores, kind="stable")[:count]
            ]
            for scores in nearest.scores
        ]
