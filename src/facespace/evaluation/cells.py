"""The rates of a sweep's cells: one PCA for all, one ICA for each P, and Q by truncation."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from facespace.arrays import Array, take_rows
from facespace.errors import StorageError
from facespace.evaluation.grid import Series
from facespace.evaluation.run import grouped
from facespace.evaluation.trial import Probes, Roster, Trial
from facespace.model.projection import Projection, axis_count, fit_projection, projection_key
from facespace.model.space import Sample, space_key
from facespace.parallel import parallel_map
from facespace.version import __version__

Role = Literal["dev", "test"]
# For each series of a task, and each of its cells: Q, EER and rank-1.
_Rates = list[list[tuple[int, float, float]]]
# Up to this many components, many scores tie, and must round just as the matcher's do.
_FEW_COMPONENTS = 2
# Fewer pairs of images are not worth loading Numba for, and the sums of more would crowd memory.
_RUNNING_PAIRS = range(2**15, 2**26)


@dataclass(frozen=True, slots=True)
class Cell:
    """The varied keys' values, and the rates there as means over the splits."""

    settings: dict[str, Any]
    eer: float
    rank1: float


@dataclass(frozen=True)
class _Task:
    """Series that share one projection, with all that a distant worker needs for them."""

    series: list[Series]
    sample: Sample
    roster: Roster
    probes: Probes
    enrolled: Array  # PCA coordinates
    probed: Array


def sweep_cells(
    trial: Trial, grid: Sequence[Series], *, role: Role, checkpoint: Path | None = None
) -> list[Cell]:
    """Every cell's rates on the probes of `role`, in the grid's order.

    Finished work is appended to `checkpoint`, and what is found there is not done again.
    """
    done = _read_checkpoint(checkpoint)
    rates: dict[int, dict[int, list[tuple[float, float]]]] = {id(series): {} for series in grid}
    for roster in trial.rosters:
        probes = _by_owner(roster.dev if role == "dev" and roster.dev else roster.test)
        for shared in grouped(grid, lambda series: space_key(series.method)):
            data = _fingerprint(trial.crops(shared[0].method), roster, probes)
            groups = {
                hashlib.sha256(data + repr(group).encode()).hexdigest(): group
                for group in grouped(shared, lambda series: projection_key(series.method))
            }
            todo = {key: group for key, group in groups.items() if key not in done}
            tasks = _tasks(trial, roster, probes, list(todo.values()))
            found = parallel_map(_measure, tasks, label="Sweeping", remote=True)
            for key, measured in zip(todo, found, strict=True):
                done[key] = measured
                _append_checkpoint(checkpoint, key, measured)
            for key, group in groups.items():
                for series, cells in zip(group, done[key], strict=True):
                    for keep, eer, rank1 in cells:
                        rates[id(series)].setdefault(keep, []).append((eer, rank1))
    return [
        Cell(
            series.varied | ({"keep": keep} if keep else {}),
            *(sum(column) / len(splits) for column in zip(*splits, strict=True)),
        )
        for series in grid
        for keep, splits in rates[id(series)].items()
        if len(splits) == len(trial.rosters)
    ]


def _by_owner(probes: Probes) -> Probes:
    """Clients' probes before strangers', as `running_rates` takes them."""
    order = np.argsort(probes.owner, kind="stable")
    return Probes(probes.faces[order], probes.found[order], probes.owner[order])


def _tasks(trial: Trial, roster: Roster, probes: Probes, groups: list[list[Series]]) -> list[_Task]:
    if not groups:
        return []
    methods = [group[0].method for group in groups]
    crops = trial.crops(methods[0])
    space = roster.space(methods[0], crops)
    largest = max(methods, key=lambda method: 0 if method.pca == "auto" else method.pca)
    axis_count(space.sample(largest), largest)  # a size that cannot be met is refused at once
    coordinates: dict[int, list[Array]] = {}
    tasks = []
    for method, group in zip(methods, groups, strict=True):
        sample = space.sample(method)
        if id(sample) not in coordinates:
            encode = space.encoder(sample.principal).coordinates
            roles = roster.enroll, probes.faces
            coordinates[id(sample)] = [encode(take_rows(crops, faces)) for faces in roles]
        tasks.append(_Task(group, sample, roster, probes, *coordinates[id(sample)]))
    return tasks


def _measure(task: _Task) -> _Rates:
    projection = fit_projection(task.sample, task.series[0].method)
    return [list(_series_rates(task, projection, series)) for series in task.series]


def _series_rates(
    task: _Task, projection: Projection, series: Series
) -> Iterator[tuple[int, float, float]]:
    """Q is given as 0 where it is not one of the varied keys."""
    method, roster, probes = series.method, task.roster, task.probes
    enrolled, probed = projection.apply(task.enrolled), projection.apply(task.probed)
    keeps, running, threshold = _kept_counts(projection, series), _can_run(task, series), None
    for keep in keeps[:_FEW_COMPONENTS] if running else keeps:
        matcher = projection.keeping(keep).matcher(method)
        claims = roster.claims(matcher, enrolled[:, :keep], probes, probed[:, :keep])
        point = claims.equal_error(near=threshold)
        threshold = point.threshold
        if method.threshold == "client":
            point = claims.rates_at(claims.client_thresholds())
        yield (keep if series.keeps != [] else 0), point.rate, claims.rank1()
    if running:
        from facespace.evaluation.running import running_rates

        probed[~probes.found] = np.nan
        rule = {"angle": method.metric == "angle", "cross": roster.cross}
        rates = running_rates(enrolled, roster.enroll_owner, probed, probes.owner, **rule)
        for keep, (eer, rank1) in enumerate(rates, 1):
            if keep > _FEW_COMPONENTS:
                yield keep, eer, rank1


def _can_run(task: _Task, series: Series) -> bool:
    """Whether `running_rates` covers this series, and is worth loading."""
    method = series.method
    return (
        series.keeps is None
        and method.metric in ("angle", "euclidean")
        and (method.match, method.cohort, method.threshold) == ("nearest", "none", "global")
        and len(task.roster.columns) == task.roster.people
        and len(task.enrolled) * len(task.probed) in _RUNNING_PAIRS
    )


def _kept_counts(projection: Projection, series: Series) -> Sequence[int]:
    """The values of Q to try. Those above P are left out, so that the grid may be a triangle."""
    available = projection.transform.shape[1]
    if series.keeps is None:
        return range(1, available + 1)
    if not series.keeps:
        return [projection.kept_count(series.method)]
    possible = [keep for keep in series.keeps if not isinstance(keep, int) or keep <= available]
    return sorted({projection.kept_count(series.method.variant(keep=keep)) for keep in possible})


def _fingerprint(crops: Array, roster: Roster, probes: Probes) -> bytes:
    """Changes with anything, besides the method, that a cell's rates depend on."""
    digest = hashlib.sha256(f"{__version__} {roster.cross} {roster.people}".encode())
    parts = crops, roster.train, roster.train_subjects, roster.enroll, roster.enroll_owner
    for part in (*parts, roster.columns, probes.faces, probes.owner):
        digest.update(str(part.shape).encode())
        digest.update(np.ascontiguousarray(part).data)
    return digest.digest()


def _read_checkpoint(path: Path | None) -> dict[str, _Rates]:
    done: dict[str, _Rates] = {}
    if path is not None and path.is_file():
        for line in path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a line that an interruption cut short
                done.update(json.loads(line))
    return done


def _append_checkpoint(path: Path | None, key: str, rates: _Rates) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps({key: rates}))
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror}.") from error
