"""The sets of whole faces, split by person into a tuning half and a reported half.

Models are trained, and constants chosen, on the tuning people alone: every other person of MUCT,
London and LFW, ORL's first twelve and Pointing's first three. NUAA and AR have none.
"""

from functools import cache

import cv2
import numpy as np
from common import data, network, yunet
from galleries import Scored

import facespace
from facespace.errors import NoFaceError
from facespace.images import FaceFinder, decode
from facespace.images.geometry import eye_points
from facespace.parallel import parallel_map

TRAINING_SETS = "muct", "london", "lfw"
SPOILED_SETS, SPOILED_PEOPLE = ("muct", "london"), 60


def photos_of(name, *, tuning=False):
    """Each person's photos, for the reported people or else for the tuning people."""
    if name == "muct":
        faces = facespace.load_faces(data() / name)
        people = {person: [] for person in faces.people}
        for face in faces:
            people[face.subject].append(face.source)
        del people["248"]  # a twin, whom the promise leaves out
        chosen = faces.people[0 if tuning else 1 :: 2]
        return [people[person] for person in chosen if person in people]
    root = data() / ("nuaa/live" if name == "nuaa" else name)
    folders = [folder for folder in root.iterdir() if folder.is_dir()]
    folders.sort(key=lambda folder: int(folder.name[1:]) if name == "orl" else folder)
    people = [sorted(p for p in f.rglob("*") if p.suffix in (".jpg", ".pgm")) for f in folders]
    if name == "orl":
        return people[:12] if tuning else people[12:]
    if name == "pointing04":
        return people[:3] if tuning else people[3:]
    if name == "nuaa":
        return people
    people = people[0 if tuning else 1 :: 2]
    if name == "lfw":
        least = 2 if tuning else 4
        return [photos[:6] for photos in people if len(photos) >= least][:170]
    return people


def labelled(people):
    labels = [person for person, own in enumerate(people) for _ in own]
    return facespace.Faces.from_images([photo for own in people for photo in own], labels)


@cache
def model_for(source):
    """A model that is trained on a set's tuning people, or the ready one, or a file's."""
    if source not in TRAINING_SETS:
        return facespace.load_model(source).using(None, network())
    faces = labelled(photos_of(source, tuning=True))
    return facespace.train(faces, align="detect", detector=yunet())


def faces_in(images):
    """The face in each image, or None where none is found."""
    finder = FaceFinder("detect", detector=yunet())

    def find(image):
        try:
            return finder.subject(image, central=True)
        except NoFaceError:
            return None

    return list(parallel_map(find, images))


@cache
def found(name, tuning):
    """The faces of a set, and the person of each."""
    photos = photos_of(name, tuning=tuning)
    people = np.arange(len(photos)).repeat([len(own) for own in photos])
    return faces_in([photo for own in photos for photo in own]), people


def clean(sources, name, *, tuning=False):
    """A set under each of these models."""
    return _under(sources, *found(name, tuning))


def spoiled(sources, name, defect, strength, *, tuning=False):
    """One photo each of a set's last people, with a defect. MUCT's come from two cameras."""
    faces, people = found(name, tuning)
    chosen = np.unique(people)[-SPOILED_PEOPLE:]
    originals = [faces[np.flatnonzero(people == person)[-(person % 2)]] for person in chosen]

    def spoil(face):
        return defect(face.picture.colour, np.array(eye_points(face.eyes)), strength)

    return _under(sources, faces_in(list(parallel_map(spoil, originals))), chosen)


def ar(sources, shots):
    """These shots of each of AR's people."""
    paths = [data() / f"ar/{n:03d}/{shot}.png" for n in range(1, 100, 2) for shot in shots]
    # Tight crops need a margin before a detector can see them.
    images = [cv2.copyMakeBorder(decode(p).pixels, *[40] * 4, cv2.BORDER_REPLICATE) for p in paths]
    return _under(sources, faces_in(images), np.arange(len(paths)) // len(shots))


def _under(sources, faces, people):
    return {source: Scored.of(model_for(source), faces, people) for source in sources}
