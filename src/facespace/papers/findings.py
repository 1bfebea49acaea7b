"""Judging a paper's claims by the confidence intervals of paired differences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from facespace.arrays import Array
from facespace.evaluation.display import MEASURES, Table, TableCell, difference_cell, percent
from facespace.evaluation.results import Result
from facespace.metrics import Difference, paired_difference
from facespace.metrics.intervals import Verdict

CONTROL = "Control"  # the source of a test that the paper lacks
Expected = Literal["higher", "lower", "similar", "no higher"]
_TONES: dict[str, Literal["good", "bad", "open"]] = {
    "holds": "good",
    "does not hold": "bad",
    "too close to call": "open",
}


@dataclass(frozen=True)
class Finding:
    """One claim, and the verdict on it.

    `evidence` quotes two rates, and `difference` is the first of them minus the second.
    """

    claim: str
    source: str  # the figure or table behind it, or CONTROL
    verdict: Verdict
    evidence: str
    difference: Difference


def judge(gap: Difference, expected: Expected, margin: float = 0.0) -> Verdict:
    """Judge whether a difference is as `expected`, by its 95% interval.

    An interval that holds zero does not show that two methods are alike: it may merely be wide.
    So `similar` and `no higher` hold only if it also stays within `margin`.
    """
    if expected == "similar":
        holds = -margin <= gap.low and gap.high <= margin
        fails = gap.low > margin or gap.high < -margin
    elif expected == "no higher":
        holds = gap.high <= margin
        fails = gap.low > 0
    else:
        return gap.verdict(expected)
    if fails:
        return "does not hold"
    return "holds" if holds else "too close to call"


def between(
    claim: str,
    source: str,
    first: Result,
    second: Result,
    *,
    measure: str,
    expected: Expected,
    margin: float = 0.0,
) -> Finding:
    """Judge the claim that `first`'s rate is as `expected`, compared with `second`'s."""
    gap = first.minus(second, measure)
    first_rate = percent(getattr(first, measure))
    second_rate = percent(getattr(second, measure))
    evidence = f"{MEASURES[measure]} {first_rate}% against {second_rate}%"
    return Finding(claim, source, judge(gap, expected, margin), evidence, gap)


def lower_across(
    claim: str,
    source: str,
    first: Sequence[Sequence[Result]],
    second: Sequence[Sequence[Result]],
    *,
    measure: str,
    statistic: Literal["mean", "standard deviation"],
) -> Finding:
    """Judge the claim that a statistic of the `first` results is lower than that of the `second`.

    Each side has a row for each random start, of one method at several values of P. Several
    starts count as their mean plus one standard deviation, which is the paper's cautious curve.
    """

    def reduce(values: Array) -> Array:
        spread = values.std(axis=0, ddof=1) if len(values) > 1 else 0
        cautious = values.mean(axis=0) + spread
        return cautious.mean(axis=0) if statistic == "mean" else cautious.std(axis=0)

    def resampled(starts: Sequence[Sequence[Result]]) -> Array:
        return reduce(np.array([[result.draws[measure] for result in row] for row in starts]))

    def observed(starts: Sequence[Sequence[Result]]) -> float:
        rates = [[getattr(result, measure) for result in row] for row in starts]
        return float(reduce(np.array(rates)))

    paired = paired_difference(resampled(first), resampled(second))
    gap = replace(paired, mean=observed(first) - observed(second))
    evidence = (
        f"{MEASURES[measure]}, {statistic} over {len(first[0])} values of P: "
        f"{percent(observed(first))}% against {percent(observed(second))}%"
    )
    return Finding(claim, source, gap.verdict("lower"), evidence, gap)


def tally(findings: Sequence[Finding]) -> str:
    """Say how the paper's own claims fared, and how ICA did against its controls."""
    controls = [finding.verdict for finding in findings if finding.source == CONTROL]
    count = Counter(finding.verdict for finding in findings if finding.source != CONTROL)
    return (
        f"The paper's {count.total()} claims on these faces: {count['holds']} upheld, "
        f"{count['does not hold']} contradicted, {count['too close to call']} too close to call. "
        f"Clear wins of ICA over whitened PCA: {controls.count('holds')} of {len(controls)}."
    )


def verdicts_table(findings: Sequence[Finding], caption: str) -> Table:
    """The table of a paper's claims, with the evidence and the verdict on each."""
    rows, records = [], []
    for found in findings:
        claim = TableCell(found.claim, f"{found.source} · {found.evidence}")
        verdict = TableCell(found.verdict, tone=_TONES[found.verdict])
        gap = found.difference
        rows.append([claim, difference_cell(gap), verdict])
        records.append(
            vars(found) | {"difference": gap.mean, "low": gap.low, "high": gap.high, "p": gap.p}
        )
    header = ["Claim", "Difference, points", "Verdict"]
    return Table(
        "The paper's claims", header, rows, caption, name="claims", records=records, prose=True
    )
