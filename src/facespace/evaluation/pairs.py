"""Accuracy over folds of pairs, as it is measured on LFW.

Scores here have the shape (folds, 2, n): each fold's n matched pairs, then its n mismatched ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from facespace.arrays import Array, grouped, spans, take_rows
from facespace.datasets.pairs import PairProtocol
from facespace.embedders import Embedder, embedder_for
from facespace.embedders.chain import Chain
from facespace.embedders.given import GivenEmbedder
from facespace.embedders.matcher import Matcher
from facespace.embedders.projection import Projection
from facespace.embedders.space import FeatureSpace, coordinates_in
from facespace.errors import DataError, RequestError
from facespace.evaluation.differences import difference
from facespace.evaluation.display import Table, TableCell, percent, rate_cell, rate_record
from facespace.evaluation.experiment import Experiment, fit_methods
from facespace.evaluation.saved_model import (
    decide_pairs,
    refuse_training_images,
    samples_under,
    saved_name,
)
from facespace.method import Method
from facespace.metrics import (
    Difference,
    Interval,
    OperatingPoint,
    equal_error_rate,
    interval,
    min_hter,
    rates_at,
    resample_pairs,
)
from facespace.model.model import Model
from facespace.parallel import parallel_map, single_threaded_blas

# A matcher compares every probe with every reference, so it is given only a few pairs at a time.
_PAIRS_AT_ONCE = 32
_COLUMNS = ("method", "accuracy", "standard_error", "eer", "failed", "failed_pairs")
_MODEL_COLUMNS = ("threshold", "promised_far", "far", "frr")

# The scores of all pairs under one fit, and the fitted chain's method and notes.
_Scored = tuple[Array, Method, tuple[str, ...]]


@dataclass(frozen=True)
class PairResult:
    """One method's rates on a list of pairs, as fractions."""

    method: str
    accuracy: float  # the mean over the folds
    standard_error: float | None  # of that mean; None with one fold
    eer: float  # over all pairs
    failed: int  # images that gave no face
    failed_pairs: int  # pairs that hold such an image
    fold_accuracies: tuple[float, ...]
    thresholds: tuple[float, ...]  # the one that was applied to each fold
    notes: tuple[str, ...]
    settings: dict[str, Any] = field(repr=False)
    # These two have the shape (folds, n). A pair with an image that gave no face has NaN.
    matched: Array = field(repr=False)
    mismatched: Array = field(repr=False)
    intervals: dict[str, Interval]  # 95%, from resampling people
    draws: dict[str, Array] = field(repr=False)  # each measure in every resampling of people
    experiment: Experiment = field(repr=False)
    # Only a saved model has these: the median of the thresholds that `compare` applies to the
    # pairs, the FAR that the model promises, and the FAR and FRR of `compare`'s answers.
    threshold: float | None = None
    promised_far: float | None = None
    far: float | None = None
    frr: float | None = None

    error_measure = "accuracy"
    main_measures = ("accuracy", "eer")

    def cell(self, measure: str) -> TableCell:
        """One of its rates with the interval, as every table shows it."""
        return rate_cell(getattr(self, measure), self.intervals[measure])

    def minus(self, other: PairResult, measure: str) -> Difference:
        """This result's "accuracy" or "eer" minus the other's, with its interval and p-value."""
        return difference(self, other, measure)

    @property
    def how_measured(self) -> str:
        """A sentence on where the folds' thresholds came from."""
        if len(self.thresholds) == 1:
            return (
                "There is only one fold, so the threshold was chosen on the same pairs, "
                "and the accuracy is optimistic."
            )
        return "Accuracy is the mean over the folds, each at the best threshold of the other folds."

    def to_dict(self) -> dict[str, Any]:
        """The rates and settings as plain values, for JSON."""
        left_out = ("matched", "mismatched", "draws", "experiment")
        return {name: value for name, value in vars(self).items() if name not in left_out}


def accuracy_table(results: Sequence[PairResult]) -> Table:
    """The table of each method's accuracy on the pairs."""
    rows: list[list[TableCell | str]] = []
    records = []
    for result in results:
        rates = result.cell("accuracy"), percent(result.standard_error), result.cell("eer")
        rows.append([result.method, *rates, f"{result.failed_pairs:,}"])
        own = {column: getattr(result, column) for column in _COLUMNS}
        for measure, ends in result.intervals.items():
            own |= rate_record(measure, getattr(result, measure), ends)
        # The prefix keeps a saved model's threshold apart from the setting "threshold".
        saved = {f"model_{column}": getattr(result, column) for column in _MODEL_COLUMNS}
        records.append(own | saved | result.settings)
    caption = f"{results[0].how_measured} Intervals are 95%, from resampling people."
    if any(result.failed_pairs for result in results):
        caption += " A failed pair has an image that gave no face, and is never accepted."
    header = ["Method", "Accuracy %", "Standard error", "EER %", "Failed pairs"]
    return Table("On the pairs", header, rows, caption, name="results", records=records)


def check_methods(protocol: PairProtocol, methods: Sequence[Method]) -> None:
    """Refuse the methods that these pairs cannot measure, before any image is read."""
    for method in methods:
        if method.threshold == "client":
            raise RequestError(
                f"{method.name}: the pairs of {protocol.name} have no clients to set thresholds "
                "for. Set threshold=global."
            )
        if learns(method) and len(protocol.pairs) == 1:
            raise RequestError(
                f"{method.name} learns from the other folds, but {protocol.name} has only one. "
                "Use a file with several folds, or train on other people and pass that `model`."
            )


def run_on_pairs(
    experiment: Experiment, pairs: Array, methods: Sequence[Method], model: Model | None
) -> tuple[PairResult, ...]:
    """Measure a saved model, if there is one, and then `methods`, on a protocol's `pairs`."""
    results = [] if model is None else [_measure_model(experiment, pairs, model)]
    fits: dict[Method, list[_Scored]] = {method: [] for method in methods}
    for group in grouped(methods, lambda method: method.up_to("features")):
        found = experiment.found(group[0])
        for method, chain, embeddings in _fit_and_embed(experiment, pairs, group):
            scores = _pair_scores(chain.matcher, embeddings, pairs, found)
            fits[method].append((scores, chain.method, chain.projection.notes))
    results += [
        _summarise(fits[each], pairs, experiment.found(each), experiment) for each in methods
    ]
    return tuple(results)


def _measure_model(experiment: Experiment, pairs: Array, model: Model) -> PairResult:
    """The usual rates of a saved model, and those that `compare` gives with it."""
    refuse_training_images(experiment, model, np.unique(pairs))
    found = experiment.found(model.method)
    samples = samples_under(experiment, model, np.arange(len(found)))
    scores = _pair_scores(model.chain.matcher, samples.embeddings, pairs, found)
    method = model.method.variant(name=saved_name(model))
    result = _summarise([(scores, method, ())], pairs, found, experiment)

    decisions = decide_pairs(experiment, model, samples, pairs.reshape(-1, 2))
    accepted = decisions.accepted.reshape(pairs.shape[:-1])
    return replace(
        result,
        threshold=float(np.median(decisions.thresholds)),
        promised_far=model.calibration.far,
        far=float(accepted[:, 1].mean()),
        frr=float(np.mean(~accepted[:, 0])),
    )


def _embedder_learns(embedder: Embedder) -> bool:
    return type(embedder).fit is not Embedder.fit


def learns(method: Method) -> bool:
    """Whether any stage of `method` depends on a training set."""
    return method.uses_pca or method.cohort != "none" or _embedder_learns(embedder_for(method))


def _fit_and_embed(
    experiment: Experiment, pairs: Array, methods: list[Method]
) -> Iterator[tuple[Method, Chain, Array]]:
    """Yield a method, its chain and every image's embedding, for methods with the same features.

    A method that learns is yielded once for each fold, in their order, and any other only once.
    """
    first = methods[0]
    embedder = embedder_for(first)
    crops = experiment.crops(first)
    learning = [method for method in methods if learns(method)]
    fixed = [method for method in methods if method not in learning]

    # Training copies are made from the crops, so a fit that wants them cannot start from features.
    same_in_every_fold = not _embedder_learns(embedder) and not embedder.copies
    if fixed or same_in_every_fold:
        (features,) = coordinates_in([None], embedder, crops)
        whole = Projection(features.shape[1])
        for method in fixed:
            keep = whole.kept_count(method)
            chain = Chain(method.variant(keep=keep), embedder, None, whole.keeping(keep))
            yield method, chain, chain.projection.apply(features)
        if same_in_every_fold:
            embedder, crops = GivenEmbedder(first, {}), features
    if not learning:
        return

    subjects = np.array(experiment.protocol.faces.subjects)
    for fold in range(len(pairs)):
        train = _training_images(experiment, pairs, fold, experiment.found(first))
        space = FeatureSpace.fit(embedder, take_rows(crops, train), subjects[train])
        fitted = fit_methods(space, learning, crops)
        for method, (chain, coordinates) in zip(learning, fitted, strict=True):
            with single_threaded_blas():
                embeddings = chain.projection.apply(coordinates)
            yield method, chain, embeddings


def _training_images(experiment: Experiment, pairs: Array, fold: int, found: Array) -> Array:
    """The images that gave a face, except those of this fold's people and copies of its images."""
    tested = np.unique(pairs[fold])
    subjects = np.array(experiment.protocol.faces.subjects)
    digests = np.array(experiment.acquired.digests)
    is_of_tested_person = np.isin(subjects, subjects[tested])
    is_tested_image = np.isin(digests, digests[tested])
    train = np.flatnonzero(found & ~is_of_tested_person & ~is_tested_image)
    if len(train) < 2:
        cause = next(iter(experiment.acquired.failures.values()), "")
        message = (
            f"{experiment.protocol.name}: fold {fold + 1} leaves too little to train on. The other "
            f"folds need at least 2 faces of people who are not in this one. {cause}"
        )
        raise DataError(message.strip())
    return train


def _pair_scores(matcher: Matcher, embeddings: Array, pairs: Array, found: Array) -> Array:
    """The score of each pair's second image, as a probe, against its first, as an enrolled one."""
    listed = pairs.reshape(-1, 2)

    def score_batch(batch: slice) -> Array:
        enrolled, probes = listed[batch].T
        references = matcher.references(embeddings[enrolled], np.arange(len(enrolled)))
        return matcher.scores(embeddings[probes], references).diagonal()

    batches = list(spans(len(listed), _PAIRS_AT_ONCE))
    scores = np.concatenate(list(parallel_map(score_batch, batches)))
    scores[~found[listed].all(axis=1)] = np.nan
    return scores.reshape(pairs.shape[:-1])


def _summarise(
    fits: list[_Scored], pairs: Array, found: Array, experiment: Experiment
) -> PairResult:
    """Measure a method from one fit for each fold, or from a single fit that serves them all."""
    folds = len(pairs)
    if len(fits) == 1:
        fits = fits * folds
    points = [_test_fold(scores, fold) for fold, (scores, _, _) in enumerate(fits)]
    # A fold has as many matched pairs as mismatched ones, so its share of errors is its HTER.
    accuracies = [1 - point.rate for point in points]
    # The folds are equally large, so counting gives their mean accuracy, with no rounding errors.
    errors = sum(point.false_accepts + point.false_rejects for point in points)
    pair_count = pairs.size // 2
    standard_error = None
    if folds > 1:
        standard_error = float(np.std(accuracies, ddof=1)) / math.sqrt(folds)

    tested = np.stack([scores[fold] for fold, (scores, _, _) in enumerate(fits)])
    matched, mismatched = tested[:, 0], tested[:, 1]
    thresholds = np.array([point.threshold for point in points])
    accepted = tested >= thresholds[:, None, None]
    people = np.searchsorted(experiment.people, experiment.protocol.faces.subjects)[pairs]
    draws = resample_pairs(_joined(tested), _joined(people), _joined(accepted), experiment.seed)
    notes = [note for _, _, of_fit in fits for note in of_fit]
    _, method, _ = fits[0]
    return PairResult(
        method=method.name,
        accuracy=(pair_count - errors) / pair_count,
        standard_error=standard_error,
        eer=equal_error_rate(genuine=matched, impostor=mismatched).rate,
        failed=int(np.count_nonzero(~found)),
        failed_pairs=int(np.count_nonzero(~found[pairs].all(axis=-1))),
        fold_accuracies=tuple(accuracies),
        thresholds=tuple(thresholds.tolist()),
        notes=tuple(dict.fromkeys(notes)),
        settings=method.settings(),
        matched=matched,
        mismatched=mismatched,
        intervals={measure: interval(values) for measure, values in draws.items()},
        draws=draws,
        experiment=experiment,
    )


def _joined(folds: Array) -> Array:
    """(folds, 2, n, ...) as (2, folds × n, ...): all matched pairs, and all mismatched ones."""
    return np.concatenate(list(folds), axis=1)


def _test_fold(scores: Array, fold: int) -> OperatingPoint:
    """A fold's errors at the best threshold of the other folds, or at its own if it is alone."""
    others = np.delete(scores, fold, axis=0) if len(scores) > 1 else scores
    best = min_hter(genuine=others[:, 0], impostor=others[:, 1])
    return rates_at(best.threshold, genuine=scores[fold, 0], impostor=scores[fold, 1])
