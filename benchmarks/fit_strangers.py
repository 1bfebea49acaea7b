"""Fitting a model of strangers: the crowds, and the few numbers that go with them.

The numbers are those that reject the fewest true pairs, while the FAR holds within nearly every
group of strangers. They are chosen with crowds that saw neither the same people nor the defects.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import face_sets
import numpy as np
from fit_crowds import fit_crowds
from scipy.optimize import minimize
from scipy.special import expit
from tuning_faces import AR_GROUPS, SETS

import facespace
from facespace.arrays import place_in_group, unit_rows
from facespace.decision.samples import Samples
from facespace.decision.strangers import (
    SPAN_RATE,
    Crowds,
    Ramp,
    Strangers,
    Weights,
    shared_conditions,
)

_CROWDS, _FOLDS, _NETWORK_VALUES = 48, 3, 128
_PHOTOS_A_PERSON, _MOST_FACES = 5, 700
# A group counts only if it has so many pairs.
_LEAST_PAIRS = 500
# Some kinds of face lie well above the others. So the root mean square of the FAR over the kinds
# may be only this share of the promised one. Over the defects, its mean may be the promised one.
_HEADROOM = 0.8
# The search needs smooth rates, so a score this near to its threshold counts as partly accepted.
_SOFTNESS = 0.008
# How much each set's true pairs count. Those with a defect on both sides count least.
_TRUE_PAIRS = {"lfw": 1, "tight": 1, "muct": 1, "fairface": 0.4, "orl": 0.4, "pointing04": 0.4}
_TRUE_PAIRS["spoiled"] = 0.1


@dataclass(frozen=True)
class Pairs:
    """What a threshold depends on, for each of some pairs of faces."""

    scores: np.ndarray
    shared: np.ndarray
    perfect: np.ndarray
    calibrated: np.ndarray  # the model's threshold for an ordinary face
    first_levels: np.ndarray
    second_levels: np.ndarray

    def take(self, rows):
        return Pairs(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts):
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def acceptances(self, strangers):
        """For each pair, about 1 if it passes at the FAR of a span, and about 0 if it does not."""
        bare = self.calibrated
        if strangers.crowds:
            bare = sum(strangers.crowds.of_pairs(self.first_levels, self.second_levels))
        margins = strangers.margins(self.shared, self.calibrated[0] if len(bare) else 0)
        thresholds = bare + margins * (self.perfect - bare)
        return expit((self.scores - thresholds) / _SOFTNESS)


@dataclass(frozen=True)
class Lessons:
    """The tuning faces under one model."""

    model: facespace.Model
    samples: Samples
    groups: np.ndarray
    people: np.ndarray
    photos: np.ndarray
    is_in_crowd: np.ndarray

    @classmethod
    def of(cls, model, faces, crops):
        found = model.quality.assess(faces.quality)
        templates = np.hstack([model.chain.embed(crops), found.conditions])
        samples = model.rule.samples(templates, found.degradations)
        return cls(model, samples, faces.groups, faces.people, faces.photos, faces.is_in_crowd)

    @cached_property
    def kinds(self):
        """The rows of each group of clean faces: FairFace's by their labels, and each camera's."""
        labels = face_sets.fairface_labels()
        kinds = {name: self._few_of_each(name) for name in (*SETS[1:], *AR_GROUPS, "tight")}
        for row in np.flatnonzero(self.groups == "fairface"):
            for group in face_sets.groups_of(labels[Path(self.photos[row])]):
                kinds.setdefault(group, []).append(row)
        return {name: np.array(rows) for name, rows in kinds.items()}

    @cached_property
    def defects(self):
        """The rows of each defect at each strength."""
        names = [name for name in np.unique(self.groups) if " " in name]
        return {name: np.flatnonzero(self.groups == name) for name in names}

    def _few_of_each(self, name):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.groups == name))
        rows = rows[np.argsort(self.people[rows], kind="stable")]
        return rows[place_in_group(self.people[rows]) < _PHOTOS_A_PERSON]

    def pairs(self, rows, *, same_person):
        """The pairs among these rows of which `compare` would take one photo for the enrolled."""
        samples, people = self.samples.take(rows), self.people[rows]
        is_wanted = (people[:, None] == people) == same_person
        is_wanted &= self.photos[rows, None] != self.photos[rows]
        is_wanted &= np.minimum(samples.degradations[:, None], samples.degradations) <= 1
        is_wanted &= ~(self.is_in_crowd[rows, None] | self.is_in_crowd[rows])
        chosen = first, second = np.nonzero(np.triu(is_wanted))
        scores = self.model.chain.matcher.each_against_each(samples.embeddings)
        return Pairs(
            scores[chosen],
            shared_conditions(samples, samples)[chosen],
            scores.diagonal()[second],
            np.full(len(first), self.model.calibration.threshold(SPAN_RATE)),
            samples.levels[first],
            samples.levels[second],
        )

    def strangers_in(self, groups):
        """For each of these groups that is large enough, its pairs of strangers."""
        random = np.random.default_rng(0)
        samples = [random.permutation(rows)[:_MOST_FACES] for rows in groups.values()]
        found = [self.pairs(rows, same_person=False) for rows in samples if len(rows)]
        return [pairs for pairs in found if len(pairs.scores) >= _LEAST_PAIRS]

    def true_pairs(self):
        """The true pairs of each set in `_TRUE_PAIRS` that has any, with the set's weight."""
        rows = self.kinds | {"pointing04": np.flatnonzero(self.groups == "pointing04")}
        sets = {
            name: self.pairs(rows[name], same_person=True)
            for name in sorted(_TRUE_PAIRS.keys() & rows)
        }
        defects = np.char.partition(self.groups, " ")[:, 0]
        kinds = sorted({name.split()[0] for name in self.defects})
        spoiled = [self.pairs(np.flatnonzero(defects == kind), same_person=True) for kind in kinds]
        sets["spoiled"] = Pairs.joined(spoiled)
        # FairFace has no true pairs, so nothing would keep its kinds of face from being given too
        # high a threshold. Its faces therefore borrow the scores of LFW's.
        levels = self.samples.levels[self.groups == "fairface"]
        borrowed = sets["lfw"].take(np.arange(len(levels)) % len(sets["lfw"].scores))
        sets["fairface"] = replace(borrowed, first_levels=levels, second_levels=levels)
        return [(pairs, _TRUE_PAIRS[name]) for name, pairs in sets.items() if len(pairs.scores)]


def fit_with_crowds(lessons):
    """The model of strangers for SFace."""
    embeddings, people = lessons.samples.embeddings, lessons.people
    clean = [rows for name, rows in lessons.kinds.items() if name != "tight"]
    teaches = np.isin(np.arange(len(people)), np.concatenate(clean)) | (
        lessons.groups == "distorted"
    )
    # The mean cosine of two strangers is the squared length of their mean.
    mean_codes = unit_rows(embeddings[lessons.groups == "fairface", _NETWORK_VALUES:]).mean(axis=0)
    weights = Weights(mean=1, deviation=4, offset=0, codes=float(mean_codes @ mean_codes))

    def crowds_of(rows):
        return Crowds(
            *fit_crowds(embeddings[rows, :_NETWORK_VALUES], people[rows], _CROWDS), weights
        )

    # Each face is measured by crowds that saw neither its person nor its defect.
    is_spoiled = np.isin(lessons.groups, list(lessons.defects))
    person_folds = _folds(people)
    defect_folds = _folds(np.char.partition(lessons.groups, " ")[:, 0])
    levels = np.empty((len(people), 3), np.float32)
    for person_fold, defect_fold in np.ndindex(_FOLDS, _FOLDS):
        of_people, of_defects = person_folds == person_fold, defect_folds == defect_fold
        others = crowds_of(~of_people & (teaches | (is_spoiled & ~of_defects)))
        levels[of_people & of_defects] = others.levels(embeddings[of_people & of_defects])
    crowds = crowds_of(teaches | is_spoiled)

    def strangers_of(numbers):
        return Strangers(
            Ramp(*numbers[:3]), replace(crowds, weights=Weights(*numbers[3:], weights.codes))
        )

    has_conditions = lessons.samples.conditions.shape[1] > 0
    ramp = Ramp(0.03, 1.5, 0.25) if has_conditions else Ramp(0.1, 0.3, 0.25)
    unseen = replace(lessons, samples=replace(lessons.samples, levels=levels))
    steps = [0.03, 0.3 * ramp.slope, 0.05, 0.3, 1, 0.1]
    return _search([unseen], strangers_of, [*ramp, *weights[:3]], steps)


def _folds(names):
    return np.array([zlib.crc32(name.encode()) % _FOLDS for name in names])


def fit_without_crowds(lessons):
    """The model of strangers for ICA codes, from the lessons of several such models."""

    def strangers_of(numbers):
        return Strangers(Ramp(*numbers[:3]), least=numbers[3])

    return _search(lessons, strangers_of, [0.03, 0.8, 0.2, 0.33], [0.03, 0.3, 0.05, 0.03])


def _search(lessons, strangers_of, start, steps):
    """The `strangers_of` the numbers that reject fewest, while strangers are kept out."""

    def with_high_scores(groups):
        """Each group's size, and the few of its pairs that could pass."""
        return [(len(p.scores), p.take(p.scores > 0.75 * p.calibrated)) for p in groups]

    of_models = [
        [with_high_scores(each.strangers_in(groups)) for groups in (each.kinds, each.defects)]
        for each in lessons
    ]
    true_pairs = [item for each in lessons for item in each.true_pairs()]

    def strangers_at(offsets):
        return strangers_of(np.add(start, np.multiply(offsets, steps)).tolist())

    def frr(offsets):
        strangers = strangers_at(offsets)
        rates = [1 - pairs.acceptances(strangers).mean(dtype=float) for pairs, _ in true_pairs]
        return 100 * np.average(rates, weights=[weight for _, weight in true_pairs])

    def headroom_left(offsets):
        strangers, rates = strangers_at(offsets), []
        for kinds, defects in of_models:
            of_kinds, of_defects = (
                [pairs.acceptances(strangers).sum(dtype=float) / count for count, pairs in groups]
                for groups in (kinds, defects)
            )
            rates += [np.sqrt(np.mean(np.square(of_kinds))) / _HEADROOM, np.mean(of_defects)]
        return np.log(SPAN_RATE / np.array(rates))

    found = minimize(
        frr,
        np.zeros(len(start)),
        method="SLSQP",
        bounds=[(-4, 4)] * len(start),
        constraints={"type": "ineq", "fun": headroom_left},
        options={"eps": 0.02, "ftol": 0.002},
    )
    assert found.success, found.message
    strangers = strangers_at(found.x)
    print(strangers.ramp, strangers.crowds.weights if strangers.crowds else strangers.least)
    print(f"  FRR {found.fun:.2f}%; the logarithms of the room left: {headroom_left(found.x)}")
    return strangers
