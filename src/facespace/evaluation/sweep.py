"""Try a grid of settings on the validation set, then read the test set once."""

import heapq
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from facespace.arrays import grouped
from facespace.datasets import Faces
from facespace.embedders import NetworkSource, with_network
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell, sweep_cells
from facespace.evaluation.evaluate import evaluate_experiment
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import Experiment, ProtocolSource, prepare_experiment
from facespace.evaluation.grid import Values, make_grid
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

    def to_dict(self) -> dict[str, Any]:
        """What `facespace sweep --json` prints."""
        return {
            "best": self.best.to_dict(),
            "chosen_on": self.chosen_on,
            "by": self.by,
            "optimistic": self.optimistic,
            "caution": self.caution,
            **self.evaluation.to_dict(),
            "cells": [cell.to_dict() for cell in self.cells],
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
    align, detector, network
        How faces are found, and a copy of the network's file, as in `evaluate`.
    seed
        Draws the splits and the intervals.

    Examples
    --------
    >>> grid = facespace.sweep(facespace.load_sample(), "eigenfaces", vary={"pca": "20:40:10"})
    >>> [cell.settings["pca"] for cell in grid.cells]
    [20, 30, 40]
    """
    if by not in ("eer", "rank1"):
        raise RequestError(f"The best cell is chosen by eer or rank1, not {by!r}.")
    base = load_method(method, settings)
    grid = make_grid(base, vary)
    methods = [series.method for series in grid]
    for cell in {cell.up_to("crop"): cell for cell in methods}.values():
        with_network(cell, network)
    experiment = prepare_experiment(
        faces, methods, protocol=protocol, align=align, detector=detector, seed=seed
    )
    role: Role = "dev" if experiment.has_validation_set else "test"
    path = Path(checkpoint) if checkpoint else None
    (cells,) = sweep_cells(experiment, grid, role=role, checkpoint=path).values()
    if not cells:
        raise RequestError("Every value of keep is more than the components there are.")
    best = leaders(cells, by, 1)[0]
    evaluation = evaluate_experiment(experiment, [base.with_settings(best.settings)])
    return Sweep(base, tuple(cells), best, role, by, evaluation)


def sweep_together(
    experiment: Experiment, sweeps: Sequence[tuple[Method, Mapping[str, Values]]], role: Role
) -> dict[str, list[Cell]]:
    """The cells of several methods, under their names. They share their features and PCA."""
    grid = [series for method, vary in sweeps for series in make_grid(method, vary)]
    return sweep_cells(experiment, grid, role=role)


def best_at_each(cells: Iterable[Cell], key: str, by: Criterion = "eer") -> dict[Any, Cell]:
    """The best cell at each value of `key`."""
    groups = grouped(cells, lambda cell: cell.settings[key])
    return {group[0].settings[key]: leaders(group, by, 1)[0] for group in groups}


def leaders(cells: Iterable[Cell], by: Criterion, count: int) -> list[Cell]:
    """The `count` best cells. The other measure settles ties, and then the earlier cell wins."""
    if by == "eer":
        return heapq.nsmallest(count, cells, key=lambda cell: (cell.eer, -cell.rank1))
    return heapq.nsmallest(count, cells, key=lambda cell: (-cell.rank1, cell.eer))
