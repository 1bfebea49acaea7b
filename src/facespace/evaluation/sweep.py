"""Try a grid of settings on the validation set, then read the test set once."""

import heapq
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from facespace.arrays import grouped
from facespace.datasets import Faces
from facespace.embedders import NetworkSource, with_network
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell, sweep_cells
from facespace.evaluation.display import Table, percent
from facespace.evaluation.evaluate import evaluate_experiment
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import Experiment, ProtocolSource, prepare_experiment
from facespace.evaluation.grid import Series, Values, make_grid
from facespace.evaluation.methods import (
    MethodSources,
    chain_key,
    free_name,
    load_methods,
    named_apart,
    without_ica,
)
from facespace.evaluation.rerun import rerun_command, rerun_options
from facespace.evaluation.split_scores import Role
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, Method, canonical_key

Criterion = Literal["eer", "rank1"]

_BEST_CELLS_SHOWN = 5


@dataclass(frozen=True)
class Sweep:
    """The cells, the best of them, and the evaluation of each method's best on the test set."""

    cells: tuple[Cell, ...] = field(repr=False)
    control_cells: tuple[Cell, ...] = field(repr=False)  # the same cells without ICA
    best: Cell
    best_of: dict[str, Cell]  # each method's best cell
    chosen_on: Role
    by: Criterion
    evaluation: Evaluation
    # The command that evaluates each method's best cell, or None if no command can.
    commands: dict[str, str | None] = field(repr=False)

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

    def table(self) -> Table:
        """The best cells, of one method or of each of several. Its records hold every cell."""
        if len(self.best_of) == 1:
            shown = leaders(self.cells, self.by, _BEST_CELLS_SHOWN)
            title = f"The best {len(shown)} of {len(self.cells):,} cells"
        else:
            shown = list(self.best_of.values())
            title = f"Each method's best of {len(self.cells):,} cells"
        rows = [
            [cell.method, *map(str, cell.settings.values()), percent(cell.rank1), percent(cell.eer)]
            for cell in shown
        ]
        header = ["Method", *self.best.settings, "Rank-1 %", "EER %"]
        records = [cell.to_dict() for cell in self.cells]
        return Table(title, header, rows, self.caution, name="cells", records=records)

    def tables(self) -> dict[str, Table]:
        """The table of cells and then the evaluation's, under the names of their files."""
        return {"cells": self.table()} | self.evaluation.tables()

    def to_dict(self) -> dict[str, Any]:
        """What `facespace sweep --json` prints."""
        return {
            "best": self.best.to_dict(),
            "best_of": {name: cell.to_dict() for name, cell in self.best_of.items()},
            "commands": self.commands,
            "chosen_on": self.chosen_on,
            "by": self.by,
            "optimistic": self.optimistic,
            "caution": self.caution,
            **self.evaluation.to_dict(),
            "cells": [cell.to_dict() for cell in self.cells],
            "control_cells": [cell.to_dict() for cell in self.control_cells],
        }


def sweep(
    faces: Faces | str | Path,
    method: MethodSources = DEFAULT_METHOD,
    *,
    vary: Mapping[str, Values],
    protocol: ProtocolSource = None,
    settings: Mapping[str, Any] | None = None,
    controls: bool = True,
    by: Criterion = "eer",
    checkpoint: str | os.PathLike[str] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
    seed: int = 0,
) -> Sweep:
    """Evaluate methods at every combination of some keys' values, and test each one's best.

    Parameters
    ----------
    faces
        Labelled faces, or the path of a folder or a manifest.
    method
        A preset's name, a TOML file or a `Method`; or several, in a list or in a dict by label.
    vary
        For each key, a list of values, or text: "10:100", "10:100:5" or "a,b". For `keep`, "all"
        tries every number of components. Cells whose Q exceeds their P are left out.
    protocol
        How to split the faces, as in `evaluate`. The best cell is chosen on the validation set.
    settings
        Keys to change in every cell.
    controls
        Whether each cell of an ICA method is also run without ICA, for `control_cells`.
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
    bases = named_apart(load_methods(method, settings) or load_methods(DEFAULT_METHOD, settings))
    grid = [series for base in bases for series in make_grid(base, vary)]
    for key in set(map(canonical_key, vary)) & set(map(canonical_key, settings or {})):
        raise RequestError(f"{key} is both set and varied. Leave out one of the two.")
    grid += _control_grid(grid, bases) if controls else []
    methods = [series.method for series in grid]
    for cell in {cell.up_to("crop"): cell for cell in methods}.values():
        with_network(cell, network)
    experiment = prepare_experiment(
        faces,
        methods,
        protocol=protocol,
        align=align,
        detector=detector,
        network=network,
        seed=seed,
    )
    role: Role = "dev" if experiment.has_validation_set else "test"
    path = Path(checkpoint) if checkpoint else None
    cells = sweep_cells(experiment, grid, role=role, checkpoint=path)

    asked, winners = [], {}
    for base in bases:
        if not (own := cells.pop(base.name)):
            raise RequestError(
                f"{base.name}: every value of keep is more than the components there are."
            )
        asked += own
        winners[base.name] = leaders(own, by, 1)[0]
    tested = [base.with_settings(winners[base.name].settings) for base in bases]
    evaluation = evaluate_experiment(experiment, tested, controls=controls)
    rerun = rerun_options(faces, protocol, align, detector, network, experiment)
    return Sweep(
        cells=tuple(asked),
        control_cells=tuple(cell for of_control in cells.values() for cell in of_control),
        best=leaders(winners.values(), by, 1)[0],
        best_of=winners,
        chosen_on=role,
        by=by,
        evaluation=evaluation,
        commands={each.name: rerun_command(each, evaluation[each.name], rerun) for each in tested},
    )


def _control_grid(grid: Sequence[Series], bases: Sequence[Method]) -> list[Series]:
    """The series of each ICA method's control, unless the grid holds them all already."""
    swept = {chain_key(series.method) for series in grid}
    names = [base.name for base in bases]
    added = []
    for of_method in grouped(grid, lambda series: series.method.name):
        controls = [
            replace(series, method=control.variant(name=free_name(control.name, names)))
            for series in of_method
            if (control := without_ica(series.method))
        ]
        if any(chain_key(series.method) not in swept for series in controls):
            added += controls
    return added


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
