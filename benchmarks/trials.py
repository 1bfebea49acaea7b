"""Random galleries of a set's people, decided by the product's rule and by OpenCV's recipe.

Each photo is embedded once, and the galleries are `TrialGallery`s, as in `evaluate --model`. Claims
that could go either way are made again from the photos, through `Gallery.enroll` and `verify`.
"""

import tempfile
import threading
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import opencv_recipe

import facespace
from facespace.arrays import spans
from facespace.decision.trial import TrialGallery
from facespace.errors import NoFaceError
from facespace.images import decode
from facespace.model.model import samples_of
from facespace.parallel import parallel_map

_threads = threading.local()
# A claim is close if it is decided wrongly, or if its score is this near to its threshold. So many
# of a set's close claims are made again.
_NEAR, _MOST_CLOSE_CLAIMS = 0.01, 20


def embedded(models, images, cache: Path | None):
    """Arrays with a row for each of `images`, which are functions that give one.

    A photo in which `verify` would find no one subject is not "found".
    """
    if cache and cache.exists():
        with np.load(cache) as stored:
            return dict(stored)
    finder = models["Ready"].finder

    def embed(batch):
        if not hasattr(_threads, "recipe"):
            _threads.recipe = opencv_recipe.Recipe()
        pictures = [decode(image()) for image in images[batch]]
        faces = []
        for picture in pictures:
            try:
                faces.append(finder.subject(picture, central=True))
            except NoFaceError:
                faces.append(None)
        arrays = {
            "found": np.array([face is not None for face in faces]),
            "in a crowd": np.array([bool(face and face.is_in_crowd) for face in faces]),
            "OpenCV": [_threads.recipe.embed(p.colour[:, :, ::-1].copy()) for p in pictures],
        }
        for name, model in models.items() if any(faces) else ():
            samples = samples_of(model.probes([face for face in faces if face]))
            arrays[name] = np.column_stack([samples.degradations, samples.templates])
        return arrays

    parts = list(parallel_map(embed, list(spans(len(images), 32))))
    keys = max(parts, key=len)
    arrays = {key: np.concatenate([part[key] for part in parts if key in part]) for key in keys}
    if cache:
        np.savez(cache, **arrays)
    return arrays


@dataclass(frozen=True)
class Rates:
    far: float
    frr: float
    fpir: float
    # These three are of a plain score on the same claims: OpenCV's, or else the model's own.
    plain_far: float  # at OpenCV's threshold
    plain_frr: float
    frr_at_same_far: float


class Trials:
    """One set under one model. Crowds are left out, and a photo without a face is rejected."""

    confirmed = 0  # how many claims have been made again, in all sets

    def __init__(self, model, name, arrays, people, images):
        rows = np.ones((len(people), 1 + model.template_length), np.float32)
        rows[arrays["found"]] = arrays.get(name, 1)
        kept = ~arrays["in a crowd"]
        self.rule, self.people, self.found = model.rule, people[kept], arrays["found"][kept]
        self.samples = model.rule.samples(rows[kept, 1:], rows[kept, 0])
        self.is_fit = self.found & (self.samples.degradations <= 1)
        self.opencv, self.kept = arrays["OpenCV"][kept], kept
        self.model, self.images = model, list(compress(images, kept))

    def rates(self, size, photos, *, enrols=True, probes=True, hindsight=False):
        """The rates in random galleries of `size` people, until each has been enrolled four times.

        `enrols` and `probes` mark the photos that may play each part. With `hindsight`, the plain
        score is the model's own, at the one threshold that gives exactly the promised FAR.
        """
        random = np.random.default_rng(0)
        may_enrol, may_probe = self.is_fit & self._marked(enrols), self._marked(probes)
        everyone = np.unique(self.people[may_enrol])
        size = min(size, len(np.unique(self.people)) - 1, len(everyone))
        if not size:
            return None
        claims = []
        rounds = 4 if len(everyone) > 10 else 20
        for _ in range(1 if len(self.people) == len(np.unique(self.people)) else rounds):
            order = random.permutation(everyone)
            for chosen in np.split(order[: len(order) // size * size], len(order) // size):
                own = [
                    random.permutation(np.flatnonzero(may_enrol & (self.people == p)))
                    for p in chosen
                ]
                # Where they can, people keep a photo back as a probe.
                counts = [np.count_nonzero(self.people == person) for person in chosen]
                own = [
                    rows[: np.clip(n - 1, 1, photos)] for rows, n in zip(own, counts, strict=True)
                ]
                rows = np.setdiff1d(np.flatnonzero(may_probe), np.concatenate(own))
                claims.append(self.claims(own, rows, hindsight))
        accepted, is_true, plain, named = map(np.concatenate, zip(*claims, strict=True))
        far = accepted[~is_true].mean()
        level = self.rule.calibration.far if hindsight else far
        same_far = np.quantile(plain[~is_true], 1 - level, method="higher")
        genuine = plain[is_true] if is_true.any() else np.array([np.nan])
        return Rates(
            far,
            1 - accepted[is_true].mean() if is_true.any() else np.nan,
            named.mean(),
            np.mean(plain[~is_true] >= opencv_recipe.THRESHOLD),
            np.mean(genuine < opencv_recipe.THRESHOLD),
            np.mean(genuine <= same_far),
        )

    def claims(self, own, rows, hindsight=False):
        """Each probe in `rows` claims to be each person, whose photos are the rows in `own`."""
        enrolled = np.concatenate(own)
        owners = np.arange(len(own)).repeat([len(each) for each in own])
        gallery = TrialGallery(self.rule, self.samples.take(enrolled), owners, len(own))
        probes = self.samples.take(rows)
        accepted = gallery.verify(probes) & self.found[rows, None]
        is_true = self.people[rows, None] == [self.people[each[0]] for each in own]
        named = (gallery.identify(probes) >= 0) & self.found[rows]
        if hindsight:
            matcher = self.rule.matcher
            references = matcher.references(self.samples.embeddings[enrolled], owners)
            scores = matcher.scores(probes.embeddings, references, probes.cohort_levels)
            plain = np.where(self.found[rows, None], scores, -1)
        else:
            cosines = [self.opencv[rows] @ self.opencv[each].T for each in own]
            plain = np.column_stack([each.max(axis=1) for each in cosines])
        return accepted.ravel(), is_true.ravel(), plain.ravel(), named[~is_true.any(axis=1)]

    def confirm(self, *, enrols=True, probes=True):
        """Check that a stored gallery of one photo gives the same answers to the close claims."""
        columns = np.flatnonzero(self.is_fit & self._marked(enrols))
        rows = np.flatnonzero(self.found & self._marked(probes))
        found = self.rule.each_against_each(self.samples.take(rows), self.samples.take(columns))
        is_wrong = found.accepted != (self.people[rows, None] == self.people[columns])
        is_close = is_wrong | (np.abs(found.scores - found.thresholds) < _NEAR)
        close = np.argwhere(is_close & (rows[:, None] != columns))
        close = np.random.default_rng(0).permutation(close)[:_MOST_CLOSE_CLAIMS]
        with (
            tempfile.TemporaryDirectory() as folder,
            facespace.Gallery.create(Path(folder, "gallery"), self.model) as gallery,
        ):
            for row, column in close:
                gallery.enroll("one", self.images[columns[column]]())
                answer = gallery.verify("one", self.images[rows[row]]())
                assert answer.accepted == found.accepted[row, column], answer
                gallery.remove("one")
        Trials.confirmed += len(close)

    def _marked(self, marks):
        return np.broadcast_to(marks, self.kept.shape)[self.kept]
