"""Finding the pairs of different people's photos that score high, among those of one enrolment.

Comparing each photo with every other grows with the square of their number. So a very large
enrolment is first sorted into overlapping neighbourhoods, and photos are compared only within
those. Two photos that are alike have nearly the same neighbours, and so meet in one of them.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from facespace.arrays import Array, spans
from facespace.decision.samples import Samples
from facespace.embedders.matcher import Matcher, References
from facespace.gallery.lookalikes import MOST_LOOKALIKES, Matches
from facespace.parallel import parallel_map

# Up to so many photos, each is compared with all. Neighbourhoods would save only seconds.
MOST_COMPARED_WITH_ALL = 50_000
# Each photo joins so many neighbourhoods, and keeps so many of its best matches from each.
_JOINED, _KEPT = 32, 4
_ROWS, _COLUMNS = 512, 8192


@dataclass(frozen=True, eq=False)
class Pairing:
    """Pairs each photo with the earlier ones of other people that score at least `least`."""

    matcher: Matcher
    samples: Samples
    people: Array  # (n,), each photo's person
    is_trusted: Array  # (n,), whether later photos are compared with this one
    least: float

    def matches(self) -> list[Matches]:
        """The best of each photo's pairs, by their rows. A pair may come more than once."""
        if len(self.people) > MOST_COMPARED_WITH_ALL:
            groups = neighbourhoods(self.matcher, self.samples)
            return list(parallel_map(self._within, groups, label="Comparing"))
        found: list[Matches] = []
        trusted = np.flatnonzero(self.is_trusted)
        for span in spans(len(trusted), _COLUMNS):
            columns = trusted[span]
            later = np.arange(columns[0] + 1, len(self.people))
            compare = partial(self._between, columns, self._references(columns), MOST_LOOKALIKES)
            blocks = [later[block] for block in spans(len(later), _ROWS)]
            found += parallel_map(compare, blocks, label="Comparing")
        return found

    def _within(self, rows: Array) -> Matches:
        # Only copies of one photo fill a neighbourhood past this limit, and they match its first.
        columns = rows[self.is_trusted[rows]][:_COLUMNS]
        if not len(columns):
            return Matches.joined([])
        compare = partial(self._between, columns, self._references(columns), _KEPT)
        return Matches.joined(compare(rows[block]) for block in spans(len(rows), _ROWS))

    def _references(self, columns: Array) -> References:
        return self.matcher.references(self.samples.embeddings[columns], np.arange(len(columns)))

    def _between(self, columns: Array, references: References, most: int, rows: Array) -> Matches:
        """The `most` best matches of each of the `rows` among the `columns`. Both are rising."""
        probes = self.samples.take(rows)
        scores = self.matcher.scores(probes.embeddings, references, probes.cohort_levels)
        if rows[0] <= columns[-1] or np.isin(self.people[rows], self.people[columns]).any():
            is_own = self.people[rows, None] == self.people[columns]
            scores[is_own | (rows[:, None] <= columns)] = -np.inf
        return Matches.among(scores, rows, columns, self.least, most)


def neighbourhoods(matcher: Matcher, samples: Samples) -> list[Array]:
    """The rising rows of each neighbourhood, which is the photos near to one random centre.

    With this many centres, choosing among them and comparing within their neighbourhoods take
    equally long, and both grow as n√n.
    """
    count = min(len(samples), _JOINED * math.isqrt(len(samples)))
    centres = samples.take(np.random.default_rng(0).choice(len(samples), count, replace=False))
    references = matcher.references(centres.embeddings, np.arange(count))

    def scores_of(photos: Samples) -> Array:
        return matcher.scores(photos.embeddings, references, photos.cohort_levels)

    # An average face is near to everybody, and its neighbourhood would hold most of them.
    usual = np.median(scores_of(centres.take(slice(_ROWS))), axis=0)

    def nearest(rows: slice) -> Array:
        return np.argpartition(scores_of(samples.take(rows)) - usual, -_JOINED)[:, -_JOINED:].copy()

    blocks = list(spans(len(samples), _ROWS))
    joined = np.concatenate(list(parallel_map(nearest, blocks, label="Sorting"))).ravel()
    rows = np.argsort(joined, kind="stable") // _JOINED
    return np.split(rows, np.bincount(joined).cumsum()[:-1])
