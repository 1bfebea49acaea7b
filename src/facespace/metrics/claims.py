"""The scores of probes against enrolled people, read as claims and as searches."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from facespace.arrays import Array, spans, spillable
from facespace.errors import RequestError
from facespace.metrics.curves import require_rate, tail_threshold
from facespace.metrics.equal_error import equal_error_point
from facespace.metrics.rates import (
    BLOCK_BYTES,
    OperatingPoint,
    floats,
    require_both,
    require_number,
    round_up,
    spread_indices,
)

# A client's impostor mean and variance are shrunk toward those of all clients, which count as much
# as this many of the client's own scores.
_PRIOR_SCORES = 10


@dataclass(frozen=True)
class OpenSetPoint:
    """The errors of searches that name the best match only if it scores ≥ `threshold`."""

    threshold: float
    false_positives: int
    stranger_count: int
    misses: int
    genuine_count: int

    @property
    def fpir(self) -> float:
        """The share of strangers' searches that return a name."""
        return self.false_positives / self.stranger_count

    @property
    def fnir(self) -> float:
        """The share of enrolled people's searches that do not return their name."""
        return self.misses / self.genuine_count


class Claims:
    """A score matrix, and whose face each row is.

    Each cell is a claim that the row's probe shows the column's person. The claim is genuine if
    that is true, and an impostor claim otherwise. A stranger is someone who is not enrolled.

    Parameters
    ----------
    scores : array_like of shape (probes, people)
        In any memory order, and possibly larger than memory. A row of NaN is a failure to acquire.
    owner : array_like of shape (probes,)
        The column of each probe's own person or, for a stranger, a number from `people` up.
    cross : bool, default True
        Whether enrolled people also make impostor claims. If not, only strangers do.
    identity : array_like, optional
        A person id for each number that a column or an owner has. Resampling uses it to know the
        same person in different splits. By default the numbers themselves are the ids.

    Examples
    --------
    >>> claims = Claims([[9, 1], [6, 5], [2, 3]], owner=[0, 1, 2])
    >>> claims.genuine.tolist(), claims.rank1()
    ([9.0, 5.0], 0.5)
    """

    def __init__(
        self,
        scores: ArrayLike,
        owner: ArrayLike,
        cross: bool = True,
        *,
        identity: ArrayLike | None = None,
    ) -> None:
        self.scores, self.owner, self.cross = floats(scores), np.asarray(owner), cross
        if self.scores.ndim != 2 or self.owner.shape != self.scores.shape[:1]:
            raise RequestError(
                "`scores` must have the shape (probes, people) and `owner` (probes,), "
                f"not {self.scores.shape} and {self.owner.shape}."
            )
        if not self.scores.size:
            raise RequestError("There are no scores: it takes a probe and an enrolled person.")
        if self.owner.dtype.kind not in "iu" or self.owner.min() < 0:
            raise RequestError("`owner` must hold whole numbers from 0 up.")
        self.owner = self.owner.astype(np.intp)
        self.probes: int = self.scores.shape[0]
        self.people: int = self.scores.shape[1]
        numbered = max(self.people, int(self.owner.max()) + 1)
        self.identity = np.arange(numbered) if identity is None else np.asarray(identity)
        if self.identity.ndim != 1 or self.identity.size < numbered:
            raise RequestError(f"`identity` needs a person id for each of {numbered} numbers.")
        self.genuine_rows = np.flatnonzero(self.owner < self.people)
        self.stranger_rows = np.flatnonzero(self.owner >= self.people)
        self.impostor_rows = np.arange(self.probes) if cross else self.stranger_rows
        self.genuine_count: int = self.genuine_rows.size
        self.stranger_count: int = self.stranger_rows.size
        self.impostor_count: int = self.impostor_rows.size * self.people
        if cross:
            self.impostor_count -= self.genuine_count
        self._genuine_cells = self.genuine_rows, self.owner[self.genuine_rows]

    def with_scores(self, scores: ArrayLike) -> Self:
        """The same probes and people with other scores, which is quicker than starting anew."""
        other = copy.copy(self)
        other.scores = floats(scores)
        if other.scores.shape != self.scores.shape:
            raise RequestError(f"`scores` must be {self.scores.shape}, not {other.scores.shape}.")
        return other

    def take(self, rows: Array) -> Claims:
        """The claims of some of the probes."""
        return Claims(self.scores[rows], self.owner[rows], self.cross, identity=self.identity)

    @property
    def genuine(self) -> Array:
        """(genuine_count,): the scores of the genuine claims, in row order."""
        return self.scores[self._genuine_cells]

    @property
    def impostor(self) -> Array:
        """(impostor_count,): a copy of the impostor scores in row order, on disk if it is large."""
        gathered = spillable((self.impostor_count,), self.scores.dtype)
        start = 0
        for rows, block in self.row_blocks(self.impostor_rows):
            scores = block[self.others(rows)]
            gathered[start : start + scores.size] = scores
            start += scores.size
        return gathered

    def row_blocks(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the sorted row numbers `rows` a few at a time, together with their scores.

        The scores are a view if the rows are consecutive, and a copy otherwise.
        """
        rows_per_block = max(BLOCK_BYTES // self.scores.itemsize // self.people, 1)
        for span in spans(rows.size, rows_per_block):
            some = rows[span]
            first, last = int(some[0]), int(some[-1])
            if last - first + 1 == some.size:
                yield some, self.scores[first : last + 1]
            elif self.scores.flags.f_contiguous:
                yield some, self.scores.T.take(some, axis=1).T
            else:
                yield some, self.scores[some]

    def others(self, rows: Array) -> Array:
        """(rows, people): true where the column is not the probe's own."""
        return self.owner[rows, None] != np.arange(self.people)

    def made(self, rows: Array) -> Array:
        """(rows, people): true for the cells that count as claims, genuine or impostor."""
        is_stranger = self.owner[rows, None] >= self.people
        return ~self.others(rows) | is_stranger | self.cross

    def equal_error(self) -> OperatingPoint:
        """The equal error point of the claims, as `equal_error_rate` defines it."""
        require_both(self.genuine_count, self.impostor_count)
        contiguous = self.scores.flags.c_contiguous or self.scores.flags.f_contiguous
        if self.cross and contiguous:
            return equal_error_point(self.genuine, self.scores.ravel("K"), mixed=True)
        return equal_error_point(self.genuine, self.impostor)

    def sample(self, size: int) -> Array:
        """About `size` impostor scores from all over the matrix, or all if there are no more."""
        if size >= self.impostor_count:
            return self.impostor
        cells = spread_indices(self.impostor_rows.size * self.people, size)
        places, columns = np.divmod(cells, self.people)
        rows = self.impostor_rows[places]
        is_impostor = self.owner[rows] != columns
        return self.scores[rows[is_impostor], columns[is_impostor]]

    def rates_at(self, threshold: float | Array) -> OperatingPoint:
        """FAR and FRR at one threshold, or at one for each column."""
        require_both(self.genuine_count, self.impostor_count)
        bounds = self.column_bounds(threshold)
        own_bounds = bounds[self.owner[self.genuine_rows]]
        true_accepts = int(np.count_nonzero(self.genuine >= own_bounds))
        false_accepts = 0
        for _, block in self.row_blocks(self.impostor_rows):
            false_accepts += int(np.count_nonzero(block >= bounds))
        if self.cross:  # then those rows hold the genuine claims too
            false_accepts -= true_accepts
        return OperatingPoint(
            math.nan if np.ndim(threshold) else float(threshold),
            false_accepts,
            self.impostor_count,
            self.genuine_count - true_accepts,
            self.genuine_count,
        )

    def column_bounds(self, threshold: float | Array) -> Array:
        """(people,): each column's threshold, rounded up to the scores' floating-point type."""
        require_number(threshold)
        dtype = self.scores.dtype
        if not np.ndim(threshold):
            return np.full(self.people, round_up(float(threshold), dtype), dtype)
        if np.shape(threshold) != (self.people,):
            raise RequestError(
                f"Give one threshold, or one for each of the {self.people} enrolled people, "
                f"not {np.size(threshold)}."
            )
        return np.array([round_up(value, dtype) for value in np.asarray(threshold)], dtype)

    def ranks(self) -> Array:
        """(genuine_count,): the place of each probe's own person, from 1.

        Ties count against the system. A failed probe gets people + 1, a miss at every rank.
        """
        if not self.genuine_count:
            raise RequestError("No probe shows an enrolled person, so there is nothing to rank.")
        genuine = self.genuine
        ranks = np.empty(genuine.size, np.intp)
        count_type = np.min_scalar_type(self.people)  # a narrow sum is several times quicker
        start = 0
        for rows, block in self.row_blocks(self.genuine_rows):
            stop = start + rows.size
            at_least_own = block >= genuine[start:stop, None]
            ranks[start:stop] = at_least_own.view(np.uint8).sum(axis=1, dtype=count_type)
            start = stop
        ranks[ranks == 0] = self.people + 1  # only NaN is not even as high as itself
        return ranks

    def rank1(self) -> float:
        """The share of enrolled people's probes whose own person alone scores highest."""
        return int(np.count_nonzero(self.ranks() == 1)) / self.genuine_count

    def cmc(self) -> Array:
        """(people,): the share of enrolled people's probes found within rank 1, 2 and so on."""
        counts = np.bincount(self.ranks(), minlength=self.people + 1)
        return counts[1 : self.people + 1].cumsum() / self.genuine_count

    def open_set(self, fpir: float) -> OpenSetPoint:
        """The errors of searches at the threshold that keeps the FPIR within `fpir`.

        Each stranger's probe has a best score, and the threshold is the lowest of these that is
        strict enough. With fewer than 1/fpir such probes, it lies just above them all.
        """
        require_rate(fpir, "FPIR")
        if not self.stranger_count:
            raise RequestError("Open-set rates need probes of people who are not enrolled.")
        best = np.concatenate(
            [np.fmax.reduce(block, axis=1) for _, block in self.row_blocks(self.stranger_rows)]
        )
        threshold = tail_threshold(best, fpir)
        found = int(np.count_nonzero((self.ranks() == 1) & (self.genuine >= threshold)))
        named = int(np.count_nonzero(best >= threshold))
        return OpenSetPoint(
            threshold, named, self.stranger_count, self.genuine_count - found, self.genuine_count
        )

    def client_thresholds(self) -> Array:
        """(people,): μⱼ + t σⱼ from each column's impostor scores, with t at the equal error.

        μⱼ and σⱼ are the mean and standard deviation. One client has too few genuine claims to
        place a threshold, so t is shared, and is set on the standardised scores of all clients.
        """
        require_both(self.genuine_count, self.impostor_count)
        mean, spread = self._impostor_moments()
        standard = spillable(self.scores.shape, self.scores.dtype)
        for rows, block in self.row_blocks(np.arange(self.probes)):
            standard[rows] = (block - mean) / spread
        shared_threshold = self.with_scores(standard).equal_error().threshold
        return mean + shared_threshold * spread

    def _impostor_moments(self) -> tuple[Array, Array]:
        """Each column's impostor mean and standard deviation, shrunk toward those of all."""
        count, total = self._column_sums(np.zeros(self.people), 1)
        overall = total.sum() / max(count.sum(), 1)
        mean = (total + _PRIOR_SCORES * overall) / (count + _PRIOR_SCORES)
        _, squares = self._column_sums(mean, 2)
        pooled = squares.sum() / max(count.sum(), 1)
        if pooled == 0:  # all scores are equal, and any positive spread will do
            pooled = 1.0
        return mean, np.sqrt((squares + _PRIOR_SCORES * pooled) / (count + _PRIOR_SCORES))

    def _column_sums(self, centre: Array, power: int) -> tuple[Array, Array]:
        """Each column's count of finite impostor scores, and its sum of (score − centre)^power."""
        count, total = np.zeros(self.people), np.zeros(self.people)
        for rows, block in self.row_blocks(self.impostor_rows):
            usable = self.others(rows) & np.isfinite(block)
            count += usable.sum(axis=0)
            total += (np.where(usable, block - centre, 0) ** power).sum(axis=0)
        return count, total
