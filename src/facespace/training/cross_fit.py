"""Calibration from the scores of people whom the fit never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facespace.arrays import Array, place_in_group, take_rows
from facespace.decision.calibration import Calibration
from facespace.decision.rates import LEAST_PEOPLE, MOST_PEOPLE, Far, check_request, with_rates
from facespace.decision.rule import Rule
from facespace.decision.strangers import SPAN_RATE, Strangers
from facespace.embedders import embedder_for
from facespace.embedders.chain import Chain, chain_in, fit_chain
from facespace.embedders.matcher import Matcher
from facespace.embedders.space import SharedFit
from facespace.errors import RequestError
from facespace.method import Method
from facespace.parallel import side_by_side, single_threaded_blas
from facespace.quality.check import Assessment, QualityCheck
from facespace.training.audit import Findings, find_mix_ups, first_frames
from facespace.training.tail import RATES, Impostors, tail_thresholds

# A side is the people whom a fit saw, or those whom it did not. A sample of each is scored.
_SIDE_PEOPLE = MOST_PEOPLE // 2
_SIDE_IMAGES = 1500
_GENUINE_QUANTILES = 1000
# The rate of false rejections is estimated only if so many people have photos from two moments.
_LEAST_PEOPLE_WITH_PAIRS = 4
# A model must be able to name the very photo that was enrolled, in a gallery of so many photos.
_SMALL_GALLERY = 10


@dataclass(frozen=True)
class Labelled:
    """The images to fit and calibrate on."""

    crops: Array  # as the method's embedder cuts them
    people: Array  # (n,), numbered from 0
    quality: QualityCheck
    strangers: Strangers


@dataclass(frozen=True)
class HeldOut:
    """Which people are kept out of a fit, so that their scores can set the thresholds.

    Some scores mean the same under any fit. There each half of the people calibrates a fit to the
    other half, and the model is then fitted to everyone. Other scores have a scale that is the
    fit's own, so there the held-out people stay out for good, as they do when there are plenty.
    """

    is_held: Array  # (n,), for each image
    is_for_good: bool
    scored: Array  # the images that are scored: a sample of the held-out ones, and of the others

    @classmethod
    def among(cls, people: Array, method: Method) -> Self:
        """The choice for `method`, given each image's person."""
        shuffled = np.random.default_rng(method.seed).permutation(people.max() + 1)
        is_for_good = not _has_portable_scores(method) or len(shuffled) > MOST_PEOPLE
        if is_for_good:
            held = shuffled[: min(_SIDE_PEOPLE, max(LEAST_PEOPLE // 2, len(shuffled) // 3))]
        else:
            held, _ = np.array_split(shuffled, 2)
        is_held = np.isin(people, held)
        scored = np.union1d(side_sample(people, is_held), side_sample(people, ~is_held))
        return cls(is_held, is_for_good, scored)


def side_sample(people: Array, among: Array) -> Array:
    """A bounded sample of the images that `among` (n,) marks, spread evenly over their `people`."""
    random = np.random.default_rng(0)
    chosen = random.permutation(np.unique(people[among]))[:_SIDE_PEOPLE]
    rows = random.permutation(np.flatnonzero(among & np.isin(people, chosen)))
    rows = rows[np.argsort(people[rows], kind="stable")]
    turn = place_in_group(people[rows])
    return np.sort(rows[np.argsort(turn, kind="stable")[:_SIDE_IMAGES]])


@dataclass(frozen=True)
class _Fold:
    """A fit's matcher, and its embeddings of a sample of the images."""

    matcher: Matcher
    images: Array
    embeddings: Array
    unseen: Array  # for each of `images`, whether its person was kept out of the fit


def fit_calibrated(
    method: Method, data: Labelled, held: HeldOut, quality_crops: Array, *, far: Far, fpir: float
) -> tuple[Chain, Calibration, Findings]:
    """Fit `method`, and calibrate it. The `quality_crops` are those of the scored images."""
    people = min(int(data.people.max()) + 1, MOST_PEOPLE)
    check_request(people, far=far, fpir=fpir)

    if held.is_for_good:
        chain, images = _fit(method, data, np.flatnonzero(~held.is_held)), held.scored
        fold = _Fold(chain.matcher, images, chain.embed(data.crops[images]), held.is_held[images])
        return chain, *_calibrate([fold], data, quality_crops, people, far, fpir)

    folds, whole = _fit_halves(method, data, held)
    calibration, findings = _calibrate(folds, data, quality_crops, people, far, fpir)
    if whole is None or len(findings.misplaced):
        whole = _fit(method, data, np.setdiff1d(np.arange(len(data.people)), findings.misplaced))
    return whole, calibration, findings


def calibrate(
    matcher: Matcher,
    data: Labelled,
    images: Array,
    embeddings: Array,
    quality_crops: Array,
    *,
    far: Far,
    fpir: float,
) -> tuple[Calibration, Findings]:
    """Calibrate on the `embeddings` and `quality_crops` of `images` of people who are unseen."""
    people = len(np.unique(data.people[images]))
    check_request(people, far=far, fpir=fpir)
    fold = _Fold(matcher, images, embeddings, np.ones(len(images), bool))
    return _calibrate([fold], data, quality_crops, people, far, fpir)


def _has_portable_scores(method: Method) -> bool:
    if method.cohort == "rival":
        # This keeps the metric's own scale, and only a cosine's is the same under every fit.
        return method.metric == "angle"
    # A network's own cosines depend on no fit at all.
    is_pretrained = method.uses_network and not method.uses_pca
    return is_pretrained or method.cohort != "none"


def _fit_halves(method: Method, data: Labelled, held: HeldOut) -> tuple[list[_Fold], Chain | None]:
    """A fold for each half of a sample and, if that sample is all the images, the fit to them."""
    images = held.scored
    shared = SharedFit(embedder_for(method), data.crops[images], data.people[images])

    def fit_without(unseen: Array) -> tuple[Chain, Array]:
        space, features = shared.space(~unseen)
        # Sizes that the user set need only suit the final fit.
        return chain_in(space, method.variant(fixed=()) if unseen.any() else method), features

    halves = [held.is_held[images], ~held.is_held[images]]
    if len(images) < len(data.people):
        fits, whole = side_by_side(fit_without, halves), None
    else:
        nobody = np.zeros(len(images), bool)
        *fits, (whole, _) = side_by_side(fit_without, [*halves, nobody])
    folds = [
        _Fold(chain.matcher, images, chain.project(features), unseen)
        for (chain, features), unseen in zip(fits, halves, strict=True)
    ]
    return folds, whole


def _fit(method: Method, data: Labelled, rows: Array) -> Chain:
    crops = data.crops if len(rows) == len(data.crops) else take_rows(data.crops, rows)
    return fit_chain(embedder_for(method), crops, data.people[rows])


def _calibrate(
    folds: Sequence[_Fold], data: Labelled, quality_crops: Array, people: int, far: Far, fpir: float
) -> tuple[Calibration, Findings]:
    """The strictest thresholds over every kind of meeting between seen and unseen people."""
    # Every fold has embedded the same images.
    first = folds[0]
    images, owners = first.images, data.people[first.images]
    with single_threaded_blas():
        plain = Matcher(first.matcher.method.variant(cohort="none"), first.matcher.between)
        findings = find_mix_ups(plain.each_against_each(first.embeddings), owners, images)
        doubled = [second for _, second in findings.doubles]
        trusted = ~np.isin(images, findings.misplaced) & ~np.isin(owners, doubled)
        people -= len(set(doubled))
        if people < LEAST_PEOPLE // 2:
            raise RequestError(f"The folders seem to show only {people} different people.")

        kinds = zip(*(_meetings(fold, owners, trusted) for fold in folds), strict=True)
        thresholds = np.max([tail_thresholds(kind) for kind in kinds], axis=0)
        moments = first_frames(quality_crops["pixels"], owners)
        measured = Calibration(
            far=SPAN_RATE,
            fpir=fpir,
            people=people,
            rates=tuple(RATES),
            thresholds=tuple(thresholds),
            genuine=(),
        )
        rules = [Rule(fold.matcher, measured, data.strangers) for fold in folds]
        qualities = data.quality.assess(quality_crops)
        genuine, perfect = _true_scores(folds, rules, qualities, owners, moments, trusted)
    repeats = np.flatnonzero(moments != np.arange(len(images)))
    findings.repeats = [(int(images[row]), int(images[moments[row]])) for row in repeats]

    levels = (np.arange(_GENUINE_QUANTILES) + 0.5) / _GENUINE_QUANTILES
    if genuine.size:
        quantiles = tuple(np.quantile(genuine, levels).tolist())
        measured = measured.model_copy(update={"genuine": quantiles})
    calibration = with_rates(measured, far=far, fpir=fpir)
    strictest_rate = min(calibration.far, calibration.fpir / _SMALL_GALLERY)
    if calibration.threshold(strictest_rate) >= perfect:
        raise RequestError(
            f"{first.matcher.method.name} tells these people apart so poorly that, at these rates, "
            "it would not recognise even the photo that was enrolled. Keep more components, use "
            "ica-codes, add people, or ask for a higher `far` and `fpir`."
        )
    return calibration, findings


def _meetings(fold: _Fold, owners: Array, trusted: Array) -> Iterator[Impostors]:
    """The scores of every way in which seen and unseen people can claim to be each other."""
    sides = [side & trusted for side in (fold.unseen, ~fold.unseen) if side.any()]
    for enrolled in sides:
        # People may enroll one photo each or, where that changes the scale, all their photos.
        names, person_of_image = np.unique(owners[enrolled], return_inverse=True)
        enrolments = [(np.arange(len(person_of_image)), owners[enrolled])]
        if fold.matcher.averages:
            enrolments.append((person_of_image, names))
        for reference_of_image, columns in enrolments:
            references = fold.matcher.references(fold.embeddings[enrolled], reference_of_image)
            for probes in sides:
                scores = fold.matcher.scores(fold.embeddings[probes], references)
                yield Impostors(scores, owners[probes], columns)


def _true_scores(
    folds: Sequence[_Fold],
    rules: Sequence[Rule],
    qualities: Assessment,
    owners: Array,
    moments: Array,
    trusted: Array,
) -> tuple[Array, float]:
    """Unseen people's scores against their photos of other moments, and against the same photo.

    Each of the former is lowered by as much as the rule raises its pair's threshold. So the share
    of them under the calibration's threshold is the share that the rule rejects.
    """
    genuine, perfect, people_with_pairs = [], [], 0
    for fold, rule in zip(folds, rules, strict=True):
        rows = fold.unseen & trusted
        templates = np.hstack([fold.embeddings[rows], qualities.conditions[rows]])
        samples = rule.samples(templates, qualities.degradations[rows])
        found = rule.each_against_each(samples, samples)
        raised_by = found.thresholds - rule.threshold(rule.calibration.far)
        same_person = owners[rows, None] == owners[rows]
        pairs = same_person & (moments[rows, None] != moments[rows])
        genuine.append((found.scores - raised_by)[pairs])
        perfect.append(found.scores.diagonal())
        people_with_pairs += len(np.unique(owners[rows][pairs.any(axis=1)]))
    if people_with_pairs < _LEAST_PEOPLE_WITH_PAIRS:
        genuine = [np.empty(0)]
    return np.concatenate(genuine), float(np.median(np.concatenate(perfect)))
