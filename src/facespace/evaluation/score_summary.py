"""Every measure of a score file, whichever system made it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets.score_files import ScoreFile, read_scores
from facespace.errors import DataError, RequestError
from facespace.metrics import (
    OperatingPoint,
    equal_error_rate,
    min_hter,
    rates_at,
    supports_far,
    threshold_at_far,
)
from facespace.metrics.curves import require_rate

DEFAULT_FARS = (0.01, 0.001, 0.0001)


def measure_scores(
    path: Path | str,
    *,
    test: Path | str | None = None,
    distances: bool = False,
    far: Sequence[float] | None = None,
    fpir: float = 0.01,
) -> dict[str, Any]:
    """Measure a score file and, at its equal error threshold, a `test` file.

    The result is what `facespace metrics --json` prints, with None for what the files lack. Its
    thresholds are in the file's units, so for `distances` they are upper bounds. Failures to
    acquire are left out of every rate but "eer_with_failures", which counts them as rejections.
    Without `far`, the FRR is given at those of `DEFAULT_FARS` that the impostor scores can show.
    """
    require_rate(fpir, "FPIR")
    for rate in far or ():
        require_rate(rate, "FAR")
    notes: list[str] = []
    first = _load(path, distances, notes)
    if test is not None and Path(test).exists() and Path(test).samefile(path):
        raise RequestError(
            f"{test}: is the file that sets the threshold, so it cannot test it too."
        )
    second = None if test is None else _load(test, distances, notes)
    scores = first.acquired
    impostors = scores["impostor"].size
    asked = far or [rate for rate in DEFAULT_FARS if supports_far(rate, impostors)]
    try:
        at_far = {rate: threshold_at_far(rate, **scores) for rate in asked}
    except RequestError as error:
        raise RequestError(f"{path}: {error}") from error
    point = equal_error_rate(**scores)
    with_failures = point
    if first.failed:
        with_failures = equal_error_rate(genuine=first.genuine, impostor=first.impostor)

    def in_file_units(threshold: float) -> float:
        # Distances were negated on reading. Subtracting from 0.0 undoes that, and never gives -0.0.
        return 0.0 - threshold if distances else threshold

    def rates(found: OperatingPoint) -> dict[str, float]:
        threshold = in_file_units(found.threshold)
        return {"threshold": threshold, "far": found.far, "frr": found.frr, "hter": found.rate}

    tested = None
    if second:
        tested = rates(rates_at(point.threshold, **second.acquired)) | _counts(second)
    claims = first.claims
    if claims and first.failed:
        # A probe whose scores are all NaN gave no face.
        claims = claims.take(~np.isnan(claims.scores).all(axis=1))
    cmc = claims.cmc().tolist() if claims else None
    open_set = None
    if claims and claims.stranger_count:
        search = claims.open_set(fpir)
        threshold = in_file_units(search.threshold)
        open_set = {"threshold": threshold, "fpir": search.fpir, "fnir": search.fnir}
        if not supports_far(fpir, search.stranger_count):
            notes.append(
                f"{search.stranger_count:,} searches by strangers are too few to show an FPIR of "
                f"{fpir:g}, so the open-set threshold lies just above all of them."
            )
    return {
        "eer": point.rate,
        "eer_with_failures": with_failures.rate,
        **rates(point),
        "hter": tested["hter"] if tested else None,
        **_counts(first),
        "distances": distances,
        "auc": first.auc,
        "min_hter": rates(min_hter(**scores)),
        "at_far": [{"asked": rate, **rates(found)} for rate, found in at_far.items()],
        "rank1": cmc[0] if cmc else None,
        "cmc": cmc,
        "open_set": open_set,
        "test": tested,
        "notes": notes,
    }


def _load(path: Path | str, distances: bool, notes: list[str]) -> ScoreFile:
    """Read a score file and check it. A remark on what was left out is added to `notes`."""
    file = read_scores(path, distances=distances)
    for kind, scores in file.acquired.items():
        if not scores.size:
            _refuse_empty(path, getattr(file, kind), kind)
    _require_direction(path, file, distances)
    if file.attacks:
        notes.append(f"{path}: left out {file.attacks:,} presentation attacks.")
    return file


def _refuse_empty(path: Path | str, scores: Array, kind: str) -> None:
    """Raise an error that says why none of the `scores` of this kind can be used."""
    if scores.size:
        cause = f"all {scores.size:,} are NaN or empty"
    elif kind == "genuine":
        cause = "no line has the label 1, or a claimed and a real person who are the same"
    else:
        cause = "no line has the label -1 or 0, or a claimed and a real person who are different"
    raise DataError(
        f"{path}: has no {kind} scores: {cause}. Put genuine and impostor scores in one file."
    )


def _require_direction(path: Path | str, file: ScoreFile, distances: bool) -> None:
    """Refuse scores that point the wrong way by more than chance explains (Mann-Whitney)."""
    genuine, impostor = map(len, file.acquired.values())
    # Random scores have an AUC of 0.5, with this standard deviation. Three deviations are allowed,
    # but an AUC under 0.25 is refused however few the scores.
    deviation = math.sqrt((genuine + impostor + 1) / (12 * genuine * impostor))
    if file.auc >= 0.5 - min(3 * deviation, 0.25):
        return
    if distances:
        side, kind, mend = "higher", "similarities", "Leave out"
    else:
        side, kind, mend = "lower", "distances", "Add"
    raise RequestError(
        f"{path}: the genuine score is {side} than the impostor score in {1 - file.auc:.0%} of "
        f"pairs, so these look like {kind}. {mend} `distances=True`, or check the labels."
    )


def _counts(file: ScoreFile) -> dict[str, int]:
    genuine, impostor = map(len, file.acquired.values())
    return {
        "genuine": genuine,
        "impostor": impostor,
        "failed": file.failed,
        "failed_genuine": file.genuine.size - genuine,
        "failed_impostor": file.impostor.size - impostor,
    }
