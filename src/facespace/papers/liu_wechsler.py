"""Liu and Wechsler's comparative assessment of ICA for face recognition: figures 2 to 8."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from facespace.datasets import Faces
from facespace.evaluation.cells import Cell
from facespace.evaluation.evaluate import run_methods
from facespace.evaluation.experiment import ProtocolSource, prepare_experiment
from facespace.evaluation.results import Evaluation, Result, compare
from facespace.evaluation.sweep import sweep_together
from facespace.method import PRESETS, Method
from facespace.papers.findings import CONTROL, Finding, between
from facespace.papers.reproduction import Reproduction
from facespace.report.content import Chart, Curve, bar_of

_SIZES = (30, 40, 50, 70, 100, 200, 369)
_CHOSEN, _LARGE = 40, 100
_MARGIN = 0.03
_POINTS = 40
_ICA, _WHITENED = "liu-ica", "whitened-pca"
_RIVALS = {
    "eigenfaces": "Eigenfaces",
    "fisherfaces": "Fisherfaces",
    "prm-1": "PRM-1",
    "efm-1": "EFM-1",
    "liu-ica-bayes": "ICA + Bayes",
    "liu-ica-fld": "ICA + FLD",
}
_READING = (
    "Each verdict rests on the 95% interval of a paired difference in rank-1 rate, from resampling "
    "people. Methods are compared at ICA's number of features, and sizes m with all their "
    f"features; nothing is chosen on the test set. Comparable means within {100 * _MARGIN:.0f} "
    "points. The intervals are not widened for the number of claims."
)


def reproduce_liu_wechsler(
    faces: Faces | str | Path, *, protocol: ProtocolSource, **loading: Any
) -> Reproduction:
    """By default two images of each person train, as in the paper, and the others test."""
    experiment = prepare_experiment(
        faces, [PRESETS[_ICA]], protocol=protocol or "first:2", **loading
    )
    rank = experiment.training_rank(PRESETS[_ICA], max(_SIZES))
    chosen = _CHOSEN if rank >= _CHOSEN else max(1, rank // 2)
    sizes = sorted({chosen, *(size for size in _SIZES if size <= rank)})
    methods = _methods(chosen, sizes)
    results = {result.method: result for result in run_methods(experiment, methods)}
    by_size = {size: results[_name(size, chosen)] for size in sizes}
    # The first Q whitened axes are the same at any m, so one curve is the control for every size.
    swept = [m.with_settings({"pca": sizes[-1]}) if m.name == _WHITENED else m for m in methods]
    counts = {m.name: _counts(results[m.name].settings["keep"]) for m in methods}
    counts[_WHITENED] = sorted({count for size in sizes for count in _counts(size)})
    cells = sweep_together(experiment, [(m, {"keep": counts[m.name]}) for m in swept], "test")

    notes = []
    if left_out := [str(size) for size in _SIZES if size > rank]:
        notes.append(
            f"Left out, with the claims about them: m = {', '.join(left_out)}. "
            f"The training images span only {rank} directions."
        )
    if chosen != _CHOSEN:
        notes.append(f"m = {chosen}, half of those directions, stands in for the paper's 40.")
    notes += [f"{r.method}: {n}" for r in by_size.values() if r.method != _ICA for n in r.notes]
    ica, control, rivals = results[_ICA], results[_WHITENED], [results[name] for name in _RIVALS]
    comparisons = tuple(compare(ica, other) for other in (*rivals, control))
    return Reproduction(
        "liu-wechsler",
        "Liu and Wechsler: ICA for face recognition",
        tuple(_claims(results, by_size, chosen)),
        _READING,
        (_spectrum(by_size[sizes[-1]], chosen), *_figures(results, by_size, cells)),
        Evaluation((ica, *rivals), (control,), comparisons, experiment),
        tuple(notes),
    )


def _name(size: int, chosen: int) -> str:
    return _ICA if size == chosen else f"{_ICA}, m = {size}"


def _methods(chosen: int, sizes: Sequence[int]) -> list[Method]:
    """ICA at exactly each size. The rivals' sizes may shrink to what they can safely invert."""
    methods = [
        PRESETS[_ICA].variant(name=_name(m, chosen)).with_settings({"pca": m}) for m in sizes
    ]
    for name in (*_RIVALS, _WHITENED):
        method = PRESETS[name].variant(keep=chosen)
        if method.discriminant != "fld":
            method = method.with_settings({"pca": chosen})
        elif name != "fisherfaces":
            method = method.variant(pca=chosen)
        methods.append(method)
    return methods


def _counts(most: int) -> list[int]:
    """Numbers of features for a curve: evenly spaced, and ending at `most`."""
    return sorted(range(most, 0, -max(1, round(most / _POINTS))))


def _claims(
    results: Mapping[str, Result], by_size: Mapping[int, Result], chosen: int
) -> Iterator[Finding]:
    ica, test = results[_ICA], partial(between, measure="rank1", margin=_MARGIN)
    for size, other in by_size.items():
        if size != chosen:
            claim = f"ICA does better at m = {chosen} than at m = {size}"
            yield test(claim, f"Figure {3 if size < _LARGE else 4}", ica, other, expected="higher")
    for name in ("eigenfaces", "fisherfaces"):
        yield test(f"ICA beats {_RIVALS[name]}", "Figure 5", ica, results[name], expected="higher")
    for name in ("prm-1", "efm-1"):
        claim = f"ICA is comparable with {_RIVALS[name]}"
        yield test(claim, "Figure 6", ica, results[name], expected="similar")
    bayes, fld = results["liu-ica-bayes"], results["liu-ica-fld"]
    yield test("The Bayes rule does not improve ICA", "Figure 7", bayes, ica, expected="no higher")
    yield test("Fisher's discriminant makes ICA worse", "Figure 8", fld, ica, expected="lower")
    yield test("ICA beats whitened PCA", CONTROL, ica, results[_WHITENED], expected="higher")


def _spectrum(largest: Result, chosen: int) -> Chart:
    spectrum = largest.outcomes[0].spectrum
    assert spectrum is not None
    shares = spectrum[: 5 * _CHOSEN].tolist()
    return Chart(
        "figure-2",
        "Figure 2. The eigenvalues",
        f"The first {chosen} hold {sum(shares[:chosen]):.0%} of the training set's variance.",
        "Index of the eigenvalue",
        "Share of the variance, %",
        [Curve("Training set", [*range(1, len(shares) + 1)], shares)],
    )


def _figures(
    results: Mapping[str, Result], by_size: Mapping[int, Result], cells: Mapping[str, list[Cell]]
) -> Iterator[Chart]:
    def curve(name: str, label: str, reach: int, style: int | None = None) -> Curve:
        shown = [cell for cell in cells[name] if cell.settings["keep"] <= reach]
        bar = bar_of(results[name], "rank1", results[name].settings["keep"])
        counts, rates = [c.settings["keep"] for c in shown], [c.rank1 for c in shown]
        return Curve(label, counts, rates, [bar], style=style)

    def figure(number: int, title: str, rivals: Mapping[str, str]) -> Chart:
        reach = max(results[name].settings["keep"] for name in (_ICA, *rivals))
        curves = [curve(_ICA, f"ICA, m = {results[_ICA].settings['pca']}", reach, 0)]
        curves += [curve(n, text, reach, 2 + i) for i, (n, text) in enumerate(rivals.items())]
        return Chart(
            f"figure-{number}",
            f"Figure {number}. {title}",
            "On the test set. Bars are 95% intervals; whitened PCA is the control.",
            "Number of features",
            "Rank-1 recognition rate, %",
            [*curves, curve(_WHITENED, "Whitened PCA", reach, 1)],
        )

    def named(*names: str) -> dict[str, str]:
        return {name: f"{_RIVALS[name]}, m = {results[name].settings['pca']}" for name in names}

    others = {size: result.method for size, result in by_size.items() if result.method != _ICA}
    yield figure(
        3, "Small subspaces", {n: f"ICA, m = {m}" for m, n in others.items() if m < _LARGE}
    )
    if large := {name: f"ICA, m = {m}" for m, name in others.items() if m >= _LARGE}:
        yield figure(4, "Large subspaces", large)
    yield figure(5, "Against eigenfaces and Fisherfaces", named("eigenfaces", "fisherfaces"))
    yield figure(6, "Against PRM-1 and EFM-1", named("prm-1", "efm-1"))
    yield figure(7, "With the Bayes rule", named("liu-ica-bayes"))
    yield figure(8, "With Fisher's discriminant", named("liu-ica-fld"))
