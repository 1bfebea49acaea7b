"""Liu and Wechsler's comparative assessment of ICA for face recognition: figures 2 to 8.

As in the paper, m is the number of principal axes that ICA starts from. The code calls it a size.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from facespace.datasets import Faces
from facespace.evaluation.cells import Cell
from facespace.evaluation.differences import compare
from facespace.evaluation.display import method_notes
from facespace.evaluation.evaluate import run_methods
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import ProtocolSource, prepare_experiment
from facespace.evaluation.results import Result
from facespace.evaluation.sweep import sweep_together
from facespace.method import PRESETS, Method
from facespace.papers.findings import CONTROL, Finding, between
from facespace.papers.reproduction import Reproduction
from facespace.report.charts import Chart, Curve, bar_of

# The paper's values of m, and the one that it found best.
_SIZES = (30, 40, 50, 70, 100, 200, 369)
_CHOSEN = 40
# Sizes from this one up are in figure 4, and smaller ones in figure 3.
_LARGE = 100
# Rank-1 rates within this of each other count as comparable.
_MARGIN = 0.03
_CURVE_POINTS = 40
_ICA = "liu-ica"
_WHITENED = "whitened-pca"
_RIVALS = {
    "eigenfaces": "Eigenfaces",
    "fisherfaces": "Fisherfaces",
    "prm-1": "PRM-1",
    "efm-1": "EFM-1",
    "liu-ica-bayes": "ICA + Bayes",
    "liu-ica-fld": "ICA + FLD",
}
_ONE_FINDING = (
    "this is also figure 6's comparison with EFM-1, since the discriminant undoes ICA's rotation"
)
_READING = (
    "Each verdict rests on the 95% interval of a paired difference in rank-1 rate, from resampling "
    "people. Methods are compared at ICA's number of features, and sizes m with all their "
    f"features; nothing is chosen on the test set. Comparable means within {100 * _MARGIN:.0f} "
    "points. The intervals are not widened for the number of claims."
)


def reproduce_liu_wechsler(
    faces: Faces | str | Path, *, protocol: ProtocolSource, **loading: Any
) -> Reproduction:
    """Run the paper's experiment, and judge its claims.

    By default two images of each person train, as in the paper, and the others test.
    """
    experiment = prepare_experiment(
        faces, [PRESETS[_ICA]], protocol=protocol or "first:2", **loading
    )
    rank = experiment.training_rank(PRESETS[_ICA], max(_SIZES))
    chosen = _CHOSEN if rank >= _CHOSEN else max(1, rank // 2)
    sizes = sorted({chosen, *(size for size in _SIZES if size <= rank)})
    methods = _methods(chosen, sizes)
    results = {result.method: result for result in run_methods(experiment, methods)}
    by_size = {size: results[_name(size, chosen)] for size in sizes}

    # Each curve is a sweep over the number of features. The first whitened axes are the same at
    # any m, so one curve at the largest m is the control for every size.
    sweeps = []
    for method in methods:
        if method.name == _WHITENED:
            counts = sorted({count for size in sizes for count in _counts(size)})
            sweeps.append((method.with_settings({"pca": sizes[-1]}), {"keep": counts}))
        else:
            counts = _counts(results[method.name].settings["keep"])
            sweeps.append((method, {"keep": counts}))
    cells = sweep_together(experiment, sweeps, "test")

    reading = _READING
    if left_out := [str(size) for size in _SIZES if size > rank]:
        reading = (
            f"Left out, with the claims about them: m = {', '.join(left_out)}. "
            f"The training images span only {rank} directions. {reading}"
        )
    notes = []
    if chosen != _CHOSEN:
        notes.append(f"m = {chosen}, half of those directions, stands in for the paper's 40.")
    # The evaluation already carries the notes of ICA at the chosen size.
    notes += method_notes(result for result in by_size.values() if result.method != _ICA)

    ica = results[_ICA]
    control = results[_WHITENED]
    rivals = [results[name] for name in _RIVALS]
    comparisons = tuple(compare(ica, other) for other in (*rivals, control))
    return Reproduction(
        "liu-wechsler",
        "Liu and Wechsler: ICA for face recognition",
        tuple(_claims(results, by_size, chosen)),
        reading,
        (_spectrum(by_size[sizes[-1]], chosen), *_figures(results, by_size, cells)),
        Evaluation((ica, *rivals), (control,), comparisons, experiment),
        tuple(notes),
    )


def _name(size: int, chosen: int) -> str:
    """The name of ICA at this size. At the chosen size it keeps the preset's name."""
    return _ICA if size == chosen else f"{_ICA}, m = {size}"


def _methods(chosen: int, sizes: Sequence[int]) -> list[Method]:
    """ICA at each size, then the rivals and the control with `chosen` features.

    A size given by `with_settings` is exact. The methods with Fisher's discriminant get theirs by
    `variant`, so that it may shrink to what they can safely invert.
    """
    methods = []
    for size in sizes:
        method = PRESETS[_ICA].variant(name=_name(size, chosen))
        methods.append(method.with_settings({"pca": size}))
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
    step = max(1, round(most / _CURVE_POINTS))
    return sorted(range(most, 0, -step))


def _claims(
    results: Mapping[str, Result], by_size: Mapping[int, Result], chosen: int
) -> Iterator[Finding]:
    """Judge the paper's claims, and then whether ICA beats its control."""
    ica = results[_ICA]
    test = partial(between, measure="rank1", margin=_MARGIN)
    for size, other in by_size.items():
        if size != chosen:
            claim = f"ICA does better at m = {chosen} than at m = {size}"
            source = "Figure 3" if size < _LARGE else "Figure 4"
            yield test(claim, source, ica, other, expected="higher")
    for name in ("eigenfaces", "fisherfaces"):
        yield test(f"ICA beats {_RIVALS[name]}", "Figure 5", ica, results[name], expected="higher")
    yield test(
        "ICA is comparable with PRM-1", "Figure 6", ica, results["prm-1"], expected="similar"
    )
    bayes = results["liu-ica-bayes"]
    fld = results["liu-ica-fld"]
    yield test("The Bayes rule does not improve ICA", "Figure 7", bayes, ica, expected="no higher")
    worse = test("Fisher's discriminant makes ICA worse", "Figure 8", fld, ica, expected="lower")
    yield replace(worse, evidence=f"{worse.evidence}; {_ONE_FINDING}")
    yield test("ICA beats whitened PCA", CONTROL, ica, results[_WHITENED], expected="higher")


def _spectrum(largest: Result, chosen: int) -> Chart:
    """The chart of the paper's figure 2, from the result with the most principal axes."""
    spectrum = largest.per_split[0].spectrum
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
    """The charts of the paper's figures 3 to 8: the rank-1 rate against the number of features."""

    def curve(name: str, label: str, reach: int, style: int | None = None) -> Curve:
        """One method's curve, up to `reach` features."""
        shown = [cell for cell in cells[name] if cell.settings["keep"] <= reach]
        bar = bar_of(results[name], "rank1", results[name].settings["keep"])
        counts = [cell.settings["keep"] for cell in shown]
        rates = [cell.rank1 for cell in shown]
        return Curve(label, counts, rates, [bar], style=style)

    def figure(number: int, title: str, rivals: Mapping[str, str]) -> Chart:
        """A chart of ICA, the control and `rivals`, which maps methods' names to labels."""
        reach = max(results[name].settings["keep"] for name in (_ICA, *rivals))
        # ICA and the control keep line styles 0 and 1 in every figure.
        curves = [curve(_ICA, f"ICA, m = {results[_ICA].settings['pca']}", reach, style=0)]
        for style, (name, label) in enumerate(rivals.items(), start=2):
            curves.append(curve(name, label, reach, style))
        curves.append(curve(_WHITENED, "Whitened PCA", reach, style=1))
        return Chart(
            f"figure-{number}",
            f"Figure {number}. {title}",
            "On the test set. Bars are 95% intervals; whitened PCA is the control.",
            "Number of features",
            "Rank-1 recognition rate, %",
            curves,
        )

    def named(*names: str) -> dict[str, str]:
        return {name: f"{_RIVALS[name]}, m = {results[name].settings['pca']}" for name in names}

    others = {size: result.method for size, result in by_size.items() if result.method != _ICA}
    small = {name: f"ICA, m = {size}" for size, name in others.items() if size < _LARGE}
    large = {name: f"ICA, m = {size}" for size, name in others.items() if size >= _LARGE}
    third = figure(3, "Small subspaces", small)
    if large:
        yield from (third, figure(4, "Large subspaces", large))
    else:
        missing = f"There is no figure 4: it takes more than {_LARGE} training images."
        yield replace(third, caption=f"{third.caption} {missing}")
    yield figure(5, "Against eigenfaces and Fisherfaces", named("eigenfaces", "fisherfaces"))
    yield figure(6, "Against PRM-1 and EFM-1", named("prm-1", "efm-1"))
    yield figure(7, "With the Bayes rule", named("liu-ica-bayes"))
    yield figure(8, "With Fisher's discriminant", named("liu-ica-fld"))
