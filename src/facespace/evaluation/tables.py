"""The builders of an evaluation's tables, beyond its main one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from facespace.evaluation.differences import Comparison, difference_records
from facespace.evaluation.display import (
    MEASURES,
    TITLES,
    Table,
    TableCell,
    difference_cell,
    p_text,
    percent,
    rate_cell,
    rate_record,
)
from facespace.evaluation.groups import GROUP_MEASURES, GroupRates
from facespace.evaluation.pairs import PairResult
from facespace.evaluation.results import Curve, Result
from facespace.evaluation.strangers import StrangerResult
from facespace.method import KEYS
from facespace.metrics import Difference

AnyResult = Result | PairResult | StrangerResult
_Row = list[TableCell | str]


def promise_table(result: AnyResult) -> Table | None:
    """A saved model's promised rates above its real ones. Any other method promises nothing."""
    rates: dict[str, Sequence[float | None]]
    if isinstance(result, PairResult) and result.threshold is not None:
        measures = ["far", "frr"]
        rates = {"Promised": (result.promised_far, None), "On the pairs": (result.far, result.frr)}
        caption = (
            "These are the answers of compare, whose threshold depends on the two photos. "
            f"The median threshold is {result.threshold:.4g}."
        )
    elif isinstance(result, Result) and (promised := result.promised):
        measures = ["far", "frr", "fpir", "fnir"]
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
    header = ["Rates", *(f"{measure.upper()} %" for measure in measures)]
    rows = [[title, *(percent(rate, 3) for rate in row)] for title, row in rates.items()]
    records = [
        {"rates": title} | dict(zip(measures, row, strict=True)) for title, row in rates.items()
    ]
    return Table(
        "The saved model's promise", header, rows, caption, name="promise", records=records
    )


def differences_table(comparisons: Sequence[Comparison], *, of_controls: bool) -> Table:
    """A row for each comparison, with each measure's difference and corrected p-value."""
    measures = list(comparisons[0].differences)
    by_measure = [difference_records(comparisons, measure) for measure in measures]

    def cell(record: Mapping[str, Any]) -> TableCell:
        # One column for each measure keeps a difference beside its p-value on a narrow page.
        gap, p = gap_cell(record), p_text(record["p_holm"])
        relation = p.replace("<", "< ") if p.startswith("<") else f"= {p}"
        return TableCell(f"{gap.text}, p {relation}", gap.detail)

    rows: list[_Row] = [
        [pair_cell(records[0]), *map(cell, records)] for records in zip(*by_measure, strict=True)
    ]
    header = ["Methods", *(f"{TITLES[measure]}, Holm p" for measure in measures)]
    records_in_all = [record for records in by_measure for record in records]
    return family_table(header, rows, records_in_all, of_controls=of_controls)


def family_table(
    header: Sequence[str],
    rows: Sequence[_Row],
    records: Sequence[Mapping[str, Any]],
    *,
    of_controls: bool,
    labels: int = 1,
) -> Table:
    """One family of tests as a table: the pairs of methods, or ICA against its controls."""
    caption = (
        "In percentage points, with 95% intervals from resampling the same people for both "
        "methods. The intervals are of each row alone. Holm's p-values allow for all the rows: "
        "one under 0.05 settles the order."
    )
    title = "ICA against its control" if of_controls else "Paired differences"
    name = "controls" if of_controls else "differences"
    return Table(title, header, rows, caption, name=name, records=records, labels=labels)


def pair_cell(record: Mapping[str, Any]) -> TableCell:
    """The two methods of a record of a difference."""
    return TableCell(record["first"], f"minus {record['second']}")


def gap_cell(record: Mapping[str, Any]) -> TableCell:
    """The difference and the interval in such a record."""
    return difference_cell(Difference(*(record[key] for key in ("difference", "low", "high", "p"))))


def groups_table(name: str, column: str, groups: Mapping[str, Sequence[GroupRates]]) -> Table:
    """Each method's rates in each group of one column, each beside the people that it counts."""
    listed = [(method, g) for method in groups for g in groups[method] if g.column == column]
    measures = [m for m in GROUP_MEASURES if any(m in group.counts for _, group in listed)]
    header = [column, "Method"]
    for measure in measures:
        # The rank-1 rate counts the same people as the FRR, which follows it.
        header += [f"{TITLES[measure]} %", *(["People"] if measure != "rank1" else [])]

    rows: list[_Row] = []
    records, thresholds = [], {}
    for method, group in listed:
        row: _Row = [group.group or "(none)", method]
        record: dict[str, Any] = {"method": method, "column": column, "group": group.group}
        for measure in measures:
            rate, ends = getattr(group, measure), group.intervals.get(measure)
            counts = group.counts.get(measure)
            row.append(rate_cell(rate, ends, digits=3 if measure.startswith("far") else 2))
            if measure != "rank1":
                row.append(f"{counts.people if counts else 0:,}")
            record |= rate_record(measure, rate, ends)
            counted = asdict(counts) if counts else {"errors": 0, "claims": 0, "people": 0}
            record |= {f"{measure}_{what}": count for what, count in counted.items()}
        rows.append(row)
        records.append(record | {"threshold": group.threshold, "decided_by": group.decided_by})
        value = "" if group.threshold is None else f", {group.threshold:.4g}"
        thresholds[method] = f"{method} is at {group.decided_by}{value}."

    sentences = ["The FAR counts a group's claims to be anybody."]
    if "far_within" in measures:
        sentences.append("The FAR within counts only those to be another person of the group.")
    caption = " ".join([*sentences, *thresholds.values()])
    return Table(f"By {column}", header, rows, caption, name=name, records=records, labels=2)


def curves_table(curves: Sequence[Curve]) -> Table:
    """Each method's rates at each level of one kind, such as blur."""
    kind, measures = curves[0].kind, curves[0].results[0].measures
    rows: list[_Row] = []
    records = []
    for curve in curves:
        for level, result in zip(curve.levels, curve.results, strict=True):
            rows.append([curve.method, f"{level:g}", *map(result.cell, measures)])
            record = {"method": curve.method, "kind": kind, "level": level}
            for measure in measures:
                record |= rate_record(measure, getattr(result, measure), result.intervals[measure])
            records.append(record)
    header = ["Method", "Level", *(f"{MEASURES[measure]} %" for measure in measures)]
    caption = "On the test set, with 95% intervals."
    name = f"curve-{kind}"
    return Table(curves[0].meaning, header, rows, caption, name=name, records=records, labels=2)


def settings_table(results: Sequence[AnyResult]) -> Table:
    """The table of settings, with a row for each key and a column for each method."""
    rows = [[key, *(_as_typed(result.settings[key]) for result in results)] for key in KEYS]
    header = ["Key", *(result.method for result in results)]
    records = [{"method": result.method} | result.settings for result in results]
    caption = "Sizes are those really used, on the first split."
    return Table("Every setting", header, rows, caption, name="settings", records=records)


def _as_typed(value: object) -> str:
    """A setting's value as a user would type it, with true and false in lower case."""
    return str(value).lower() if isinstance(value, bool) else str(value)
