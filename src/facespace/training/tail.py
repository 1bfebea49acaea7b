"""Upper confidence bounds on the quantiles of impostor scores, down to rates never observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from facespace.arrays import Array
from facespace.decision.statistics import tail_shape
from facespace.errors import RequestError

RATES = np.logspace(0, -16, 161)

_NORMAL = NormalDist()
_DRAWS = 200
_CONFIDENCE = 0.7
# The tail's shape is that of z + _HEAVINESS · z² for a normal z. Look-alikes make real tails
# heavier than a normal one, by about 0.08 on this scale.
_HEAVINESS = 0.15
# The tail is fitted to the highest scores: about this many pairs of people's worth.
_TAIL_PAIRS = 20
_TAIL_SHARES = (0.002, 0.2)


@dataclass(frozen=True)
class Impostors:
    """Scores (probes, references), and the person of each row and column."""

    scores: Array
    rows: Array
    columns: Array


def tail_thresholds(parts: Sequence[Impostors]) -> Array:
    """For each of `RATES`, a score that impostors reach no more often than that; rising.

    Each is the higher of the counted quantile and that of a tail fitted to the top scores. People
    are resampled, and the bound is a high percentile over the draws: the fewer the people, the
    higher it lies.
    """
    others = [part.rows[:, None] != part.columns for part in parts]
    scores = np.concatenate([p.scores[other] for p, other in zip(parts, others, strict=True)])
    people = np.unique(np.concatenate([np.append(part.rows, part.columns) for part in parts]))
    pairs = sum(len(np.unique(part.rows)) * len(np.unique(part.columns)) for part in parts) / 2
    share = float(np.clip(_TAIL_PAIRS / pairs, *_TAIL_SHARES))
    observed = np.quantile(scores, 1 - RATES).astype(np.float64)
    anchor, floor = np.quantile(scores, [1 - share, 1 - 5 * share])
    if not scores.max() > anchor:
        raise RequestError(
            "Different people's scores are too often equal to place a threshold among them. "
            "Keep more components."
        )

    weights = np.random.default_rng(0).standard_exponential((_DRAWS, len(people)))
    high, totals = [], np.zeros(_DRAWS)
    for part, other in zip(parts, others, strict=True):
        rows, columns = people.searchsorted(part.rows), people.searchsorted(part.columns)
        row, column = np.nonzero(other & (part.scores >= floor))
        high.append((part.scores[row, column], rows[row], columns[column]))
        probing, enrolled = (np.bincount(who, minlength=len(people)) for who in (rows, columns))
        totals += (weights @ probing) * (weights @ enrolled) - weights**2 @ (probing * enrolled)
    top, probe, reference = map(np.concatenate, zip(*high, strict=True))
    order = np.argsort(-top)
    top, probe, reference = top[order].astype(np.float64), probe[order], reference[order]
    excess = top[top > anchor] - anchor

    drawn = np.empty((_DRAWS, len(RATES)))
    for draw, weight in enumerate(weights):
        mass = weight[probe] * weight[reference] / totals[draw]
        counted = np.interp(RATES, np.cumsum(mass), top, right=-np.inf)
        beyond = mass[: len(excess)].sum()
        fitted = anchor + mass[: len(excess)] @ excess / beyond * _excess_at_rates(beyond)
        drawn[draw] = np.maximum(counted, np.where(beyond > RATES, fitted, -np.inf))
    bound = np.quantile(np.maximum(drawn, observed), _CONFIDENCE, axis=0)
    # The slight slope keeps thresholds distinct, so that a score maps back to one rate.
    return np.maximum.accumulate(bound) + 1e-6 * excess.mean() * np.arange(len(RATES))


_SHAPE = tail_shape(RATES, _HEAVINESS)


def _excess_at_rates(share: float) -> Array:
    """How far each rate's quantile lies above that of `share`, in mean excesses over the latter."""
    start = -_NORMAL.inv_cdf(min(share, 0.5))
    mean = _NORMAL.pdf(start) / min(share, 0.5)  # E[z | z > start]; E[z² | ...] is 1 + start · mean
    base = start + _HEAVINESS * start**2
    mean_excess = mean + _HEAVINESS * (1 + start * mean) - base
    return (_SHAPE - base) / mean_excess
