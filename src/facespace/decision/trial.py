"""A gallery in memory, on which many probes are tried at once. Evaluations use it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.decision.calibration import Calibration
from facespace.decision.gallery_check import sample_of
from facespace.decision.rule import Rule
from facespace.decision.samples import Samples
from facespace.embedders.matcher import Matcher, References

_PROBES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class TrialGallery:
    """It answers as a stored gallery would, into which these `templates` were enrolled in order.

    `owners` (n,) are their people, who are numbered from 0 to `people` - 1. Somebody without a
    template is never accepted.
    """

    matcher: Matcher
    calibration: Calibration
    templates: Samples
    owners: Array
    people: int

    @cached_property
    def rule(self) -> Rule:
        """The rule, after the gallery's check."""
        rows = sample_of(self.owners)
        sample = self.templates.take(rows)
        return Rule.for_gallery(self.matcher, self.calibration, sample, self.owners[rows])

    def verify(self, probes: Samples) -> Array:
        """(probes, people): whether each probe is accepted as each person."""
        accepted = spillable((len(probes), self.people), bool)
        for person in self._enrolled:
            accepted[:, person] = self.rule.verify(probes, self._of(person)).accepted
        return accepted

    def alone(self, person: int) -> Self:
        """A gallery of this one person, who has the number 0 in it."""
        own = self._of(person)
        return replace(self, templates=own, owners=np.zeros(len(own), int), people=1)

    def identify(self, probes: Samples) -> Array:
        """(probes,): the person whom each probe is named as, or -1 for nobody."""
        named = np.full(len(probes), -1)
        if not len(self.owners):
            return named
        nearest, rivals = self._nearest(probes)
        for person in np.unique(nearest):
            (rows,) = np.nonzero(nearest == person)
            own, photos = self._of(person), len(self.owners)
            found = self.rule.identify(probes.take(rows), own, photos, rivals[rows])
            named[rows[found.accepted]] = person
        return named

    @cached_property
    def _enrolled(self) -> Array:
        return np.unique(self.owners)

    @cached_property
    def _references(self) -> References:
        columns = self._enrolled.searchsorted(self.owners)
        return self.matcher.references(self.templates.embeddings, columns)

    def _of(self, person: int) -> Samples:
        return self.templates.take(self.owners == person)

    def _nearest(self, probes: Samples) -> tuple[Array, Array]:
        """Each probe's nearest person, and its best score against anybody else."""
        nearest, second_best = np.empty(len(probes), int), np.empty(len(probes))
        for rows in spans(len(probes), _PROBES_AT_ONCE):
            scores = self.matcher.scores(probes.embeddings[rows], self._references)
            columns = scores.argmax(axis=1)
            scores[np.arange(len(scores)), columns] = -np.inf
            nearest[rows], second_best[rows] = self._enrolled[columns], scores.max(axis=1)
        return nearest, second_best
