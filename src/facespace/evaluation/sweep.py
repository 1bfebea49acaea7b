"""Try a grid of settings on the validation set, then read the test set once."""

import heapq
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from facespace.datasets import Faces
from facespace.errors import RequestError
from facespace.evaluation.cells import Cell, Role, sweep_cells
from facespace.evaluation.grid import Values, make_grid
from facespace.evaluation.results import Evaluation
from facespace.evaluation.run import evaluate_trial
from facespace.evaluation.trial import ProtocolSource, Trial, prepare_trial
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
        if self.optimistic:
            return (
                "This protocol has no validation set, so the best cell was chosen on the test set "
                "and its rates are optimistic. --protocol lausanne has one."
            )
        return "The best cell was chosen on the validation set; the test set was read once."

    def leaders(self, count: int) -> list[Cell]:
        """The best cells, the best first."""
        return leaders(self.cells, self.by, count)

    def to_dict(self) -> dict[str, Any]:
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
    seed: int = 0,
) -> Sweep:
    """Evaluate `method` at every combination of `vary`, such as {"pca": "10:100", "keep": "all"}.

    With a `checkpoint` file, an interrupted sweep resumes where it stopped.
    """
    base = load_method(method, settings)
    methods = [series.method for series in make_grid(base, vary)]
    trial = prepare_trial(
        faces, methods, protocol=protocol, align=align, detector=detector, seed=seed
    )
    return sweep_trial(
        trial, base, vary, by=by, checkpoint=Path(checkpoint) if checkpoint else None
    )


def sweep_trial(
    trial: Trial,
    method: Method,
    vary: Mapping[str, Values],
    *,
    by: Criterion = "eer",
    checkpoint: Path | None = None,
) -> Sweep:
    """The same on data that are already prepared. Of equal cells, the first is the best."""
    if by not in ("eer", "rank1"):
        raise RequestError(f"The best cell is chosen by eer or rank1, not {by!r}.")
    role: Role = "test" if trial.rosters[0].dev is None else "dev"
    cells = sweep_cells(trial, make_grid(method, vary), role=role, checkpoint=checkpoint)
    if not cells:
        raise RequestError("Every value of keep is more than the components there are.")
    best = leaders(cells, by, 1)[0]
    evaluation = evaluate_trial(trial, [method.with_settings(best.settings)])
    return Sweep(method, tuple(cells), best, role, by, evaluation)


def leaders(cells: Iterable[Cell], by: Criterion, count: int) -> list[Cell]:
    return heapq.nsmallest(
        count, cells, key=lambda c: (c.eer, -c.rank1) if by == "eer" else (-c.rank1, c.eer)
    )
