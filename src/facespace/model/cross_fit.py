"""Calibration from the scores of people whom the fit never saw."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facespace.arrays import Array, place_in_group, take_rows
from facespace.embedders import embedder_for
from facespace.embedders.chain import Chain, fit_chain
from facespace.errors import RequestError
from facespace.method import Method
from facespace.model.calibration import Calibration
from facespace.model.tail import RATES, Impostors, tail_thresholds
from facespace.parallel import single_threaded_blas

Far = float | Literal["eer"]

LEAST_PEOPLE = 10
# A threshold is extrapolated at most this far beyond one error among all pairs of people.
_REACH = 25
_MOST_PEOPLE = 500
_MOST_IMAGES = 1500
_GENUINE_QUANTILES = 1000


@dataclass(frozen=True)
class _Side:
    """Embeddings of some people, and whose they are."""

    embeddings: Array
    people: Array


def fit_calibrated(
    method: Method, crops: Array, subjects: Array, *, far: Far, fpir: float
) -> tuple[Chain, Calibration]:
    """Fit on faces of `subjects` (n,), numbered from 0, and calibrate on people held out.

    Scores normalised by a cohort mean the same under any fit. So each half of the people
    calibrates a fit to the other half, and the model is then fitted to everyone. Other scores
    have a scale that is the fit's own, so there the held-out people stay out for good, as they
    do when there are plenty.
    """
    people = np.random.default_rng(method.seed).permutation(subjects.max() + 1)
    # "rival" keeps the metric's own scale, and only a cosine's is the same under every fit.
    portable = method.metric == "angle" if method.cohort == "rival" else method.cohort != "none"
    refit = portable and len(people) <= 2 * _MOST_PEOPLE
    held_out = np.array_split(people, 2) if refit else [people[: _held_count(len(people))]]
    calibrating = min(len(people), 2 * _MOST_PEOPLE)
    check_request(calibrating, far=far, fpir=fpir)
    folds = []
    for held in held_out:
        unseen = np.isin(subjects, held)
        rows = np.flatnonzero(~unseen)
        # Sizes that the user set need only suit the final fit.
        fold_method = method.variant(fixed=()) if refit else method
        chain = fit_chain(embedder_for(fold_method), take_rows(crops, rows), subjects[rows])
        folds.append((chain, [_side(chain, crops, subjects, who) for who in (unseen, ~unseen)]))
    if refit:
        chain = fit_chain(embedder_for(method), crops, subjects)
    return chain, _calibrate(folds, calibrating, far, fpir)


def calibrate(chain: Chain, crops: Array, subjects: Array, *, far: Far, fpir: float) -> Calibration:
    """Calibrate a fitted chain on faces that it was not fitted to."""
    side = _side(chain, crops, subjects, np.ones(len(subjects), bool))
    people = len(np.unique(side.people))
    check_request(people, far=far, fpir=fpir)
    return _calibrate([(chain, [side])], people, far, fpir)


def with_rates(calibration: Calibration, *, far: Far, fpir: float) -> Calibration:
    """The same measurements, promising other rates."""
    check_request(calibration.people, far=far, fpir=fpir)
    rate = _equal_error_far(calibration) if far == "eer" else far
    return calibration.model_copy(update={"far": float(rate), "fpir": float(fpir)})


def check_request(people: int, *, far: Far, fpir: float) -> None:
    """Refuse rates that make no sense, or that so few people cannot support."""
    rates = {"fpir": fpir} if far == "eer" else {"far": far, "fpir": fpir}
    for name, rate in rates.items():
        if isinstance(rate, str) or not 0 < rate <= 0.5:
            raise RequestError(
                f"`{name}` is a fraction above 0 and at most 0.5, such as 0.001 for 0.1%; "
                f"{rate!r} is not."
            )
    name, rate = min(rates.items(), key=lambda item: item[1])
    needed = max(LEAST_PEOPLE, math.ceil(0.5 + math.sqrt(0.25 + 2 / (_REACH * float(rate)))))
    if people >= needed:
        return
    message = f"Calibrating for `{name}={rate:g}` needs at least {needed:,} people"
    if needed > 2 * _MOST_PEOPLE:
        message += f", more than the {2 * _MOST_PEOPLE:,} that calibration uses"
    else:
        message += f", and there are {people}"
    if people < LEAST_PEOPLE:
        raise RequestError(f"{message}. Add people; they need not be the ones you will enroll.")
    least = 1.05 / (_REACH * math.comb(people, 2))
    raise RequestError(f"{message}. Ask for `{name}={least:.2g}` or more.")


def _held_count(people: int) -> int:
    return min(_MOST_PEOPLE, max(LEAST_PEOPLE // 2, people // 3))


def _side(chain: Chain, crops: Array, subjects: Array, among: Array) -> _Side:
    """Embed a bounded sample of the images `among`, spread evenly over their people."""
    rng = np.random.default_rng(0)
    people = rng.permutation(np.unique(subjects[among]))[:_MOST_PEOPLE]
    rows = rng.permutation(np.flatnonzero(among & np.isin(subjects, people)))
    rows = rows[np.argsort(subjects[rows], kind="stable")]
    place = place_in_group(subjects[rows])
    rows = np.sort(rows[np.argsort(place, kind="stable")[:_MOST_IMAGES]])
    return _Side(chain.embed(crops[rows]), subjects[rows])


def _calibrate(
    folds: Sequence[tuple[Chain, list[_Side]]], people: int, far: Far, fpir: float
) -> Calibration:
    """The strictest thresholds over every kind of meeting between seen and unseen people."""
    with single_threaded_blas():
        kinds = list(zip(*(_meetings(*fold) for fold in folds), strict=True))
        thresholds = np.max([tail_thresholds(kind) for kind in kinds], axis=0)
    genuine = np.concatenate([unseen.genuine() for unseen in kinds[0]])
    levels = (np.arange(_GENUINE_QUANTILES) + 0.5) / _GENUINE_QUANTILES
    measured = Calibration(
        far=0.5,
        fpir=fpir,
        people=people,
        rates=tuple(RATES),
        thresholds=tuple(thresholds),
        genuine=tuple(np.quantile(genuine, levels)) if genuine.size else (),
    )
    return with_rates(measured, far=far, fpir=fpir)


def _meetings(chain: Chain, sides: list[_Side]) -> Iterator[Impostors]:
    """The scores of every way in which seen and unseen people can claim to be each other.

    The first of them compares single images of unseen people, so it also gives genuine scores.
    """
    matcher = chain.matcher
    for enrolled in sides:
        names, owner = np.unique(enrolled.people, return_inverse=True)
        enrolments = [(np.arange(len(owner)), enrolled.people)]
        if matcher.averages:
            enrolments.append((owner, names))
        for owners, people in enrolments:
            references = matcher.references(enrolled.embeddings, owners)
            for probes in sides:
                yield Impostors(
                    matcher.scores(probes.embeddings, references), probes.people, people
                )


def _equal_error_far(calibration: Calibration) -> float:
    """The paper's operating point: the FAR that equals the FRR at its threshold."""
    if not calibration.genuine:
        raise RequestError(
            "The FAR = FRR point needs people with two photos or more. Give `far` a number."
        )
    rates = np.geomspace(1 / (_REACH * math.comb(calibration.people, 2)), 0.5, 400)
    gaps = [abs(calibration.frr_at(calibration.threshold(rate)) - rate) for rate in rates]
    return float(rates[np.argmin(gaps)])
