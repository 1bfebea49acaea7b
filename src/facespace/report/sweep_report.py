"""What a sweep adds to a report: the best cells, a chart for each key, and the P-by-Q map."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from facespace.arrays import Array
from facespace.evaluation.display import MEASURES
from facespace.evaluation.sweep import Sweep, best_at_each
from facespace.method import PRESETS
from facespace.report.canvas import Plot, finish, new_axes
from facespace.report.charts import Chart, Curve, bar_of
from facespace.report.drawing import draw_chart
from facespace.report.page import publish
from facespace.report.tables import cells_table, rates_in_words

# A map of more cells than this is stored as an image, to keep its files small.
_MAX_VECTOR_CELLS = 400
_MAX_CURVE_POINTS = 500
_ROLES = {"dev": "Validation", "test": "Test"}


def publish_sweep(sweep: Sweep, out: str | os.PathLike[str], *, command: str, photos: bool) -> Path:
    """Write a sweep's report into the folder `out`, and return the page's path."""
    result = sweep.evaluation.results[0]
    return publish(
        sweep.evaluation,
        out,
        sweep.to_dict(),
        title=f"A sweep of {sweep.method.name}",
        summary=f"At the best of {len(sweep.cells):,} cells ({_in_words(sweep.best.settings)}), "
        f"{result.method} {rates_in_words(result)}.",
        command=command,
        photos=photos,
        caution=sweep.caution if sweep.optimistic else "",
        tables=[cells_table(sweep)],
        plots=_plots(sweep),
        notes=[f"To run the best cell alone: {best_cell_command(sweep)}"],
    )


def _plots(sweep: Sweep) -> Iterator[Plot]:
    if grid := size_map(sweep):
        yield _draw_map(sweep, *grid)
    for key in sweep.best.settings:
        yield draw_chart(_profile(sweep, key))


def best_cell_command(sweep: Sweep) -> str:
    """The command that evaluates the best cell, with every key that differs from its preset."""
    experiment, best = sweep.evaluation.experiment, sweep.method.with_settings(sweep.best.settings)
    base = PRESETS.get(best.name, PRESETS["eigenfaces"])
    words = ["facespace", "evaluate", str(experiment.protocol.faces.root or "DATA")]
    words += ["--method", base.name, "--protocol", experiment.protocol.name]
    for key, value in best.settings().items():
        if value != base.settings()[key] or key in best.fixed:
            words += ["--set", f"{key}={value}"]
    finder = experiment.acquired.finder
    words += ["--seed", str(experiment.seed), "--align", finder.mode]
    if getattr(finder.detector_source, "kind", None) == "haar":
        words += ["--detector", "haar"]
    return shlex.join(words)


def size_map(sweep: Sweep) -> tuple[Array, Array, Array] | None:
    """The values of P, those of Q, and the rates (Q, P) with NaN where the sweep has no cell.

    P is the number of principal axes, and Q the number of components kept. Any other keys are as
    in the best cell. Unless both P and Q vary, there is no map.
    """
    best = sweep.best.settings
    if not isinstance(best.get("pca"), int) or "keep" not in best:
        return None
    others = {key: value for key, value in best.items() if key not in ("pca", "keep")}
    alike = [cell for cell in sweep.cells if others.items() <= cell.settings.items()]
    shown = [cell for cell in alike if cell.settings["pca"] != "auto"]
    sizes, columns = np.unique([cell.settings["pca"] for cell in shown], return_inverse=True)
    counts, rows = np.unique([cell.settings["keep"] for cell in shown], return_inverse=True)
    if min(len(sizes), len(counts)) < 2:
        return None
    rates = np.full((len(counts), len(sizes)), np.nan)
    rates[rows, columns] = [getattr(cell, sweep.by) for cell in shown]
    return sizes, counts, rates


def _draw_map(sweep: Sweep, sizes: Array, counts: Array, rates: Array) -> Plot:
    """Draw a sweep's rates over P and Q as a heat map, with a star on the best cell."""
    axes = new_axes("P, principal axes", "Q, components kept", height=2.3, right=0.72)
    best = sweep.best.settings
    rates = 100 * rates
    lower_is_better = sweep.by == "eer"
    # The colour scale leaves out the worst 15% of cells. Those with hardly any components are far
    # worse than the rest, and would take up the whole scale.
    low, high = np.nanquantile(rates, [0, 0.85] if lower_is_better else [0.15, 1])
    mesh = axes.pcolormesh(
        sizes,
        counts,
        rates,
        cmap="viridis_r" if lower_is_better else "viridis",
        norm=Normalize(low, high),
        shading="nearest",
        rasterized=rates.size > _MAX_VECTOR_CELLS,
    )
    axes.plot(
        best["pca"], best["keep"], "*", color="white", mec="black", mew=0.7, ms=9, clip_on=False
    )
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.figure.colorbar(
        mesh,
        cax=axes.inset_axes((1.04, 0, 0.045, 1)),
        label=f"{_ROLES[sweep.chosen_on]} {MEASURES[sweep.by]}, %",
        extend="max" if lower_is_better else "min",
    )
    caption = f"Lighter is better; the star is the best cell ({_in_words(best)})."
    return finish(axes, "map", "The P-by-Q map", caption)


def _profile(sweep: Sweep, key: str) -> Chart:
    """A chart of the best rate at each value of `key`, over all values of the other keys."""
    best = best_at_each(sweep.cells, key, sweep.by)
    rates = {value: getattr(cell, sweep.by) for value, cell in best.items()}
    chosen = sweep.best.settings[key]

    # isinstance would count True and False as numbers, but they are shown as categories.
    if all(type(value) in (int, float) for value in rates):
        categories = []
        step = 1 + len(rates) // _MAX_CURVE_POINTS
        thinned = sorted(rates)[::step]
        x = sorted({chosen, *thinned})
        y = [rates[value] for value in x]
        chosen_x = chosen
    else:
        categories = [str(value) for value in rates]
        x = list(range(len(rates)))
        y = list(rates.values())
        chosen_x = list(rates).index(chosen)
    bar = bar_of(sweep.evaluation.results[0], sweep.by, chosen_x)

    caption = "The bar is a 95% interval."
    others = ", ".join(other for other in sweep.best.settings if other != key)
    if others:
        caption = f"The best over {others} at each value. {caption}"
    return Chart(
        f"sweep-{key.replace('_', '-')}",
        f"{MEASURES[sweep.by]} against {key}",
        caption,
        key,
        f"{MEASURES[sweep.by]}, %",
        [
            Curve(f"{_ROLES[sweep.chosen_on]} set", x, y),
            Curve("Best cell, test set", [chosen_x], [bar.y], [bar]),
        ],
        categories=categories,
    )


def _in_words(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())
