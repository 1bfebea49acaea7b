"""The one rule that accepts a face.

`verify`, `identify` and `compare`, the evaluation of a saved model, tracking and enrolment all ask
a `Rule`. It takes many probes at once, and knows nothing of files or databases.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from facespace.arrays import Array
from facespace.decision.calibration import Calibration
from facespace.decision.gallery_check import checked_thresholds
from facespace.decision.margins import ENOUGH_PEOPLE, Margins, margins_for
from facespace.decision.samples import Samples
from facespace.embedders.matcher import Matcher

# Two people's scores that differ by less than this share are a tie.
_TIE = 1e-5
# A new person's photos came together, so only plain evidence parts them. Two of them disagree if
# more than the first share of strangers score so high, and less than the second share of true pairs
# score so low.
_TOGETHER_RATE, _TOGETHER_FRR = 0.01, 0.05
# `identify` names one stranger in a hundred, which is too many to refuse at enrolment. So a new
# photo surely shows an enrolled person only at this share of that rate.
_SURE_SHARE = 0.05


class Decision(NamedTuple):
    """`chance` is the estimated chance that a stranger scores so high."""

    accepted: bool
    score: float
    threshold: float
    chance: float


@dataclass(frozen=True, eq=False)
class Decisions:
    """Many decisions, as four arrays of one shape."""

    accepted: Array
    scores: Array
    thresholds: Array
    chances: Array

    def __getitem__(self, place: int) -> Decision:
        figures = self.scores[place], self.thresholds[place], self.chances[place]
        return Decision(bool(self.accepted[place]), *map(float, figures))

    def median(self) -> Decision:
        """One decision for the frames of a video: that of the middle frame.

        Most frames must therefore pass, which a stranger manages about as rarely as with one
        photo. Taking the best frame would give them a new try with every frame.
        """
        worst_first = np.argsort(self.scores - self.thresholds, kind="stable")
        # Of an even number of frames, the worse of the two middle ones counts.
        return self[int(worst_first[(len(worst_first) - 1) // 2])]


@dataclass(frozen=True, eq=False)
class Rule:
    """A model's thresholds, after a gallery has checked them on its own people."""

    matcher: Matcher
    calibration: Calibration  # the model's own
    people: int  # how many enrolled people it was checked on
    _checked: Calibration  # after that check
    _perfect: float  # the score of a photo against itself

    @classmethod
    def for_gallery(
        cls, matcher: Matcher, calibration: Calibration, templates: Samples, owners: Array
    ) -> Self:
        """The rule of a gallery, given a sample of its `templates` and their `owners` (n,)."""
        if not len(owners):
            return cls(matcher, calibration, 0, calibration, calibration.thresholds[0])
        people = np.unique(owners, return_inverse=True)[1]
        scores = matcher.each_against_each(templates.embeddings)
        perfect = float(np.median(scores.diagonal()))
        checked = checked_thresholds(scores, people, calibration, perfect)
        return cls(matcher, calibration, int(people.max()) + 1, checked, perfect)

    def verify(self, probes: Samples, templates: Samples) -> Decisions:
        """Whether each probe passes as the one person whose `templates` these are."""
        rate = self.calibration.claim_rate(len(templates))
        return self._against_person(probes, templates, rate, len(templates))

    def identify(
        self, probes: Samples, templates: Samples, photos: int, rivals: Array | float
    ) -> Decisions:
        """Whether each probe is named as the one person whose `templates` these are.

        The gallery holds so many `photos` in all. `rivals` is each probe's best score against
        anybody else in it.
        """
        rate = self.calibration.search_rate(photos, len(templates))
        found = self._against_person(probes, templates, rate, photos)
        is_tied = np.isclose(found.scores, rivals, rtol=_TIE, atol=0)
        return replace(found, accepted=found.accepted & (found.scores > rivals) & ~is_tied)

    def same_person(self, probes: Samples, others: Samples) -> Decisions:
        """Whether each probe and each other frame, all from one camera, show one person."""
        references = self.matcher.references(others.embeddings, np.arange(len(others)))
        scores = self.matcher.scores(probes.embeddings, references)
        thresholds = np.full(scores.shape, self.threshold(self.calibration.far))
        return Decisions(scores >= thresholds, scores, thresholds, self._usual.chances(scores))

    def threshold(self, rate: float) -> float:
        """The score that good photos must reach, if one comparison may admit strangers so often."""
        return self._usual.threshold(rate)

    def match_score(self) -> float:
        """The score from which enrolment takes a new photo to match a person's earlier one."""
        return self._checked.threshold(self.calibration.far)

    def agreement_score(self) -> float:
        """The score under which photos that came together are taken to show different people."""
        score = min(self.match_score(), self._checked.threshold(_TOGETHER_RATE))
        if self.calibration.genuine:
            score = min(score, float(np.quantile(self.calibration.genuine, _TOGETHER_FRR)))
        return score

    def duplicate_scores(self, photos: int) -> tuple[float, float]:
        """The scores from which a new photo probably, and surely, shows one of so many others."""
        rate = self.calibration.search_rate(photos, 1)
        probably = self.threshold(rate)
        return probably, max(probably, self._checked.threshold(_SURE_SHARE * rate))

    def explain(self) -> str:
        """A sentence on how the thresholds now differ from the model's own."""
        if not self.people:
            return f"Thresholds will be stricter until {ENOUGH_PEOPLE} people are enrolled."
        far = self.calibration.far
        now, then = self.threshold(far), self.calibration.threshold(far)
        values = f"the threshold for one photo is {now:.4g}, against the model's {then:.4g}"
        if self.people < ENOUGH_PEOPLE:
            return (
                f"Until {ENOUGH_PEOPLE} people are enrolled, the gallery cannot check itself on "
                f"this camera and errs towards no: {values}. Enroll three photos or more of each."
            )
        return f"Checked on {self.people} enrolled people as strangers to each other, {values}."

    @cached_property
    def _margins(self) -> Margins:
        return margins_for(self.matcher.method)

    @cached_property
    def _usual(self) -> Calibration:
        """The thresholds for good photos, with the margin of a small gallery."""
        margin = self._margins.for_camera(self.people)
        cautious = self._raised(np.array(self.calibration.thresholds), margin)
        return self.calibration.moved_to(np.maximum(self._checked.thresholds, cautious))

    def _against_person(
        self, probes: Samples, templates: Samples, rate: float, comparisons: int
    ) -> Decisions:
        scores = self.matcher.photo_scores(probes.embeddings, templates.embeddings)
        return self._decide(scores, probes.degradations, templates.degradations, rate, comparisons)

    def _decide(
        self, scores: Array, probes: Array, photos: Array, rate: float, comparisons: int
    ) -> Decisions:
        """Decide on the `scores` (p, n) of p probes against one person's n photos.

        `probes` and `photos` are their degradations. One comparison may admit a stranger at this
        `rate`, and a chance is that of the best of so many `comparisons`.
        """
        margins = self._margins_to_clear(scores, probes, photos, rate)
        best = scores.max(axis=1).astype(np.float64)
        thresholds = self._raised(np.array(self.threshold(rate)), margins)
        without_margin = np.minimum(best, (best - margins * self._perfect) / (1 - margins))
        chances = self._usual.chances(without_margin, comparisons)
        return Decisions(best >= thresholds, best, thresholds, chances)

    def _margins_to_clear(self, scores: Array, probes: Array, photos: Array, rate: float) -> Array:
        """The margin (p,) that each probe's best score must clear."""
        usual = np.array(self.threshold(rate))
        if scores.shape[1] == 1:
            # A mean of several photos is as degraded as the worst of them.
            photos = photos.max(keepdims=True)
        margins = self._margins.for_degradations(self.people, probes[:, None], photos)
        if scores.shape[1] > 1:
            # A stranger who shares a fault with one photo matches that photo alone.
            second_best = np.partition(scores, -2, axis=1)[:, -2]
            is_alone = second_best < self._checked.threshold(self._margins.backing_rate)
            is_alone &= scores.max(axis=1) >= usual
            margins[is_alone] = margins[is_alone].clip(min=self._margins.for_one_match(self.people))
        # Each photo has its own margin, and it is enough that one of them is cleared.
        counts = scores >= self._raised(usual, margins)
        counts[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return np.asarray(np.where(counts, margins, np.inf).min(axis=1))

    def _raised(self, thresholds: Array, margins: Array | float) -> Array:
        return np.asarray(thresholds + margins * np.maximum(self._perfect - thresholds, 0))


def compare_pairs(
    matcher: Matcher, calibration: Calibration, first: Samples, second: Samples
) -> Decisions:
    """Whether each pair shows one person, as a gallery of its better photo alone would say.

    A pair is never accepted if neither photo is fit to be enrolled.
    """
    decided = []
    for row in range(len(first)):
        pair = Samples.joined([first.take([row]), second.take([row])])
        pair = pair.take(np.argsort(pair.degradations, kind="stable"))
        rule = Rule.for_gallery(matcher, calibration, pair.take([0]), np.zeros(1, int))
        # A cohort makes a score depend on which photo is the probe, so the lower of the two counts.
        scores = matcher.each_against_each(pair.embeddings)
        score = np.minimum(scores, scores.T)[1:, :1]
        better, worse = pair.degradations[:, None]
        decision = rule._decide(score, worse, better, calibration.far, 1)[0]
        decided.append(decision._replace(accepted=decision.accepted and better[0] <= 1))
    return Decisions(*map(np.array, zip(*decided, strict=True)))
