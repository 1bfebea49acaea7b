"""Havran and others' ICA for face authentication: figures 1 and 2, and table 1.

As in the paper, P is the number of principal axes, and Q the number of components kept of them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces, load_protocol
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell
from facespace.evaluation.differences import compare
from facespace.evaluation.display import (
    MEASURES,
    Table,
    TableCell,
    method_notes,
    percent,
    rate_cell,
)
from facespace.evaluation.evaluate import run_methods
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import Experiment, ProtocolSource, prepare_experiment
from facespace.evaluation.grid import Values
from facespace.evaluation.results import Result
from facespace.evaluation.sweep import best_at_each, leaders, sweep_together
from facespace.method import PRESETS, Method
from facespace.metrics import interval, resample
from facespace.papers.findings import CONTROL, Finding, between, lower_across
from facespace.papers.pair_network import run_with_network
from facespace.papers.reproduction import Reproduction
from facespace.report.charts import Bar, Chart, Curve

# The sweep tries every P in this range.
_SMALLEST = 10
_LARGEST = 100
# Restarts and the test set are measured only at this many evenly spaced values of P, the "marks".
_MARKS = 10
# FastICA is run from this many random starts, the first one included.
_RESTARTS = 8
# An error rate that is higher by no more than this counts as "no cost".
_MARGIN = 0.01
_DISTANCES = {"euclidean": "Euclidean", "angle": "angle"}
_HAVRAN = PRESETS["havran-ica"].variant(keep="all")
_FAMILIES = {
    "ICA": _HAVRAN,
    "PCA": _HAVRAN.variant(ica="none", rank="variance"),
    "Whitened PCA": _HAVRAN.variant(ica="none", rank="variance", whiten=True),
    "Whitened PCA + selection": _HAVRAN.variant(ica="none", whiten=True),
}
# The families that are controls, and the words for them in a claim.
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
_ICA = "ICA, Euclidean"
_PCA = "PCA, Euclidean"
_STARTS = (_ICA, *(f"Restart {number}" for number in range(1, _RESTARTS)))
_NETWORK = "ICA, neural network"
_OPTIMISTIC = (
    "This protocol has no validation set, so P and Q were chosen on the test set. The rates are "
    "optimistic, the more so for methods that choose Q as well. The protocol lausanne has one."
)


def reproduce_havran(
    faces: Faces | str | Path, *, protocol: ProtocolSource, seed: int, **loading: Any
) -> Reproduction:
    """Run the paper's experiment, and judge its claims.

    Every choice is made on the validation set, and then the test set is read in one pass.
    """
    protocol = protocol or _nearest_protocol(faces, seed)
    experiment = prepare_experiment(faces, [_HAVRAN], protocol=protocol, seed=seed, **loading)
    validated = experiment.has_validation_set
    rank = experiment.training_rank(_HAVRAN, _LARGEST)
    smallest = _SMALLEST if rank >= 2 * _SMALLEST else min(2, rank)
    sizes = range(smallest, rank + 1)
    evenly_spaced = np.linspace(sizes[0], sizes[-1], _MARKS).tolist()
    marks = sorted({round(size) for size in evenly_spaced})

    # Sweep P and Q, and keep the cell with the best Q for each method and each P.
    methods = _methods(seed)
    restarts = [
        methods[_ICA].variant(name=name, seed=seed + number)
        for number, name in enumerate(_STARTS[1:], 1)
    ]
    sweeps = [(method, _grid(method, sizes)) for method in methods.values()]
    sweeps += [(method, _grid(method, marks)) for method in restarts]
    cells = sweep_together(experiment, sweeps, "dev" if validated else "test")
    best = {name: best_at_each(found, "pca") for name, found in cells.items()}

    starts = [methods[_ICA], *restarts]
    errors = np.array([[best[method.name][size].eer for size in marks] for method in starts])

    # Test each method at its best P and Q, and those of figures 1 and 2 at every mark as well.
    winners = {name: leaders(best[name].values(), "eer", 1)[0] for name in methods}
    tested = [methods[name].with_settings(cell.settings) for name, cell in winners.items()]
    at_marks = {method.name: method for method in (*starts, methods[_PCA])}
    for (name, method), size in product(at_marks.items(), marks):
        sized = method.with_settings(best[name][size].settings)
        tested.append(sized.variant(name=f"{name}, P = {size}"))
    results = {result.method: result for result in run_methods(experiment, tested)}
    by_angle = winners["ICA, angle"]
    networked = methods["ICA, angle"].with_settings(by_angle.settings).variant(name=_NETWORK)
    network = results[_NETWORK] = run_with_network(experiment, networked)
    chosen_eer = network.eer if network.dev_eer is None else network.dev_eer
    winners[_NETWORK] = replace(by_angle, eer=chosen_eer)

    families = {name: [results[f"{name}, P = {size}"] for size in marks] for name in at_marks}
    notes = method_notes(result for family in families.values() for result in family)
    if rank < _LARGEST:
        notes.append(f"P stops at {rank}, since the training images span no more directions.")
    measure = network.error_measure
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
        table=_table(winners, results),
    )


def _nearest_protocol(faces: Faces | str | Path, seed: int) -> ProtocolSource:
    """The paper's Lausanne protocol, or the usual default where the data are too few for it."""
    try:
        return load_protocol(faces, "lausanne", seed=seed)
    except RequestError:
        return None


def _methods(seed: int) -> dict[str, Method]:
    """Each family with each distance, under names such as "ICA, angle"."""
    methods = {}
    for metric, distance in _DISTANCES.items():
        for family, base in _FAMILIES.items():
            name = f"{family}, {distance}"
            methods[name] = base.variant(name=name, metric=metric, seed=seed)
    return methods


def _grid(method: Method, sizes: Sequence[int]) -> dict[str, Values]:
    """What to sweep: these values of P and, if the method selects components, every Q."""
    return {"pca": sizes, "keep": "all"} if method.rank == "separability" else {"pca": sizes}


def _evaluation(experiment: Experiment, results: Mapping[str, Result]) -> Evaluation:
    """The evaluation of each method at its best sizes, with ICA compared against the others."""

    def named(*families: str) -> tuple[Result, ...]:
        pairs = product(_DISTANCES.values(), families)
        return tuple(results[f"{family}, {distance}"] for distance, family in pairs)

    comparisons = tuple(
        compare(results[f"ICA, {distance}"], results[f"{other}, {distance}"])
        for distance in _DISTANCES.values()
        for other in ("PCA", *_CONTROLS)
    )
    comparisons += (compare(results[_NETWORK], results["ICA, angle"]),)
    ours = (*named("ICA", "PCA"), results[_NETWORK])
    return Evaluation(ours, named(*_CONTROLS), comparisons, experiment)


def _claims(
    results: Mapping[str, Result], families: Mapping[str, Sequence[Result]], measure: str
) -> Iterator[Finding]:
    """Judge the paper's claims, and then whether ICA beats each control.

    `families` holds the results at every mark, for PCA and for each start of ICA.
    """

    def beats(claim: str, source: str, first: str, second: str) -> Finding:
        pair = results[first], results[second]
        return between(claim, source, *pair, measure=measure, expected="lower")

    def across(claim: str, source: str, names: Sequence[str], statistic: Any) -> Finding:
        pair = [families[name] for name in names], [families[_PCA]]
        return lower_across(claim, source, *pair, measure=measure, statistic=statistic)

    yield across("ICA beats PCA over a wide range of P", "Figure 1", [_ICA], "mean")
    yield across("ICA is less sensitive to P than PCA", "Figure 1", [_ICA], "standard deviation")
    yield across("ICA's mean error plus one deviation beats PCA", "Figure 2", _STARTS, "mean")
    for distance in _DISTANCES.values():
        claim = f"ICA beats PCA ({distance})"
        yield beats(claim, "Table 1", f"ICA, {distance}", f"PCA, {distance}")
    for family in ("ICA", "PCA"):
        claim = f"The angle beats the Euclidean distance ({family})"
        yield beats(claim, "Table 1", f"{family}, angle", f"{family}, Euclidean")
    for distance in _DISTANCES.values():
        yield _fewer_features(
            results[f"ICA, {distance}"], results[f"PCA, {distance}"], distance, measure
        )
    for (family, words), distance in product(_CONTROLS.items(), _DISTANCES.values()):
        ica = f"ICA, {distance}"
        control = f"{family}, {distance}"
        found = beats(f"ICA beats {words} ({distance})", CONTROL, ica, control)
        # With Q = P, ICA only rotates whitened PCA. No amount of data could part the two.
        sizes = {results[name].settings[key] for name in (ica, control) for key in ("pca", "keep")}
        if len(sizes) == 1:
            evidence = f"{found.evidence}; both chose Q = P, so their scores are the same"
            found = replace(found, verdict="does not hold", evidence=evidence)
        yield found


def _fewer_features(ica: Result, pca: Result, distance: str, measure: str) -> Finding:
    """Judge the claim that ICA needs fewer features than PCA, at no cost in accuracy.

    The sizes are taken as they were chosen; only the cost in accuracy is resampled.
    """
    claim = f"ICA needs fewer features than PCA, at no cost ({distance})"
    found = between(
        claim, "Table 1", ica, pca, measure=measure, expected="no higher", margin=_MARGIN
    )
    ica_features = ica.settings["keep"]
    pca_features = pca.settings["keep"]
    return replace(
        found,
        verdict=found.verdict if ica_features < pca_features else "does not hold",
        evidence=f"{ica_features} features against {pca_features}; {found.evidence}",
    )


def _figures(
    experiment: Experiment,
    best: Mapping[str, Mapping[int, Cell]],
    families: Mapping[str, Sequence[Result]],
    restarts: Array,
) -> Iterator[Chart]:
    """The charts of the paper's figures 1 and 2.

    `restarts` holds EERs, with a row for each random start and a column for each mark.
    """

    def bar(name: str, result: Result) -> Bar:
        claims = [scored.dev or scored.test for scored in result.per_split]
        size = result.settings["pca"]
        draws = resample(claims, seed=experiment.seed)["eer"]
        return Bar(size, best[name][size].eer, *interval(draws))

    curves = []
    # Whitened PCA takes line style 1, as it does in the other paper's figures.
    for family, style in zip(_FAMILIES, (0, 2, 1, 3), strict=True):
        name = f"{family}, Euclidean"
        every_third_mark = families.get(name, ())[::3]
        bars = [bar(name, result) for result in every_third_mark]
        errors = [cell.eer for cell in best[name].values()]
        curves.append(Curve(family, list(best[name]), errors, bars, style=style))
    role = "Validation" if experiment.has_validation_set else "Test"
    axes = "P, principal axes", f"{role} EER, %"
    yield Chart(
        "figure-1",
        "Figure 1. The error against P",
        "Euclidean distance, with the best Q at each P where components are selected. Bars are "
        "95% intervals; they do not allow for that choice, which flatters ICA and its control.",
        *axes,
        curves,
    )
    marks = [result.settings["pca"] for result in families[_ICA]]
    mean = restarts.mean(axis=0).tolist()
    spread = restarts.std(axis=0, ddof=1).tolist()
    others = []
    for curve in curves[1:]:
        errors = [curve.y[curve.x.index(size)] for size in marks]
        others.append(replace(curve, x=marks, y=errors, bars=()))
    yield Chart(
        "figure-2",
        "Figure 2. The spread over restarts",
        f"The band is one standard deviation around the mean of {len(restarts)} random starts of "
        "FastICA, each with its own best Q.",
        *axes,
        [Curve("ICA, mean of restarts", marks, mean, spread=spread, style=0), *others],
    )


def _table(winners: Mapping[str, Cell], results: Mapping[str, Result]) -> Table:
    """Table 1: each method's best cell and its HTER, and then the paper's where it has them."""

    def shown(value: float | None) -> str:
        return str(value) if isinstance(value, int) else percent(value)

    keys = ["pca", "keep", "chosen_eer", "hter"]
    columns = ["method", *keys, *(f"paper_{key}" for key in keys)]
    rows: list[list[TableCell | str]] = []
    records = []
    for name, cell in winners.items():
        result = results[name]
        chosen = cell.settings["pca"], cell.settings.get("keep"), cell.eer
        published = _PUBLISHED.get(name, (None,) * len(keys))
        hter = rate_cell(result.hter, result.intervals.get("hter"))
        rows.append([name, *map(shown, chosen), hter, *map(shown, published)])
        records.append(dict(zip(columns, (name, *chosen, result.hter, *published), strict=True)))
    header = ["P", "Q", "EER %", "HTER %"]
    return Table(
        "Table 1, beside the paper's",
        ["Method", *header, *(f"Paper's {title}" for title in header)],
        rows,
        "The EER is of the set that chose P and Q; the HTER is of the test set at that threshold. "
        "The neural network is the paper's proposed next step, on the angle's components. "
        "The paper's values are of other faces, XM2VTS, and carry about ±1.1 points each.",
        name="table",
        records=records,
    )
