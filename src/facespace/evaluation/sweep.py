"""Try a grid of settings on the validation set, then read the test set once."""

import heapq
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from facespace.datasets import Faces
from facespace.embedders import NetworkSource, with_network
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell, sweep_cells
from facespace.evaluation.evaluate import evaluate_experiment
from facespace.evaluation.experiment import Experiment, ProtocolSource, prepare_experiment
from facespace.evaluation.grid import Values, make_grid
from facespace.evaluation.results import Evaluation
from facespace.evaluation.split_scores import Role
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, Method, MethodSource, load_method

Criterion = Literal["eer", "rank1"]


@dataclass(frozen=True)
class Sweep:
    """The cells, the best of them, and that one's evaluation on the test set."""

    method: Method
    cells: tuple[Cell, ...] = field(repr=False)
    best: Cell
    chosen_on: Role
    by: Criterion
    evaluation: Evaluation

    @property
    def optimistic(self) -> bool:
        """Whether the best cell was chosen on the test set, for want of a validation set."""
        return self.chosen_on == "test"

    @property
    def caution(self) -> str:
        """A sentence on how the best cell was chosen."""
        if self.optimistic:
            return (
                "This protocol has no validation set, so the best cell was chosen on the test set "
                "and its rates are optimistic. The protocol lausanne has one."
            )
        return "The best cell was chosen on the validation set; the test set was read once."

    def leaders(self, count: int) -> list[Cell]:
        """The best cells, the best first."""
        return leaders(self.cells, self.by, count)

    def to_dict(self) -> dict[str, Any]:
        """What `facespace sweep --json` prints."""

        def row(cell: Cell) -> dict[str, Any]:
            return cell.settings | {"eer": cell.eer, "rank1": cell.rank1}

        return {
            "best": row(self.best),
            "chosen_on": self.chosen_on,
            "by": self.by,
            "optimistic": self.optimistic,
            "caution": self.caution,
            **self.evaluation.to_dict(),
            "cells": [row(cell) for cell in self.cells],
        }


def sweep(
    faces: Faces | str | Path,
    method: MethodSource = DEFAULT_METHOD,
    *,
    vary: Mapping[str, Values],
    protocol: ProtocolSource = None,
    settings: Mapping[str, Any] | None = None,
    by: Criterion = "eer",
    checkpoint: str | os.PathLike[str] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
    seed: int = 0,
) -> Sweep:
    """Evaluate a method at every combination of some keys' values, and test the best.

    Parameters
    ----------
    faces
        Labelled faces, or the path of a folder or a manifest.
    method
        A preset's name, a TOML file or a `Method`.
    vary
        For each key, a list of values, or text: "10:100", "10:100:5" or "a,b". For `keep`, "all"
        tries every number of components. Cells whose Q exceeds their P are left out.
    protocol
        How to split the faces, as in `evaluate`. The best cell is chosen on the validation set.
    settings
        Keys to change in every cell.
    by
        What makes a cell the best: the least "eer" or the highest "rank1".
    checkpoint
        A file for finished cells, from which an interrupted sweep resumes.
    align, detector
        How faces are found, as in `evaluate`.
    network
        A copy of the network's file, for a method that has one. By default FACESPACE_NETWORK, or
        else SFace from the hub.
    seed
        Draws the splits and the intervals.

    Examples
    --------
    >>> grid = facespace.sweep(facespace.load_sample(), "eigenfaces", vary={"pca": "20:40:10"})
    >>> [cell.settings["pca"] for cell in grid.cells]
    [20, 30, 40]
    """
    base = load_method(method, settings)
    methods = [series.method for series in make_grid(base, vary)]
    for cell in {cell.up_to("crop"): cell for cell in methods}.values():
        with_network(cell, network)
    experiment = prepare_experiment(
        faces, methods, protocol=protocol, align=align, detector=detector, seed=seed
    )
    return sweep_experiment(
        experiment, base, vary, by=by, checkpoint=Path(checkpoint) if checkpoint else None
    )


def sweep_experiment(
    experiment: Experiment,
    method: Method,
    vary: Mapping[str, Values],
    *,
    by: Criterion = "eer",
    checkpoint: Path | None = None,
) -> Sweep:
    """The same on data that are already prepared. Of equal cells, the first is the best."""
    if by not in ("eer", "rank1"):
        raise RequestError(f"The best cell is chosen by eer or rank1, not {by!r}.")
    role: Role = "dev" if experiment.has_validation_set else "test"
    by_series = sweep_cells(experiment, make_grid(method, vary), role=role, checkpoint=checkpoint)
    cells = [cell for of_series in by_series for cell in of_series]
    if not cells:
        raise RequestError("Every value of keep is more than the components there are.")
    best = leaders(cells, by, 1)[0]
    evaluation = evaluate_experiment(experiment, [method.with_settings(best.settings)])
    return Sweep(method, tuple(cells), best, role, by, evaluation)


def sweep_together(
    experiment: Experiment, sweeps: Sequence[tuple[Method, Mapping[str, Values]]], role: Role
) -> dict[str, list[Cell]]:
    """The cells of several methods, under their names. They share their features and PCA."""
    grid = [series for method, vary in sweeps for series in make_grid(method, vary)]
    cells: dict[str, list[Cell]] = {method.name: [] for method, _ in sweeps}
    for series, of_series in zip(grid, sweep_cells(experiment, grid, role=role), strict=True):
        cells[series.method.name] += of_series
    return cells


def leaders(cells: Iterable[Cell], by: Criterion, count: int) -> list[Cell]:
    """The `count` best cells. The other measure settles ties."""
    if by == "eer":
        return heapq.nsmallest(count, cells, key=lambda cell: (cell.eer, -cell.rank1))
    return heapq.nsmallest(count, cells, key=lambda cell: (-cell.rank1, cell.eer))
