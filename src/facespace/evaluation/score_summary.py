"""Every measure of a score file, whichever system made it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets.score_files import read_scores
from facespace.errors import DataError, RequestError
from facespace.metrics import (
    Claims,
    OpenSetPoint,
    OperatingPoint,
    area_under_curve,
    equal_error_rate,
    min_hter,
    rates_at,
    supports_far,
    threshold_at_far,
)
from facespace.metrics.curves import require_rate

DEFAULT_FARS = (0.01, 0.001, 0.0001)


@dataclass(frozen=True)
class Failures:
    """How many scores of each kind were NaN. They are left out of the rates."""

    genuine: int
    impostor: int

    @property
    def total(self) -> int:
        """Both kinds together."""
        return self.genuine + self.impostor

    def counted_in(self, point: OperatingPoint) -> tuple[float, float]:
        """The FAR and FRR with these failures as rejections, from a point's FMR and FNMR."""
        far = point.false_accepts / (point.impostor_count + self.impostor)
        return far, (point.false_rejects + self.genuine) / (point.genuine_count + self.genuine)


@dataclass(frozen=True)
class ScoreSummary:
    """The measures of a score file. Thresholds are in its units: upper bounds, for distances.

    `test` holds the rates of the test file at `equal_error`'s threshold. `notes` say what was left
    out, and why.
    """

    distances: bool
    equal_error: OperatingPoint
    min_hter: OperatingPoint
    at_far: dict[float, OperatingPoint]
    auc: float
    failed: Failures
    cmc: tuple[float, ...] | None
    open_set: OpenSetPoint | None
    test: OperatingPoint | None
    test_failed: Failures | None
    notes: tuple[str, ...]
    # The EER with the failures to acquire as rejections, as `evaluate` counts them.
    eer_with_failures: float

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with rates as fractions and None for what the files lack."""
        open_set = None
        if self.open_set:
            search = self.open_set
            open_set = {"threshold": search.threshold, "fpir": search.fpir, "fnir": search.fnir}
        test = None
        if self.test and self.test_failed:
            test = _rates(self.test) | _counts(self.test, self.test_failed)
        return {
            "eer": self.equal_error.rate,
            "eer_with_failures": self.eer_with_failures,
            **_rates(self.equal_error),
            "hter": self.test.rate if self.test else None,
            **_counts(self.equal_error, self.failed),
            "distances": self.distances,
            "auc": self.auc,
            "min_hter": _rates(self.min_hter),
            "at_far": [{"asked": far, **_rates(point)} for far, point in self.at_far.items()],
            "rank1": self.cmc[0] if self.cmc else None,
            "cmc": list(self.cmc) if self.cmc else None,
            "open_set": open_set,
            "test": test,
            "notes": list(self.notes),
        }


@dataclass(frozen=True, eq=False)
class _Usable:
    """A file's scores without the failures to acquire. A higher score means more alike."""

    scores: dict[str, Array]
    claims: Claims | None
    failed: Failures
    auc: float
    notes: list[str]


def measure_scores(
    path: Path | str,
    *,
    test: Path | str | None = None,
    distances: bool = False,
    far: Sequence[float] | None = None,
    fpir: float = 0.01,
) -> ScoreSummary:
    """Measure a score file and, at its equal error threshold, a `test` file.

    Without `far`, the FRR is given at those of `DEFAULT_FARS` that the impostor scores can show.
    """
    require_rate(fpir, "FPIR")
    for rate in far or ():
        require_rate(rate, "FAR")
    first = _load(path, distances)
    if test is not None and Path(test).exists() and Path(test).samefile(path):
        raise RequestError(
            f"{test}: is the file that sets the threshold, so it cannot test it too."
        )
    second = None if test is None else _load(test, distances)
    scores = first.scores
    notes = list(first.notes)
    if second:
        notes += second.notes
    impostors = scores["impostor"].size
    asked = far or [rate for rate in DEFAULT_FARS if supports_far(rate, impostors)]
    try:
        at_far = {rate: threshold_at_far(rate, **scores) for rate in asked}
    except RequestError as error:
        raise RequestError(f"{path}: {error}") from error
    point = equal_error_rate(genuine=scores["genuine"], impostor=scores["impostor"])
    claims = first.claims
    search = claims.open_set(fpir) if claims and claims.stranger_count else None
    if search and not supports_far(fpir, search.stranger_count):
        notes.append(
            f"{search.stranger_count:,} searches by strangers are too few to show an FPIR of "
            f"{fpir:g}, so the open-set threshold lies just above all of them."
        )

    def in_file_units[Point: (OperatingPoint, OpenSetPoint)](found: Point) -> Point:
        # Distances were negated on reading. Subtracting from 0.0 undoes that, and never gives -0.0.
        return replace(found, threshold=0.0 - found.threshold) if distances else found

    return ScoreSummary(
        distances=distances,
        equal_error=in_file_units(point),
        min_hter=in_file_units(min_hter(**scores)),
        at_far={rate: in_file_units(found) for rate, found in at_far.items()},
        auc=first.auc,
        failed=first.failed,
        cmc=tuple(claims.cmc().tolist()) if claims else None,
        open_set=in_file_units(search) if search else None,
        test=in_file_units(rates_at(point.threshold, **second.scores)) if second else None,
        test_failed=second.failed if second else None,
        notes=tuple(notes),
        eer_with_failures=_eer_with_failures(first) if first.failed.total else point.rate,
    )


def _eer_with_failures(usable: _Usable) -> float:
    genuine = np.append(usable.scores["genuine"], np.full(usable.failed.genuine, np.nan))
    impostor = np.append(usable.scores["impostor"], np.full(usable.failed.impostor, np.nan))
    return equal_error_rate(genuine=genuine, impostor=impostor).rate


def _load(path: Path | str, distances: bool) -> _Usable:
    """Read a score file, drop its failures to acquire, and check its scores' direction."""
    file = read_scores(path, distances=distances)
    genuine = _acquired(path, file.genuine, "genuine")
    impostor = _acquired(path, file.impostor, "impostor")
    auc = area_under_curve(genuine=genuine, impostor=impostor)
    _require_direction(path, auc, genuine.size, impostor.size, distances)
    notes = [f"{path}: left out {file.attacks:,} presentation attacks."] if file.attacks else []
    claims = file.claims
    if claims:
        # A probe whose scores are all NaN gave no face.
        kept = ~np.isnan(claims.scores).all(axis=1)
        if not kept.all():
            claims = Claims(claims.scores[kept], claims.owner[kept])
    failed = Failures(file.genuine.size - genuine.size, file.impostor.size - impostor.size)
    return _Usable({"genuine": genuine, "impostor": impostor}, claims, failed, auc, notes)


def _acquired(path: Path | str, scores: Array, kind: str) -> Array:
    """The scores that are not NaN. If there are none, raise an error that says why."""
    usable = scores[~np.isnan(scores)]
    if usable.size:
        return usable
    if scores.size:
        cause = f"all {scores.size:,} are NaN or empty"
    elif kind == "genuine":
        cause = "no line has the label 1, or a claimed and a real person who are the same"
    else:
        cause = "no line has the label -1 or 0, or a claimed and a real person who are different"
    raise DataError(
        f"{path}: has no {kind} scores: {cause}. Put genuine and impostor scores in one file."
    )


def _require_direction(
    path: Path | str, auc: float, genuine: int, impostor: int, distances: bool
) -> None:
    """Refuse scores that point the wrong way by more than chance explains (Mann-Whitney)."""
    # Random scores have an AUC of 0.5, with this standard deviation. Three deviations are allowed,
    # but an AUC under 0.25 is refused however few the scores.
    deviation = math.sqrt((genuine + impostor + 1) / (12 * genuine * impostor))
    if auc >= 0.5 - min(3 * deviation, 0.25):
        return
    if distances:
        side, kind, mend = "higher", "similarities", "Leave out"
    else:
        side, kind, mend = "lower", "distances", "Add"
    raise RequestError(
        f"{path}: the genuine score is {side} than the impostor score in {1 - auc:.0%} of pairs, "
        f"so these look like {kind}. {mend} `distances=True`, or check the labels."
    )


def _rates(point: OperatingPoint) -> dict[str, float]:
    return {"threshold": point.threshold, "far": point.far, "frr": point.frr, "hter": point.rate}


def _counts(point: OperatingPoint, failed: Failures) -> dict[str, int]:
    return {
        "genuine": point.genuine_count,
        "impostor": point.impostor_count,
        "failed": failed.total,
        "failed_genuine": failed.genuine,
        "failed_impostor": failed.impostor,
    }
