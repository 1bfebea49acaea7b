"""The exact equal error rate, without sorting the scores.

The gap FRR − FAR rises with the threshold. A sample, or a hint, gives a bracket around its zero.
One pass counts the scores above the bracket and collects those inside, and only these are sorted.
The counts are exact, so a bracket that missed is noticed and widened.
"""

import math
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from facespace.arrays import Array
from facespace.metrics.rates import OperatingPoint, between, blocks, checked, round_up

_LOWEST = -sys.float_info.max
_FEW = 2048  # sorting this many scores is quicker than sampling them
_FAN_OUT = 64
_MARGIN = 3.5  # standard errors of the sampled gap
_PILE_SHARE = 0.005  # a score this common is quicker counted than collected
_GOLDEN = (math.sqrt(5) - 1) / 2


class Pool(NamedTuple):
    """One kind of scores, wherever they are stored.

    `blocks` may also hold the scores in `surplus`, which are left out of every count. A score
    matrix is thus read as it lies, with its genuine scores in place.
    """

    size: int
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterable[Array]]
    sample: Callable[[int], Array]
    surplus: Array | None = None

    def accepted(self, threshold: float) -> int:
        """How many scores are ≥ `threshold`."""
        bound = round_up(threshold, self.dtype)
        count = sum(int(np.count_nonzero(block >= bound)) for block in self.blocks())
        return count - (0 if self.surplus is None else int(np.count_nonzero(self.surplus >= bound)))


class _Bracket(NamedTuple):
    """The scores in [low, high), among which the values in `piles` are heavily tied."""

    low: float = _LOWEST
    high: float = math.inf
    piles: tuple[float, ...] = ()


class _Window(NamedTuple):
    """A pool's sorted scores within a bracket, and the counts that place them in the whole."""

    values: Array
    above: int
    piles: tuple[tuple[float, int], ...] = ()
    surplus: Array | None = None

    def accepted(self, thresholds: Array) -> Array:
        counts = (self.above + self.values.size) - self.values.searchsorted(thresholds)
        for value, count in self.piles:
            counts += count * (thresholds <= np.float64(value))
        if self.surplus is not None:
            counts -= self.surplus.size - self.surplus.searchsorted(thresholds)
        return counts


def equal_error_rate(
    *, genuine: ArrayLike, impostor: ArrayLike, near: float | None = None
) -> OperatingPoint:
    """The midpoint between distinct scores at which |FAR − FRR| is least; `.rate` is the EER.

    Of two equally good thresholds the stricter is taken. `near` is a guess at the threshold,
    which can save time and never changes the answer.
    """
    genuine, impostor = checked(genuine, impostor)
    return crossing(pool_of(genuine), pool_of(impostor), near)


def pool_of(scores: Array) -> Pool:
    """A flat array as a pool."""

    def sample(size: int) -> Array:
        return scores if size >= scores.size else scores[scattered(scores.size, size)]

    return Pool(scores.size, scores.dtype, lambda: blocks(scores), sample)


@lru_cache(maxsize=8)
def scattered(count: int, size: int) -> Array:
    """One index from each of `size` equal parts of `range(count)`, at offsets with no period."""
    steps = np.arange(size)
    offsets = steps * _GOLDEN
    offsets -= np.floor(offsets)
    return np.minimum(((steps + offsets) * (count / size)).astype(np.intp), count - 1)


def crossing(genuine: Pool, impostor: Pool, near: float | None = None) -> OperatingPoint:
    """`equal_error_rate` of two pools."""
    for bracket in _brackets(genuine, impostor, near):
        if point := _solve(genuine, impostor, bracket):
            return point
    raise AssertionError("the last bracket holds every score")


def sampled_gaps(genuine: Array, impostor: Array) -> tuple[Array, Array, Array]:
    """Every finite score of two samples in order, with the FRR and FAR at each as threshold."""
    first, second = _ordered(genuine), _ordered(impostor)
    values = np.concatenate((first, second))
    values.sort()
    values = values[np.isfinite(values)]
    frr = 1 - (first.size - first.searchsorted(values)) / genuine.size
    far = (second.size - second.searchsorted(values)) / impostor.size
    return values, frr, far


def _brackets(genuine: Pool, impostor: Pool, near: float | None) -> Iterable[_Bracket]:
    """Ever wider brackets."""
    if genuine.size + impostor.size > _FEW:
        if near is not None and (bracket := _from_hint(genuine, impostor, near)):
            yield bracket
        yield from _from_samples(genuine, impostor)
    yield _Bracket()


def _from_hint(genuine: Pool, impostor: Pool, near: float) -> _Bracket | None:
    """The crossing lies between `near` and the threshold whose FRR equals the FAR at `near`."""
    if genuine.size > _FEW or not math.isfinite(near):
        return None
    ordered = _ordered(genuine.sample(genuine.size))
    failed = genuine.size - ordered.size
    at_hint = int(ordered.searchsorted(round_up(near, ordered.dtype)))
    at_far = impostor.accepted(near) * genuine.size // impostor.size - failed
    first, last = min(at_hint, at_far) - 1, max(at_hint, at_far) + 1
    if first < 0 or last >= ordered.size or last - first > 4 + genuine.size // 25:
        return None
    return _Bracket(max(float(ordered[first]), _LOWEST), max(float(ordered[last]), _LOWEST))


def _from_samples(genuine: Pool, impostor: Pool) -> Iterable[_Bracket]:
    # A sample of n^(2/3) balances its own cost against that of the scores in the bracket.
    size = max(_FEW // 2, int(max(genuine.size, impostor.size) ** (2 / 3)))
    first, second = genuine.sample(size), impostor.sample(size)
    if not second.size:
        return
    windows = _Window(_ordered(first), 0), _Window(_ordered(second), 0)
    values = _merged(*windows)
    values = values[np.isfinite(values)]
    if not values.size:
        return
    # Every 8th value places the bracket well enough, and the last keeps the top within reach.
    marks = np.append(values[:-1:8], values[-1])
    far = windows[1].accepted(marks) / second.size
    gaps = 1 - windows[0].accepted(marks) / first.size - far
    rate = float(far[max(int(gaps.searchsorted(0)) - 1, 0)])
    noise = (first.size < genuine.size) / first.size + (second.size < impostor.size) / second.size
    margin = _MARGIN * math.sqrt((min(rate, 0.25) + 2 * noise) * noise)
    for widening in (1, 4, 16):
        start, stop = gaps.searchsorted((-margin * widening, margin * widening)).tolist()
        # One more distinct value on each side, since a midpoint needs its neighbours.
        start = int(values.searchsorted(marks[max(start - 1, 0)])) - 1
        stop = int(values.searchsorted(marks[stop], "right")) if stop < marks.size else values.size
        low = float(values[start]) if start >= 0 else _LOWEST
        high = float(values[stop]) if stop < values.size else math.inf
        yield _Bracket(low, high, _piles(values, low, high))


def _piles(sample: Array, low: float, high: float) -> tuple[float, ...]:
    """The values in [low, high) that fill a large share of a sorted sample."""
    start, stop = sample.searchsorted([round_up(end, sample.dtype) for end in (low, high)])
    inside = sample[start:stop]
    run = max(int(sample.size * _PILE_SHARE), 8)
    return tuple(set(inside[run::run][inside[run::run] == inside[:-run:run]].tolist()))


def _collect(pool: Pool, bracket: _Bracket) -> _Window:
    """The one pass over a pool."""
    low, high = round_up(bracket.low, pool.dtype), round_up(bracket.high, pool.dtype)
    piles = {value: 0 for value in bracket.piles if round_up(value, pool.dtype) == value}
    above, parts = 0, []
    for block in pool.blocks():
        inside, over = block >= low, block >= high
        above += int(np.count_nonzero(over))
        inside ^= over
        for value in piles:
            tied = np.equal(block, value, out=over)
            piles[value] += int(np.count_nonzero(tied))
            inside ^= tied
        parts.append(block[inside])
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    values.sort()
    surplus = None if pool.surplus is None else _ordered(pool.surplus)
    return _Window(values, above, tuple(pile for pile in piles.items() if pile[1]), surplus)


def _solve(genuine: Pool, impostor: Pool, bracket: _Bracket) -> OperatingPoint | None:
    """The equal error point, or None if it or a neighbouring score lies outside the bracket."""
    first, second = _collect(genuine, bracket), _collect(impostor, bracket)
    values = _merged(first, second, bracket.high)
    open_below, open_above = bracket.low == _LOWEST, bracket.high == math.inf

    def gaps(thresholds: Array) -> Array:  # scaled to whole numbers, so that ties are exact
        rejected = genuine.size - first.accepted(thresholds)
        return rejected * impostor.size - second.accepted(thresholds) * genuine.size

    # Find the first value whose gap is not negative, and the gaps on both sides of it.
    start, stop = 0, values.size
    while True:
        step = -(-(stop - start) // _FAN_OUT)
        found = gaps(values[start:stop:step])
        place = int(found.searchsorted(0))
        if step == 1:
            break
        start, stop = start + max(place - 1, 0) * step, min(start + place * step + 1, stop)
    cut = start + place
    if place == found.size:  # even the top of the bracket accepts too much
        if not open_above:
            return None
        cut -= 1
    elif place and -found[place - 1] < found[place]:
        cut -= 1
    cut = int(values.searchsorted(values[cut]))
    if (cut == 0 and not open_below) or (cut == values.size - 1 and not open_above):
        return None
    chosen = values[cut : cut + 1]
    below = float(values[cut - 1]) if cut else -math.inf
    return OperatingPoint(
        between(below, float(values[cut]), genuine.dtype, impostor.dtype),
        int(second.accepted(chosen)[0]),
        impostor.size,
        genuine.size - int(first.accepted(chosen)[0]),
        genuine.size,
    )


def _merged(first: _Window, second: _Window, *more: float) -> Array:
    """The values of two windows in order, in the wider of their types."""
    dtype = np.promote_types(first.values.dtype, second.values.dtype)
    extra = [*more, *(value for value, _ in first.piles + second.piles)]
    values = np.concatenate((first.values, second.values, np.array(extra, dtype)))
    values.sort()
    return values


def _ordered(scores: Array) -> Array:
    """A sorted copy without NaN."""
    ordered = np.sort(scores)
    return ordered[: ordered.searchsorted(ordered.dtype.type(math.nan))]
