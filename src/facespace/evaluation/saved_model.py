"""A saved model on new faces: the usual rates, and whether its thresholds keep their promise."""

from dataclasses import replace

import numpy as np

from facespace.arrays import Array, place_in_group, take_rows
from facespace.errors import DataError
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.results import AtThresholds, Outcome, Promised, Result, summarise
from facespace.metrics import Claims
from facespace.model.calibration import Calibration
from facespace.model.model import Model
from facespace.model.promise import PANEL_PEOPLE, PANEL_PHOTOS, Promise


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
        panel = _panel(owners)
        promise = Promise.checked_on(
            enrolled[panel], owners[panel], chain.matcher, model.calibration
        )
        photos = np.bincount(owners, minlength=roster.people)
        outcomes.append(outcome)
        in_gallery.append(_rates(outcome.test, promise.thresholds(), photos))
        alone.append(_rates(outcome.test, model.calibration, photos))
    far, fpir = model.calibration.far, model.calibration.fpir
    promised = Promised(far, fpir, _mean(in_gallery), _mean(alone))
    return replace(summarise(outcomes, experiment.seed), promised=promised)


def refuse_training_images(experiment: Experiment, model: Model, probes: Array) -> None:
    """Stop if `model` was trained on any of the images at these places."""
    seen = probes[model.training.includes([experiment.acquired.digests[i] for i in probes])]
    if len(seen):
        raise DataError(
            f"{experiment.protocol.faces[seen[0]].name} and {len(seen) - 1:,} more test images "
            "trained this model, so its rates on them would be too good. Use new photos."
        )


def _panel(owners: Array) -> Array:
    """The places of as many enrolled images as a gallery would check its thresholds on."""
    people = np.unique(owners)
    chosen = people[np.linspace(0, len(people) - 1, PANEL_PEOPLE).round().astype(int)]
    by_owner = np.argsort(owners, kind="stable")
    is_early = place_in_group(owners[by_owner]) < PANEL_PHOTOS
    return by_owner[is_early & np.isin(owners[by_owner], chosen)]


def _rates(test: Claims, calibration: Calibration, photos: Array) -> AtThresholds:
    """What `verify` and `identify` would do, where the people have so many `photos` enrolled."""
    to_verify = np.array([calibration.threshold(calibration.far, own) for own in photos])
    point = test.rates_at(to_verify)
    to_name = np.array([calibration.search_threshold(photos.sum(), own) for own in photos])
    nearest, named = np.empty(test.probes, int), np.empty(test.probes, bool)
    for rows, block in test.row_blocks(np.arange(test.probes)):
        scores = np.nan_to_num(block, nan=-np.inf)
        nearest[rows] = scores.argmax(axis=1)
        named[rows] = scores.max(axis=1) >= to_name[nearest[rows]]
    found = named[test.genuine_rows] & (test.ranks() == 1)
    fpir = float(named[test.stranger_rows].mean()) if test.stranger_count else None
    return AtThresholds(point.far, point.frr, fpir, 1 - float(found.mean()))


def _mean(splits: list[AtThresholds]) -> AtThresholds:
    columns = zip(*splits, strict=True)
    means = [None if None in column else float(np.mean(column)) for column in columns]
    return AtThresholds._make(means)
