"""Finding the new photos that look like mistakes: of somebody else, or not of their own person."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from facespace.arrays import Array, grouped, linked_groups, spans
from facespace.decision.rule import Rule
from facespace.decision.samples import Samples
from facespace.gallery.lookalikes import Matches, least_score
from facespace.gallery.pairing import Pairing
from facespace.gallery.search import Page
from facespace.parallel import parallel_map
from facespace.store.records import PersonRow, Records

_BLOCK = 1024
# A new person's photos came together, so only plain evidence parts them. Two of them disagree if
# more than the first share of strangers score so high, and less than the second share of true pairs
# score so low.
_TOGETHER_RATE, _TOGETHER_FRR = 0.01, 0.05
# `identify` names one stranger in a hundred, which is too many to refuse. So a photo is refused
# for matching somebody else only at this share of that rate, and otherwise pointed out.
_SURE_SHARE = 0.05


class Review:
    """Compares new photos with their people's earlier ones, with other people's, and together.

    Photos are given by their rows among the `samples`. With them, the gallery has so many `photos`.
    """

    def __init__(self, names: Sequence[str], samples: Samples, rule: Rule, photos: int) -> None:
        self._names, self._samples, self._rule, self._photos = names, samples, rule, photos
        self._least = least_score(rule, photos)
        self._best_of_own = np.full(len(names), -np.inf)
        self._with_enrolled: list[Matches] = []  # rows, with the ids of other people
        self._with_new: list[Matches] = []  # rows, with the rows of other people's earlier photos
        # Among one person's new photos, these disagree with most, and these match none.
        self._is_apart, self._is_alone = np.zeros((2, len(names)), bool)
        self._new_duplicates: dict[int, tuple[float, str, bool]] = {}

    def compare_with(self, pages: Sequence[Page], enrolled: Mapping[str, PersonRow]) -> None:
        """Take in some enrolled templates. `enrolled` has those of the new names that are known."""
        ids = np.array([enrolled[name].id if name in enrolled else 0 for name in self._names])

        def compare(rows: Array) -> Matches:
            found, new = [], self._samples.take(rows)
            for page in pages:
                scores = self._rule.matcher.scores(
                    new.embeddings, page.references, new.cohort_levels
                )
                columns = page.people.searchsorted(ids[rows]).clip(max=len(page.people) - 1)
                (known,) = np.nonzero(page.people[columns] == ids[rows])
                np.maximum.at(self._best_of_own, rows[known], scores[known, columns[known]])
                scores[known, columns[known]] = -np.inf
                found.append(Matches.among(scores, rows, page.people, self._least))
            return Matches.joined(found)

        blocks = [np.arange(span.start, span.stop) for span in spans(len(ids), _BLOCK)]
        self._with_enrolled += parallel_map(compare, blocks, label="Comparing")

    def compare_together(self, enrolled: Mapping[str, PersonRow]) -> None:
        """Compare the new photos with each other, after `compare_with` the enrolled ones."""
        groups = grouped(range(len(self._names)), self._names.__getitem__)
        person = np.empty(len(self._names), int)
        for number, rows in enumerate(groups):
            person[rows] = number
            if len(rows) > 1:
                self._compare_own(rows)
        if len(groups) < 2:
            return
        # A misfiled photo must not count against the person whom it really shows.
        is_trusted = ~self._is_stray(enrolled)
        pairing = Pairing(self._rule.matcher, self._samples, person, is_trusted, self._least)
        self._with_new = pairing.matches()
        for row, other, score in self._best_matches(self._with_new):
            if (is_sure := self._is_duplicate(row, self._samples.take([other]))) is not None:
                self._new_duplicates[row] = score, self._names[other], is_sure

    def mistakes(self, records: Records) -> Iterator[tuple[int, str, bool]]:
        """The row of each photo that looks like a mistake, what is wrong, and if that is sure."""
        duplicates = dict(self._new_duplicates)
        found = Matches.joined(self._with_enrolled)
        # Somebody whose time is up matches nothing, so their face may come back under another name.
        matches = self._best_matches([found.take(~np.isin(found.seconds, records.expired()))])
        others = records.numbered(person for _, person, _ in matches)
        for row, person, score in matches:
            if person in others and score >= duplicates.get(row, [score])[0]:
                theirs = records.templates_of(others[person])
                templates = self._rule.samples(theirs.vectors, theirs.degradations)
                if (is_sure := self._is_duplicate(row, templates)) is not None:
                    duplicates[row] = score, others[person].name, is_sure

        enrolled = records.named(self._names)
        is_stray = self._is_stray(enrolled)
        for row in sorted({*duplicates, *np.flatnonzero(is_stray | self._is_alone).tolist()}):
            name = self._names[row]
            if row in duplicates:
                _, other, is_sure = duplicates[row]
                yield row, f"also matches {other!r}, who is enrolled as someone else", is_sure
            if is_stray[row] or (self._is_alone[row] and name not in enrolled):
                which = "earlier" if name in enrolled else "other"
                yield row, f"does not match the {which} photos of {name!r}", bool(is_stray[row])

    def lookalikes(self, ids: Array) -> Matches:
        """The pairs of people who look alike, given each row's person's id, or 0 if it has none."""
        old, new = Matches.joined(self._with_enrolled), Matches.joined(self._with_new)
        with_enrolled = Matches(ids[old.firsts], old.seconds, old.scores)
        with_new = Matches(ids[new.firsts], ids[new.seconds], new.scores)
        pairs = Matches.joined([with_enrolled, with_new])
        return pairs.take(
            (pairs.firsts > 0) & (pairs.seconds > 0) & (pairs.firsts != pairs.seconds)
        )

    @property
    def _match_score(self) -> float:
        return self._rule.threshold(self._rule.calibration.far)

    def _compare_own(self, rows: list[int]) -> None:
        """Compare one person's new photos with each other."""
        agreement = min(self._match_score, self._rule.threshold(_TOGETHER_RATE))
        if genuine := self._rule.calibration.genuine:
            agreement = min(agreement, genuine[int(_TOGETHER_FRR * len(genuine))])
        scores = self._rule.matcher.each_against_each(self._samples.embeddings[rows])
        scores = np.maximum(scores, scores.T)
        np.fill_diagonal(scores, -np.inf)
        # The largest group of photos that agree is the person. The first group wins a tie.
        groups = linked_groups(scores >= agreement)
        self._is_apart[rows] = groups != np.bincount(groups).argmax()
        self._is_alone[rows] = scores.max(axis=1) < self._match_score

    def _is_stray(self, enrolled: Mapping[str, PersonRow]) -> Array:
        """New photos don't vouch for each other, unless they are all that their person has."""
        has_earlier = np.array([name in enrolled for name in self._names], bool)
        return np.where(has_earlier, self._best_of_own < self._match_score, self._is_apart)

    def _best_matches(self, parts: Sequence[Matches]) -> list[tuple[int, int, float]]:
        """Each row with its best match and their score, if that could give any face a name."""
        matches = Matches.joined(parts)
        least = self._rule.threshold(self._rule.calibration.search_rate(self._photos, 1))
        best = matches.take(matches.scores >= least).best(1)
        return list(zip(*(column.tolist() for column in vars(best).values()), strict=True))

    def _is_duplicate(self, row: int, templates: Samples) -> bool | None:
        """None unless `identify` would name a photo after these templates, else if that is sure."""
        photo = self._samples.take([row])
        if not self._rule.identify(photo, templates, self._photos)[0].accepted:
            return None
        sure_rate = _SURE_SHARE * self._rule.calibration.search_rate(self._photos, 1)
        return bool(self._rule.same_person(photo, templates).chances.min() <= sure_rate)
