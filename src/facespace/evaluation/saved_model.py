"""A saved model on new faces: the usual rates, and whether its thresholds keep their promise."""

from dataclasses import replace

import numpy as np

from facespace.arrays import Array, spillable, take_rows
from facespace.datasets.faces import counted, examples
from facespace.decision.decisions import Decisions
from facespace.decision.samples import Samples
from facespace.decision.trial import TrialGallery
from facespace.errors import DataError
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.results import DecisionRates, ModelRates, Result, summarise
from facespace.evaluation.split_scores import SplitScores
from facespace.metrics import Claims
from facespace.model.model import Model


def saved_name(model: Model) -> str:
    """What a saved model is called in a table."""
    return f"{model.method.name} (saved)"


def measure_model(experiment: Experiment, model: Model, name: str) -> Result:
    """Enroll and probe as each split says. Nothing is fitted, so the training sets go unused."""
    chain = replace(model.chain, method=model.method.variant(name=name))
    all_labels = experiment.split_labels(model.method)
    probes = np.unique(np.concatenate([labels.split.test for labels in all_labels]))
    refuse_training_images(experiment, model, probes)
    used = np.unique(np.concatenate([labels.compared for labels in all_labels]))
    samples = samples_under(experiment, model, used)
    is_answered = answered_images(experiment)

    per_split, in_gallery, alone = [], [], []
    for labels in all_labels:
        rows = labels.by_role(used.searchsorted(labels.compared))
        enrolled, dev, test = map(samples.take, rows)
        embeddings = enrolled.embeddings, dev.embeddings, test.embeddings
        scored = SplitScores.of_embeddings(chain, labels, *embeddings)
        # Enrolment skips the photos that are unfit. The labels are trusted, as with `force`.
        is_fit = enrolled.degradations <= 1
        owners = labels.owner[labels.split.enroll][is_fit]
        gallery = TrialGallery(model.rule, enrolled.take(is_fit), owners, labels.people)
        answered = is_answered[labels.split.test]
        verified = gallery.verify(test) & answered[:, None] & ~np.isnan(scored.test.scores)
        per_split.append(replace(scored, verified=verified))
        in_gallery.append(_in_gallery(gallery, test, scored.test, answered, verified))
        alone.append(_each_alone(gallery, test, scored.test, answered))
    far, fpir = model.calibration.far, model.calibration.fpir
    rates = ModelRates(far, fpir, _mean(in_gallery), _mean(alone))
    return replace(summarise(per_split, experiment), promised=rates)


def samples_under(experiment: Experiment, model: Model, images: Array) -> Samples:
    """The images at these places, embedded and checked by the model."""
    embeddings = model.chain.embed(take_rows(experiment.crops(model.method), images))
    found = model.quality.assess(take_rows(experiment.acquired.crops["quality"], images))
    return model.rule.samples(np.hstack([embeddings, found.conditions]), found.degradations)


def decide_pairs(experiment: Experiment, model: Model, samples: Samples, pairs: Array) -> Decisions:
    """What `compare` says of `pairs` (n, 2) of images, given the `samples` of all the images.

    A pair on which it would raise an error is not accepted.
    """
    first, second = samples.take(pairs[:, 0]), samples.take(pairs[:, 1])
    found = model.rule.compare(first, second)
    return replace(found, accepted=found.accepted & answered_images(experiment)[pairs].all(axis=1))


def refuse_training_images(experiment: Experiment, model: Model, probes: Array) -> None:
    """Stop if `model` was trained on any of the images at these places."""
    seen = probes[model.training.includes([experiment.acquired.digests[i] for i in probes])]
    if len(seen):
        names = examples([face.name for face in experiment.protocol.faces.take(seen)])
        raise DataError(
            f"{counted(len(seen), 'test image')} trained this model, so its rates would be too "
            f"good: {names}. Use new photos."
        )


def answered_images(experiment: Experiment) -> Array:
    """For each image, whether a call on it alone would find its subject, and not raise an error."""
    is_answered = experiment.acquired.found
    is_answered[list(experiment.acquired.crowded)] = False
    return is_answered


def _in_gallery(
    gallery: TrialGallery, probes: Samples, test: Claims, answered: Array, verified: Array
) -> DecisionRates:
    """The rates of one gallery of all the enrolled people."""
    named = gallery.identify(probes)[:, None] == np.arange(gallery.people)
    return _rates(test, answered, verified, named, galleries=1)


def _each_alone(
    gallery: TrialGallery, probes: Samples, test: Claims, answered: Array
) -> DecisionRates:
    """The mean rates of galleries that hold one person each."""
    accepted, named = spillable((2, len(probes), gallery.people), bool)
    for person in range(gallery.people):
        alone = gallery.alone(person)
        accepted[:, person] = alone.verify(probes)[:, 0]
        named[:, person] = alone.identify(probes) == 0
    return _rates(test, answered, accepted, named, galleries=gallery.people)


def _rates(
    test: Claims, answered: Array, accepted: Array, named: Array, galleries: int
) -> DecisionRates:
    """The error rates, given as whom each probe was `accepted` and `named` (probes, people)."""
    decisions = spillable(test.scores.shape, np.float32)
    for rows, scores in test.row_blocks(np.arange(test.probes)):
        # A failure to acquire stays one. `identify` names the faces of a crowd too.
        has_failed = np.isnan(scores)
        decisions[rows] = np.where(has_failed, np.nan, accepted[rows] & answered[rows, None])
        named[rows] &= ~has_failed
    point = test.with_scores(decisions).rates_at(1)
    fnir = 1 - float(named[test.genuine_rows, test.owner[test.genuine_rows]].mean())
    if not test.stranger_count:
        return DecisionRates(point.far, point.frr, None, fnir)
    searches = test.stranger_count * galleries
    return DecisionRates(
        point.far, point.frr, int(named[test.stranger_rows].sum()) / searches, fnir
    )


def _mean(splits: list[DecisionRates]) -> DecisionRates:
    columns = zip(*splits, strict=True)
    means = [None if None in column else float(np.mean(column)) for column in columns]
    return DecisionRates._make(means)
