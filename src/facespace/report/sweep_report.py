"""What a sweep adds to a report: the best cells, a chart for each key, and the P-by-Q map."""

import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from facespace.arrays import Array, grouped
from facespace.evaluation.sweep import Sweep, leaders
from facespace.method import PRESETS
from facespace.report.content import (
    MEASURES,
    Chart,
    Curve,
    Entry,
    Report,
    Sheet,
    Table,
    bar_of,
    percent,
)
from facespace.report.tables import rates_in_words

_BEST_CELLS_SHOWN = 5
_MAX_CURVE_POINTS = 500
_ROLES = {"dev": "Validation", "test": "Test"}


@dataclass(frozen=True)
class SizeMap:
    """A sweep's rates over P, the number of principal axes, and Q, the number of components kept.

    `rates` has a row for each Q in `counts` and a column for each P in `sizes`, with NaN where
    the sweep has no cell. `best` is the best cell's (P, Q). `role` names the set that was measured.
    """

    sizes: Array
    counts: Array
    rates: Array
    best: tuple[int, int]
    measure: str
    role: str
    caption: str


def sweep_content(sweep: Sweep) -> Report:
    """The content of a sweep's report."""
    keys = list(sweep.best.settings)
    result = sweep.evaluation.results[0]
    top = []
    for cell in sweep.leaders(_BEST_CELLS_SHOWN):
        values = [*cell.settings.values(), percent(cell.rank1), percent(cell.eer)]
        top.append([Entry(str(value)) for value in values])
    caption = f"On the {_ROLES[sweep.chosen_on].lower()} set. cells.csv has every cell."
    cells = ([*cell.settings.values(), cell.rank1, cell.eer] for cell in sweep.cells)
    rerun = best_cell_command(sweep)
    return Report(
        f"A sweep of {sweep.method.name}",
        f"At the best of {len(sweep.cells):,} cells ({_in_words(sweep.best.settings)}), "
        f"{result.method} {rates_in_words(result)}.",
        sweep.evaluation,
        sweep.to_dict(),
        caution=sweep.caution if sweep.optimistic else "",
        tables=[Table("The best cells", [*keys, "Rank-1 %", "EER %"], top, caption)],
        charts=[_profile(sweep, key) for key in keys],
        sheets={"cells.csv": Sheet([*keys, "rank1", "eer"], cells)},
        notes=[
            *([] if sweep.optimistic else [sweep.caution]),
            f"To run the best cell alone: {rerun}",
        ],
    )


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


def size_map(sweep: Sweep) -> SizeMap | None:
    """The rates over P and Q, with any other keys as in the best cell; None unless both vary."""
    best = sweep.best.settings
    if not isinstance(best.get("pca"), int) or "keep" not in best:
        return None
    others = {key: value for key, value in best.items() if key not in ("pca", "keep")}
    shown = []
    for cell in sweep.cells:
        has_best_others = others.items() <= cell.settings.items()
        if has_best_others and cell.settings["pca"] != "auto":
            shown.append(cell)
    sizes, columns = np.unique([cell.settings["pca"] for cell in shown], return_inverse=True)
    counts, rows = np.unique([cell.settings["keep"] for cell in shown], return_inverse=True)
    if min(len(sizes), len(counts)) < 2:
        return None
    rates = np.full((len(counts), len(sizes)), np.nan)
    rates[rows, columns] = [getattr(cell, sweep.by) for cell in shown]
    caption = "Lighter is better; the star is the best cell"
    if others:
        caption += f", at {_in_words(others)}"
    return SizeMap(
        sizes,
        counts,
        rates,
        (best["pca"], best["keep"]),
        MEASURES[sweep.by],
        _ROLES[sweep.chosen_on],
        f"{caption}.",
    )


def _profile(sweep: Sweep, key: str) -> Chart:
    """A chart of the best rate at each value of `key`, over all values of the other keys."""
    rates = {}
    for group in grouped(sweep.cells, lambda cell: cell.settings[key]):
        best_cell = leaders(group, sweep.by, 1)[0]
        rates[group[0].settings[key]] = getattr(best_cell, sweep.by)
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
