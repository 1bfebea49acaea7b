"""Enroll, verify and identify."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from facespace.embedders import NetworkSource
from facespace.errors import RequestError, UnknownPersonError
from facespace.events import Event
from facespace.files import is_address
from facespace.gallery import copying, enrolment, erasure, expiry
from facespace.gallery.advice import promise_of
from facespace.gallery.answers import (
    Copy,
    Enrolment,
    Identification,
    Migration,
    Person,
    Photo,
    Removal,
    Sighting,
    Verification,
)
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.decisions import decide_claim, decide_names
from facespace.gallery.lookalikes import list_for_everyone
from facespace.gallery.presentation import EnrolmentSources, Presentation
from facespace.images import (
    DetectorSource,
    Eyes,
    Images,
    Picture,
    image_list,
)
from facespace.model.forgetting import stored_apart
from facespace.model.model import READY, Model, load_model
from facespace.model.storage import chain_arrays
from facespace.names import natural_key, person_name
from facespace.store import transactions
from facespace.store.encryption import KeyFile, KeySource
from facespace.store.location import Location, database_at
from facespace.times import Until, end_of, moment
from facespace.video.liveness import Challenge
from facespace.video.video import Video
lazy from facespace.datasets import Faces
lazy from facespace.datasets.members import load_members
lazy from facespace.gallery.bulk import enroll_all
lazy from facespace.gallery.history import History
lazy from facespace.gallery.migration import Originals, migrate, originals_by_digest
lazy from facespace.gallery.tokens import Tokens
lazy from facespace.gallery.watching import watch


class Gallery:
    """Enrolled people and their model, in one file or in a PostgreSQL database.

    Threads and processes may share a gallery: each call sees every change that was acknowledged
    before it. `Gallery.create` and `Gallery.open` give one, as a context manager.

    Examples
    --------
    >>> gallery = facespace.Gallery.open("office.gallery")
    >>> gallery.verify("Ada", "door.png").accepted
    True
    >>> gallery.close()
    """

    def __init__(
        self,
        path: Location,
        *,
        detector: DetectorSource = None,
        network: NetworkSource = None,
        key_file: KeySource = None,
    ) -> None:
        self._location = path
        self.database = database_at(path, KeyFile.named(key_file))
        self._cache = Cache(self.database, detector, network)
        self.tokens, self.history = Tokens(self._cache), History(self._cache)
        label = self.database.label
        self.path: Path | str = label if is_address(label) else Path(label)

    @property
    def model(self) -> Model:
        """The gallery's model, as of the last call."""
        return self._cache.loaded.model

    @classmethod
    def create(
        cls,
        path: Location,
        model: Model | None = None,
        *,
        replace: bool = False,
        keep_faces: bool = False,
        key_file: KeySource = None,
    ) -> Self:
        """Make a new, empty gallery. A file is readable by its owner only.

        Parameters
        ----------
        path
            The gallery's file, or a postgresql:// address.
        model
            From `facespace.train` or `facespace.load_model`; by default, the ready model. The
            gallery keeps a copy, so a later release's ready model changes nothing in it.
        replace
            Whether a gallery or a file that is already there may be replaced.
        keep_faces
            Whether to store each enrolled face as a picture, so that `migrate` needs no originals.
        key_file
            A file with a key, as `Gallery.encrypt` makes one; by default FACESPACE_KEY_FILE. With
            a key, the gallery is encrypted from the start.

        Examples
        --------
        >>> model = facespace.load_model("office.model")
        >>> with facespace.Gallery.create("new.gallery", model) as gallery:
        ...     gallery.people()
        []
        """
        model = load_model(READY) if model is None else model
        with (
            closing(database_at(path, KeyFile.named(key_file))) as database,
            transactions.rebuilding(database, replace=replace) as (new, _),
        ):
            new.start(*stored_apart(model), keeps_faces=keep_faces)
        return cls(path, detector=model.named_detector, key_file=key_file)

    @classmethod
    def open(
        cls,
        path: Location,
        *,
        detector: DetectorSource = None,
        network: NetworkSource = None,
        key_file: KeySource = None,
    ) -> Self:
        """Open an existing gallery.

        Parameters
        ----------
        path
            The gallery's file, or a postgresql:// address.
        detector
            A YuNet file, or "haar", to use in place of the detector that the model carries.
        network
            A copy of the network's file, if the model has one, as in `facespace.load_model`.
        key_file
            The file with an encrypted gallery's key; by default FACESPACE_KEY_FILE. With a key, a
            gallery that is not encrypted is refused.

        Examples
        --------
        >>> with facespace.Gallery.open("office.gallery") as gallery:
        ...     gallery.people()[0].name
        'Ada'
        """
        return cls(path, detector=detector, network=network, key_file=key_file)

    def enroll(
        self,
        name: str,
        images: Images | Video,
        *,
        eyes: Sequence[Eyes | None] | None = None,
        force: bool = False,
        until: Until | None = None,
    ) -> Enrolment:
        """Add a person, or more photos of one. If any photo is refused, none is added.

        Parameters
        ----------
        name
            The person's name.
        images
            One photo or several: paths, Pillow images or arrays. Each must show one face. A photo
            that would let strangers in raises `PoorPhotoError`, which says what to change. Of a
            video file or a `Video`, a few good and varied frames are taken, and the rest ignored.
        eyes
            For each photo, (x1, y1, x2, y2) or None. They count only if the model was aligned by
            given eyes.
        force
            Whether to enroll a photo that matches somebody else, or none of this person's earlier
            ones. Otherwise that raises `MismatchError`.
        until
            When their time is up, after which they match nothing: a last day, a moment or a length
            of time, also as text such as "2027-01-31", "7d" or "never". None changes nothing.

        Examples
        --------
        >>> gallery.enroll("Ada", ["ada3.png"]).photos
        3
        """
        name = person_name(name)
        sources, eyes = image_list([images] if isinstance(images, Video) else images, eyes)
        if not sources:
            raise RequestError(f"Give at least one photo of {name!r}.")
        ends = {} if until is None else {name: end_of(until)}
        offered = EnrolmentSources(self._cache, sources, eyes)

        def add(used: LoadedModel) -> Enrolment:
            photos = offered.photos(used)
            names = [name] * len(photos.labels)
            return enrolment.enroll(self._cache, used, photos, names, ends, force=force, skip=False)

        return self._cache.following(add)

    def enroll_all(
        self, faces: Faces | str | Path, *, force: bool = False, until: Until | None = None
    ) -> Enrolment:
        """Enroll a whole data set in one step. Photos that are refused are skipped and listed.

        Parameters
        ----------
        faces
            Labelled faces, a folder, or a members' list: a CSV file with names, photos and
            perhaps end dates.
        force, until
            As in `enroll`. A list's own dates come before `until`.

        Examples
        --------
        >>> gallery.enroll_all(facespace.load_faces("photos")).people
        36
        """
        members = load_members(faces, until=until)
        return self._cache.following(partial(enroll_all, self._cache, members=members, force=force))

    def set_until(self, name: str, until: Until) -> None:
        """Change when a person's time is up.

        Parameters
        ----------
        name
            An enrolled person.
        until
            As in `enroll`.

        Examples
        --------
        >>> gallery.set_until("Ada", "2020-12-31")
        >>> gallery.verify("Ada", "door.png").accepted
        False
        """
        expiry.set_end(self._cache, person_name(name), end_of(until))

    def verify(
        self,
        name: str,
        image: Images | Video,
        *,
        eyes: Eyes | None = None,
        challenge: Challenge | None = None,
    ) -> Verification:
        """Check that a photo or a video shows the person whom it claims to.

        Parameters
        ----------
        name
            An enrolled person. Any other name raises `UnknownPersonError`.
        image
            A path, a Pillow image or an array. Unless it shows one face, `NoFaceError` is raised,
            and so the claim is never accepted. A video file, a `Video` or several frames make one
            decision together, and frames without one face are ignored.
        eyes
            (x1, y1, x2, y2), which count only if the model was aligned by given eyes.
        challenge
            The moves that the person was asked to make. Unless the frames show them, the claim is
            rejected, and `live` is False.

        Examples
        --------
        >>> gallery.verify("Ada", "stranger.png").accepted
        False
        """
        name = person_name(name)
        presented = Presentation(self._cache, image, eyes, challenge)

        def decide(used: LoadedModel) -> Verification:
            attempt = presented.attempt(used)
            liveness = presented.liveness(attempt)
            try:
                answer = decide_claim(self._cache, used, name, attempt.probes)
            except UnknownPersonError as error:
                error.live = liveness.get("live")
                raise
            return replace(answer, accepted=answer.accepted and not attempt.failure, **liveness)

        return self._cache.following(decide)

    def identify(
        self,
        image: Images | Picture | Video,
        *,
        top: int = 5,
        eyes: Eyes | None = None,
        challenge: Challenge | None = None,
    ) -> list[Identification]:
        """Name each face in a photo, largest first, or say that it is unknown.

        Parameters
        ----------
        image
            A path, a Pillow image or an array. If it shows no face, `NoFaceError` is raised.
            A video file, a `Video` or several frames give one result, for their one subject.
        top
            How many of the nearest people each result lists as `candidates`.
        eyes
            (x1, y1, x2, y2) of the one face to name, if the model was aligned by given eyes.
        challenge
            As in `verify`. Whoever fails it gets no name.

        Examples
        --------
        >>> [face.name for face in gallery.identify("door.png")]
        ['Ada']
        """
        if top < 1:
            raise RequestError(f"`top` must be 1 or more, not {top}.")
        presented = Presentation(self._cache, image, eyes, challenge)

        def decide(used: LoadedModel) -> list[Identification]:
            if eyes is None and not presented.frames:
                probes = used.model.probes(used.model.finder.everyone(presented.image))
                return decide_names(self._cache, used, [[probe] for probe in probes], top)
            attempt = presented.attempt(used)
            (found,) = decide_names(self._cache, used, [attempt.probes], top)
            name = None if attempt.failure else found.name
            return [replace(found, name=name, **presented.liveness(attempt))]

        return self._cache.following(decide)

    def watch(
        self,
        frames: Location | Iterable[Any] | Video,
        *more: Location | Video,
        on_event: Callable[[Event], object] | None = None,
        stop: threading.Event | None = None,
    ) -> Iterator[Sighting]:
        """Follow the faces in streams, and yield each visit once, when it is over.

        Parameters
        ----------
        frames, more
            Each is a video file, a camera's address, a `Video`, or any iterable of images, five to
            a second. A camera's frames are dropped if the work falls behind.
        on_event
            A function to call with each arrival as soon as it is sure, and with each departure.
            An event has `event`, `name`, `time`, `source` and `live`. Liveness is not checked.
        stop
            A `threading.Event` that ends the watch once it is set, as by another thread. The
            visits that are still open are yielded first.

        Examples
        --------
        >>> visits = gallery.watch(["door.png"] * 3, on_event=lambda event: print(event.event))
        >>> [(visit.name, visit.frames) for visit in visits]
        arrived
        left
        [('Ada', 3)]
        """
        videos = [each if isinstance(each, Video) else Video(each) for each in (frames, *more)]
        return watch(self._cache, videos, on_event, stop or threading.Event())

    def people(self) -> list[Person]:
        """Everyone who is enrolled, in natural order, each with `name`, `photos` and `until`.

        Examples
        --------
        >>> [person.name for person in gallery.people()]
        ['Ada']
        """
        with self._cache.reading() as (records, _):
            ends = {person: moment(end) for person, end in records.ends().items()}
            people = [Person(row.name, row.photos, ends.get(row.id)) for row in records.everyone()]
        return sorted(people, key=lambda person: natural_key(person.name))

    def spelled_like(self, name: str) -> list[str]:
        """The enrolled names that differ from this one in letter case or spacing at most.

        Parameters
        ----------
        name
            A name as somebody has typed it.

        Examples
        --------
        >>> gallery.spelled_like("ADA")
        ['Ada']
        """
        with self._cache.reading() as (records, _):
            return records.spelled_like(person_name(name))

    def photos(self, name: str) -> list[Photo]:
        """A person's photos, the oldest first, each with its `id` and the time it was `added`.

        Parameters
        ----------
        name
            An enrolled person.

        Examples
        --------
        >>> [photo.id for photo in gallery.photos("Ada")]
        [1, 2]
        """
        with self._cache.reading() as (records, _):
            own = records.templates_of(records.person(person_name(name)))
        times = [None if t is None else moment(t) for t in own.added]
        return list(map(Photo, own.ids.tolist(), times, strict=True))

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
        with self._cache.writing() as (records, _):
            records.rename(old, new)

    def remove(self, name: str, *, photo: int | None = None) -> Removal:
        """Erase a person, or one of their photos, and return how many templates went.

        A person is also taken out of the history and the model's cohort. If the model may owe more
        to them, the result's `note` says how to finish.

        Parameters
        ----------
        name
            An enrolled person.
        photo
            The id of the one photo to erase, from `photos`. With their last, the person goes too.

        Examples
        --------
        >>> gallery.remove("Ada", photo=gallery.photos("Ada")[0].id)
        1
        >>> gallery.remove("Ada")
        1
        """
        return erasure.remove(self._cache, person_name(name), photo)

    def remove_expired(self) -> dict[str, Removal]:
        """Erase everybody whose time is up, and return what `remove` would for each name.

        Examples
        --------
        >>> gallery.set_until("Ada", "2020-12-31")
        >>> gallery.remove_expired()
        {'Ada': 2}
        """
        return erasure.remove_expired(self._cache)

    def backup(self, copy: Location, *, replace: bool = False) -> Copy:
        """Copy the gallery as it is at one moment. Others may go on using it.

        Parameters
        ----------
        copy
            A file, or a postgresql:// address. The copy is a gallery like any other, and is
            encrypted with the same key if this one is.
        replace
            Whether a gallery or a file that is already there may be replaced.

        Examples
        --------
        >>> gallery.backup("monday.gallery").people
        1
        """
        return copying.back_up(self.database, copy, replace=replace)

    @staticmethod
    def restore(
        copy: Location, path: Location, *, force: bool = False, key_file: KeySource = None
    ) -> Copy:
        """Put a backup in a gallery's place, in one step. All who have it open follow.

        Parameters
        ----------
        copy
            The backup, which is checked and not changed.
        path
            The gallery's file or address. It may be damaged, or missing.
        force
            Whether to replace a file that does not even start like a gallery, or a gallery that
            the key does not open.
        key_file
            The file with the key of both; by default FACESPACE_KEY_FILE. With a key, the restored
            gallery is encrypted, even if the backup is not.

        Examples
        --------
        >>> _ = gallery.backup("monday.gallery"), gallery.remove("Ada")
        >>> facespace.Gallery.restore("monday.gallery", "office.gallery").returned
        ('Ada',)
        """
        with closing(database_at(copy, KeyFile.named(key_file))) as source:
            return copying.restore(source, path, force=force)

    @staticmethod
    def encrypt(
        path: Location, key_file: str | os.PathLike[str], *, old_key_file: KeySource = None
    ) -> bool:
        """Encrypt a gallery, or change its key, in one step. A lost key is a lost gallery.

        It returns False, and changes nothing, if the gallery has this key already. Whoever has
        the gallery open must open it again with the key.

        Parameters
        ----------
        path
            The gallery's file or address.
        key_file
            The file with the key. If there is none, it is made with a new, random key.
        old_key_file
            The file with the key that the gallery has now, if it has one; by default
            FACESPACE_KEY_FILE.

        Examples
        --------
        >>> facespace.Gallery.encrypt("office.gallery", "office.key")
        True
        >>> with facespace.Gallery.open("office.gallery", key_file="office.key") as encrypted:
        ...     encrypted.people()[0].name
        'Ada'
        """
        with closing(database_at(path, KeyFile.named(old_key_file))) as database:
            return transactions.encrypt(database, KeyFile(key_file))

    def migrate(
        self,
        model: Model,
        photos: Originals = None,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> Migration:
        """Move everybody to another model, in one step. All who have the gallery open follow.

        The gallery keeps its FAR and FPIR, whatever the new model's are.

        Parameters
        ----------
        model
            From `facespace.train` or `facespace.load_model`.
        photos
            A folder, a manifest or `Faces` with the enrolled photos. They are found by the hashes
            of their pixels, under any names. A gallery that keeps its faces needs none.
        force
            Whether to go on if some photos cannot be moved, and so lose them, and whoever has no
            others. Otherwise that raises `DataError`, which names the people.
        dry_run
            Whether to change nothing, and only say what would happen.

        Examples
        --------
        >>> gallery.migrate(facespace.load_model("office.model"), ".").people
        1
        """
        originals = originals_by_digest(photos)
        named = model.using(self._cache.detector, self._cache.network)
        done = self._cache.following(
            lambda used: migrate(self._cache, used, named, originals, force, dry_run)
        )
        if not dry_run:
            self._cache.detector = named.named_detector
            self._cache.refresh()
            self._cache.following(partial(list_for_everyone, self._cache))
        return done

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
        with self._cache.writing() as (records, loaded):
            self.require_same_fit(model)
            # The stored cohort stays, since people may have been removed from it.
            recalibrated = replace(loaded.model, calibration=model.calibration)
            records.replace_model(*stored_apart(recalibrated))
        self._cache.refresh()

    def require_same_fit(self, model: Model) -> None:
        """Refuse a model under which this gallery's templates would mean nothing."""
        ours, theirs = chain_arrays(self.model.chain), chain_arrays(model.chain)
        same = self.model.method == model.method and ours.keys() == theirs.keys()
        if not (same and all(np.array_equal(ours[k], theirs[k]) for k in ours.keys() - {"cohort"})):
            raise RequestError(
                f"{self.path}: was made with another model, and its templates suit that one only. "
                "`facespace migrate` changes a gallery's model."
            )

    def summary(self) -> dict[str, Any]:
        """The gallery's size, and its model's summary with the thresholds as they now stand."""
        with self._cache.reading() as (records, loaded):
            people, state, rule = len(records.everyone()), records.state, loaded.rule(records)
        calibration = loaded.model.calibration
        threshold = rule().ordinary_threshold(calibration.far)
        search_rate = calibration.search_rate(state.photos, 1)
        # The calibration's true scores have already been lowered by their margins.
        without_margin = rule().threshold(calibration.far)
        expected_frr = calibration.frr_at(without_margin) if calibration.genuine else None
        return {
            "format": records.tables.format,
            "encrypted": records.tables.is_encrypted,
            "people": people,
            "photos": state.photos,
            "keeps_faces": bool(state.keeps_faces),
            "verify_threshold": threshold,
            "identify_threshold": rule().ordinary_threshold(search_rate),
            "promise": promise_of(rule()),
            "model": loaded.model.summary()
            | {"threshold": threshold, "expected_frr": expected_frr},
        }

    def refresh(self) -> Model:
        """Read the model as it is now. A gallery that is out of reach raises `StorageError`."""
        return self._cache.refresh().model

    def close(self) -> None:
        """Give up the gallery's connections. A `with` block does this by itself."""
        self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pool of processes sends a gallery as its place, and each worker opens that anew."""
        files: dict[str, Any] = {"detector": self._cache.detector, "network": self._cache.network}
        if self.database.key_file:
            files["key_file"] = self.database.key_file.path
        place = self.path.absolute() if isinstance(self.path, Path) else self._location
        return partial(type(self), **files), (place,)
