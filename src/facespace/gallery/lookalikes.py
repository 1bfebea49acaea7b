"""Who else a claim must be compared with, since a face that matches them better is theirs.

In a small gallery that is everybody. In a large one, reading everybody would make `verify` slow.
So enrolment, which compares each new photo with all others anyway, lists each person's look-alikes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from facespace.arrays import Array, place_in_group
from facespace.decision.rule import Rule
from facespace.embedders.matcher import Matcher
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.search import Page, nearest
from facespace.parallel import parallel_map
from facespace.store.records import PersonRow, Records, Templates

# Up to so many photos, a claim is compared with them all.
SMALL_GALLERY = 512
MOST_LOOKALIKES = 32
# However small the gallery, a look-alike scores higher than all but this share of strangers.
_LAXEST_RATE = 0.1
_ENTRY = np.dtype([("person", "<i8"), ("score", "<f4")])
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Matches:
    """Pairs that score high: each of `firsts` against the one of `seconds` at the same place."""

    firsts: Array
    seconds: Array
    scores: Array

    @classmethod
    def among(
        cls, scores: Array, rows: Array, columns: Array, least: float, most: int = MOST_LOOKALIKES
    ) -> Self:
        """The `most` best of each row of `scores` that reach `least`, by their rows and columns."""
        is_high = scores >= least
        # On a camera that makes everybody alike, most scores are high.
        (crowded,) = np.nonzero(np.count_nonzero(is_high, axis=1) > most)
        if len(crowded):
            best = np.argpartition(scores[crowded], -most)[:, -most:]
            is_high[crowded] = False
            is_high[crowded[:, None], best] = True
        row, column = np.nonzero(is_high)
        return cls(rows[row], columns[column], scores[row, column])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """The pairs of all the parts, of which there may be none."""
        empty = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
        columns = zip(empty, *(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, places: Array) -> Self:
        """Only these pairs."""
        return type(self)(self.firsts[places], self.seconds[places], self.scores[places])

    def best(self, count: int) -> Self:
        """For each first, its best score with each of its `count` best seconds, in their order."""
        by_pair = self.take(np.lexsort((-self.scores, self.seconds, self.firsts)))
        is_repeat = (np.diff(by_pair.firsts) == 0) & (np.diff(by_pair.seconds) == 0)
        distinct = by_pair.take(np.delete(np.arange(len(self.scores)), 1 + is_repeat.nonzero()[0]))
        ranked = distinct.take(np.lexsort((-distinct.scores, distinct.firsts)))
        return ranked.take(place_in_group(ranked.firsts) < count)


def least_score(rule: Rule, photos: int) -> float:
    """The score that about as many of a gallery's `photos` reach as there is room for in a list."""
    return rule.threshold(min(_LAXEST_RATE, MOST_LOOKALIKES / max(photos, 1)))


def store(records: Records, pairs: Matches, compared_with_all: Sequence[int]) -> None:
    """Add these `pairs` of people's ids to both people's lists.

    The people who were `compared_with_all` others get a list if they have none. Anybody else
    without one stays so, because theirs would be incomplete.
    """
    parts = [pairs, Matches(pairs.seconds, pairs.firsts, pairs.scores)]
    lists = records.lookalikes(np.union1d(pairs.firsts, pairs.seconds).tolist())
    for person, content in lists.items():
        entries = np.frombuffer(content, _ENTRY)
        parts.append(Matches(np.full(len(entries), person), entries["person"], entries["score"]))
    best = Matches.joined(parts).best(MOST_LOOKALIKES)
    entries = np.rec.fromarrays([best.seconds, best.scores], _ENTRY).view(np.ndarray)
    people = sorted({*lists, *compared_with_all})
    starts, ends = best.firsts.searchsorted(people), best.firsts.searchsorted(people, "right")
    contents = [entries[start:end].tobytes() for start, end in zip(starts, ends, strict=True)]
    records.set_lookalikes(dict(zip(people, contents, strict=True)))


def list_for_everyone(cache: Cache, used: LoadedModel) -> None:
    """Make everybody's list, as after a change of model. Others may use the gallery meanwhile."""
    parts: list[Matches] = []
    people: set[int] = set()
    after = 0
    while True:
        with cache.reading(used) as (records, loaded):
            own, pages = next(records.pages(_BLOCK, after), None), loaded.index.pages(records)
            least = least_score(loaded.model.rule, records.state.photos)
        if own is not None:
            parts += parallel_map(
                partial(_matches_on, loaded.model.chain.matcher, own, least), pages
            )
            people.update(own.people.tolist())
            after = int(own.ids[-1])
            continue
        with cache.writing(used) as (records, _):
            # A photo that has been enrolled in this very moment must be compared too.
            if next(records.pages(1, after), None) is None:
                store(records, Matches.joined(parts), sorted(people))
                return


def _matches_on(matcher: Matcher, own: Templates, least: float, page: Page) -> Matches:
    scores = matcher.scores(own.vectors[:, : matcher.dimensions], page.references)
    scores[own.people[:, None] == page.people] = -np.inf
    return Matches.among(scores, own.people, page.people, least)


def rival_scores(cache: Cache, used: LoadedModel, person: PersonRow, probes: Array) -> Array:
    """For the embedding of each probe, its best score against anybody but this `person`."""
    with cache.reading(used) as (records, loaded):
        matcher, is_large = loaded.model.chain.matcher, records.state.photos > SMALL_GALLERY
        listed = records.lookalikes([person.id]).get(person.id) if is_large else None
        expired = records.expired()
        if listed is None:
            pages = loaded.index.pages(records)
        else:
            others = records.numbered(np.frombuffer(listed, _ENTRY)["person"]).values()
            pages = [Page.of(records.templates_of(*others), matcher)] if others else []
    best = []
    for scores in nearest(pages, matcher, probes, 2, expired):
        scores.pop(person.id, None)
        best.append(max(scores.values(), default=-np.inf))
    return np.array(best)
