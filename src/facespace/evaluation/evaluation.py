"""What `evaluate` returns, on splits and on pairs alike."""

from dataclasses import asdict, dataclass, field
from typing import Any

from facespace.errors import RequestError, suggest
from facespace.evaluation.claims_table import GroupRates
from facespace.evaluation.display import Table
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.pairs import PairResult, accuracy_table
from facespace.evaluation.results import Comparison, Curve, Result, rates_table


@dataclass(frozen=True)
class Evaluation[R: Result | PairResult = Result]:
    """The results of the methods that were asked for, and of their controls without ICA.

    On a list of pairs, each result is a `PairResult`, and there are no controls or comparisons.
    """

    results: tuple[R, ...]
    controls: tuple[R, ...]
    comparisons: tuple[Comparison, ...]
    experiment: Experiment = field(repr=False)
    curves: tuple[Curve, ...] = ()
    by: str | None = None  # the column whose groups are in `groups`, for each method
    groups: dict[str, list[GroupRates]] = field(default_factory=dict)

    def __getitem__(self, method: str) -> R:
        named = {result.method: result for result in self.results + self.controls}
        if method not in named:
            raise RequestError(f"{method!r} was not evaluated. {suggest(str(method), named)}")
        return named[method]

    @property
    def on_pairs(self) -> bool:
        """Whether the protocol was a list of pairs."""
        return isinstance(self.results[0], PairResult)

    def table(self: Evaluation[Any]) -> Table:
        """The main table, with a row for each method and each control."""
        if self.on_pairs:
            return accuracy_table(self.results)
        return rates_table(self.results, self.controls)

    def to_latex(self) -> str:
        """The table of rates with their intervals, as a LaTeX tabular that needs no package."""
        return self.table().to_latex()

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_dict(self) -> dict[str, Any]:
        """What `facespace evaluate --json` prints."""
        first = self.results[0]
        return {
            "results": [result.to_dict() for result in self.results],
            "controls": [result.to_dict() for result in self.controls],
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "curves": [curve.to_dict() for curve in self.curves],
            "groups": {name: list(map(asdict, rates)) for name, rates in self.groups.items()},
            **({"how_measured": first.how_measured} if isinstance(first, PairResult) else {}),
            **self.experiment.to_dict(),
        }
