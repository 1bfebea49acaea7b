"""Scores against stored people, and the in-memory index that says which people to score."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.gallery.records import Records
from facespace.subspace.compare import Matcher, References
from facespace.subspace.search import Index


@dataclass(frozen=True)
class Scored:
    people: Array  # (c,) ids
    photos: Array  # (c,)
    scores: Array  # (probes, c)


def score_people(
    records: Records, matcher: Matcher, probes: Array, people: Iterable[int]
) -> Scored:
    """Every answer's score comes from here, and so from the evaluation's own comparison."""
    stored = records.templates_of(people)
    ids, owner, photos = np.unique(stored.people, return_inverse=True, return_counts=True)
    return Scored(ids, photos, matcher.scores(probes, matcher.references(stored.vectors, owner)))


class Roll:
    """Everyone's references, read once and then kept up with the file."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._seen: tuple[int, int] | None = None  # the file's photos and removals
        self._last = 0
        self._people = np.zeros(0, np.int64)  # of each row
        self._references: References | None = None  # kept if the metric has no index
        self._index: Index | None = None

    def nearest(self, records: Records, probes: Array, count: int) -> Array:
        """(probes, at least count) ids that include each probe's `count` best people."""
        self._refresh(records)
        if self._references is not None:
            scores = self._matcher.scores(probes, self._references)
            return self._people[np.array([np.argsort(-row)[:count].copy() for row in scores])]
        if self._index is None:
            return np.zeros((len(probes), 0), np.int64)
        queries, rows = self._matcher.queries(probes), 4 * count
        while True:
            people = self._people[self._index.top(queries, rows)[0]]
            distinct = 1 + np.count_nonzero(np.diff(np.sort(people, axis=1), axis=1), axis=1)
            if rows >= len(self._people) or distinct.min() >= count:
                return people
            rows *= 8

    def _refresh(self, records: Records) -> None:
        photos, removals, _ = records.state()
        if self._seen == (photos, removals):
            return
        index = self._index if self._seen and self._seen[1] == removals else None
        stored = records.templates_after(self._last if index else 0)
        if index and self._matcher.averages and np.isin(stored.people, self._people).any():
            index, stored = None, records.templates_after(0)
        if len(stored.ids):
            ids, owner = np.unique(stored.people, return_inverse=True)
            references = self._matcher.references(stored.vectors, owner)
            keys = self._matcher.keys(references)
            if keys is None:
                self._people, self._references = ids, references
            else:
                people = ids.repeat(np.diff(references.starts, append=len(keys)))
                if index:
                    people, keys = np.append(self._people, people), np.vstack([index.vectors, keys])
                self._people, self._index = people, Index(keys)
            self._last = int(stored.ids[-1])
        elif not index:
            self._people, self._references, self._index = stored.people, None, None
        self._seen = photos, removals
