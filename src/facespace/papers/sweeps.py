"""What both experiments do with a trial: size it up, and sweep many methods in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from facespace.evaluation.cells import Cell, Role, sweep_cells
from facespace.evaluation.grid import Values, make_grid
from facespace.evaluation.trial import Trial
from facespace.method import Method


def training_rank(trial: Trial, method: Method, most: int) -> int:
    """How many principal axes every split's training set has, up to `most`."""
    largest = method.variant(pca=most)
    spaces = (roster.space(method, trial.crops(method)) for roster in trial.rosters)
    return min(most, *(len(space.sample(largest).principal.variances) for space in spaces))


def sweep_together(
    trial: Trial, sweeps: Sequence[tuple[Method, Mapping[str, Values]]], role: Role
) -> dict[str, list[Cell]]:
    """Each method's cells, under its name. The sweeps share their features and PCA."""
    grid = [
        replace(series, varied=series.varied | {"name": method.name})
        for method, vary in sweeps
        for series in make_grid(method, vary)
    ]
    cells: dict[str, list[Cell]] = {method.name: [] for method, _ in sweeps}
    for cell in sweep_cells(trial, grid, role=role):
        settings = dict(cell.settings)
        cells[settings.pop("name")].append(replace(cell, settings=settings))
    return cells
