"""The figures of every evaluation: differences, DET, CMC, scores and the spectrum."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from facespace.arrays import Array, grouped
from facespace.evaluation.results import Comparison, Evaluation, Result
from facespace.metrics import det_curve
from facespace.report.canvas import (
    FAINT,
    INK,
    Plot,
    add_legend,
    finish,
    look,
    new_axes,
    shortened,
)
from facespace.report.content import MEASURES, Chart, Curve, bar_of
from facespace.report.drawing import draw_chart

_IMPOSTORS = 2**20  # more are sampled
_DET_POINTS, _RANKS, _BINS = 120, 60, 60
_DET_TICKS = np.array([0.01, 0.1, 1, 5, 20, 50, 80, 95]) / 100


def evaluation_plots(evaluation: Evaluation) -> Iterator[Plot]:
    results = evaluation.results + evaluation.controls
    yield _det(results)
    yield draw_chart(_cmc(results))
    if evaluation.comparisons:
        yield _differences(evaluation.comparisons)
    yield _scores(results)
    if spectra := _spectra(results):
        yield draw_chart(spectra)


def deviates(rates: ArrayLike) -> Array:
    """The standard normal quantile of each rate. 0 and 1 land far outside any plot."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile(rate) for rate in np.clip(rates, 1e-15, 1 - 1e-15).tolist()])


def det_points(result: Result) -> tuple[Array, Array]:
    """FAR and FRR of the test set. For repeated splits, the mean FRR at each FAR."""
    curves = [
        det_curve(genuine=o.test.genuine, impostor=o.test.sample(_IMPOSTORS), points=_DET_POINTS)
        for o in result.outcomes
    ]
    if len(curves) == 1:
        return curves[0].far, curves[0].frr
    far = np.unique(curves[0].far)
    # The FAR falls as the threshold rises, so the first place within a FAR has the least FRR.
    rates = [c.frr[np.searchsorted(-c.far, -far).clip(max=len(c.frr) - 1)] for c in curves]
    return far, np.mean(rates, axis=0)


def _det(results: Sequence[Result]) -> Plot:
    labels = [result.method + " (EER 0)" * (result.eer == 0) for result in results]
    test = results[0].outcomes[0].test
    axes = new_axes(
        "False acceptance rate, %", "False rejection rate, %", legend=labels, height=2.5
    )
    highest = max(result.intervals["eer"].high for result in results)
    top = 0.95 if highest > 0.4 else 0.8 if highest > 0.15 else 0.5
    for axis, claims in ((axes.xaxis, test.impostor_count), (axes.yaxis, test.genuine_count)):
        least = min(max(0.8 / claims, 0.8e-4), 0.04)
        ticks = _DET_TICKS[(least <= _DET_TICKS) & (top >= _DET_TICKS)]
        if len(ticks) < 5:
            ticks = np.union1d(ticks, [tick for tick in (0.02, 0.1) if tick >= least])
        axis.set_ticks(deviates(ticks), [f"{100 * tick:g}" for tick in ticks])
        axes.set(**{"xlim" if axis is axes.xaxis else "ylim": deviates([least, top])})
    axes.plot([-9, 9], [-9, 9], color=FAINT, linewidth=0.4)
    lines = []
    for place, result in enumerate(results):
        style, depth = look(place), 3 - place / len(results)
        far, frr = map(deviates, det_points(result))
        lines += axes.plot(far, frr, markevery=[], zorder=depth, **style)
        ends, point = deviates(result.intervals["eer"]), deviates([result.eer])
        aside = 0.025 * (place - (len(results) - 1) / 2)
        axes.plot(ends + aside, ends - aside, color=style["color"], linewidth=0.6, zorder=4)
        axes.plot(point + aside, point - aside, zorder=5, mfc="white", mew=0.8, **style)
    add_legend(axes, lines, labels)
    caption = (
        "On the test set, with normal-deviate axes; lower left is better. Marks along the diagonal "
        "are the EER and its 95% interval. A rate of zero lies off these axes."
    )
    return finish(axes, "det", "Detection error trade-off", caption)


def _cmc(results: Sequence[Result]) -> Chart:
    curves = []
    for result in results:
        ranks = np.unique(np.geomspace(1, len(result.cmc), _RANKS).round().astype(int))
        rates, bar = result.cmc[ranks - 1].tolist(), bar_of(result, "rank1", 1)
        curves.append(Curve(result.method, ranks.tolist(), rates, [bar]))
    caption = "How often the right person is among the best matches. Bars are 95% intervals."
    return Chart("cmc", "Cumulative match", caption, "Rank", "Identified, %", curves, log="x")


def _differences(comparisons: Sequence[Comparison]) -> Plot:
    measure = "hter" if "hter" in comparisons[0].differences else "eer"
    count = len(comparisons)
    label = f"Difference in {MEASURES[measure]}, points"
    axes = new_axes(label, "", height=0.33 * count + 0.15, left=0.14)
    axes.set(yticks=[], ylim=(count - 0.6, -0.8))
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=INK, linewidth=0.6)
    for row, comparison in enumerate(comparisons):
        gap, colour = comparison.differences[measure], look(0)["color"]
        filled = "white" if gap.low <= 0 <= gap.high else colour
        axes.plot([100 * gap.low, 100 * gap.high], [row, row], color=colour)
        axes.plot(100 * gap.mean, row, "o", color=colour, markerfacecolor=filled, markersize=4.5)
        axes.text(
            0,
            row - 0.24,
            f"{shortened(comparison.first, 24)} − {shortened(comparison.second, 36)}",
            transform=axes.get_yaxis_transform(),
            fontsize=7,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.6},
        )
    caption = (
        "Left of zero, the first method errs less. A filled mark's 95% interval excludes zero."
    )
    return finish(axes, "differences", "Paired differences", caption)


def _scores(results: Sequence[Result]) -> Plot:
    labels, count = ["Impostor", "Genuine"], len(results)
    height = max(0.58 * count, 1.5)
    axes = new_axes("Score, on each row's own scale", "", legend=labels, height=height, left=0.14)
    axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(-0.05, count - 0.2))
    axes.spines[:].set_visible(False)
    fills = [
        {"facecolor": "#b9c0c9", "edgecolor": FAINT, "linewidth": 0.4},
        {"facecolor": "#0072b233", "edgecolor": look(0)["color"], "linewidth": 0.9},
    ]
    for place, result in enumerate(results):
        floor, outcome = count - 1 - place, result.outcomes[0]
        sides = [s[np.isfinite(s)] for s in (outcome.test.sample(_IMPOSTORS), outcome.test.genuine)]
        threshold = (outcome.dev or outcome.test).equal_error().threshold
        ends = [float(e) for side in sides if side.size for e in np.quantile(side, [0.001, 0.999])]
        low, high = min(ends, default=0.0), max(ends, default=0.0)
        span = high - low or 1.0
        for side, fill in zip(sides, fills, strict=True):
            bins = int(np.clip(2 * np.sqrt(side.size), 12, _BINS))
            heights, edges = np.histogram((side - low) / span, bins, (0, 1))
            tops = floor + 0.52 * heights / max(heights.max(), 1)
            axes.stairs(tops, edges, baseline=floor, fill=True, **fill)
        axes.text(0, floor + 0.57, shortened(result.method), fontsize=7)
        numbers = [(0.0, low, "left"), (1.0, high, "right")]
        if result.settings.get("threshold") != "client" and low <= threshold <= high:
            at = (threshold - low) / span
            axes.plot([at, at], [floor, floor + 0.52], color=look(1)["color"])
            numbers = [*(n for n in numbers if abs(n[0] - at) > 0.18), (at, threshold, "center")]
        for at, value, align in numbers:
            colour = look(1)["color"] if align == "center" else FAINT
            axes.text(at, floor - 0.03, f"{value:.3g}", ha=align, va="top", size=6, color=colour)
    add_legend(axes, [Patch(**fill) for fill in fills], labels)
    first = results[0].outcomes
    caption = (
        f"The test set{' of the first split' * (len(first) > 1)}; each histogram is scaled to its "
        f"peak. The line is the {'validation' if first[0].dev else 'test'} set's equal-error "
        "threshold, where all clients share one."
    )
    return finish(axes, "scores", "Score distributions", caption)


def _spectra(results: Sequence[Result]) -> Chart | None:
    fitted = [(r.outcomes[0].method, r.outcomes[0].spectrum) for r in results]
    known = [
        (method, shares) for method, shares in fitted if shares is not None and shares.size > 1
    ]
    curves = []
    for group in grouped(known, lambda pair: pair[0].up_to("features")):
        method, shares = max(group, key=lambda pair: len(pair[1]))
        label = f"{method.features}: {group[0][0].name}{' and others' * (len(group) > 1)}"
        curves.append(Curve(label, range(1, len(shares) + 1), shares.tolist()))
    caption = "Of the training set's features. Whitening magnifies the small ones, mostly noise."
    axes = "Index of the eigenvalue", "Share of the variance, %"
    return Chart("spectrum", "Eigenvalues", caption, *axes, curves, log="y") if curves else None
