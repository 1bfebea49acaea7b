"""Paired differences between methods, with p-values that allow for their number."""

import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.errors import RequestError
from facespace.evaluation.experiment import Experiment
from facespace.metrics import Difference, holm, paired_difference

_COLUMNS = "first", "second", "measure", "difference", "low", "high", "p", "p_holm"


class Resampled(typing.Protocol):
    """A result that has the draws of its measures, on splits or on pairs."""

    @property
    def method(self) -> str: ...

    @property
    def draws(self) -> dict[str, Array]: ...

    @property
    def experiment(self) -> Experiment: ...


@dataclass(frozen=True)
class Comparison:
    """The paired differences between two methods: `first` minus `second`, in each measure."""

    first: str
    second: str
    differences: dict[str, Difference]


def difference(first: Resampled, second: Resampled, measure: str) -> Difference:
    """The first result's rate minus the second's, with its interval and p-value."""
    require_measure(measure, [name for name in first.draws if name in second.draws])
    ours, theirs = first.experiment, second.experiment
    if ours.seed != theirs.seed or not np.array_equal(ours.people, theirs.people):
        raise RequestError(
            f"{first.method} and {second.method} were measured on different people or with "
            "different seeds, so they cannot be paired. Evaluate them in one call."
        )
    paired = paired_difference(first.draws[measure], second.draws[measure])
    return replace(paired, mean=getattr(first, measure) - getattr(second, measure))


def require_measure(measure: str, known: Sequence[str]) -> None:
    """Refuse a measure in which these results cannot be compared."""
    if measure not in known:
        hint = " It takes a validation set, as lausanne has." if measure == "hter" else ""
        raise RequestError(
            f"There is no difference in {measure!r} here.{hint} Choose from {', '.join(known)}."
        )


def compared_measures(result: Resampled) -> list[str]:
    """The measures that methods are compared in. FAR and FRR only trade against each other."""
    return [measure for measure in result.draws if measure not in ("far", "frr")]


def compare(first: Resampled, second: Resampled) -> Comparison:
    """Subtract `second` from `first` in each measure."""
    gaps = {measure: difference(first, second, measure) for measure in compared_measures(first)}
    return Comparison(first.method, second.method, gaps)


def difference_records(comparisons: Iterable[Comparison], measure: str) -> list[dict[str, Any]]:
    """A record for each comparison in one measure. Together they are one family of tests."""
    records = []
    for each in comparisons:
        gap = each.differences[measure]
        names = {"first": each.first, "second": each.second, "measure": measure}
        figures = {"difference": gap.mean, "low": gap.low, "high": gap.high, "p": gap.p}
        records.append(names | figures)
    return corrected(records)


def corrected(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The records with `p_holm`: each one's `p`, corrected for the number of records."""
    p_values = holm([record["p"] for record in records])
    return [record | {"p_holm": p} for record, p in zip(records, p_values, strict=True)]


def as_columns(records: Sequence[dict[str, Any]], *leading: str) -> dict[str, list[Any]]:
    """Records of differences as a dict of columns, which has its keys even if it has no rows."""
    return {name: [record[name] for record in records] for name in (*leading, *_COLUMNS)}
