"""The rates of a sweep's cells, where a cell is one combination of settings.

All cells share one PCA. ICA runs once for each P, the number of principal axes. Each Q, the number
of components kept, then only drops columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from facespace.arrays import Array, grouped, take_rows
from facespace.embedders.matcher import Matcher
from facespace.embedders.projection import Projection, choose_axes, fit_projection
from facespace.embedders.space import TrainingRows
from facespace.evaluation.checkpoint import Checkpoint, fingerprint
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.grid import EVERY_Q, Series
from facespace.evaluation.split_scores import Role, SplitLabels
from facespace.parallel import parallel_map

# Q, the EER and the rank-1 rate of each cell of one series.
_Rates = list[tuple[int, float, float]]
# Series that share one projection, their training set, and the PCA coordinates of the enrolled
# images and of the probes.
_Task = tuple[list[Series], TrainingRows, Array, Array]


@dataclass(frozen=True, slots=True)
class Cell:
    """A method at some values of the varied keys, and the rates there as means over the splits."""

    settings: dict[str, Any]
    eer: float
    rank1: float
    method: str

    def to_dict(self) -> dict[str, Any]:
        """The values and the rates as one row, for JSON and CSV."""
        return {"method": self.method} | self.settings | {"rank1": self.rank1, "eer": self.eer}


def sweep_cells(
    experiment: Experiment, grid: Sequence[Series], *, role: Role, checkpoint: Path | None = None
) -> dict[str, list[Cell]]:
    """The grid's cells, with their rates on the probes of `role`, under each method's name.

    Finished work is appended to `checkpoint`, and what is found there is not done again.
    """
    done = Checkpoint(checkpoint)
    rates: dict[Series, list[_Rates]] = {series: [] for series in grid}
    for sharing in grouped(grid, lambda series: series.method.up_to("features")):
        crops = experiment.crops(sharing[0].method)
        for labels in experiment.split_labels(sharing[0].method):
            for series, of_split in _sweep_split(sharing, crops, labels, role, done):
                rates[series].append(of_split)
    cells: dict[str, list[Cell]] = {series.method.name: [] for series in grid}
    for series in grid:
        cells[series.method.name] += _mean_cells(series, rates[series])
    return cells


def _sweep_split(
    grid: list[Series], crops: Array, labels: SplitLabels, role: Role, done: Checkpoint
) -> Iterator[tuple[Series, _Rates]]:
    """The rates, on one split, of series that have the same features."""
    data = fingerprint(crops, labels, role)
    groups = grouped(grid, lambda series: series.method.up_to("projection"))
    by_key = {done.key(data, group): group for group in groups}
    to_do = {key: group for key, group in by_key.items() if key not in done.rates}
    if to_do:
        tasks = _tasks(list(to_do.values()), crops, labels, role)
        measured = parallel_map(
            partial(_measure, labels, role), tasks, label="Sweeping", remote=True
        )
        for key, rates in zip(to_do, measured, strict=True):
            done.add(key, rates)
    for key, group in by_key.items():
        yield from zip(group, done.rates[key], strict=True)


def _tasks(
    groups: list[list[Series]], crops: Array, labels: SplitLabels, role: Role
) -> list[_Task]:
    methods = [group[0].method for group in groups]
    space = labels.feature_space(methods[0], crops)
    sized = [method for method in methods if isinstance(method.pca, int)]
    if sized:
        # A size that cannot be met is refused now, before the smaller ones are worked through.
        largest = max(sized, key=lambda method: method.pca)
        choose_axes(space.rows(largest), largest)
    enrolled = space.coordinates(methods, take_rows(crops, labels.split.enroll))
    probed = space.coordinates(methods, take_rows(crops, labels.probes(role)))
    return list(zip(groups, map(space.rows, methods), enrolled, probed, strict=True))


def _measure(labels: SplitLabels, role: Role, task: _Task) -> list[_Rates]:
    group, rows, enrolled, probed = task
    projection = fit_projection(rows, group[0].method)
    enrolled, probed = projection.apply(enrolled), projection.apply(probed)

    def rates(series: Series, keep: int) -> tuple[int, float, float]:
        kept = projection.keeping(keep)
        matcher = Matcher(series.method, kept.between, kept.cohort)
        claims = labels.claims(matcher, enrolled[:, :keep], probed[:, :keep], role)
        if series.method.threshold == "client":
            point = claims.rates_at(claims.client_thresholds())
        else:
            point = claims.equal_error()
        return keep, point.rate, claims.rank1()

    return [[rates(series, keep) for keep in _kept_counts(projection, series)] for series in group]


def _kept_counts(projection: Projection, series: Series) -> Sequence[int]:
    """The values of Q to try. Those above P are left out, so that the grid may be a triangle."""
    available = projection.dimensions
    if series.keeps is None:
        return [projection.kept_count(series.method)]
    if series.keeps == EVERY_Q:
        return EVERY_Q[:available]
    possible = [keep for keep in series.keeps if not isinstance(keep, int) or keep <= available]
    return sorted({projection.kept_count(series.method.variant(keep=keep)) for keep in possible})


def _mean_cells(series: Series, splits: list[_Rates]) -> Iterator[Cell]:
    """The cells that every split has, with their mean rates."""
    measured = [cell for of_split in splits for cell in of_split]
    varies_q = series.keeps is not None
    for cells in grouped(measured, lambda cell: cell[0] if varies_q else None):
        if len(cells) == len(splits):
            keeps, eers, rank1s = zip(*cells, strict=True)
            settings = series.varied | {"keep": keeps[0]} if varies_q else dict(series.varied)
            eer, rank1 = sum(eers) / len(cells), sum(rank1s) / len(cells)
            yield Cell(settings, eer, rank1, series.method.name)
