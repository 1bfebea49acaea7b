"""An evaluation in one sentence, and as the tables that the console and the page both show."""

from collections.abc import Iterator, Sequence
from typing import Any

from facespace.arrays import grouped
from facespace.evaluation.display import (
    MEASURES,
    Table,
    TableCell,
    difference_cell,
    percent,
    rate_cell,
)
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.pairs import PairResult
from facespace.evaluation.results import Comparison, Curve, Result
from facespace.evaluation.sweep import Sweep, leaders
from facespace.method import KEYS

_BEST_CELLS_SHOWN = 5


def evaluation_tables(evaluation: Evaluation[Any]) -> Iterator[Table]:
    """Every table of rates that this evaluation has, in the order in which they are shown."""
    yield evaluation.table()
    if promise := _promise_table(evaluation.results[0]):
        yield promise
    if evaluation.comparisons:
        yield _differences_table(evaluation.comparisons)
    if evaluation.groups:
        yield _groups_table(evaluation)
    yield from map(_curves_table, grouped(evaluation.curves, lambda curve: curve.kind))


def _promise_table(result: Result | PairResult) -> Table | None:
    """A saved model's promised rates above its real ones. Any other method promises nothing."""
    rates: dict[str, Sequence[float | None]]
    if isinstance(result, PairResult) and result.threshold is not None:
        header = ["FAR %", "FRR %"]
        rates = {"Promised": (result.promised_far, None), "On the pairs": (result.far, result.frr)}
        caption = (
            "These are the answers of compare, whose threshold depends on the two photos. "
            f"The median threshold is {result.threshold:.4g}."
        )
    elif isinstance(result, Result) and (promised := result.promised):
        header = ["FAR %", "FRR %", "FPIR %", "FNIR %"]
        rates = {
            "Promised": (promised.far, None, promised.fpir, None),
            "In a gallery of these people": promised.in_gallery,
            "Each person alone in a gallery": promised.unchecked,
        }
        caption = (
            "These are the answers of verify and identify on the test set. A gallery checks the "
            "model's thresholds on its own people, which it cannot do with one person alone."
        )
    else:
        return None
    rows = [[title, *(percent(rate, 3) for rate in row)] for title, row in rates.items()]
    return Table("The saved model's promise", ["Rates", *header], rows, caption)


def _differences_table(comparisons: Sequence[Comparison]) -> Table:
    rows = []
    for comparison in comparisons:
        gaps = map(difference_cell, comparison.differences.values())
        rows.append([TableCell(comparison.first, f"minus {comparison.second}"), *gaps])
    caption = (
        "In percentage points. Both methods are resampled with the same people; an interval that "
        "spans zero leaves the order open."
    )
    header = ["Methods", *(MEASURES[measure] for measure in comparisons[0].differences)]
    return Table("Paired differences", header, rows, caption)


def _groups_table(evaluation: Evaluation) -> Table:
    measures = "far", "frr", "rank1"
    rows: list[list[TableCell | str]] = []
    for method, groups in evaluation.groups.items():
        for group in groups:
            rates = [rate_cell(getattr(group, m), group.intervals.get(m)) for m in measures]
            rows.append([TableCell(group.group or "(none)", method), f"{group.people:,}", *rates])
    caption = "On the test set, by the probe's group. Each method has one threshold for all groups."
    header = [str(evaluation.by), "People", *(f"{MEASURES[m]} %" for m in measures)]
    return Table(f"By {evaluation.by}", header, rows, caption)


def _curves_table(curves: Sequence[Curve]) -> Table:
    """Each method's rates at each level of one kind, such as blur."""
    measures = curves[0].results[0].measures
    rows: list[list[TableCell | str]] = [
        [curve.method, f"{level:g}", *map(result.cell, measures)]
        for curve in curves
        for level, result in zip(curve.levels, curve.results, strict=True)
    ]
    header = ["Method", "Level", *(f"{MEASURES[measure]} %" for measure in measures)]
    return Table(curves[0].meaning, header, rows, "On the test set, with 95% intervals.")


def cells_table(sweep: Sweep) -> Table:
    """A sweep's best cells. Its records hold every cell."""
    rows = [
        [*map(str, cell.settings.values()), percent(cell.rank1), percent(cell.eer)]
        for cell in leaders(sweep.cells, sweep.by, _BEST_CELLS_SHOWN)
    ]
    title = f"The best {len(rows)} of {len(sweep.cells):,} cells"
    header = [*sweep.best.settings, "Rank-1 %", "EER %"]
    records = [cell.to_dict() for cell in sweep.cells]
    return Table(title, header, rows, sweep.caution, name="cells", records=records)


def settings_table(results: Sequence[Result | PairResult]) -> Table:
    """The table of settings, with a row for each key and a column for each method."""
    rows = [[key, *(_as_typed(result.settings[key]) for result in results)] for key in KEYS]
    header = ["Key", *(result.method for result in results)]
    return Table("Every setting", header, rows, "Sizes are those really used, on the first split.")


def _as_typed(value: object) -> str:
    """A setting's value as a user would type it, with true and false in lower case."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def summary(evaluation: Evaluation[Any]) -> str:
    """A sentence that names the method with the least error, and every rival that may equal it.

    The error is the HTER where there is a validation set, as in the figures. No control wins.
    """
    if evaluation.on_pairs:
        best = max(evaluation.results, key=lambda result: result.accuracy)
        return f"{best.method} decides {best.accuracy:.2%} of the pairs correctly."
    measure = evaluation.results[0].error_measure
    best, *others = sorted(evaluation.results, key=lambda result: getattr(result, measure))
    sentence = f"{best.method} {rates_in_words(best)}"
    if not others:
        return f"{sentence}."
    close = [other for other in others if best.minus(other, measure).verdict("lower") != "holds"]
    if not close:
        return f"{sentence}, clearly the lowest here."
    *first, last = (other.method for other in close)
    rivals = f"{', '.join(first)} and {last}" if first else last
    return f"{sentence}: the lowest here, but too close to call against {rivals}."


def rates_in_words(result: Result) -> str:
    """A result's rank-1 rate and error, as words that follow its method's name in a sentence."""
    error = f"an equal error rate of {result.eer:.2%}"
    if result.hter is not None:
        error = f"a half total error rate of {result.hter:.2%}"
    return (
        f"names the right person for {result.rank1:.2%} of enrolled people's test images, "
        f"with {error}"
    )
