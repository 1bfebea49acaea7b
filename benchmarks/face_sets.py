"""The sets of whole faces, split by person into a tuning part and a reported part.

Models are fitted, and settings chosen, on the tuning people alone: every other person of FairFace,
MUCT, London and AR, LFW's first two folds, ORL's first twelve and Pointing's first three. NUAA and
Yale B have none.
"""

import re
from functools import cache

from common import data

import facespace

TUNING_FOLDS = 2
AR_SHOTS = {"plain": ("01", "14"), "sunglasses": ("08", "21"), "scarves": ("11", "24")}


def photos_of(name, *, tuning=False):
    """Each person's photos, for the reported people or else for the tuning people."""
    half = slice(0 if tuning else 1, None, 2)
    if name in ("muct", "fairface"):
        faces = facespace.load_faces(data() / name)
        people = {person: [] for person in faces.people}
        for face in faces:
            people[face.subject].append(face.source)
        twin = "248" if name == "muct" else None  # twins are no strangers
        return [people[person] for person in faces.people[half] if person != twin]
    if name == "lfw":
        folders = {photo.parent for pair in lfw_pairs(tuning=tuning) for photo in pair}
        return [sorted(folder.glob("*.jpg")) for folder in sorted(folders)]
    folders = _in("nuaa/live" if name == "nuaa" else name)
    if name == "orl":
        folders.sort(key=lambda folder: int(folder.name[1:]))
    people = [sorted(p for p in f.rglob("*") if p.suffix in (".jpg", ".pgm")) for f in folders]
    count = {"orl": 12, "pointing04": 3, "nuaa": 0}.get(name)
    if count is None:
        return people[half]
    return people[:count] if tuning else people[count:]


def ar_photos(cover, *, tuning=False):
    """Each person's two photos of AR with this `cover`, which is a key of `AR_SHOTS`."""
    folders = _in("ar")[0 if tuning else 1 :: 2]
    return [[folder / f"{shot}.png" for shot in AR_SHOTS[cover]] for folder in folders]


def yale_photos(lights):
    """Each person's photos of Yale B under these `lights`, which are parts of the files' names."""
    found = [[list(folder.glob(f"*{light}.pgm")) for light in lights] for folder in _in("yaleb")]
    return [[photo for (photo,) in own] for own in found if all(own)]


def _in(folder):
    return sorted(path for path in (data() / folder).iterdir() if path.is_dir())


def lfw_pairs(*, tuning=False):
    """LFW's pairs of photos. A pair shows one person if both lie in one folder."""
    header, *lines = (data() / "lfw/pairs.txt").read_text().splitlines()
    end_of_tuning = 2 * int(header.split()[1]) * TUNING_FOLDS
    pairs = []
    for words in map(str.split, lines[:end_of_tuning] if tuning else lines[end_of_tuning:]):
        first, number, second, other = words if len(words) == 4 else [*words[:2], *words[::2]]
        named = (first, number), (second, other)
        pairs.append([data() / f"lfw/{name}/{name}_{int(n):04d}.jpg" for name, n in named])
    return pairs


@cache
def fairface_labels():
    """The makers' age, gender and race of each photo."""
    return {face.source: face.columns for face in facespace.load_faces(data() / "fairface")}


def pose_of(photo):
    """The tilt and the pan of one of Pointing's photos, in degrees."""
    return tuple(map(int, re.findall(r"[+-]\d+", photo.stem)))


def labelled(people):
    """`Faces` from each person's photos."""
    labels = [person for person, own in enumerate(people) for _ in own]
    return facespace.Faces.from_images([photo for own in people for photo in own], labels)


def groups_of(labels):
    """The groups of one of FairFace's photos: its age and, past childhood, its race and gender."""
    by_age = f"Age {labels['age']}"
    if labels["age"] in ("0-2", "3-9"):
        return [by_age]
    return [by_age, f"{labels['race'].replace('_', ' or ')}, {labels['gender'].lower()}"]
