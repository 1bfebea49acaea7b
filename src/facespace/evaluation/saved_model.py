"""A saved model on new faces: the usual rates, and whether its thresholds keep their promise."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from facespace.arrays import Array, spillable, take_rows
from facespace.errors import DataError
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.results import AtThresholds, Outcome, Promised, Result, summarise
from facespace.matching.matcher import Matcher
from facespace.metrics import Claims
from facespace.model.calibration import Calibration
from facespace.model.model import Model
from facespace.model.promise import Promise, panel_of


def measure_model(experiment: Experiment, model: Model, name: str) -> Result:
    """Enroll and probe as each split says. Nothing is fitted, so the training sets go unused."""
    chain = replace(model.chain, method=model.method.variant(name=name))
    crops = experiment.crops(model.method)
    rosters = experiment.rosters(model.method)
    probes = np.unique(np.concatenate([roster.split.test for roster in rosters]))
    refuse_training_images(experiment, model, probes)
    used = np.unique(np.concatenate([roster.compared for roster in rosters]))
    embeddings = chain.embed(take_rows(crops, used))

    outcomes, in_gallery, alone = [], [], []
    for roster in rosters:
        enrolled, dev, test = roster.by_role(embeddings[used.searchsorted(roster.compared)])
        outcome = Outcome.scored(chain, roster, enrolled, dev, test)
        owners = roster.owner[roster.split.enroll]
        panel = panel_of(owners)
        promise = Promise.checked_on(
            enrolled[panel], owners[panel], chain.matcher, model.calibration
        )
        photos = np.bincount(owners, minlength=roster.people)
        as_gallery = partial(_in_gallery, promise, chain.matcher, enrolled, owners, test)
        outcomes.append(outcome)
        in_gallery.append(_rates(outcome.test, model.calibration, photos, as_gallery))
        alone.append(_rates(outcome.test, model.calibration, photos, None))
    far, fpir = model.calibration.far, model.calibration.fpir
    promised = Promised(far, fpir, _mean(in_gallery), _mean(alone))
    return replace(summarise(outcomes, experiment), promised=promised)


def refuse_training_images(experiment: Experiment, model: Model, probes: Array) -> None:
    """Stop if `model` was trained on any of the images at these places."""
    seen = probes[model.training.includes([experiment.acquired.digests[i] for i in probes])]
    if len(seen):
        raise DataError(
            f"{experiment.protocol.faces[seen[0]].name} and {len(seen) - 1:,} more test images "
            "trained this model, so its rates on them would be too good. Use new photos."
        )


def _in_gallery(
    promise: Promise,
    matcher: Matcher,
    enrolled: Array,
    owners: Array,
    probes: Array,
    person: int,
    rows: Array,
    rate: float,
) -> Array:
    """Whether a gallery would let the probes in these `rows` pass, were no photo doubtful."""
    templates = enrolled[owners == person]
    scores = matcher.photo_scores(probes[rows], templates)
    return promise.accepts(scores, np.zeros(len(rows)), np.zeros(len(templates)), rate)


def _rates(
    test: Claims,
    calibration: Calibration,
    photos: Array,
    check: Callable[[int, Array, float], Array] | None,
) -> AtThresholds:
    """What `verify` and `identify` would do, where the people have so many `photos` enrolled.

    A claim that reaches the calibration's threshold must then pass the `check` too.
    """

    def passed(person: int, rate: float) -> Array:
        passes: Array = test.scores[:, person] >= calibration.threshold(rate)
        if check and passes.any():
            rows = np.flatnonzero(passes)
            passes[rows] = check(person, rows, rate)
        return passes

    nearest, named = np.empty(test.probes, int), np.zeros(test.probes, bool)
    for rows, block in test.row_blocks(np.arange(test.probes)):
        nearest[rows] = np.nan_to_num(block, nan=-np.inf).argmax(axis=1)
    accepted = spillable(test.scores.shape, np.float32)
    for person, own in enumerate(photos):
        accepted[:, person] = passed(person, calibration.claim_rate(own))
        named |= (nearest == person) & passed(person, calibration.search_rate(photos.sum(), own))
        # A failure to acquire stays one.
        accepted[np.isnan(test.scores[:, person]), person] = np.nan
    point = test.with_scores(accepted).rates_at(1)
    found = named[test.genuine_rows] & (test.ranks() == 1)
    fpir = float(named[test.stranger_rows].mean()) if test.stranger_count else None
    return AtThresholds(point.far, point.frr, fpir, 1 - float(found.mean()))


def _mean(splits: list[AtThresholds]) -> AtThresholds:
    columns = zip(*splits, strict=True)
    means = [None if None in column else float(np.mean(column)) for column in columns]
    return AtThresholds._make(means)
