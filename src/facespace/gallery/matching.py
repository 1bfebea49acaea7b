"""Scores against named people, and against whoever is nearest. Both use the method's matcher."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.gallery.records import Records, State
from facespace.subspace.compare import Matcher, References
from facespace.subspace.search import Index

_ROWS_A_PERSON = 12


@dataclass(frozen=True)
class Scored:
    people: Array  # (c,) ids
    scores: Array  # (probes, c)


def score_people(
    records: Records, matcher: Matcher, probes: Array, people: Iterable[int]
) -> Scored:
    """Reads only these people's templates, so the gallery's size does not matter."""
    stored = records.templates_of(people)
    ids, owner = np.unique(stored.people, return_inverse=True)
    return Scored(ids, matcher.scores(probes, matcher.references(stored.vectors, owner)))


class Roll:
    """Everyone's references in memory, read once and then kept up with the file."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._state = State(0, 0, 0)
        self._last = 0  # the newest template that was read
        self._people = np.zeros(0, np.int64)  # of each row of the references
        self._references: References | None = None
        self._index: Index | None = None

    def nearest(self, records: Records, probes: Array, count: int) -> Scored:
        """Some people, among them each probe's best `count`. The others' scores may be too low."""
        self._refresh(records)
        if self._references is None:
            return Scored(self._people, np.zeros((len(probes), 0), np.float32))
        rows = self._shortlist(probes, count)
        rows = rows[np.argsort(self._people[rows], kind="stable")]
        people, starts = np.unique(self._people[rows], return_index=True)
        return Scored(people, self._matcher.scores(probes, self._references.take(rows, starts)))

    def _shortlist(self, probes: Array, count: int) -> Array:
        wanted = _ROWS_A_PERSON * count
        while self._index is not None and wanted < len(self._people):
            rows = self._index.top(self._matcher.queries(probes), wanted)[0]
            changes = np.count_nonzero(np.diff(np.sort(self._people[rows])), axis=1)
            if changes.min() + 1 >= count:
                return np.unique(rows)
            wanted *= 8
        return np.arange(len(self._people))

    def _refresh(self, records: Records) -> None:
        state = records.state()
        if state == self._state:
            return
        kept = self._references if state.removals == self._state.removals else None
        stored = records.templates_after(self._last if kept else 0)
        if kept and self._matcher.averages and np.isin(stored.people, self._people).any():
            kept, stored = None, records.templates_after(0)
        if len(stored.ids):
            ids, owner = np.unique(stored.people, return_inverse=True)
            added = self._matcher.references(stored.vectors, owner)
            people = ids.repeat(np.diff(added.starts, append=len(added.vectors)))
            references = kept.followed_by(added) if kept else added
            keys = self._matcher.keys(references)
            self._people = np.append(self._people, people) if kept else people
            self._references, self._last = references, int(stored.ids[-1])
            self._index = None if keys is None else Index(keys)
        elif not kept:
            self._people, self._references, self._index = stored.people, None, None
        self._state = state
