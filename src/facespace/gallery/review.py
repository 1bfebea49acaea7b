"""Finding the new photos that look like mistakes: of somebody else, or not of their own person."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from facespace.arrays import Array, grouped, spans
from facespace.decision.rule import Rule
from facespace.embedders.matcher import Matcher
from facespace.gallery.search import Page
from facespace.parallel import parallel_map
from facespace.store.records import PersonRow, Records

_BLOCK = 1024


class Review:
    """The best scores of new photos against their people's earlier ones, and against others'."""

    def __init__(self, names: Sequence[str], vectors: Array, matcher: Matcher) -> None:
        self._names, self._vectors, self._matcher = names, vectors, matcher
        self._own, self._other = np.full((2, len(names)), -np.inf)
        # Whom each photo matches best, apart from its own person. A positive number is an enrolled
        # person's id. A negative number, -1 - n, stands for the new photo at place n.
        self._who = np.zeros(len(names), np.int64)
        # Among one person's new photos, these disagree with most, and these match none.
        self._is_apart, self._is_alone = np.zeros((2, len(names)), bool)

    def compare_with(self, pages: Sequence[Page], enrolled: Mapping[str, PersonRow]) -> None:
        """Take in some enrolled templates. `enrolled` has those of the new names that are known."""
        ids = np.array([enrolled[name].id if name in enrolled else 0 for name in self._names])

        def compare(rows: slice) -> None:
            for page in pages:
                scores = self._matcher.scores(self._vectors[rows], page.references)
                places = page.people.searchsorted(ids[rows]).clip(max=len(page.people) - 1)
                (known,) = np.nonzero(page.people[places] == ids[rows])
                own = self._own[rows]
                own[known] = np.maximum(own[known], scores[known, places[known]])
                scores[known, places[known]] = -np.inf
                self._note_others(np.arange(rows.start, rows.stop), scores, page.people)

        list(parallel_map(compare, list(spans(len(ids), _BLOCK)), label="Comparing"))

    def compare_together(self, rule: Rule, enrolled: Mapping[str, PersonRow]) -> None:
        """Compare the new photos with each other, after `compare_with` the enrolled ones."""
        match, agreement = rule.match_score(), rule.agreement_score()
        groups = grouped(range(len(self._names)), self._names.__getitem__)
        person = np.empty(len(self._names), int)
        for number, rows in enumerate(groups):
            person[rows] = number
            if len(rows) > 1:
                scores = self._matcher.each_against_each(self._vectors[rows])
                scores = np.maximum(scores, scores.T)
                np.fill_diagonal(scores, -np.inf)
                self._is_apart[rows] = ~_largest_group(scores >= agreement)
                self._is_alone[rows] = scores.max(axis=1) < match
        if len(groups) > 1:
            # A misfiled photo must not count against the person whom it really shows.
            trusted = np.flatnonzero(~self._is_stray(rule, enrolled))
            for span in spans(len(trusted), 8 * _BLOCK):
                self._compare_with_earlier(trusted[span], person)

    def mistakes(self, records: Records, rule: Rule) -> Iterator[tuple[int, str, bool]]:
        """The place of each doubtful photo, what is wrong with it, and whether that is sure."""
        enrolled = records.named(self._names)
        is_stray = self._is_stray(rule, enrolled)
        likely, sure = rule.duplicate_scores(records.state.photos + len(self._names))
        is_alike = self._other >= likely
        others = records.numbered(self._who[is_alike & (self._who > 0)])
        for place in np.flatnonzero(is_stray | is_alike | self._is_alone).tolist():
            name, who = self._names[place], int(self._who[place])
            if is_alike[place] and (who < 0 or who in others):
                other = self._names[-1 - who] if who < 0 else others[who].name
                text = f"also matches {other!r}, who is enrolled as someone else"
                yield place, text, bool(self._other[place] >= sure)
            if is_stray[place] or (self._is_alone[place] and name not in enrolled):
                which = "earlier" if name in enrolled else "other"
                yield place, f"does not match the {which} photos of {name!r}", bool(is_stray[place])

    def _is_stray(self, rule: Rule, enrolled: Mapping[str, PersonRow]) -> Array:
        """New photos don't vouch for each other, unless they are all that their person has."""
        has_earlier = np.array([name in enrolled for name in self._names], bool)
        return np.where(has_earlier, self._own < rule.match_score(), self._is_apart)

    def _compare_with_earlier(self, columns: Array, person: Array) -> None:
        """Compare these photos with the later ones of other people."""
        references = self._matcher.references(self._vectors[columns], np.arange(len(columns)))
        later = np.arange(columns[0] + 1, len(person))
        last_of_own = np.flatnonzero(np.isin(person, person[columns]))[-1]

        def compare(rows: Array) -> None:
            scores = self._matcher.scores(self._vectors[rows], references)
            if rows[0] <= last_of_own:
                scores[
                    (rows[:, None] <= columns) | (person[rows, None] == person[columns])
                ] = -np.inf
            self._note_others(rows, scores, -1 - columns)

        blocks = [later[span] for span in spans(len(later), _BLOCK // 2)]
        list(parallel_map(compare, blocks, label="Comparing"))

    def _note_others(self, rows: Array, scores: Array, who: Array) -> None:
        (better,) = np.nonzero(scores.max(axis=1) > self._other[rows])
        best = scores[better].argmax(axis=1)
        self._other[rows[better]] = scores[better, best]
        self._who[rows[better]] = who[best]


def _largest_group(matches: Array) -> Array:
    """Which photos are in the largest group that `matches` link. The first wins a tie."""
    group = np.arange(len(matches))
    while True:
        # Each photo takes the lowest number among those that it matches.
        lowest = np.minimum(group, np.where(matches, group, len(group)).min(axis=1))
        if np.array_equal(lowest, group):
            return np.asarray(group == np.bincount(group).argmax())
        group = lowest
