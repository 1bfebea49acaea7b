"""A method's rates on a protocol's splits, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from facespace.arrays import Array
from facespace.evaluation.claims_table import claims_table
from facespace.evaluation.differences import difference
from facespace.evaluation.display import MEASURES, Table, TableCell, rate_cell, rate_record
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.groups import GroupRates, Verdicts, rates_by
from facespace.evaluation.split_scores import SplitScores
from facespace.metrics import Difference, Interval, interval, resample


class DecisionRates(NamedTuple):
    """The real rates of `verify` and `identify`. `fpir` is None if no probe is a stranger's."""

    far: float
    frr: float
    fpir: float | None
    fnir: float


@dataclass(frozen=True)
class ModelRates:
    """The rates that a saved model promises, and those that it gave on the test set."""

    far: float
    fpir: float
    in_gallery: DecisionRates  # in one gallery of all the enrolled people
    unchecked: DecisionRates  # the mean over galleries that each hold one of those people alone

    def to_dict(self) -> dict[str, Any]:
        """The same as plain values, for JSON."""
        real = {"in_gallery": self.in_gallery._asdict(), "unchecked": self.unchecked._asdict()}
        return vars(self) | real


@dataclass(frozen=True)
class Result:
    """One method's rates, as fractions and as means over the splits.

    `rank1` and `eer` are of the test set. `far`, `frr` and `hter` are of the test set at the
    validation set's equal-error threshold, and None without a validation set.
    """

    method: str
    rank1: float
    eer: float
    far: float | None
    frr: float | None
    hter: float | None
    failed: int  # images, in any role, that gave no face
    failed_probes: int  # those of them in a test set
    eer_far: float  # the FAR and FRR at the test set's own equal-error threshold
    eer_frr: float
    dev_eer: float | None
    threshold: float | None  # None also for per-client thresholds and for repeated splits
    intervals: dict[str, Interval]  # 95%, from resampling people
    converged: bool | None  # None if the chain has no ICA stage
    notes: tuple[str, ...]
    settings: dict[str, Any] = field(repr=False)
    cmc: Array = field(repr=False)
    per_split: tuple[SplitScores, ...] = field(repr=False)
    draws: dict[str, Array] = field(repr=False)  # each measure in every resampling of people
    experiment: Experiment = field(repr=False)
    promised: ModelRates | None = None  # only for a saved model

    def scores(self) -> dict[str, Array]:
        """Every claim as a row, in a dict of columns that `pandas.DataFrame` takes.

        The columns are `probe`, its `person`, the `claimed` person, the `split` from 1, the `role`
        ("dev" or "test"), the `score` (NaN for a failure to acquire), whether the claim is
        `genuine`, and the probe's session and other columns of its manifest.

        Examples
        --------
        >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:5")
        >>> table = found["eigenfaces"].scores()
        >>> table["probe"][0], table["claimed"][0]
        ('s1/6.pgm', 's1')
        """
        return claims_table(self.per_split, self.experiment.protocol.faces)

    def by(self, column: str) -> list[GroupRates]:
        """The test set's rates for each group of probes, at the one threshold that all share.

        That is the validation set's or, without one, the test set's equal-error threshold. A
        saved model's rates are those of the answers that `verify` would give.

        Parameters
        ----------
        column
            A column of the manifest, "session" or "person"; or several, as in "race+gender".

        Examples
        --------
        >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:9")
        >>> found["eigenfaces"].by("person")[0].group
        's1'
        """
        verdicts = [Verdicts.of_split(scored) for scored in self.per_split]
        return rates_by(verdicts, self.experiment.protocol.faces, column, self.experiment.seed)

    def splits(self) -> list[Result]:
        """This result for each split alone."""
        return [summarise([scored], self.experiment) for scored in self.per_split]

    @property
    def measures(self) -> list[str]:
        """The names of the rates that this result has. HTER, FAR and FRR need a validation set."""
        return [measure for measure in MEASURES if measure in self.intervals]

    @property
    def error_measure(self) -> str:
        """The error that methods are ranked by: "hter" or, without a validation set, "eer"."""
        return "eer" if self.hter is None else "hter"

    @property
    def main_measures(self) -> list[str]:
        """The rates that stand for this result in a table of several data sets."""
        return ["rank1", self.error_measure]

    def cell(self, measure: str) -> TableCell:
        """One of its rates with the interval, as every table shows it."""
        return rate_cell(getattr(self, measure), self.intervals[measure])

    def _repr_html_(self) -> str:
        return rates_table([self]).to_html()

    def minus(self, other: Result, measure: str) -> Difference:
        """The paired difference between two methods, with its 95% interval and its p-value.

        Parameters
        ----------
        other
            A result of the same evaluation.
        measure
            "rank1", "eer" or, with a validation set, "hter".

        Examples
        --------
        >>> methods = ["liu-ica", "eigenfaces"]
        >>> found = facespace.evaluate(facespace.load_sample(), methods, protocol="first:5")
        >>> gap = found["liu-ica"].minus(found["eigenfaces"], "eer")
        >>> gap.low <= gap.high
        True
        """
        return difference(self, other, measure)

    def to_dict(self) -> dict[str, Any]:
        """The rates and settings as plain values, for JSON."""
        left_out = ("per_split", "draws", "experiment")
        plain = {name: value for name, value in vars(self).items() if name not in left_out}
        test = self.per_split[0].test
        return plain | {
            "cmc": self.cmc.tolist(),
            "promised": None if self.promised is None else self.promised.to_dict(),
            "genuine_claims": test.genuine_count,
            "impostor_claims": test.impostor_count,
        }


@dataclass(frozen=True)
class Curve:
    """One method's `results` at several `levels` of one `kind`, such as "blur" or "people"."""

    method: str
    kind: str
    meaning: str  # what a level measures, in words
    levels: tuple[float, ...]
    results: tuple[Result, ...]

    def to_dict(self) -> dict[str, Any]:
        rates = {name: [getattr(result, name) for result in self.results] for name in MEASURES}
        intervals = [result.intervals for result in self.results]
        about = {"method": self.method, "kind": self.kind, "levels": self.levels}
        return about | rates | {"intervals": intervals}


def summarise(per_split: Sequence[SplitScores], experiment: Experiment) -> Result:
    """Measure one method's rates and their intervals, from its scores on each split."""
    method = per_split[0].method
    tests = [scored.test for scored in per_split]
    points = [test.equal_error() for test in tests]

    # Each validation set's threshold is applied to its test set. There may be no validation sets.
    devs = [scored.dev for scored in per_split if scored.dev is not None]
    dev_points = [dev.equal_error() for dev in devs]
    thresholds = [scored.threshold for scored in per_split if scored.dev is not None]
    applied = [test.rates_at(threshold) for test, threshold in zip(tests, thresholds, strict=False)]
    one_threshold = len(dev_points) == 1 and method.threshold == "global"

    draws = resample(tests, thresholds=thresholds or None, seed=experiment.seed)
    ranks = min(test.people for test in tests)
    cmc = np.mean([test.cmc()[:ranks] for test in tests], axis=0)
    found = per_split[0].labels.found
    probes = np.unique(np.concatenate([scored.labels.split.test for scored in per_split]))
    notes = [note for scored in per_split for note in scored.notes]
    has_ica = per_split[0].converged is not None

    def mean(points: Sequence[Any], rate: str) -> Any:
        return float(np.mean([getattr(point, rate) for point in points])) if points else None

    return Result(
        method=method.name,
        rank1=float(cmc[0]),
        eer=mean(points, "rate"),
        far=mean(applied, "far"),
        frr=mean(applied, "frr"),
        hter=mean(applied, "rate"),
        failed=int(np.count_nonzero(~found)),
        failed_probes=int(np.count_nonzero(~found[probes])),
        eer_far=mean(points, "far"),
        eer_frr=mean(points, "frr"),
        dev_eer=mean(dev_points, "rate"),
        threshold=dev_points[0].threshold if one_threshold else None,
        intervals={measure: interval(values) for measure, values in draws.items()},
        converged=all(scored.converged for scored in per_split) if has_ica else None,
        notes=tuple(dict.fromkeys(notes)),
        settings=method.settings(),
        cmc=cmc,
        per_split=tuple(per_split),
        draws=draws,
        experiment=experiment,
    )


def rates_table(results: Sequence[Result], controls: Sequence[Result] = ()) -> Table:
    """The table of each method's and each control's rates on the test set."""
    measures = results[0].measures
    rows, records = [], []
    for place, result in enumerate([*results, *controls]):
        is_control = place >= len(results)
        name = TableCell(result.method, "control" if is_control else "")
        rows.append([name, *map(result.cell, measures)])
        record: dict[str, Any] = {"method": result.method, "control": is_control}
        for measure in MEASURES:
            record |= rate_record(measure, getattr(result, measure), result.intervals.get(measure))
        record["failed"] = result.failed
        records.append(record | result.settings)
    caption = "Each rate has its 95% interval, from resampling people."
    if "hter" in measures:
        caption += " HTER, FAR and FRR are at the validation set's equal-error threshold."
    if controls:
        caption += " A control is the same chain without ICA."
    header = ["Method", *(f"{MEASURES[measure]} %" for measure in measures)]
    return Table("On the test set", header, rows, caption, name="results", records=records)
