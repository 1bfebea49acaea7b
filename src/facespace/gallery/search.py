"""Everyone's templates in memory, for finding the people who are nearest to a probe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.embedders.matcher import Matcher, References
from facespace.parallel import fork_safe_lock, parallel_map, parallel_stream
from facespace.store.database import damaged
from facespace.store.records import Records, Templates

# Templates are held in pages of this many. The cores share the pages of a search, and a removal
# rereads only its own.
_PAGE_TEMPLATES = 8192
# Each enrolment adds a short page. Once there are so many, they are read again as one.
_MOST_SHORT_PAGES = 8

_refreshing = fork_safe_lock()


@dataclass(frozen=True)
class Page:
    """The templates of a range of ids, ready for comparison."""

    people: Array  # the ids of the people in `references`
    references: References
    last: int  # the id of its newest template
    total: int  # the sum of its templates' checksums

    @classmethod
    def of(cls, stored: Templates, matcher: Matcher) -> Self:
        people, owner = np.unique(stored.people, return_inverse=True)
        references = matcher.references(stored.vectors[:, : matcher.dimensions], owner)
        return cls(people, references, int(stored.ids[-1]), stored.total)


class TemplateIndex:
    """Reads the templates once, and from then on keeps up with the database."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._version = ""
        self._pages: list[Page] = []

    def pages(self, records: Records) -> Sequence[Page]:
        """Every template that this transaction sees. The pages outlast it."""
        with _refreshing:
            if records.state.version != self._version:
                self._pages, self._version = self._refreshed(records), records.state.version
            return self._pages

    def _refreshed(self, records: Records) -> list[Page]:
        state = records.state
        # A person's mean changes with each new photo, so all of them must share one page.
        size = state.photos + 1 if self._matcher.averages else _PAGE_TEMPLATES
        pages = [] if self._matcher.averages or state.total is None else list(self._pages)
        short = 0
        while short < len(pages) and len(pages[-1 - short].references.vectors) < size / 2:
            short += 1
        if short >= _MOST_SHORT_PAGES:
            del pages[-short:]
        unread = records.pages(size, after=pages[-1].last if pages else 0)
        page_of = partial(Page.of, matcher=self._matcher)
        # At the first reading of a large gallery, other cores prepare a page while this one reads.
        is_long = not pages and state.photos > size
        pages += parallel_stream(page_of, unread) if is_long else map(page_of, unread)
        if state.total in (None, _total(pages)):
            return pages

        # Photos have been removed, or the file has been replaced by a backup.
        mended, after = [], 0
        for page in pages:
            if records.total_between(after, page.last) == page.total:
                mended.append(page)
            elif len((stored := records.between(after, page.last)).ids):
                mended.append(Page.of(stored, self._matcher))
            after = page.last
        if _total(mended) != state.total:
            raise damaged(records.label, "it has lost templates")
        return mended


def nearest(
    pages: Sequence[Page], matcher: Matcher, probes: Array, count: int, expired: Array
) -> list[dict[int, float]]:
    """For each probe, the ids of its `count` nearest people with their scores, best first.

    The people whose ids are among the `expired` are passed over.
    """
    cohort_levels = matcher.cohort_levels(probes)

    def best_on(page: Page) -> tuple[Array, Array]:
        scores = matcher.scores(probes, page.references, cohort_levels)
        scores[:, np.isin(page.people, expired)] = -np.inf
        kept = min(count, len(page.people))
        columns = np.argpartition(scores, -kept, axis=1)[:, -kept:]
        return page.people[columns], np.take_along_axis(scores, columns, axis=1)

    if not pages:
        return [{} for _ in probes]
    # Threads cost more than they gain on less than a page.
    is_large = sum(len(page.references.vectors) for page in pages) > _PAGE_TEMPLATES
    found = parallel_map(best_on, pages) if is_large else map(best_on, pages)
    people, scores = map(np.hstack, zip(*found, strict=True))
    return [_best_people(*of_probe, count) for of_probe in zip(people, scores, strict=True)]


def _total(pages: Sequence[Page]) -> int:
    return sum(page.total for page in pages)


def _best_people(people: Array, scores: Array, count: int) -> dict[int, float]:
    """Each person at their best score. Of equal scores, the earlier enrolment comes first."""
    best: dict[int, float] = {}
    for place in np.lexsort((people, -scores)):
        if len(best) == count or scores[place] == -np.inf:
            break
        best.setdefault(int(people[place]), float(scores[place]))
    return best
