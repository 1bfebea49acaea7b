"""Every claim of a result as a row, and a result's rates for each group of probes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces
from facespace.errors import RequestError, suggest
from facespace.evaluation.split_scores import SplitScores
from facespace.metrics import Claims, Interval, interval, resample
from facespace.names import natural_key

_OWN_COLUMNS = "probe", "person", "claimed", "split", "role", "score", "genuine"


@dataclass(frozen=True)
class GroupRates:
    """The test set's rates for the probes that have one value in a column.

    `far` and `frr` are at the threshold that all groups share. A group that lacks genuine or
    impostor claims has None for the rates of those, and no intervals.
    """

    group: str
    people: int
    probes: int
    far: float | None
    frr: float | None
    rank1: float | None
    intervals: dict[str, Interval]


def probe_columns(faces: Faces) -> dict[str, Array]:
    """What is known of each face besides its name and person: its session and other columns."""
    names = dict.fromkeys(name for face in faces for name in face.columns)
    columns = {name: [face.columns.get(name, "") for face in faces] for name in names}
    if any(face.session for face in faces):
        columns["session"] = [face.session or "" for face in faces]
    return {name: np.array(values, object) for name, values in columns.items()}


def claims_table(per_split: Sequence[SplitScores], faces: Faces, step: int = 1) -> dict[str, Array]:
    """The columns of `Result.scores`, for every `step`-th probe."""
    people = np.unique(faces.subjects).astype(object)
    parts = list(_claims(per_split, step))
    probe, claimed, split, is_test, score = map(np.concatenate, zip(*parts, strict=True))
    subjects = per_split[0].labels.subjects
    own = (
        np.array([face.name for face in faces], object)[probe],
        *(people[subjects[probe]], people[claimed], split),
        *(np.array(["dev", "test"], object)[is_test], score, subjects[probe] == claimed),
    )
    table = dict(zip(_OWN_COLUMNS, own, strict=True))
    for name, values in probe_columns(faces).items():
        table[f"probe {name}" if name in _OWN_COLUMNS else name] = values[probe]
    return table


def _claims(per_split: Sequence[SplitScores], step: int) -> Iterator[tuple[Array, ...]]:
    for split, scored in enumerate(per_split, 1):
        labels = scored.labels
        for is_test, claims in enumerate([scored.dev, scored.test]):
            if claims is None:
                continue
            rows = np.arange(0, claims.probes, step)
            row, column = np.nonzero(claims.made(rows))
            probes = labels.probes("test" if is_test else "dev")[rows[row]]
            constants = (np.full(len(row), value) for value in (split, is_test))
            yield probes, labels.identity[column], *constants, claims.scores[rows[row], column]


def group_column(faces: Faces, column: str) -> Array:
    """Each face's value in this column."""
    known = probe_columns(faces) | {"person": np.array(faces.subjects, object)}
    by_spelling = {name.casefold(): name for name in known}
    if column.casefold() not in by_spelling:
        raise RequestError(f"The faces have no column {column!r}. {suggest(column, known)}")
    return known[column if column in known else by_spelling[column.casefold()]]


def rates_by(per_split: Sequence[SplitScores], values: Array, seed: int) -> list[GroupRates]:
    """The rates of each group of test probes, given every face's value."""
    thresholds = [scored.threshold for scored in per_split]
    tested = np.unique(np.concatenate([scored.labels.split.test for scored in per_split]))
    groups = []
    for value in sorted(set(values[tested]), key=natural_key):
        parts = []
        for scored, threshold in zip(per_split, thresholds, strict=True):
            rows = values[scored.labels.split.test] == value
            if rows.any():
                parts.append((scored.test.take(rows), threshold))
        probes = tested[values[tested] == value]
        people = len(np.unique(per_split[0].labels.subjects[probes]))
        groups.append(GroupRates(value, people, len(probes), *_rates(parts, seed)))
    return groups


def _rates(
    parts: Sequence[tuple[Claims, float | Array]], seed: int
) -> tuple[float | None, float | None, float | None, dict[str, Interval]]:
    fars, frrs, rank1s = [], [], []
    for claims, threshold in parts:
        accepted = claims.with_scores(claims.scores >= claims.column_bounds(threshold))
        if claims.impostor_count:
            fars.append(accepted.impostor.mean())
        if claims.genuine_count:
            frrs.append(1 - accepted.genuine.mean())
            rank1s.append(claims.rank1())
    far, frr, rank1 = (float(np.mean(rates)) if rates else None for rates in (fars, frrs, rank1s))
    # People are resampled only where every split has claims of both kinds.
    if not len(fars) == len(frrs) == len(parts):
        return far, frr, rank1, {}
    splits, thresholds = zip(*parts, strict=True)
    draws = resample(splits, thresholds=thresholds, seed=seed)
    return far, frr, rank1, {name: interval(draws[name]) for name in ("far", "frr", "rank1")}
