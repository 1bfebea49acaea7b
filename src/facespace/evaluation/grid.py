"""Turning a sweep's ranges, such as `pca=10:100` and `keep=all`, into the methods to try."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from facespace.errors import LimitError, RequestError
from facespace.limits import MAX_SWEEP_CELLS
from facespace.method import Method, canonical_key

Values = str | int | float | Sequence[Any]

# Values of Q above a cell's P are left out, so this range stands for every Q that there is.
EVERY_Q = range(1, MAX_SWEEP_CELLS)


@dataclass(frozen=True, eq=False)
class Series:
    """The cells that differ only in Q, the number of components kept."""

    method: Method
    varied: dict[str, Any]  # the values of the other varied keys
    # The values of Q to try. It is None if Q is not varied, and the method's own is used.
    keeps: Sequence[int | float | str] | None


def make_grid(method: Method, vary: Mapping[str, Values]) -> list[Series]:
    """One series for each combination of the keys other than `keep`."""
    if not vary:
        raise RequestError("A sweep needs something in `vary`, such as pca=10:100.")
    axes: dict[str, Sequence[Any]] = {}
    for key, given in vary.items():
        name, listed = canonical_key(key), values_of(key, given)
        axes[name] = [*axes[name], *listed] if name in axes else listed
    keeps = axes.pop("keep", None)
    every_q = keeps is not None and len(keeps) == 1 and keeps[0] == "all"

    # A grid that is too large is refused before it is built.
    combinations = math.prod(len(values) for values in axes.values())
    cells_each = len(keeps) if keeps else 1
    _refuse_size(combinations * cells_each)
    if every_q and isinstance(axes.get("pca"), range):
        # With every Q, a series has as many cells as its P.
        others = math.prod(len(values) for key, values in axes.items() if key != "pca")
        _refuse_size(sum(axes["pca"]) * others)

    if every_q:
        keeps = EVERY_Q
    elif keeps is not None:
        keeps = [method.with_settings({"keep": keep}).keep for keep in keeps]
    # Keying by method drops the combinations that come to the same thing.
    grid = {}
    for values in itertools.product(*axes.values()):
        cell = method.with_settings(dict(zip(axes, values, strict=True)))
        varied = {key: getattr(cell, key) for key in axes}
        grid[cell] = Series(cell, varied, keeps)
    if every_q:
        _refuse_size(sum(cell.pca for cell in grid if isinstance(cell.pca, int)))
    return list(grid.values())


def values_of(key: str, values: Values) -> Sequence[Any]:
    """The values to try for one key.

    Text is a list `a,b,c`, or a range `first:last` or `first:last:step` with both ends included.
    A list may hold ranges.
    """
    if isinstance(values, int | float):
        return [values]
    if isinstance(values, str) and "," in values and ":" in values:
        joined: list[Any] = []
        for part in filter(str.strip, values.split(",")):
            joined += values_of(key, part)
            _refuse_size(len(joined))
        return joined
    if isinstance(values, str) and ":" in values:
        try:
            first, last, *steps = map(int, values.split(":"))
            (step,) = steps or [1]
            _refuse_size((last - first) // step)
            values = range(first, last + (1 if step > 0 else -1), step)
        except ValueError, TypeError, ZeroDivisionError:
            raise RequestError(
                f"{key}={values} is not a range. Write first:last or first:last:step in whole "
                "numbers, or list the values, as in 10,20,40."
            ) from None
    elif isinstance(values, str):
        values = [value.strip() for value in values.split(",") if value.strip()]
    if not len(values):
        raise RequestError(f"There are no values to try for {key}.")
    return values if isinstance(values, range) else list(values)


def _refuse_size(cells: int) -> None:
    """Raise an error if a sweep of this many cells is over the limit."""
    if cells > MAX_SWEEP_CELLS:
        raise LimitError(
            f"This sweep has {cells:,} cells or more; the limit is {MAX_SWEEP_CELLS:,}. "
            "Take larger steps, as in pca=10:1000:10."
        )
