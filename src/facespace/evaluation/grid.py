"""From `pca=10:100` and `keep=all` to the methods of a sweep."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from facespace.errors import LimitError, RequestError
from facespace.limits import MAX_SWEEP_CELLS
from facespace.method import Method, canonical_key

Values = str | int | float | Sequence[Any]


@dataclass(frozen=True)
class Series:
    """The cells that differ only in Q."""

    method: Method
    varied: dict[str, Any]
    keeps: Sequence[int | float | str] | None  # None for every Q; empty for the method's own


def make_grid(method: Method, vary: Mapping[str, Values]) -> list[Series]:
    """One series for each combination of the keys other than `keep`."""
    if not vary:
        raise RequestError("A sweep needs something to vary, such as --vary pca=10:100.")
    axes = {canonical_key(key): _values(key, values) for key, values in vary.items()}
    keeps = axes.pop("keep", ())
    every = len(keeps) == 1 and keeps[0] == "all"
    _refuse_size(math.prod(len(values) for values in axes.values()) * max(len(keeps), 1))
    if every and isinstance(sizes := axes.get("pca"), range):
        others = math.prod(len(values) for key, values in axes.items() if key != "pca")
        _refuse_size(sum(sizes) * others)
    checked = None if every else [method.with_settings({"keep": keep}).keep for keep in keeps]
    grid = []
    for values in itertools.product(*axes.values()):
        cell = method.with_settings(dict(zip(axes, values, strict=True)))
        grid.append(Series(cell, {key: getattr(cell, key) for key in axes}, checked))
    if every:
        _refuse_size(sum(s.method.pca for s in grid if isinstance(s.method.pca, int)))
    return list({series.method: series for series in grid}.values())


def _values(key: str, values: Values) -> Sequence[Any]:
    """Text is `a,b,c`, or `first:last` or `first:last:step` with both ends included."""
    if isinstance(values, int | float):
        return [values]
    if isinstance(values, str) and ":" in values:
        try:
            first, last, *step = map(int, values.split(":"))
            _refuse_size((last - first) // max(step or [1]))
            values = range(first, last + 1, *step)
        except (ValueError, TypeError, ZeroDivisionError):
            raise RequestError(
                f"{key}={values} is not a range. Write first:last or first:last:step in whole "
                "numbers, or list the values, as in 10,20,40."
            ) from None
    elif isinstance(values, str):
        values = [value.strip() for value in values.split(",") if value.strip()]
    if not len(values):
        raise RequestError(f"There are no values to try for {key}.")
    return values


def _refuse_size(cells: int) -> None:
    if cells > MAX_SWEEP_CELLS:
        raise LimitError(
            f"This sweep has {cells:,} cells or more; the limit is {MAX_SWEEP_CELLS:,}. "
            "Take larger steps, as in pca=10:1000:10."
        )
