"""The one rule that accepts a face.

`verify`, `identify` and `compare`, the evaluation of a saved model, tracking and enrolment all ask
a `Rule`. It takes many probes at once, and knows nothing of files or databases.

The threshold for a probe and an enrolled photo comes about in three steps:

1. The model's calibration gives the threshold for an ordinary face. A kind of face that scores
   higher against its like gets a higher one.
2. If the two photos were taken in the same unusual conditions, a margin is added.
3. A gallery checks the result on its own people, who are strangers to each other.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from facespace.arrays import Array, spans
from facespace.decision.calibration import Calibration
from facespace.decision.decisions import Decisions
from facespace.decision.gallery_check import measured_thresholds, people_in_cohort
from facespace.decision.samples import Samples
from facespace.decision.strangers import SPAN_RATE, Strangers, shared_conditions
from facespace.embedders.matcher import Matcher

# A gallery's own scores count for nothing up to the first number of people, and fully from the
# second. That is when they would lower a threshold. They can raise one from two people on.
_FEW_PEOPLE, _ENOUGH_PEOPLE = 5, 10
# A second photo of a person backs a match up with a score that strangers reach at most this often.
_BACKING_RATE = 0.02
# A gallery's scores vouch for photos up to this degradation, and less and less for poorer ones.
_FAIR_DEGRADATION = 0.35
# Among ordinary faces, this share of strangers count as a face's look-alikes.
_LOOKALIKE_RATE = 0.01
# Two people's scores that differ by less than this share are a tie.
_TIE = 1e-5
_PAIRS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Probes against enrolled photos, as arrays that broadcast to (p, n).

    A threshold t for an ordinary face becomes `offsets` + `factors` · t for a pair's kind of face.
    """

    scores: Array
    offsets: Array
    factors: Array

    @property
    def ordinary_scores(self) -> Array:
        """The scores that would be as rare among ordinary faces."""
        return np.asarray((self.scores - self.offsets) / self.factors)


@dataclass(frozen=True, eq=False)
class Rule:
    """A model's thresholds. `checked_on` gives those of a gallery."""

    matcher: Matcher
    calibration: Calibration
    strangers: Strangers
    people: int = 0  # how many enrolled people it was checked on
    measured: Array | None = None  # their thresholds, at the calibration's rates
    perfect: float | None = None  # the usual score of one of their photos against itself

    def samples(self, templates: Array, degradations: Array) -> Samples:
        """Faces to decide on. A template (n, k + c) is an embedding followed by its conditions."""
        embeddings, conditions = np.hsplit(templates, [self.matcher.dimensions])
        crowds = self.strangers.crowds
        levels = np.empty((len(templates), 0)) if crowds is None else crowds.levels(embeddings)
        cohort_levels = self.matcher.cohort_levels(embeddings)
        return Samples(embeddings, conditions, degradations, levels, cohort_levels)

    def checked_on(self, templates: Samples, owners: Array) -> Rule:
        """The rule of a gallery, given a sample of its `templates` and their `owners` (n,)."""
        names, people = np.unique(owners, return_inverse=True)
        if not len(names):
            return self
        scores = self._scores(templates, templates)
        rule = replace(self, people=len(names), perfect=float(np.median(scores.diagonal())))
        if len(names) < 2:
            return rule
        pairs = self._pairs(scores, templates, templates)
        measured = measured_thresholds(pairs.ordinary_scores, people, self.calibration)
        if not self._may_fall(templates, people):
            measured = np.maximum(measured, self.calibration.thresholds)
        return replace(rule, measured=measured)

    def verify(
        self, probes: Samples, templates: Samples, rivals: Array | float = -np.inf
    ) -> Decisions:
        """Whether each probe passes as the one person whose `templates` these are.

        `rivals` is each probe's best score against anybody else in the gallery. A face that
        matches another person better is theirs, as a sibling's is.
        """
        rate = self.calibration.claim_rate(len(templates))
        found = self._against_person(probes, templates, rate, len(templates))
        return self.against_rivals(found, rivals)

    def against_rivals(self, claims: Decisions, rivals: Array | float) -> Decisions:
        """The last step of `verify`, for `claims` that were decided without their `rivals`."""
        is_tied = np.isclose(claims.scores, rivals, rtol=_TIE, atol=0)
        return replace(claims, accepted=claims.accepted & ((claims.scores > rivals) | is_tied))

    def identify(
        self, probes: Samples, templates: Samples, photos: int, rivals: Array | float = -np.inf
    ) -> Decisions:
        """As `verify`, for giving a name in a gallery of so many `photos`. A tie gives none."""
        rate = self.calibration.search_rate(photos, len(templates))
        found = self._against_person(probes, templates, rate, photos)
        is_tied = np.isclose(found.scores, rivals, rtol=_TIE, atol=0)
        return replace(found, accepted=found.accepted & (found.scores > rivals) & ~is_tied)

    def compare(self, first: Samples, second: Samples) -> Decisions:
        """Whether each pair shows one person, as a gallery of its better photo alone would say.

        A pair is never accepted if neither photo is fit to be enrolled.
        """
        count, both = len(first), Samples.joined([first, second])
        is_swapped = second.degradations < first.degradations
        enrolled = both.take(np.arange(count) + count * is_swapped)
        probes = both.take(np.arange(count) + count * ~is_swapped)
        parts = []
        # Every probe is scored against every photo, so only a few pairs are taken at a time.
        for rows in spans(count, _PAIRS_AT_ONCE):
            found = self.each_against_each(probes.take(rows), enrolled.take(rows))
            parts.append([column.diagonal() for column in vars(found).values()])
        accepted, *figures = map(np.concatenate, zip(*parts, strict=True))
        return Decisions(accepted & (enrolled.degradations <= 1), *figures)

    def each_against_each(self, probes: Samples, photos: Samples) -> Decisions:
        """(p, n): whether each probe passes as a person who has each of the photos alone."""
        pairs = self._pairs(self._scores(probes, photos), probes, photos)
        margins = self._margins(probes, photos)
        return self._decide(pairs, margins, self._perfect_scores(photos), self.calibration.far)

    def same_person(self, probes: Samples, others: Samples, margin: float = 0) -> Decisions:
        """(p, n): whether each probe and each of the other frames of a video show one person.

        Frames always share their conditions, so there is no margin for that, unless the caller
        gives one. These answers only group frames. Who a group is, `verify` and `identify` decide.
        """
        pairs = self._pairs(self._scores(probes, others), probes, others)
        perfect = self._perfect_scores(others)
        return self._decide(pairs, np.array([margin]), perfect, self.calibration.far)

    def threshold(self, rate: float) -> float:
        """The least score that any face needs, if one comparison may admit strangers so often."""
        return self._usual.threshold(rate)

    def ordinary_threshold(self, rate: float) -> float:
        """As `threshold`, but with any margin that even good photos of ordinary faces get here."""
        bare = self._under_margins.threshold(rate)
        margin = (1 - self._trust) * self._least_margin
        perfect = self.calibration.thresholds[0] if self.perfect is None else self.perfect
        return max(self.threshold(rate), bare + margin * max(perfect - bare, 0))

    def is_hard_to_tell(self, photos: Samples) -> Array:
        """(n,): whether even an average stranger of each photo's kind is a look-alike of it."""
        if self.strangers.crowds is None:
            return np.zeros(len(photos), bool)
        crowd_means = photos.levels[:, 0]
        return np.asarray(crowd_means > self.calibration.threshold(_LOOKALIKE_RATE))

    @cached_property
    def _trust(self) -> float:
        """0 while a gallery is too small to vouch for its camera, rising to 1 once it can."""
        # Crowds need no help from a gallery, whose people may all be of another kind than a probe.
        if self.strangers.crowds is not None:
            return 0.0
        return float(np.interp(self.people, [_FEW_PEOPLE, _ENOUGH_PEOPLE], [0, 1]))

    @cached_property
    def _least_margin(self) -> float:
        """The margin of photos that share no conditions, which allows for an unknown camera."""
        return self.strangers.margins(np.zeros(1), self.calibration.threshold(SPAN_RATE)).item()

    @cached_property
    def _usual(self) -> Calibration:
        """The thresholds for ordinary faces, after the gallery's check."""
        if self.measured is None:
            return self.calibration
        own = np.array(self.calibration.thresholds)
        lowered = own + self._trust * (self.measured - own)
        return self.calibration.moved_to(np.maximum(self.measured, lowered))

    @cached_property
    def _under_margins(self) -> Calibration:
        """The thresholds to which margins are added.

        A gallery's check and a margin both allow for the camera, so only the higher one counts.
        """
        lower = np.minimum(self._usual.thresholds, self.calibration.thresholds)
        return self.calibration.moved_to(lower)

    def _may_fall(self, templates: Samples, people: Array) -> bool:
        """Whether these enrolled people's low scores are evidence for a lower threshold.

        People on whom the model was trained lie further apart than strangers do, so the model must
        be able to tell that there are none.
        """
        knows_conditions = templates.conditions.shape[1] > 0
        if not knows_conditions or not self.matcher.has_cohort_of_cosines:
            return False
        return not len(people_in_cohort(self.matcher, templates.embeddings, people))

    def _scores(self, probes: Samples, photos: Samples) -> Array:
        references = self.matcher.references(photos.embeddings, np.arange(len(photos)))
        return self.matcher.scores(probes.embeddings, references, probes.cohort_levels)

    def _perfect_scores(self, photos: Samples) -> Array:
        """(n,): the score of each photo against itself."""
        blocks = [photos.take(rows) for rows in spans(len(photos), _PAIRS_AT_ONCE)]
        return np.concatenate([self._scores(block, block).diagonal() for block in blocks])

    def _pairs(self, scores: Array, probes: Samples, templates: Samples) -> _Pairs:
        """Step 1: the thresholds of the crowds like each pair, if those are the higher ones."""
        if self.strangers.crowds is None:
            return _Pairs(scores, np.zeros(1), np.ones(1))
        medians, widths = self.strangers.crowds.of_pairs(probes.levels[:, None], templates.levels)
        median, high = self.calibration.threshold(0.5), self.calibration.threshold(SPAN_RATE)
        is_harder = medians + widths > high
        factors = np.where(is_harder, widths / (high - median), 1)
        return _Pairs(scores, np.where(is_harder, medians - factors * median, 0), factors)

    def _margins(self, probes: Samples, templates: Samples) -> Array:
        """Step 2: the margin (p, n) for the conditions that each pair shares."""
        shared = shared_conditions(probes, templates)
        return self.strangers.margins(shared, self.calibration.threshold(SPAN_RATE))

    def _against_person(
        self, probes: Samples, templates: Samples, rate: float, comparisons: int
    ) -> Decisions:
        """Each photo has its own threshold, and it is enough that a probe reaches one of them."""
        # If the method averages the photos, the one score meets each photo's threshold in turn.
        references = self.matcher.photo_references(templates.embeddings)
        scores = self.matcher.scores(probes.embeddings, references, probes.cohort_levels)
        pairs = self._pairs(scores, probes, templates)
        margins = self._margins(probes, templates)
        margins -= self._needless(margins, pairs, probes, templates)
        if self.matcher.averages:
            margins = margins.max(axis=1, keepdims=True)
        found = self._decide(pairs, margins, self._perfect_scores(templates), rate, comparisons)

        # The answer gives the best score. Its threshold lies as far from that as the deciding
        # photo's does from its own score, and its chance is the deciding photo's.
        leads = found.scores - found.thresholds
        deciding = found.take((np.arange(len(probes)), leads.argmax(axis=1)))
        best = found.scores.max(axis=1)
        return replace(deciding, scores=best, thresholds=best - leads.max(axis=1))

    def _needless(
        self, margins: Array, pairs: _Pairs, probes: Samples, templates: Samples
    ) -> Array:
        """(p, n): the part of each margin that the gallery's own scores make needless.

        Those scores speak for the gallery's usual photos, and not for an odd or a poor one.
        """
        needless = margins.min(axis=1, keepdims=True)
        if pairs.scores.shape[1] > 1:
            # A stranger who shares a fault with one odd photo matches that photo alone.
            second_best = np.partition(pairs.ordinary_scores, -2, axis=1)[:, -2, None]
            needless *= second_best >= self.threshold(_BACKING_RATE)
        elif len(templates) == 1 and templates.conditions.shape[1]:
            # A person's only photo may be an odd one, so the margin for its conditions stays.
            needless = np.array(self._least_margin)
        degradations = np.minimum(probes.degradations[:, None], templates.degradations)
        fairness = np.interp(degradations, [_FAIR_DEGRADATION, 1], [1, 0])
        return np.asarray(self._trust * fairness * needless)

    def _decide(
        self, pairs: _Pairs, margins: Array, perfect: Array, rate: float, comparisons: int = 1
    ) -> Decisions:
        """The thresholds of all three steps, if one comparison may admit strangers at this `rate`.

        A chance is that of a stranger's best of so many `comparisons`.
        """
        checked = pairs.offsets + pairs.factors * self._usual.threshold(rate)
        bare = pairs.offsets + pairs.factors * self._under_margins.threshold(rate)
        with_margin = bare + margins * np.maximum(perfect - bare, 0)
        scores, thresholds = np.broadcast_arrays(pairs.scores, np.maximum(checked, with_margin))

        # A chance takes the same steps backwards, from the score to a rate.
        without_margin = np.minimum(scores, (scores - margins * perfect) / (1 - margins))
        bare_scores = replace(pairs, scores=without_margin).ordinary_scores
        chances = np.maximum(
            self._usual.chances(pairs.ordinary_scores, comparisons),
            self._under_margins.chances(bare_scores, comparisons),
        )
        return Decisions(scores >= thresholds, scores.astype(np.float64), thresholds, chances)
