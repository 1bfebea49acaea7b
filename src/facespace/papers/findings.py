"""A paper's claim, and the verdict that a paired difference passes on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facespace.arrays import Array
from facespace.evaluation.results import Result
from facespace.metrics import Difference, paired_difference
from facespace.metrics.intervals import Verdict
from facespace.report.content import MEASURES, percent

CONTROL = "Control"  # the source of a test that the paper lacks
Expected = Literal["higher", "lower", "similar", "no higher"]


@dataclass(frozen=True)
class Finding:
    """`difference` is the first of the two things in `evidence` minus the second."""

    claim: str
    source: str  # the figure or table behind it, or CONTROL
    verdict: Verdict
    evidence: str
    difference: Difference


def judge(gap: Difference, expected: Expected, margin: float = 0.0) -> Verdict:
    """The verdict of a 95% interval.

    An interval that holds zero does not show that two methods are alike: it may merely be wide.
    So `similar` and `no higher` hold only if it also stays within `margin`.
    """
    if expected == "similar":
        holds = -margin <= gap.low and gap.high <= margin
        fails = gap.low > margin or gap.high < -margin
    elif expected == "no higher":
        holds, fails = gap.high <= margin, gap.low > 0
    else:
        return gap.verdict(expected)
    return "does not hold" if fails else "holds" if holds else "too close to call"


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
    """Judge a claim about two methods."""
    gap = first.minus(second, measure)
    rates = (f"{percent(getattr(result, measure))}%" for result in (first, second))
    evidence = f"{MEASURES[measure]} {' against '.join(rates)}"
    return Finding(claim, source, judge(gap, expected, margin), evidence, gap)


def lower_across(
    claim: str,
    source: str,
    first: Sequence[Result],
    second: Sequence[Result],
    *,
    measure: str,
    statistic: Literal["mean", "standard deviation"],
) -> Finding:
    """Judge that a statistic over one family of results is lower than over another."""
    reduce: Callable[..., Array] = np.mean if statistic == "mean" else np.std
    draws = [reduce([r.draws[measure] for r in family], axis=0) for family in (first, second)]
    seen = [float(reduce([getattr(r, measure) for r in family])) for family in (first, second)]
    paired = paired_difference(*draws)
    gap = Difference(seen[0] - seen[1], paired.low, paired.high)
    evidence = (
        f"{MEASURES[measure]}, {statistic} over {len(first)} values of P: "
        f"{percent(seen[0])}% against {percent(seen[1])}%"
    )
    return Finding(claim, source, gap.verdict("lower"), evidence, gap)


def tally(findings: Sequence[Finding]) -> str:
    """How the paper's own claims fared, and how ICA did against its controls."""
    controls = [finding.verdict for finding in findings if finding.source == CONTROL]
    count = Counter(finding.verdict for finding in findings if finding.source != CONTROL)
    return (
        f"The paper's {count.total()} claims on these faces: {count['holds']} upheld, "
        f"{count['does not hold']} contradicted, {count['too close to call']} too close to call. "
        f"Clear wins of ICA over whitened PCA: {controls.count('holds')} of {len(controls)}."
    )
