"""A gallery in memory, on which many probes are tried at once. Evaluations use it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.decision.gallery_check import sample_of
from facespace.decision.rule import Rule
from facespace.decision.samples import Samples
from facespace.embedders.matcher import References

_PROBES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class TrialGallery:
    """It answers as a stored gallery would, into which these `templates` were enrolled in order.

    `owners` (n,) are their people, who are numbered from 0 to `people` - 1. Somebody without a
    template is never accepted.
    """

    model_rule: Rule
    templates: Samples
    owners: Array
    people: int

    @cached_property
    def rule(self) -> Rule:
        """The rule, after the gallery's check."""
        rows = sample_of(self.owners)
        return self.model_rule.checked_on(self.templates.take(rows), self.owners[rows])

    def verify(self, probes: Samples) -> Array:
        """(probes, people): whether each probe is accepted as each person."""
        accepted = spillable((len(probes), self.people), bool)
        if not len(self.owners):
            return accepted
        nearest, best, second_best = self._nearest(probes)
        for person in self._enrolled:
            rivals = np.where(nearest == person, second_best, best)
            accepted[:, person] = self.rule.verify(probes, self._of(person), rivals).accepted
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
        nearest, _, rivals = self._nearest(probes)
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
        return self.rule.matcher.references(self.templates.embeddings, columns)

    def _of(self, person: int) -> Samples:
        return self.templates.take(self.owners == person)

    def _nearest(self, probes: Samples) -> tuple[Array, Array, Array]:
        """Each probe's nearest person, its score against them, and its best against another."""
        nearest = np.empty(len(probes), int)
        best, second_best = np.empty((2, len(probes)))
        for rows in spans(len(probes), _PROBES_AT_ONCE):
            block = probes.take(rows)
            scores = self.rule.matcher.scores(
                block.embeddings, self._references, block.cohort_levels
            )
            columns = scores.argmax(axis=1)
            nearest[rows], best[rows] = self._enrolled[columns], scores.max(axis=1)
            scores[np.arange(len(scores)), columns] = -np.inf
            second_best[rows] = scores.max(axis=1)
        return nearest, best, second_best
