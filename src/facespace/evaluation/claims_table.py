"""Every claim of a result as a row, with what is known of its probe."""

from collections.abc import Iterator, Sequence

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces
from facespace.evaluation.split_scores import SplitScores

_OWN_COLUMNS = "probe", "person", "claimed", "split", "role", "score", "genuine"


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
