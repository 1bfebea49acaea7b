"""Havran and others' ICA for face authentication: figures 1 and 2, and table 1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array, grouped
from facespace.datasets import Faces, load_protocol
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell
from facespace.evaluation.evaluate import run_methods
from facespace.evaluation.experiment import Experiment, ProtocolSource, prepare_experiment
from facespace.evaluation.grid import Values
from facespace.evaluation.results import Evaluation, Result, compare
from facespace.evaluation.sweep import leaders, sweep_together
from facespace.method import PRESETS, Method
from facespace.metrics import interval, resample
from facespace.papers.findings import CONTROL, Finding, between, lower_across
from facespace.papers.reproduction import Reproduction
from facespace.report.content import MEASURES, Bar, Chart, Curve, Entry, Table, percent, rate_entry

_SMALLEST, _LARGEST, _MARKS, _RESTARTS = 10, 100, 10, 8
_MARGIN = 0.01
_DISTANCES = {"euclidean": "Euclidean", "angle": "angle"}
_HAVRAN = PRESETS["havran-ica"].variant(keep="all")
_FAMILIES = {
    "ICA": _HAVRAN,
    "PCA": _HAVRAN.variant(ica="none", rank="variance"),
    "Whitened PCA": _HAVRAN.variant(ica="none", rank="variance", whiten=True),
    "Whitened PCA + selection": _HAVRAN.variant(ica="none", whiten=True),
}
_CONTROLS = {
    "Whitened PCA": "whitened PCA",
    "Whitened PCA + selection": "whitened PCA with the same selection",
}
# The paper's table 1, on XM2VTS: P, Q, the EER at which they were chosen, and the held-out HTER.
_PUBLISHED = {
    "PCA, Euclidean": (46, None, 0.082, 0.0806),
    "ICA, Euclidean": (23, 18, 0.07, 0.0734),
    "PCA, angle": (100, None, 0.0644, 0.0544),
    "ICA, angle": (81, 71, 0.0562, 0.0521),
}
_ICA, _PCA, _WORST = "ICA, Euclidean", "PCA, Euclidean", "The worst restart"
_OPTIMISTIC = (
    "This protocol has no validation set, so P and Q were chosen on the test set. The rates are "
    "optimistic, the more so for methods that choose Q as well. The protocol lausanne has one."
)


def reproduce_havran(
    faces: Faces | str | Path, *, protocol: ProtocolSource, seed: int, **loading: Any
) -> Reproduction:
    """Every choice is made on the validation set, and then the test set is read in one pass."""
    protocol = protocol or _nearest_protocol(faces, seed)
    experiment = prepare_experiment(faces, [_HAVRAN], protocol=protocol, seed=seed, **loading)
    validated = experiment.has_validation_set
    rank = experiment.training_rank(_HAVRAN, _LARGEST)
    sizes = range(_SMALLEST if rank >= 2 * _SMALLEST else min(2, rank), rank + 1)
    marks = sorted({round(size) for size in np.linspace(sizes[0], sizes[-1], _MARKS).tolist()})
    methods = {
        f"{family}, {distance}": base.variant(name=f"{family}, {distance}", metric=key, seed=seed)
        for (key, distance), (family, base) in product(_DISTANCES.items(), _FAMILIES.items())
    }
    restarts = [
        methods[_ICA].variant(name=f"Restart {n}", seed=seed + n) for n in range(1, _RESTARTS)
    ]
    sweeps = [(method, _grid(method, sizes)) for method in methods.values()]
    sweeps += [(method, _grid(method, marks)) for method in restarts]
    cells = sweep_together(experiment, sweeps, "dev" if validated else "test")
    # For each method and each P, the cell with the best Q.
    best = {name: _best_by_size(found) for name, found in cells.items()}
    starts = [methods[_ICA], *restarts]
    errors = np.array([[best[method.name][size].eer for size in marks] for method in starts])
    along = {_ICA: methods[_ICA], _PCA: methods[_PCA], _WORST: starts[errors.mean(axis=1).argmax()]}

    winners = {name: leaders(best[name].values(), "eer", 1)[0] for name in methods}
    tested = [methods[name].with_settings(cell.settings) for name, cell in winners.items()]
    tested += [
        method.with_settings(best[method.name][size].settings).variant(name=f"{name}, P = {size}")
        for name, method in along.items()
        for size in marks
    ]
    results = {result.method: result for result in run_methods(experiment, tested)}
    families = {name: [results[f"{name}, P = {size}"] for size in marks] for name in along}

    measure = "hter" if validated else "eer"
    notes = [
        f"{r.method}: {note}" for found in families.values() for r in found for note in r.notes
    ]
    if rank < _LARGEST:
        notes.append(f"P stops at {rank}, since the training images span no more directions.")
    rows = [_row(results[name], cell) for name, cell in winners.items()]
    return Reproduction(
        "havran",
        "Havran and others: ICA for face authentication",
        tuple(_claims(results, families, measure)),
        f"Each verdict rests on the 95% interval of a paired difference in the test set's "
        f"{MEASURES[measure]}, from resampling people. Claims about figures 1 and 2 take the "
        f"Euclidean distance. At no cost means within {100 * _MARGIN:.0f} point. The intervals are "
        "not widened for the number of claims.",
        tuple(_figures(experiment, best, families, errors)),
        _evaluation(experiment, results),
        tuple(notes),
        caution="" if validated else _OPTIMISTIC,
        table=_table(rows, results, measure),
        rows=tuple(rows),
    )


def _nearest_protocol(faces: Faces | str | Path, seed: int) -> ProtocolSource:
    """The paper's Lausanne protocol, or the usual default where the data are too few for it."""
    try:
        return load_protocol(faces, "lausanne", seed=seed)
    except RequestError:
        return None


def _grid(method: Method, sizes: Sequence[int]) -> dict[str, Values]:
    return {"pca": sizes, "keep": "all"} if method.rank == "separability" else {"pca": sizes}


def _best_by_size(cells: Sequence[Cell]) -> dict[int, Cell]:
    groups = grouped(cells, lambda cell: cell.settings["pca"])
    return {group[0].settings["pca"]: leaders(group, "eer", 1)[0] for group in groups}


def _evaluation(experiment: Experiment, results: Mapping[str, Result]) -> Evaluation:
    def named(*families: str) -> tuple[Result, ...]:
        return tuple(results[f"{f}, {d}"] for d in _DISTANCES.values() for f in families)

    comparisons = tuple(
        compare(results[f"ICA, {distance}"], results[f"{other}, {distance}"])
        for distance in _DISTANCES.values()
        for other in ("PCA", *_CONTROLS)
    )
    return Evaluation(named("ICA", "PCA"), named(*_CONTROLS), comparisons, experiment)


def _claims(
    results: Mapping[str, Result], families: Mapping[str, Sequence[Result]], measure: str
) -> Iterator[Finding]:
    def beats(claim: str, source: str, first: str, second: str) -> Finding:
        pair = results[first], results[second]
        return between(claim, source, *pair, measure=measure, expected="lower")

    def across(claim: str, source: str, name: str, statistic: Any) -> Finding:
        pair = families[name], families[_PCA]
        return lower_across(claim, source, *pair, measure=measure, statistic=statistic)

    yield across("ICA beats PCA over a wide range of P", "Figure 1", _ICA, "mean")
    yield across("ICA is less sensitive to P than PCA", "Figure 1", _ICA, "standard deviation")
    yield across("Even ICA's worst restart beats PCA", "Figure 2", _WORST, "mean")
    for d in _DISTANCES.values():
        yield beats(f"ICA beats PCA ({d})", "Table 1", f"ICA, {d}", f"PCA, {d}")
    for f in ("ICA", "PCA"):
        claim = f"The angle beats the Euclidean distance ({f})"
        yield beats(claim, "Table 1", f"{f}, angle", f"{f}, Euclidean")
    for d in _DISTANCES.values():
        yield _smaller(results[f"ICA, {d}"], results[f"PCA, {d}"], d, measure)
    for (control, words), d in product(_CONTROLS.items(), _DISTANCES.values()):
        claim, pair = f"ICA beats {words} ({d})", (f"ICA, {d}", f"{control}, {d}")
        found = beats(claim, CONTROL, *pair)
        # With Q = P, ICA only rotates whitened PCA. No amount of data could part the two.
        if len({results[name].settings[key] for name in pair for key in ("pca", "keep")}) == 1:
            evidence = f"{found.evidence}; both chose Q = P, so their scores are the same"
            found = replace(found, verdict="does not hold", evidence=evidence)
        yield found


def _smaller(ica: Result, pca: Result, distance: str, measure: str) -> Finding:
    """The sizes are taken as they were chosen; only the cost in accuracy is resampled."""
    claim = f"ICA needs fewer features than PCA, at no cost ({distance})"
    found = between(
        claim, "Table 1", ica, pca, measure=measure, expected="no higher", margin=_MARGIN
    )
    ours, theirs = ica.settings["keep"], pca.settings["keep"]
    return replace(
        found,
        verdict=found.verdict if ours < theirs else "does not hold",
        evidence=f"{ours} features against {theirs}; {found.evidence}",
    )


def _figures(
    experiment: Experiment,
    best: Mapping[str, Mapping[int, Cell]],
    families: Mapping[str, Sequence[Result]],
    restarts: Array,
) -> Iterator[Chart]:
    """`restarts` is (restarts, marks): the EER of each at the sizes that `families` has."""

    def bar(name: str, result: Result) -> Bar:
        claims = [outcome.dev or outcome.test for outcome in result.outcomes]
        size = result.settings["pca"]
        return Bar(
            size, best[name][size].eer, *interval(resample(claims, seed=experiment.seed)["eer"])
        )

    curves = []
    for family, style in zip(_FAMILIES, (0, 2, 1, 3), strict=True):
        name = f"{family}, Euclidean"
        bars = [bar(name, result) for result in families.get(name, ())[::3]]
        errors = [cell.eer for cell in best[name].values()]
        curves.append(Curve(family, list(best[name]), errors, bars, style=style))
    axes = (
        "P, principal axes",
        f"{'Validation' if experiment.has_validation_set else 'Test'} EER, %",
    )
    yield Chart(
        "figure-1",
        "Figure 1. The error against P",
        "Euclidean distance, with the best Q at each P where components are selected. Bars are "
        "95% intervals; they do not allow for that choice, which flatters ICA and its control.",
        *axes,
        curves,
    )
    marks = [result.settings["pca"] for result in families[_ICA]]
    mean, spread = restarts.mean(axis=0).tolist(), restarts.std(axis=0, ddof=1).tolist()
    others = [
        replace(c, x=marks, y=[c.y[c.x.index(size)] for size in marks], bars=()) for c in curves[1:]
    ]
    yield Chart(
        "figure-2",
        "Figure 2. The spread over restarts",
        f"The band is one standard deviation around the mean of {len(restarts)} random starts of "
        "FastICA, each with its own best Q.",
        *axes,
        [Curve("ICA, mean of restarts", marks, mean, spread=spread, style=0), *others],
    )


def _row(result: Result, cell: Cell) -> dict[str, Any]:
    keys = "pca", "keep", "chosen_eer", "hter"
    ours = cell.settings["pca"], cell.settings.get("keep"), cell.eer, result.hter
    theirs = _PUBLISHED.get(result.method, (None,) * len(keys))
    return {
        "method": result.method,
        **dict(zip(keys, ours, strict=True)),
        **{f"paper_{key}": value for key, value in zip(keys, theirs, strict=True)},
    }


def _table(rows: Sequence[dict[str, Any]], results: Mapping[str, Result], measure: str) -> Table:
    def entry(value: float | None) -> Entry:
        if value is None:
            return Entry("–")
        return Entry(str(value) if isinstance(value, int) else percent(value))

    def entries(row: dict[str, Any]) -> list[Entry]:
        name, *numbers = row.values()
        shown = [Entry(name), *map(entry, numbers)]
        if measure == "hter":
            shown[4] = rate_entry(results[name], measure)
        return shown

    header = ["P", "Q", "EER %", "HTER %"]
    return Table(
        "Table 1, beside the paper's",
        ["Method", *header, *(f"Paper's {title}" for title in header)],
        [entries(row) for row in rows],
        "The EER is of the set that chose P and Q; the HTER is of the test set at that threshold. "
        "The paper's values are of other faces, XM2VTS, and carry about ±1.1 points each.",
    )
