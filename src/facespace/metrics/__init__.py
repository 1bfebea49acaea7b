"""From scores to error rates. A higher score means more alike; accept at score ≥ threshold."""

from facespace.metrics.claims import Claims, OpenSetPoint
from facespace.metrics.curves import (
    DetCurve,
    area_under_curve,
    det_curve,
    min_hter,
    supports_far,
    threshold_at_far,
)
from facespace.metrics.equal_error import equal_error_rate
from facespace.metrics.intervals import (
    Difference,
    Interval,
    holm,
    interval,
    paired_difference,
    resample,
)
from facespace.metrics.listed_claims import Tally, resample_pairs
from facespace.metrics.rates import OperatingPoint, rates_at

__all__ = [
    "Claims",
    "DetCurve",
    "Difference",
    "Interval",
    "OpenSetPoint",
    "OperatingPoint",
    "Tally",
    "area_under_curve",
    "det_curve",
    "equal_error_rate",
    "holm",
    "interval",
    "min_hter",
    "paired_difference",
    "rates_at",
    "resample",
    "resample_pairs",
    "supports_far",
    "threshold_at_far",
]
