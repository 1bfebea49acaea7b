"""False accepts among strangers, on a set that has one photo a person.

Such a set has no genuine claim, so it shows no FRR and no equal error. A saved model is measured
by the answers of `compare`. Any other method gets the threshold that gives one FAR over all pairs,
so that only its groups differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from facespace.arrays import Array, spans, take_rows
from facespace.datasets.strangers import StrangerProtocol
from facespace.embedders import embedder_for
from facespace.embedders.chain import fit_chain
from facespace.errors import DataError, RequestError
from facespace.evaluation.display import Table, TableCell, percent, rate_cell, rate_record
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.groups import GroupRates, Verdicts, group_rate, rates_by
from facespace.evaluation.pairs import learns
from facespace.evaluation.saved_model import (
    answered_images,
    refuse_training_images,
    samples_under,
    saved_name,
)
from facespace.method import Method
from facespace.metrics import Interval
from facespace.metrics.curves import tail_threshold
from facespace.model.model import Model
from facespace.parallel import single_threaded_blas

_OVERALL_FAR = 0.001
_PROBES_AT_ONCE = 256


@dataclass(frozen=True)
class StrangerResult:
    """One method's false accepts over all pairs of strangers."""

    method: str
    far: float
    false_accepts: int
    pairs: int
    failed: int  # images that gave no answer; their pairs are left out
    threshold: float | None  # None for a saved model, whose threshold depends on the two photos
    promised_far: float | None  # only for a saved model
    intervals: dict[str, Interval]  # 95%, from resampling people
    notes: tuple[str, ...]
    settings: dict[str, Any] = field(repr=False)
    verdicts: Verdicts = field(repr=False)
    experiment: Experiment = field(repr=False)

    main_measures = ("far",)

    def cell(self, measure: str) -> TableCell:
        """Its rate with the interval, as every table shows it."""
        return rate_cell(getattr(self, measure), self.intervals[measure], digits=3)

    def by(self, column: str) -> list[GroupRates]:
        """Each group's `far` over the pairs with a photo of it, and `far_within` with two."""
        experiment = self.experiment
        return rates_by([self.verdicts], experiment.protocol.faces, column, experiment.seed)

    def to_dict(self) -> dict[str, Any]:
        """The rates and settings as plain values, for JSON."""
        left_out = ("verdicts", "experiment")
        return {name: value for name, value in vars(self).items() if name not in left_out}


def strangers_table(results: Sequence[StrangerResult]) -> Table:
    """The table of each method's FAR over all pairs."""
    rows: list[list[TableCell | str]] = []
    records = []
    for result in results:
        counts = {name: getattr(result, name) for name in ("false_accepts", "pairs", "failed")}
        rates = result.cell("far"), percent(result.promised_far, 3)
        rows.append([result.method, *rates, *(f"{count:,}" for count in counts.values())])
        record = {"method": result.method} | rate_record("far", result.far, result.intervals["far"])
        # The prefix keeps the threshold that was used apart from the setting "threshold".
        record |= {"promised_far": result.promised_far, "used_threshold": result.threshold}
        records.append(record | counts | result.settings)
    header = ["Method", "FAR %", "Promised %", "Accepted", "Pairs", "Failed images"]
    caption = (
        "With one photo a person there is no FRR; measure that on another set. A saved model "
        f"answers as compare does. Any other method's threshold is set for a FAR of "
        f"{_OVERALL_FAR:.1%} on these pairs. Pairs that get no answer are left out."
    )
    return Table("Among strangers", header, rows, caption, name="results", records=records)


def run_on_strangers(
    experiment: Experiment,
    protocol: StrangerProtocol,
    methods: Sequence[Method],
    model: Model | None,
) -> tuple[StrangerResult, ...]:
    """Measure a saved model, if there is one, and then `methods`."""
    results = [] if model is None else [_measure_model(experiment, protocol, model)]
    return (*results, *(_measure_method(experiment, protocol, method) for method in methods))


def _measure_model(
    experiment: Experiment, protocol: StrangerProtocol, model: Model
) -> StrangerResult:
    photos = _usable(experiment, protocol.compared, answered_images(experiment))
    refuse_training_images(experiment, model, photos)
    samples = samples_under(experiment, model, photos)
    # `compare` enrolls the better photo of a pair, and gives no answer if even that one is unfit.
    rank = samples.degradations.argsort(kind="stable").argsort()
    made = (rank < rank[:, None]) & (samples.degradations <= 1)
    accepted = np.zeros_like(made)
    for rows in spans(len(photos), _PROBES_AT_ONCE):
        accepted[rows] = model.rule.each_against_each(samples.take(rows), samples).accepted
    verdicts = _verdicts(experiment, photos, made, accepted, None, "compare's own thresholds")
    method = model.method.variant(name=saved_name(model))
    return _summarise(experiment, protocol, method, verdicts, (), model.calibration.far)


def _measure_method(
    experiment: Experiment, protocol: StrangerProtocol, method: Method
) -> StrangerResult:
    if method.threshold == "client":
        raise RequestError(f"{method.name}: strangers are no clients. Set threshold=global.")
    crops, found = experiment.crops(method), experiment.found(method)
    photos = _usable(experiment, protocol.compared, found)
    # A method that learns nothing only takes the length of its features from the fit.
    train = _usable(experiment, protocol.train, found) if learns(method) else photos[:2]
    chain = fit_chain(embedder_for(method), take_rows(crops, train), train)
    embeddings = chain.embed(take_rows(crops, photos))
    with single_threaded_blas():
        scores = chain.matcher.each_against_each(embeddings)

    made = np.tri(len(photos), k=-1, dtype=bool)
    threshold = tail_threshold(scores[made], _OVERALL_FAR)
    decided_by = f"the threshold for a FAR of {_OVERALL_FAR:.1%} over all pairs"
    verdicts = _verdicts(experiment, photos, made, scores >= threshold, threshold, decided_by)
    return _summarise(experiment, protocol, chain.method, verdicts, chain.projection.notes, None)


def _usable(experiment: Experiment, photos: Array, is_usable: Array) -> Array:
    usable = photos[is_usable[photos]]
    if len(usable) < 2:
        cause = next(iter(experiment.acquired.failures.values()), "")
        raise DataError(f"Fewer than 2 of the strangers' images gave a face. {cause}".strip())
    return usable


def _verdicts(
    experiment: Experiment,
    photos: Array,
    made: Array,
    accepted: Array,
    threshold: float | None,
    decided_by: str,
) -> Verdicts:
    """The verdicts in both directions, given those on each pair in the one that was `made`."""
    accepted = accepted & made
    subjects = np.searchsorted(experiment.people, experiment.protocol.faces.subjects)
    return Verdicts(
        made=made | made.T,
        accepted=accepted | accepted.T,
        probes=photos,
        enrolled=photos,
        columns=np.arange(len(photos)),
        claimed=subjects[photos],
        is_first=np.zeros(len(photos), bool),
        threshold=threshold,
        decided_by=decided_by,
        is_symmetric=True,
    )


def _summarise(
    experiment: Experiment,
    protocol: StrangerProtocol,
    method: Method,
    verdicts: Verdicts,
    notes: tuple[str, ...],
    promised_far: float | None,
) -> StrangerResult:
    subjects = np.searchsorted(experiment.people, protocol.faces.subjects)
    everybody = np.ones(len(subjects), bool)
    rate = group_rate([verdicts], subjects, everybody, "far", experiment.seed)
    if rate is None:
        raise DataError("None of the strangers' photos is good enough to be compared.")
    return StrangerResult(
        method=method.name,
        far=rate.value,
        false_accepts=rate.counts.errors,
        pairs=rate.counts.claims,
        failed=len(protocol.compared) - len(verdicts.probes),
        threshold=verdicts.threshold,
        promised_far=promised_far,
        intervals={"far": rate.interval},
        notes=notes,
        settings=method.settings(),
        verdicts=verdicts,
        experiment=experiment,
    )
