"""Does the promise hold on other cameras, and when the enrolled photo and the probe share a defect?

FACESPACE_DATA=... python benchmarks/strangers.py [MODEL]...

A MODEL is muct, london or lfw, to train on that set, or ready, or a model's file. The product's
constants were chosen on every other person of those three sets, and on ORL's first twelve. Models
are trained on those people or on Pointing's first three, and every figure is of the others.
"""

import sys
from dataclasses import dataclass
from functools import cache

import cv2
import defects
import numpy as np
from common import data, header, network, row, yunet

import facespace
from facespace.errors import NoFaceError
from facespace.images import FaceFinder, decode
from facespace.images.geometry import eye_points
from facespace.model.promise import Promise
from facespace.parallel import parallel_map

CAMERAS = "muct", "london", "lfw", "orl", "pointing04", "nuaa"
SIZES = (1, 1), (1, 3), (3, 1), (3, 3), (10, 1), (25, 1), (25, 3)  # people, and photos of each
DEFECT_PEOPLE = 40


def photos_of(name, *, training=False):
    """Each person's photos, for the people who are reported on or else for the others."""
    if name == "muct":
        faces = facespace.load_faces(data() / name)
        people = {person: [] for person in faces.people}
        for face in faces:
            people[face.subject].append(face.source)
        del people["248"]  # a twin, whom the promise leaves out
        chosen = faces.people[0 if training else 1 :: 2]
        return [people[person] for person in chosen if person in people]
    root = data() / ("nuaa/live" if name == "nuaa" else name)
    folders = [folder for folder in root.iterdir() if folder.is_dir()]
    folders.sort(key=lambda folder: int(folder.name[1:]) if name == "orl" else folder)
    people = [sorted(p for p in f.rglob("*") if p.suffix in (".jpg", ".pgm")) for f in folders]
    if name == "orl":
        return people[:12] if training else people[12:]
    if name == "pointing04":
        return people[:3] if training else people[3:]
    if name == "nuaa":
        return people
    people = people[0 if training else 1 :: 2]
    if name == "lfw":
        least = 2 if training else 4
        return [photos[:6] for photos in people if len(photos) >= least][:170]
    return people


def labelled(people):
    labels = [person for person, own in enumerate(people) for _ in own]
    return facespace.Faces.from_images([photo for own in people for photo in own], labels)


def find(finder, image):
    try:
        return finder.subject(image, central=True)
    except NoFaceError:
        return None


@cache
def found(name):
    """The faces of a set, or None where none was found, and the person of each."""
    finder = FaceFinder("detect", detector=yunet())
    kind, _, how = name.partition(":")
    if kind == "ar":
        # Tight crops need a margin before a detector can see them.
        paths = [
            data() / f"ar/{n:03d}/{shot}.png" for n in range(1, 100, 2) for shot in how.split()
        ]
        images = [
            cv2.copyMakeBorder(decode(p).pixels, *[40] * 4, cv2.BORDER_REPLICATE) for p in paths
        ]
        people = np.arange(len(paths)) // len(how.split())
    elif how:
        defect, strength = how.split()
        faces, people = found(kind)
        # Each person's first and last photo differ in both light and camera.
        own = [np.flatnonzero(people == person) for person in range(DEFECT_PEOPLE)]
        rows = np.array([(photos[0], photos[-1]) for photos in own]).ravel()
        spoil, people = getattr(defects, defect), people[rows]
        originals = [(faces[r].picture.colour, np.array(eye_points(faces[r].eyes))) for r in rows]
        images = list(parallel_map(lambda pair: spoil(*pair, float(strength)), originals))
    else:
        photos = photos_of(name)
        images = [photo for own in photos for photo in own]
        people = np.arange(len(photos)).repeat([len(own) for own in photos])
    return list(parallel_map(lambda image: find(finder, image), images)), people


@dataclass
class Scored:
    """A set under one model. A photo without a face counts as poor, and has no scores."""

    model: facespace.Model
    people: np.ndarray
    embeddings: np.ndarray
    is_poor: np.ndarray
    doubts: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, model, name):
        faces, people = found(name)
        has_face = np.array([face is not None for face in faces])
        embeddings, is_poor = np.zeros((len(faces), model.dimensions), np.float32), ~has_face
        doubts = np.zeros(len(faces))
        if has_face.any():
            probes = model.probes([face for face in faces if face])
            embeddings[has_face] = [probe.embedding for probe in probes]
            is_poor[has_face] = [probe.fault is not None for probe in probes]
            # In steps of a tenth, few sets of thresholds are needed.
            doubts[has_face] = [2 if probe.fault else round(probe.doubt, 1) for probe in probes]
        scores = model.chain.matcher.each_against_each(embeddings)
        scores[~has_face] = scores[:, ~has_face] = -np.inf
        return cls(model, people, embeddings, is_poor, doubts, scores)

    def rates(self, size, photos):
        """FAR, FPIR, FRR, and the FRR at the best single threshold, over random galleries."""
        random, everyone = np.random.default_rng(0), np.unique(self.people)
        size = min(size, len(everyone) - 1)
        outcomes = []
        for _ in range(max(20, 200 // size)):
            chosen = random.choice(everyone, size, replace=False)
            own = [random.permutation(np.flatnonzero(self.people == person)) for person in chosen]
            outcomes.append(
                self._gallery(chosen, [rows[: min(photos, len(rows) - 1)] for rows in own])
            )
        false, named, true, impostor, genuine = map(np.concatenate, zip(*outcomes, strict=True))
        hindsight = np.quantile(impostor, 1 - self.model.calibration.far, method="higher")
        return false.mean(), named.mean(), 1 - true.mean(), (genuine <= hindsight).mean()

    def far_of_a_lone_photo(self, promise):
        """The FAR where one person of a clean gallery has enrolled one such photo among three."""

        @cache
        def threshold(probe, person):
            calibration = promise.thresholds(probe, person)
            return calibration.threshold(calibration.far, 3)

        thresholds = np.vectorize(threshold)(self.doubts[:, None], self.doubts)
        accepted = (self.scores >= thresholds) & ~self.is_poor
        return accepted[self.people[:, None] != self.people].mean()

    def _gallery(self, chosen, offered):
        """Every other photo claims to be each of the `chosen` people, who offer these photos."""
        kept = [rows[~self.is_poor[rows]] for rows in offered]
        enrolled = np.concatenate(kept)
        promise = Promise.checked_on(
            self.embeddings[enrolled],
            self.people[enrolled],
            self.model.chain.matcher,
            self.model.calibration,
        )
        probes = np.setdiff1d(np.arange(len(self.people)), np.concatenate(offered))
        best, unrefused = (
            np.column_stack([self.scores[probes][:, r].max(axis=1, initial=-np.inf) for r in lists])
            for lists in (kept, offered)
        )
        to_verify, to_name = np.empty((2, *best.shape))

        @cache
        def thresholds(probe, person, photos):
            calibration = promise.thresholds(probe, person)
            search = calibration.search_threshold(len(enrolled), photos)
            return calibration.threshold(calibration.far, photos), search

        for column, rows in enumerate(kept):
            person = self.doubts[rows].max(initial=0)
            for doubt in np.unique(self.doubts[probes]):
                cells = self.doubts[probes] == doubt, column
                # Every usable probe with a higher doubt than the person's meets the same threshold.
                probe = min(doubt, person) if doubt <= 1 else doubt
                to_verify[cells], to_name[cells] = thresholds(probe, person, len(rows))
        accepted, named = best >= to_verify, (best >= to_name).any(axis=1)
        is_own = self.people[probes, None] == chosen
        is_stranger = ~is_own.any(axis=1)
        return (
            *(accepted[~is_own], named[is_stranger], accepted[is_own]),
            *(unrefused[~is_own], unrefused[is_own]),
        )


def model_for(source):
    if source not in CAMERAS:
        return facespace.load_model(source).using(None, network())
    faces = labelled(photos_of(source, training=True))
    return facespace.train(faces, align="detect", detector=yunet())


def cameras(model, source):
    """Returns the promise of a gallery of 25 of MUCT's people, with three photos each."""
    header(
        *(f"Model: {source}", "Refused", "Highest FAR", "Highest FPIR"),
        *("FRR, 1 person with 3 photos", "FRR, 10 with 1", "FRR, 25 with 3", "With hindsight"),
    )
    for name in CAMERAS:
        scored = Scored.of(model, name)
        cells = {size: 100 * np.array(scored.rates(*size)) for size in SIZES}
        far, fpir, _, _ = np.max(list(cells.values()), axis=0)
        rejected = cells[1, 3][2], cells[10, 1][2], *cells[25, 3][2:]
        refused = 100 * scored.is_poor.mean()
        row(name, f"{refused:.1f}", f"{far:.3f}", f"{fpir:.2f}", *(f"{r:.1f}" for r in rejected))
        if name == "muct":
            rows = np.concatenate([np.flatnonzero(scored.people == p)[::3] for p in range(50, 75)])
            chosen = scored.embeddings[rows], scored.people[rows]
            clean = Promise.checked_on(*chosen, model.chain.matcher, model.calibration)
    return clean


def shared_defects(model, source, clean):
    header(
        f"Model: {source}",
        "Use",
        "Refused, by strength",
        "Highest FAR",
        "Highest FPIR",
        "FAR of a lone photo",
    )
    sets = {
        (defect.__name__, use): [f"muct:{defect.__name__} {s}" for s in defects.STRENGTHS]
        for use, group in (("built on", defects.BUILT_ON), ("held out", defects.HELD_OUT))
        for defect in group
    }
    for title, shots in ("plain", "01 14"), ("sunglasses", "08 21"), ("scarves", "11 24"):
        sets[f"AR, {title}", "held out"] = [f"ar:{shots}"]
    for (title, use), names in sets.items():
        scored = [Scored.of(model, name) for name in names]
        cells = [each.rates(size, 1) for each in scored for size in (1, 3, 25)]
        far, fpir, _, _ = 100 * np.max(cells, axis=0)
        lone = 100 * max(each.far_of_a_lone_photo(clean) for each in scored)
        refused = " / ".join(f"{100 * each.is_poor.mean():.0f}" for each in scored)
        row(title.replace("_", " "), use, refused, f"{far:.3f}", f"{fpir:.2f}", f"{lone:.2f}")


if __name__ == "__main__":
    for source in sys.argv[1:] or (*CAMERAS[:3], "ready"):
        model = model_for(source)
        shared_defects(model, source, cameras(model, source))
