"""What a sweep adds to a report: the best cells, a chart for each key, and the P-by-Q map."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from facespace.arrays import Array, grouped
from facespace.evaluation.cells import Cell
from facespace.evaluation.display import MEASURES, Table
from facespace.evaluation.sweep import Sweep, best_at_each, leaders
from facespace.report.canvas import Plot, finish, new_axes
from facespace.report.charts import Chart, Curve, bar_of
from facespace.report.drawing import draw_chart
from facespace.report.folder import Writer, file_stem
from facespace.report.page import report_files
from facespace.report.summary import rates_in_words

# A map of more cells than this is stored as an image, to keep its files small.
_MAX_VECTOR_CELLS = 400
_MAX_CURVE_POINTS = 500
_ROLES = {"dev": "Validation", "test": "Test"}
_SIZES = {"pca": "P, principal axes", "keep": "Q, components kept"}


def sweep_files(sweep: Sweep, *, command: str, photos: bool) -> dict[str, Writer]:
    """Draw a sweep's report, and give a writer for each of its files."""
    result = sweep.evaluation[sweep.best.method]
    tables = [sweep.table()]
    if sweep.control_cells:
        records = [cell.to_dict() for cell in sweep.control_cells]
        tables.append(Table("The controls' cells", (), (), name="control-cells", records=records))
    return report_files(
        sweep.evaluation,
        sweep.to_dict(),
        title=f"A sweep of {', '.join(sweep.best_of)}",
        summary=f"At the best of {len(sweep.cells):,} cells ({_in_words(sweep.best.settings)}), "
        f"{result.method} {rates_in_words(result)}.",
        command=command,
        photos=photos,
        caution=sweep.caution if sweep.optimistic else "",
        tables=tables,
        plots=draw_sweep(sweep),
        notes=[_how_to_rerun(sweep, method) for method in sweep.best_of],
    )


def draw_sweep(sweep: Sweep) -> Iterator[Plot]:
    """Draw each method's map, if it has one, and a chart of all the methods for each key."""
    for place, (method, best) in enumerate(sweep.best_of.items(), 1):
        if grid := size_map(sweep, best):
            name = "map" if len(sweep.best_of) == 1 else f"map-{file_stem(place, method)}"
            yield _draw_map(sweep, best, name, *grid)
    for key in sweep.best.settings:
        yield draw_chart(_profile(sweep, key))


def _how_to_rerun(sweep: Sweep, method: str) -> str:
    whose = "the" if len(sweep.best_of) == 1 else f"{method}'s"
    if command := sweep.commands[method]:
        return f"To run {whose} best cell alone: {command}"
    settings = sweep.best_of[method].settings
    return f"To run {whose} best cell alone, add {settings!r} to the settings of evaluate."


def size_map(sweep: Sweep, winner: Cell) -> tuple[Array, Array, Array] | None:
    """The values of P, those of Q, and the rates (Q, P) with NaN where the sweep has no cell.

    P is the number of principal axes, and Q the number of components kept. The method and any other
    keys are those of the cell `winner`. Unless both P and Q vary, there is no map.
    """
    best = winner.settings
    if not isinstance(best.get("pca"), int) or "keep" not in best:
        return None
    others = {key: value for key, value in best.items() if key not in ("pca", "keep")}
    own = [cell for cell in sweep.cells if cell.method == winner.method]
    alike = [cell for cell in own if others.items() <= cell.settings.items()]
    shown = [cell for cell in alike if isinstance(cell.settings["pca"], int)]
    sizes, columns = np.unique([cell.settings["pca"] for cell in shown], return_inverse=True)
    counts, rows = np.unique([cell.settings["keep"] for cell in shown], return_inverse=True)
    if min(len(sizes), len(counts)) < 2:
        return None
    rates = np.full((len(counts), len(sizes)), np.nan)
    rates[rows, columns] = [getattr(cell, sweep.by) for cell in shown]
    return sizes, counts, rates


def _draw_map(
    sweep: Sweep, winner: Cell, name: str, sizes: Array, counts: Array, rates: Array
) -> Plot:
    """Draw a sweep's rates over P and Q as a heat map, with a star on the best cell."""
    axes = new_axes(_SIZES["pca"], _SIZES["keep"], height=2.3, right=0.72)
    best = winner.settings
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
    return finish(axes, name, f"The P-by-Q map of {winner.method}", caption)


def _profile(sweep: Sweep, key: str) -> Chart:
    """A chart of each method's and each control's best rate at each value of `key`."""
    cells = [*sweep.cells, *sweep.control_cells]
    values = list(dict.fromkeys(cell.settings[key] for cell in cells))
    # isinstance would count True and False as numbers, but they are shown as categories.
    is_numeric = all(type(value) in (int, float) for value in values)
    x_of = {value: value if is_numeric else place for place, value in enumerate(values)}

    curves = []
    for own in grouped(cells, lambda cell: cell.method):
        best = best_at_each(own, key, sweep.by)
        rates = {x_of[value]: getattr(cell, sweep.by) for value, cell in best.items()}
        # A long curve is thinned, but keeps its best point.
        thinned = sorted(rates)[:: 1 + len(rates) // _MAX_CURVE_POINTS]
        x = sorted({x_of[leaders(own, sweep.by, 1)[0].settings[key]], *thinned})
        curves.append(Curve(own[0].method, x, [rates[each] for each in x]))

    role = _ROLES[sweep.chosen_on]
    caption = f"On the {role.lower()} set."
    if others := ", ".join(other for other in sweep.best.settings if other != key):
        caption += f" Each point is the best over {others}."
    if len(sweep.best_of) == 1:
        bar = bar_of(sweep.evaluation.results[0], sweep.by, x_of[sweep.best.settings[key]])
        curves.append(Curve("Best cell, test set", [bar.x], [bar.y], [bar]))
        caption += " The bar is a 95% interval."
    return Chart(
        f"sweep-{key.replace('_', '-')}",
        f"{MEASURES[sweep.by]} against {key}",
        caption,
        _SIZES.get(key, key),
        f"{role} {MEASURES[sweep.by]}, %",
        curves,
        categories=[] if is_numeric else [str(value) for value in values],
    )


def _in_words(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())
