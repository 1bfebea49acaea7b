"""What `evaluate` returns for one data set: on splits, on pairs and among strangers alike."""

import html
from dataclasses import asdict, dataclass, field
from typing import Any

from facespace.arrays import grouped
from facespace.errors import RequestError, suggest
from facespace.evaluation.differences import (
    Comparison,
    as_columns,
    compared_measures,
    difference_records,
    require_measure,
)
from facespace.evaluation.display import Table, file_words, method_notes
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.groups import GroupRates
from facespace.evaluation.pairs import PairResult, accuracy_table
from facespace.evaluation.results import Curve, Result, rates_table
from facespace.evaluation.strangers import StrangerResult, strangers_table
from facespace.evaluation.tables import (
    AnyResult,
    curves_table,
    differences_table,
    groups_table,
    promise_table,
)


@dataclass(frozen=True)
class Evaluation[R: AnyResult = Result]:
    """The results of the methods that were asked for, and of their controls without ICA.

    On a list of pairs each result is a `PairResult`, and among strangers a `StrangerResult`.
    Neither has controls.
    """

    results: tuple[R, ...]
    controls: tuple[R, ...]
    comparisons: tuple[Comparison, ...]
    experiment: Experiment = field(repr=False)
    curves: tuple[Curve, ...] = ()
    by: tuple[str, ...] = ()  # the columns whose groups are in `groups`, for each method
    groups: dict[str, list[GroupRates]] = field(default_factory=dict)

    def __getitem__(self, method: str) -> R:
        named = {result.method: result for result in self.results + self.controls}
        if method not in named:
            raise RequestError(f"{method!r} was not evaluated. {suggest(str(method), named)}")
        return named[method]

    @property
    def on_splits(self) -> bool:
        """Whether the protocol enrolled people and probed them."""
        return isinstance(self.results[0], Result)

    @property
    def on_pairs(self) -> bool:
        """Whether the protocol was a list of pairs."""
        return isinstance(self.results[0], PairResult)

    @property
    def group_tables(self) -> dict[str, str]:
        """Each column of `by`, under the name of its table and its figure, such as "by-sex"."""
        columns: dict[str, str] = {}
        for place, column in enumerate(self.by, 1):
            name = "-".join(["by", *file_words(column)])
            columns[f"{name}--{place}" if name in columns else name] = column
        return columns

    def differences(
        self, measure: str | None = None, *, controls: bool = False
    ) -> dict[str, list[Any]]:
        """A row for each pair of methods, in a dict of columns that `pandas.DataFrame` takes.

        The columns are the `first` and `second` method, the `measure`, the `difference` of first
        minus second, the `low` and `high` end of its 95% interval, its two-sided `p`, and `p_holm`,
        which is corrected for the number of rows.

        Parameters
        ----------
        measure
            "rank1", "eer" or "hter"; on pairs, "accuracy" or "eer". By default, the HTER if there
            is a validation set, and otherwise the EER or, on pairs, the accuracy.
        controls
            Whether to give a row for each ICA method and its control instead.

        Examples
        --------
        >>> methods = {"ICA": "liu-ica", "PCA": "eigenfaces", "LDA": "fisherfaces"}
        >>> found = facespace.evaluate(facespace.load_sample(), methods, protocol="first:5")
        >>> gaps = found.differences("eer")
        >>> list(zip(gaps["first"], gaps["second"]))
        [('ICA', 'PCA'), ('ICA', 'LDA'), ('PCA', 'LDA')]
        """
        return as_columns(self.difference_records(measure, controls=controls))

    def difference_records(self, measure: str | None, *, controls: bool) -> list[dict[str, Any]]:
        """The rows of `differences`, each as a dict."""
        first: AnyResult = self.results[0]
        if isinstance(first, StrangerResult):
            raise RequestError("Strangers show no FRR, so they cannot tell which method is better.")
        measure = measure or first.error_measure
        require_measure(measure, compared_measures(first))
        return difference_records(self._family(controls), measure)

    def _family(self, of_controls: bool) -> list[Comparison]:
        """The comparisons with a control, or else those between methods that were asked for."""
        names = {control.method for control in self.controls}
        return [each for each in self.comparisons if (each.second in names) == of_controls]

    def table(self: Evaluation[Any]) -> Table:
        """The main table, with a row for each method and each control."""
        if self.on_splits:
            return rates_table(self.results, self.controls)
        return accuracy_table(self.results) if self.on_pairs else strangers_table(self.results)

    def tables(self) -> dict[str, Table]:
        """Every table of rates, under the name of its files in a report.

        Each has `to_latex()`, `to_csv()` and `to_html()`.

        Examples
        --------
        >>> found = facespace.evaluate(facespace.load_sample(), "liu-ica", protocol="first:5")
        >>> list(found.tables())
        ['results', 'controls']
        """
        tables = [self.table()]
        if promise := promise_table(self.results[0]):
            tables.append(promise)
        for of_controls in False, True:
            if family := self._family(of_controls):
                tables.append(differences_table(family, of_controls=of_controls))
        for name, column in self.group_tables.items():
            tables.append(groups_table(name, column, self.groups))
        tables += map(curves_table, grouped(self.curves, lambda curve: curve.kind))
        return {table.name: table for table in tables}

    def to_latex(self) -> str:
        """The table of rates with their intervals, as LaTeX that fits and needs no package."""
        return self.table().to_latex()

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in method_notes(self.results))
        return self.table().to_html() + notes

    def to_dict(self) -> dict[str, Any]:
        """What `facespace evaluate --json` prints."""
        first = self.results[0]
        corrected = [
            {**record, "control": of_controls}
            for of_controls in (False, True)
            if (family := self._family(of_controls))
            for record in differences_table(family, of_controls=of_controls).records
        ]
        return {
            "results": [result.to_dict() for result in self.results],
            "controls": [result.to_dict() for result in self.controls],
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "differences": corrected,
            "curves": [curve.to_dict() for curve in self.curves],
            "groups": {name: list(map(asdict, rates)) for name, rates in self.groups.items()},
            **({"how_measured": first.how_measured} if isinstance(first, PairResult) else {}),
            **self.experiment.to_dict(),
        }
