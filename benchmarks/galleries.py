"""Random galleries of a set's people, decided as the product would, from one table of scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from facespace.model.promise import Promise, panel_of

import facespace


@dataclass
class Scored:
    """A set under one model. A photo without a face counts as poor, and has no scores."""

    model: facespace.Model
    people: np.ndarray
    embeddings: np.ndarray
    has_face: np.ndarray
    is_poor: np.ndarray
    doubts: np.ndarray

    @classmethod
    def of(cls, model, faces, people):
        has_face = np.array([face is not None for face in faces])
        embeddings, is_poor = np.zeros((len(faces), model.dimensions), np.float32), ~has_face
        doubts = np.zeros(len(faces))
        if has_face.any():
            probes = model.probes([face for face in faces if face])
            embeddings[has_face] = [probe.embedding for probe in probes]
            is_poor[has_face] = [probe.fault is not None for probe in probes]
            doubts[has_face] = [probe.doubt for probe in probes]
        return cls(model, people, embeddings, has_face, is_poor, doubts)

    def joined(self, other):
        """These photos, followed by another set's of the same people."""
        fields = "people", "embeddings", "has_face", "is_poor", "doubts"
        return Scored(
            self.model, *(np.concatenate([getattr(self, f), getattr(other, f)]) for f in fields)
        )

    @cached_property
    def scores(self):
        scores = self.model.chain.matcher.each_against_each(self.embeddings)
        scores[~self.has_face] = scores[:, ~self.has_face] = -np.inf
        return scores

    def galleries(self, size, photos, claimants=200):
        """Random galleries of `size` people, which hold about so many claimants in all."""
        random, everyone = np.random.default_rng(0), np.unique(self.people)
        size, made = min(size, len(everyone) - 1), []
        for _ in range(max(claimants // 10, claimants // size)):
            chosen = random.choice(everyone, size, replace=False)
            own = [random.permutation(np.flatnonzero(self.people == person)) for person in chosen]
            # Where they can, people keep a photo back as a probe.
            made.append(self.gallery([rows[: np.clip(len(rows) - 1, 1, photos)] for rows in own]))
        return made

    def gallery(self, offered, probes=None):
        """The gallery of the people who offer these photos. By default all others are probes."""
        kept = [rows[~self.is_poor[rows]] for rows in offered]
        enrolled = np.concatenate(kept)
        if len(enrolled):
            enrolled = enrolled[panel_of(self.people[enrolled])]
        matcher, calibration = self.model.chain.matcher, self.model.calibration
        chosen = self.embeddings[enrolled], self.people[enrolled]
        if probes is None:
            probes = np.setdiff1d(np.arange(len(self.people)), np.concatenate(offered))
        return Trial(self, Promise.checked_on(*chosen, matcher, calibration), offered, kept, probes)


@dataclass
class Trial:
    """One gallery, where every probe claims to be each person."""

    scored: Scored
    promise: Promise
    offered: list
    kept: list
    probes: np.ndarray

    @cached_property
    def is_own(self):
        people = self.scored.people
        return people[self.probes, None] == [people[rows[0]] for rows in self.offered]

    def passed(self, caution=None, *, naming=False):
        """(probes, people): whether `verify` accepts, or else whether `identify` could name."""
        promise = replace(self.promise, caution=caution) if caution else self.promise
        calibration, doubts = promise.calibration, self.scored.doubts
        photos, columns = sum(map(len, self.kept)), []
        for rows in self.kept:
            if not len(rows):
                columns.append(np.zeros(len(self.probes), bool))
                continue
            rate = calibration.search_rate(photos if naming else 1, len(rows))
            scores = self.scored.scores[np.ix_(self.probes, rows)]
            columns.append(promise.accepts(scores, doubts[self.probes], doubts[rows], rate))
        return np.column_stack(columns)

    def best_scores(self):
        """(probes, people), had no photo been refused."""
        scores = self.scored.scores[self.probes]
        return np.column_stack([scores[:, rows].max(axis=1) for rows in self.offered])


def allowance(rate, trials):
    """Twice a promised rate, and two standard errors of so many independent trials."""
    return 2 * rate + 2 * np.sqrt(2 * rate / trials)


def far(trials, caution=None):
    return np.concatenate([trial.passed(caution)[~trial.is_own] for trial in trials]).mean()


def frr(trials, caution=None):
    return 1 - np.concatenate([trial.passed(caution)[trial.is_own] for trial in trials]).mean()


def fpir(trials):
    named = [t.passed(naming=True)[~t.is_own.any(axis=1)].any(axis=1) for t in trials]
    return np.concatenate(named).mean()


def frr_with_hindsight(trials):
    """The FRR at the one threshold that gives exactly the promised FAR."""
    scores = np.concatenate([trial.best_scores().ravel() for trial in trials])
    is_own = np.concatenate([trial.is_own.ravel() for trial in trials])
    far = trials[0].promise.calibration.far
    return (scores[is_own] <= np.quantile(scores[~is_own], 1 - far, method="higher")).mean()


def with_one_odd_photo(clean, spoiled):
    """Clean galleries of 25, whose first person has one spoiled photo beside their clean ones.

    The probes are the other people's spoiled photos.
    """
    both, trials = clean.joined(spoiled), []
    everyone = np.unique(spoiled.people)
    own = {person: np.flatnonzero(clean.people == person)[-2:] for person in everyone}
    is_spoiled = np.arange(len(both.people)) >= len(clean.people)
    # The clean people's scores settle the thresholds, so one check serves every trial.
    promise = both.gallery([own[person] for person in everyone[:25]]).promise
    for person in everyone:
        is_theirs = both.people == person
        offered = np.append(own[person], np.flatnonzero(is_spoiled & is_theirs)[0])
        kept, probes = offered[~both.is_poor[offered]], np.flatnonzero(is_spoiled & ~is_theirs)
        trials.append(Trial(both, promise, [offered], [kept], probes))
    return trials
