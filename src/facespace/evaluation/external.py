"""Features made elsewhere, such as a deep network's embeddings, on the same splits."""

import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces, load_faces
from facespace.errors import DataError, NoFaceError
from facespace.evaluation.results import Outcome, Result, summarise
from facespace.evaluation.trial import Probes, Roster, Trial
from facespace.method import Method
from facespace.metrics import Claims
from facespace.subspace.compare import Matcher

FeatureSource = Array | str | os.PathLike[str]


def external_result(
    trial: Trial, data: Faces | str | Path, name: str, source: FeatureSource
) -> Result:
    """Compare the rows by angle with each person's nearest image. A row with NaN is a failure."""
    rows = _rows_for(trial, data, name, source)
    usable = np.isfinite(rows).all(axis=1)
    rows[~usable] = 0
    matcher = Matcher(Method(name=name, metric="angle"))

    def outcome(roster: Roster) -> Outcome:
        def claims(probes: Probes) -> Claims:
            return roster.claims(matcher, rows[roster.enroll], probes, rows[probes.faces])

        return Outcome(
            matcher.method, claims(roster.test), claims(roster.dev) if roster.dev else None
        )

    own = trial.failing({int(i): NoFaceError(f"{name} has NaN.") for i in np.flatnonzero(~usable)})
    result = summarise([outcome(roster) for roster in own.rosters], own)
    return replace(result, settings={"features": "external", "metric": "angle", "match": "nearest"})


def _rows_for(trial: Trial, data: Faces | str | Path, name: str, source: FeatureSource) -> Array:
    """(n, k) float32, in the order of the protocol's faces."""
    listed = None
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        source, listed = _read(Path(source))
    names = listed or [f.name for f in (data if isinstance(data, Faces) else load_faces(data))]
    rows = np.asarray(source)
    if rows.ndim != 2 or rows.dtype.kind not in "fiub" or len(rows) != len(names) or not rows.size:
        raise DataError(
            f"{name}: needs one row of numbers for each of the {len(names)} images, "
            f"but holds {rows.dtype} of shape {rows.shape}."
        )
    place = {path: row for row, path in enumerate(names)}
    try:
        return rows[[place[face.name] for face in trial.protocol.faces]].astype(np.float32)
    except KeyError as error:
        raise DataError(f"{name}: has no row for the image {error.args[0]}.") from None


def _read(path: Path) -> tuple[Array, list[str] | None]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, None
        with loaded:
            return loaded["features"], [str(p).replace("\\", "/") for p in loaded["path"]]
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}.") from error
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path}: is neither a .npy array of numbers, nor a .npz with the arrays `features` "
            "and `path` (text, not objects)."
        ) from error
