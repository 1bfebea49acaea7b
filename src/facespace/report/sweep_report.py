"""What a sweep adds to a report: the best cells, a chart for each key, and the P-by-Q map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facespace.arrays import Array, grouped
from facespace.evaluation.sweep import Sweep, leaders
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

_LEADERS, _POINTS = 5, 500
_ROLES = {"dev": "Validation", "test": "Test"}


@dataclass(frozen=True)
class SizeMap:
    """`rates` is (counts, sizes), with NaN where there is no cell."""

    sizes: Array
    counts: Array
    rates: Array
    best: tuple[int, int]
    measure: str
    role: str
    caption: str


def sweep_report(sweep: Sweep) -> Report:
    keys, result = list(sweep.best.settings), sweep.evaluation.results[0]
    top = [
        [Entry(str(text)) for text in (*c.settings.values(), percent(c.rank1), percent(c.eer))]
        for c in sweep.leaders(_LEADERS)
    ]
    caption = f"On the {_ROLES[sweep.chosen_on].lower()} set. cells.csv has every cell."
    cells = ([*cell.settings.values(), cell.rank1, cell.eer] for cell in sweep.cells)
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
        notes=[] if sweep.optimistic else [sweep.caution],
    )


def size_map(sweep: Sweep) -> SizeMap | None:
    """The rates over P and Q, with any other keys as in the best cell; None unless both vary."""
    best = sweep.best.settings
    if not isinstance(best.get("pca"), int) or "keep" not in best:
        return None
    others = {key: value for key, value in best.items() if key not in ("pca", "keep")}
    shown = [
        (cell.settings["pca"], cell.settings["keep"], getattr(cell, sweep.by))
        for cell in sweep.cells
        if others.items() <= cell.settings.items() and cell.settings["pca"] != "auto"
    ]
    size, count, rate = zip(*shown, strict=True)
    (sizes, columns), (counts, rows) = (np.unique(v, return_inverse=True) for v in (size, count))
    if min(len(sizes), len(counts)) < 2:
        return None
    rates = np.full((len(counts), len(sizes)), np.nan)
    rates[rows, columns] = rate
    caption = f"Lighter is better; the star is the best cell{', at ' * bool(others)}"
    return SizeMap(
        sizes,
        counts,
        rates,
        (best["pca"], best["keep"]),
        MEASURES[sweep.by],
        _ROLES[sweep.chosen_on],
        f"{caption}{_in_words(others)}.",
    )


def _profile(sweep: Sweep, key: str) -> Chart:
    """The best rate at each value of `key`, over all the other keys."""
    groups = grouped(sweep.cells, lambda cell: cell.settings[key])
    rates = {g[0].settings[key]: getattr(leaders(g, sweep.by, 1)[0], sweep.by) for g in groups}
    chosen = sweep.best.settings[key]
    if all(type(value) in (int, float) for value in rates):
        names, x = [], sorted({chosen, *sorted(rates)[:: 1 + len(rates) // _POINTS]})
        y, at = [rates[value] for value in x], chosen
    else:
        names, x = [str(value) for value in rates], list(range(len(rates)))
        y, at = list(rates.values()), list(rates).index(chosen)
    bar = bar_of(sweep.evaluation.results[0], sweep.by, at)
    others = ", ".join(other for other in sweep.best.settings if other != key)
    return Chart(
        f"sweep-{key.replace('_', '-')}",
        f"{MEASURES[sweep.by]} against {key}",
        f"{f'The best over {others} at each value. ' * bool(others)}The bar is a 95% interval.",
        key,
        f"{MEASURES[sweep.by]}, %",
        [
            Curve(f"{_ROLES[sweep.chosen_on]} set", x, y),
            Curve("Best cell, test set", [at], [bar.y], [bar]),
        ],
        categories=names,
    )


def _in_words(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())
