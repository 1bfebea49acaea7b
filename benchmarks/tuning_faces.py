"""The faces from which the model of strangers is made: tuning people, clean and spoiled."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import defects
import face_sets
import numpy as np
from common import network, yunet
from distortions import Distortion
from more_defects import MORE_DEFECTS

import facespace
from facespace.arrays import spans
from facespace.embedders import embedder_for, with_network
from facespace.errors import NoFaceError
from facespace.images import FaceFinder
from facespace.parallel import parallel_map
from facespace.quality.check import QualityCheck

SETS = "fairface", "lfw", "muct", "london", "orl", "pointing04"
# AR's tight grey crops are the only photos with real covers. Those with scarves cannot be enrolled.
AR_GROUPS = {"ar-plain": "plain", "ar-sunglasses": "sunglasses"}
_DISTORTED_COPIES = 3
_PEOPLE_A_DEFECT, _PADDED_PEOPLE = 60, 1000
_DEFECT_STRENGTHS = 0.6, 1


@dataclass(frozen=True)
class TuningFaces:
    """A row for each face that was found."""

    standard: np.ndarray  # as a network's embedder cuts it
    smeared: np.ndarray  # the same in the crop of formats 1 and 2
    quality: np.ndarray  # as the quality check cuts it
    groups: np.ndarray  # its set's name, "tight", "distorted", or a defect with its strength
    people: np.ndarray  # its set's name and its person's number there
    photos: np.ndarray  # the path of its original
    is_in_crowd: np.ndarray

    def take(self, rows):
        return TuningFaces(*(column[rows] for column in vars(self).values()))


def tuning_faces(cache: Path | None):
    """Cutting them takes twenty minutes, so they are kept in the file `cache`."""
    if cache and cache.exists():
        with np.load(cache) as stored:
            return TuningFaces(**stored)
    faces = _cut(list(_jobs()))
    if cache:
        np.savez(cache, **vars(faces))
    return faces


def _jobs():
    """For each face to cut, its group, its person, its photo, and a function that gives it."""
    finder, random = FaceFinder("detect", detector=yunet()), np.random.default_rng(0)

    def find(image):
        try:
            return finder.subject(image, central=True)
        except NoFaceError:
            return None

    found = {}
    for name in SETS:
        for number, photos in enumerate(face_sets.photos_of(name, tuning=True)):
            found |= dict.fromkeys(photos, (name, f"{name} {number}"))
    faces = dict(zip(found, parallel_map(find, list(found)), strict=True))
    own_photos = {}
    for photo, (name, person) in found.items():
        if faces[photo]:
            own_photos.setdefault(person, []).append(photo)
            yield name, person, photo, partial(faces.get, photo)

    def tight(photo):
        return find(defects.cut_tight(faces[photo]))

    pairs = face_sets.lfw_pairs(tuning=True)
    for photo in sorted({photo for pair in pairs if len(_folders(pair)) == 1 for photo in pair}):
        yield "tight", found[photo][1], photo, partial(tight, photo)

    # Everybody gets a few cameras of their own, so that no crowd forms around one person.
    for person, photos in own_photos.items():
        for photo in random.choice(photos, _DISTORTED_COPIES):
            if abs(faces[photo].turn) < 0.25:
                camera = Distortion(int(random.integers(2**32)))
                yield "distorted", person, photo, partial(camera, faces[photo])

    yield from _spoiled_jobs(own_photos, find, defects.DEFECTS, random)
    yield from _padded_jobs(own_photos, find)
    yield from _spoiled_jobs(own_photos, find, MORE_DEFECTS, np.random.default_rng(2))
    yield from _ar_jobs(find)


def _spoiled_jobs(own_photos, find, listed, random):
    """Studio photos with each of the `listed` defects."""

    def spoiled(photo, defect, strength):
        return find(defects.spoiled(find(photo), defect, strength))

    in_studios = [person for person in own_photos if person.startswith(("muct", "london"))]
    for defect in listed:
        for strength in _DEFECT_STRENGTHS:
            for person in random.choice(in_studios, _PEOPLE_A_DEFECT, replace=False):
                photo = random.choice(own_photos[person])
                job = partial(spoiled, photo, defect, strength)
                yield f"{defect.__name__} {strength}", person, photo, job


def _padded_jobs(own_photos, find):
    """Tight crops as other programs pad them, whose made-up surroundings a network also sees."""
    random = np.random.default_rng(1)

    def padded(photo, mode, is_grey):
        crop = defects.cut_tight(find(photo))
        crop = crop.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, 2) if is_grey else crop
        margin = len(crop) // 3
        return find(np.pad(crop, [(margin, margin), (margin, margin), (0, 0)], mode))

    for person in random.choice(list(own_photos), _PADDED_PEOPLE, replace=False):
        photo = random.choice(own_photos[person])
        mode = str(random.choice(["edge", "edge", "reflect", "mean"]))
        yield "distorted", person, photo, partial(padded, photo, mode, random.random() < 0.5)


def _ar_jobs(find):
    for group, cover in AR_GROUPS.items():
        for number, photos in enumerate(face_sets.ar_photos(cover, tuning=True)):
            for photo in photos:
                yield group, f"ar {number}", photo, partial(find, photo)


def _folders(pair):
    return {photo.parent for photo in pair}


def _cut(jobs):
    method = with_network(facespace.load_method("ica-fused"), network())
    smeared = method.variant(network_crop="smeared")
    cutters = embedder_for(method), embedder_for(smeared), QualityCheck({})

    def rows_of(batch):
        rows = []
        for group, person, photo, face_of in jobs[batch]:
            if face := face_of():
                crops = [cutter.cut(face) for cutter in cutters]
                rows.append((*crops, group, person, str(photo), face.is_in_crowd))
        return rows

    batches = parallel_map(rows_of, list(spans(len(jobs), 32)))
    rows = [row for batch in batches for row in batch]
    return TuningFaces(*map(np.stack, zip(*rows, strict=True)))
