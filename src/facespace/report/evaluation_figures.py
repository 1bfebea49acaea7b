"""An evaluation's figures: DET, CMC, differences, scores and the spectrum, or for pairs the ROC."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from facespace.arrays import Array, grouped
from facespace.evaluation.display import MEASURES, TITLES
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.pairs import PairResult
from facespace.evaluation.results import Result
from facespace.metrics import det_curve
from facespace.report.canvas import (
    FAINT,
    Plot,
    add_legend,
    finish,
    look,
    new_axes,
    shortened,
)
from facespace.report.charts import Chart, Curve, bar_of
from facespace.report.drawing import MOST_ROWS, IntervalRow, draw_chart, draw_intervals

# If there are more impostor scores than this, a figure is drawn from a sample of them.
_MAX_IMPOSTORS = 2**20
_DET_POINTS = 120
_CMC_POINTS = 60
_MIN_BINS = 12
_MAX_BINS = 60
_DET_TICKS = np.array([0.01, 0.1, 1, 5, 20, 50, 80, 95]) / 100
# The distance between two methods' EER marks across the diagonal, in normal deviates.
_EER_SPACING = 0.025
# Each method's histograms have a row of height 1, and their peaks reach this far up it.
_PEAK_HEIGHT = 0.52
# A number at the end of a row is left out if the threshold is within this fraction of the row.
_LABEL_CLEARANCE = 0.18
_HISTOGRAM_STYLES = {
    "Impostor": {"facecolor": "#b9c0c9", "edgecolor": FAINT, "linewidth": 0.4},
    "Genuine": {"facecolor": "#0072b233", "edgecolor": look(0)["color"], "linewidth": 0.9},
}


def draw_evaluation(evaluation: Evaluation[Any]) -> Iterator[Plot]:
    """Draw an evaluation's figures, in the order in which the page shows them."""
    results = evaluation.results + evaluation.controls
    yield from _within_groups(evaluation)
    if evaluation.on_pairs:
        yield draw_chart(_roc(results))
    if evaluation.on_splits:
        yield from map(draw_chart, _curve_charts(evaluation))
        yield _det(results)
        yield draw_chart(_cmc(results))
    if evaluation.comparisons:
        yield _differences(evaluation)
    if not evaluation.on_splits:
        return
    yield _scores(results)
    spectra = _spectra(results)
    if spectra is not None:
        yield draw_chart(spectra)


def _roc(results: Sequence[PairResult]) -> Chart:
    curves = []
    for result in results:
        curve = det_curve(genuine=result.matched, impostor=result.mismatched, points=_DET_POINTS)
        curves.append(Curve(result.method, (100 * curve.far).tolist(), (1 - curve.frr).tolist()))
    caption = "Over all pairs; upper left is better."
    axis_labels = "Mismatched pairs accepted, %", "Matched pairs accepted, %"
    return Chart("roc", "Receiver operating characteristic", caption, *axis_labels, curves)


def _curve_charts(evaluation: Evaluation) -> Iterator[Chart]:
    """Charts of the error and of the rank-1 rate, for each kind of curve, such as blur."""
    caption = "On the test set, with 95% intervals."
    names = [result.method for result in evaluation.results + evaluation.controls]
    for curves in grouped(evaluation.curves, lambda curve: curve.kind):
        kind, meaning = curves[0].kind, curves[0].meaning
        for measure in evaluation.results[0].error_measure, "rank1":
            lines = []
            for curve in curves:
                at_levels = zip(curve.results, curve.levels, strict=True)
                bars = [bar_of(result, measure, level) for result, level in at_levels]
                rates = [bar.y for bar in bars]
                style = names.index(curve.method)
                lines.append(Curve(curve.method, curve.levels, rates, bars, style=style))
            name, rate = f"{kind}-{measure}", MEASURES[measure]
            yield Chart(name, f"{rate} by {kind}", caption, meaning, f"{rate} %", lines)


def deviates(rates: ArrayLike) -> Array:
    """The standard normal quantile of each rate. 0 and 1 land far outside any plot."""
    quantile = NormalDist().inv_cdf
    clipped = np.clip(rates, 1e-15, 1 - 1e-15)
    return np.array([quantile(rate) for rate in clipped.tolist()])


def det_points(result: Result) -> tuple[Array, Array]:
    """The FARs and FRRs of the test set's DET curve. Repeated splits give the mean FRR."""
    curves = []
    for scored in result.per_split:
        test = scored.test
        impostor = test.sample(_MAX_IMPOSTORS)
        curves.append(det_curve(genuine=test.genuine, impostor=impostor, points=_DET_POINTS))
    if len(curves) == 1:
        return curves[0].far, curves[0].frr
    far = np.unique(curves[0].far)
    rates = []
    for curve in curves:
        # The FAR falls as the threshold rises, so the first point at or under a given FAR has the
        # least FRR. The signs are turned because searchsorted needs ascending values.
        first = np.searchsorted(-curve.far, -far)
        rates.append(curve.frr[first.clip(max=len(curve.frr) - 1)])
    return far, np.mean(rates, axis=0)


def _det(results: Sequence[Result]) -> Plot:
    """Draw each method's DET curve, with its EER marked on the diagonal."""
    labels = [
        f"{result.method} (EER 0)" if result.eer == 0 else result.method for result in results
    ]
    axes = new_axes(
        "False acceptance rate, %", "False rejection rate, %", legend=labels, height=2.5
    )
    _scale_det_axes(axes, results)
    axes.plot([-9, 9], [-9, 9], color=FAINT, linewidth=0.4)
    lines = []
    for place, result in enumerate(results):
        style = look(place)
        depth = 3 - place / len(results)
        far, frr = map(deviates, det_points(result))
        lines += axes.plot(far, frr, markevery=[], zorder=depth, **style)
        ends = deviates(result.intervals["eer"])
        point = deviates([result.eer])
        aside = _EER_SPACING * (place - (len(results) - 1) / 2)
        axes.plot(ends + aside, ends - aside, color=style["color"], linewidth=0.6, zorder=4)
        axes.plot(point + aside, point - aside, zorder=5, mfc="white", mew=0.8, **style)
    add_legend(axes, lines, labels)
    caption = (
        "On the test set, with normal-deviate axes; lower left is better. Marks along the diagonal "
        "are the EER and its 95% interval. A rate of zero lies off these axes."
    )
    return finish(axes, "det", "Detection error trade-off", caption)


def _scale_det_axes(axes: Axes, results: Sequence[Result]) -> None:
    """Set each axis to run from about the rate of a single error to well above the worst EER."""
    worst_eer = max(result.intervals["eer"].high for result in results)
    if worst_eer > 0.4:
        top = 0.95
    elif worst_eer > 0.15:
        top = 0.8
    else:
        top = 0.5
    test = results[0].per_split[0].test
    for axis, set_limits, claims in (
        (axes.xaxis, axes.set_xlim, test.impostor_count),
        (axes.yaxis, axes.set_ylim, test.genuine_count),
    ):
        # The axis starts just under one error's rate, but between 0.008% and 4%.
        least = min(max(0.8 / claims, 0.8e-4), 0.04)
        ticks = _DET_TICKS[(least <= _DET_TICKS) & (top >= _DET_TICKS)]
        if len(ticks) < 5:
            ticks = np.union1d(ticks, [tick for tick in (0.02, 0.1) if tick >= least])
        axis.set_ticks(deviates(ticks), [f"{100 * tick:g}" for tick in ticks])
        set_limits(*deviates([least, top]))


def _cmc(results: Sequence[Result]) -> Chart:
    """The chart of cumulative match curves, at ranks evenly spread on a logarithmic axis."""
    curves = []
    for result in results:
        spread = np.geomspace(1, len(result.cmc), _CMC_POINTS)
        ranks = np.unique(spread.round().astype(int))
        rates = result.cmc[ranks - 1].tolist()
        bar = bar_of(result, "rank1", 1)
        curves.append(Curve(result.method, ranks.tolist(), rates, [bar]))
    caption = "How often the right person is among the best matches. Bars are 95% intervals."
    return Chart("cmc", "Cumulative match", caption, "Rank", "Identified, %", curves, log="x")


def _differences(evaluation: Evaluation[Any]) -> Plot:
    """Draw each paired difference and its interval, one to a row."""
    records = evaluation.difference_records(None, controls=False)
    caption = "A filled mark's p-value is under 0.05 after Holm's correction."
    if len(records) + len(evaluation.controls) > MOST_ROWS:
        records = [record for record in records if record["first"] == records[0]["first"]]
        caption += " Only the first method's pairs fit here; the table has them all."
    records += evaluation.difference_records(None, controls=True)
    rows = [
        IntervalRow(
            f"{shortened(record['first'], 24)} − {shortened(record['second'], 36)}",
            value=record["difference"],
            low=record["low"],
            high=record["high"],
            is_filled=record["p_holm"] < 0.05,
        )
        for record in records
    ]
    axes = draw_intervals(rows, f"Difference in {TITLES[records[0]['measure']]}, points")
    side = "Right" if evaluation.on_pairs else "Left"
    caption = f"{side} of zero, the first method errs less. Lines are 95% intervals. {caption}"
    return finish(axes, "differences", "Paired differences", caption)


def _within_groups(evaluation: Evaluation[Any]) -> Iterator[Plot]:
    """For each column that has few enough groups, draw the FAR within each group."""
    for name, column in evaluation.group_tables.items():
        rows = []
        for style, (method, groups) in enumerate(evaluation.groups.items()):
            for group in groups:
                if group.column == column and group.far_within is not None:
                    label = f"{shortened(group.group or '(none)', 30)}: {shortened(method, 30)}"
                    ends = group.intervals["far_within"]
                    rows.append(IntervalRow(label, group.far_within, *ends, style=style))
        if 0 < len(rows) <= MOST_ROWS:
            axes = draw_intervals(rows, "FAR within the group, %")
            # A tiny group's interval would squeeze all the others, so it may run off the axis.
            usual = 3 * float(np.median([row.high for row in rows]))
            reach = 105 * max(usual, max(rows, key=lambda row: row.value).high)
            right = min(reach, axes.get_xlim()[1])
            axes.set_xlim(-0.03 * right, right)
            caption = (
                "Claims to be another person of the same group. Lines are 95% intervals; one that "
                "reaches the edge ends in the table."
            )
            yield finish(axes, name, f"False accepts by {column}", caption)


def _scores(results: Sequence[Result]) -> Plot:
    """Draw the histograms of impostor and genuine scores, one method to a row."""
    labels = list(_HISTOGRAM_STYLES)
    count = len(results)
    height = max(0.58 * count, 1.5)
    axes = new_axes("Score, on each row's own scale", "", legend=labels, height=height, left=0.14)
    axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(-0.05, count - 0.2))
    axes.spines[:].set_visible(False)
    for place, result in enumerate(results):
        _draw_score_row(axes, result, floor=count - 1 - place)
    add_legend(axes, [Patch(**style) for style in _HISTOGRAM_STYLES.values()], labels)
    per_split = results[0].per_split
    shown = "The test set of the first split" if len(per_split) > 1 else "The test set"
    threshold_set = "validation" if per_split[0].dev else "test"
    caption = (
        f"{shown}; each histogram is scaled to its peak. The line is the {threshold_set} set's "
        "equal-error threshold, where all clients share one."
    )
    return finish(axes, "scores", "Score distributions", caption)


def _draw_score_row(axes: Axes, result: Result, floor: int) -> None:
    """Draw one method's histograms and threshold, from x = 0 to 1 and above y = `floor`."""
    scored = result.per_split[0]
    impostor = scored.test.sample(_MAX_IMPOSTORS)
    genuine = scored.test.genuine
    sides = [scores[np.isfinite(scores)] for scores in (impostor, genuine)]

    # The range leaves out each side's extreme scores, which would squeeze the rest.
    ends: list[float] = []
    for scores in sides:
        if scores.size:
            ends += np.quantile(scores, [0.001, 0.999]).tolist()
    low = min(ends, default=0.0)
    high = max(ends, default=0.0)
    span = (high - low) or 1.0

    for scores, style in zip(sides, _HISTOGRAM_STYLES.values(), strict=True):
        bins = int(np.clip(2 * np.sqrt(scores.size), _MIN_BINS, _MAX_BINS))
        heights, edges = np.histogram((scores - low) / span, bins, (0, 1))
        tops = floor + _PEAK_HEIGHT * heights / heights.max(initial=1)
        axes.stairs(tops, edges, baseline=floor, fill=True, **style)
    axes.text(0, floor + 0.57, shortened(result.method), fontsize=7)

    # Each number under the row is given as its x, its value, its alignment and its colour.
    numbers = [(0.0, low, "left", FAINT), (1.0, high, "right", FAINT)]
    threshold = (scored.dev or scored.test).equal_error().threshold
    if result.settings.get("threshold") != "client" and low <= threshold <= high:
        x = (threshold - low) / span
        colour = look(1)["color"]
        axes.plot([x, x], [floor, floor + _PEAK_HEIGHT], color=colour)
        numbers = [number for number in numbers if abs(number[0] - x) > _LABEL_CLEARANCE]
        numbers.append((x, threshold, "center", colour))
    for x, value, align, colour in numbers:
        axes.text(x, floor - 0.03, f"{value:.3g}", ha=align, va="top", size=6, color=colour)


def _spectra(results: Sequence[Result]) -> Chart | None:
    """The chart of eigenvalues, or None if no method has a spectrum.

    Methods with the same features have the same eigenvalues, so they share the longest curve.
    """
    fits = [result.per_split[0] for result in results]
    spectra = [(fit.method, fit.spectrum) for fit in fits if fit.spectrum is not None]
    spectra = [(method, shares) for method, shares in spectra if shares.size > 1]
    if not spectra:
        return None
    curves = []
    for group in grouped(spectra, lambda pair: pair[0].up_to("features")):
        method, shares = max(group, key=lambda pair: len(pair[1]))
        first_method, _ = group[0]
        label = f"{method.features}: {first_method.name}"
        if len(group) > 1:
            label += " and others"
        curves.append(Curve(label, range(1, len(shares) + 1), shares.tolist()))
    caption = "Of the training set's features. Whitening magnifies the small ones, mostly noise."
    axis_labels = "Index of the eigenvalue", "Share of the variance, %"
    return Chart("spectrum", "Eigenvalues", caption, *axis_labels, curves, log="y")
