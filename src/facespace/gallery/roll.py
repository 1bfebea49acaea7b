"""Everyone's templates in memory, for finding the people who are nearest to a probe."""

from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.gallery.records import Records, State, Templates
from facespace.matching.matcher import Matcher, References
from facespace.parallel import parallel_map

# Templates are held in pages of this many. The cores share the pages of a search, and an
# enrolment rereads only the last page.
_PAGE_TEMPLATES = 8192


@dataclass(frozen=True)
class _Page:
    people: Array  # the ids of the people in `references`
    references: References
    last: int  # the id of its newest template
    is_full: bool


class Roll:
    """Reads the templates once, and from then on keeps up with the file."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._state = State(0, 0, 0)
        self._pages: list[_Page] = []

    def nearest(self, records: Records, probes: Array, count: int) -> list[dict[int, float]]:
        """For each probe, the ids of its `count` nearest people with their scores, best first."""
        self._refresh(records)

        def best_on(page: _Page) -> tuple[Array, Array]:
            scores = self.matcher.scores(probes, page.references)
            kept = min(count, len(page.people))
            columns = np.argpartition(scores, -kept, axis=1)[:, -kept:]
            return page.people[columns], np.take_along_axis(scores, columns, axis=1)

        found = list(parallel_map(best_on, self._pages))
        if not found:
            return [{} for _ in probes]
        people, scores = map(np.hstack, zip(*found, strict=True))
        return [_best_people(*of_probe, count) for of_probe in zip(people, scores, strict=True)]

    def _refresh(self, records: Records) -> None:
        state = records.state()
        if state == self._state:
            return
        # A person's mean changes with each new photo, so all of them must share one page.
        whole = self.matcher.averages
        if whole or state.removals != self._state.removals:
            self._pages = []
        pages = [page for page in self._pages if page.is_full]
        size = max(state.photos, 1) if whole else _PAGE_TEMPLATES
        while not pages or pages[-1].is_full:
            after = pages[-1].last if pages else 0
            stored = records.templates_after(after, size)
            if not len(stored.ids):
                break
            people, references = references_of(stored, self.matcher)
            pages.append(_Page(people, references, int(stored.ids[-1]), len(stored.ids) == size))
        self._pages, self._state = pages, state


def references_of(stored: Templates, matcher: Matcher) -> tuple[Array, References]:
    """The ids of these templates' people, and the same people ready for comparison."""
    people, owner = np.unique(stored.people, return_inverse=True)
    return people, matcher.references(stored.vectors, owner)


def _best_people(people: Array, scores: Array, count: int) -> dict[int, float]:
    """Each person at their best score. Of equal scores, the earlier enrolment comes first."""
    best: dict[int, float] = {}
    for place in np.lexsort((people, -scores)):
        if len(best) == count:
            break
        best.setdefault(int(people[place]), float(scores[place]))
    return best
