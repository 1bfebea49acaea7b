"""The one comparison of probes with enrolled people. A higher score means more alike."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from facespace.arrays import Array, spans, spillable, unit_rows
from facespace.method import Method
from facespace.parallel import parallel_map
from facespace.subspace.discriminant import class_means

_BLOCK_SCORES = 2**22
_RIVAL_WEIGHT = 0.25
# The best cohort face may be the probe's own person, or the probe itself, in a photo that was
# trained on but not enrolled. So only this much of a cosine's lead counts.
_MOST_LEAD = 0.2
# Two vectors are close if their squared distance is under this share of their squared length.
_CLOSE = 1e-2
_TINY = 1e-12


@dataclass(frozen=True)
class References:
    """Enrolled people, ready for comparison. Each has one or more consecutive rows."""

    vectors: Array  # (r, k); of length 1 under the angle metric
    images: Array  # (r,), how many images each row stands for
    starts: Array  # (people,), each person's first row
    cohort_levels: Array | None = None  # (r, 2), under s-norm


@dataclass(frozen=True)
class Matcher:
    """A method's rule of comparison, with what it learned from the training set."""

    method: Method
    between: Array | None = None  # (k,), PLDA's ψ
    cohort: Array | None = None  # (c, k), embeddings of training faces

    @property
    def averages(self) -> bool:
        """Whether a person's images become one reference."""
        return self.method.match == "mean" or self.method.metric == "plda"

    @property
    def dimensions(self) -> int:
        """k, the length of an embedding. Only a fitted chain's matcher knows it."""
        return int(self.method.keep)

    @property
    def has_cohort_of_cosines(self) -> bool:
        """Whether a face that was trained on can be told by its match in the cohort."""
        return self.cohort is not None and self.method.metric == "angle"

    def references(self, embeddings: Array, owner: Array) -> References:
        """Enroll `embeddings` (n, k), whose `owner`s run from 0 to people - 1."""
        counts = np.bincount(owner)
        vectors = self._prepared(embeddings)
        if self.averages:
            means = self._prepared(class_means(vectors, owner))
            enrolled = References(means, counts, np.arange(len(counts)))
        else:
            ordered = vectors[np.argsort(owner, kind="stable")]
            enrolled = References(ordered, np.ones(len(owner), int), np.cumsum(counts) - counts)
        if self.method.cohort == "s-norm":
            return replace(enrolled, cohort_levels=self.cohort_levels(enrolled.vectors))
        return enrolled

    def scores(
        self, probes: Array, enrolled: References, cohort_levels: Array | None = None
    ) -> Array:
        """Scores (probes, people) in float32. No row depends on another; NaN probes give NaN.

        Whoever scores the same probes again and again saves time by giving their `cohort_levels`.
        """

        def of_block(rows: slice) -> Array:
            block = probes[rows]
            levels = self.cohort_levels(block) if cohort_levels is None else cohort_levels[rows]
            return self._block_scores(self._prepared(block), levels, enrolled)

        blocks = list(spans(len(probes), max(16, _BLOCK_SCORES // len(enrolled.vectors))))
        if len(blocks) == 1:
            return of_block(blocks[0])
        scores = spillable((len(probes), len(enrolled.starts)), np.float32)
        for rows, block in zip(blocks, parallel_map(of_block, blocks), strict=True):
            scores[rows] = block
        return scores

    def cohort_levels(self, embeddings: Array) -> Array:
        """(n, 2): how each face scores against the cohort. Without a cohort, there are no columns.

        The first column is the mean. The second is the best score under "rival", and otherwise
        the standard deviation.
        """
        if self.method.cohort == "none":
            return np.empty((len(embeddings), 0), np.float32)
        levels = np.empty((len(embeddings), 2), np.float32)
        for rows in spans(len(embeddings), 4096):
            scores = self._similarity(*self._cohort, self._prepared(embeddings[rows]))
            levels[rows, 0] = scores.mean(axis=0)
            if self.method.cohort == "rival":
                levels[rows, 1] = scores.max(axis=0)
            else:
                levels[rows, 1] = np.maximum(scores.std(axis=0), _TINY)
        return levels

    def each_against_each(self, embeddings: Array) -> Array:
        """Scores (n, n) of each embedding as a probe against each as a person's only photo."""
        return self.scores(embeddings, self.references(embeddings, np.arange(len(embeddings))))

    def photo_references(self, templates: Array) -> References:
        """One person's templates, each as a reference of its own, unless the method averages."""
        owner = np.zeros(len(templates), int) if self.averages else np.arange(len(templates))
        return self.references(templates, owner)

    def _block_scores(self, probes: Array, levels: Array, enrolled: References) -> Array:
        if enrolled.cohort_levels is not None:
            # Under s-norm each row has a scale of its own, so the best is known only afterwards.
            scores = self._similarity(enrolled.vectors, enrolled.images, probes)
            mean, deviation = levels.T
            their_mean, their_deviation = enrolled.cohort_levels.T[:, :, None]
            scores = (scores - (mean + their_mean) / 2) / np.sqrt(deviation * their_deviation)
            return best_of_each(scores, enrolled.starts).T
        scores = self._similarity(enrolled.vectors, enrolled.images, probes, enrolled.starts)
        if self.method.cohort == "rival":
            scores = self._against_rival(scores, *levels.T)
        elif self.method.cohort == "t-norm":
            mean, deviation = levels.T
            scores = (scores - mean) / deviation
        return scores.T

    @cached_property
    def _cohort(self) -> tuple[Array, Array]:
        """The cohort as references of one image each."""
        assert self.cohort is not None
        return self._prepared(self.cohort), np.ones(len(self.cohort), int)

    def _prepared(self, embeddings: Array) -> Array:
        return unit_rows(embeddings) if self.method.metric == "angle" else embeddings

    def _against_rival(self, scores: Array, mean: Array, best: Array) -> Array:
        """Scores less the cohort's mean, and less a share of the lead of any better cohort face.

        Dividing by the cohort's deviation would punish the people in it: a probe's own match
        among c faces holds its t-norm below √c, which a small training set's threshold exceeds.
        """
        most = _MOST_LEAD if self.method.metric == "angle" else np.inf
        lead = np.clip(best - scores, 0, most)
        normalized: Array = scores - mean - _RIVAL_WEIGHT * lead
        return normalized

    def _similarity(
        self, vectors: Array, images: Array, probes: Array, starts: Array | None = None
    ) -> Array:
        """Raw scores (vectors, probes) or, given each person's first row, (people, probes)."""
        match self.method.metric:
            case "euclidean":
                return -_least_distances(vectors, probes, starts)
            case "angle":
                scores = vectors @ probes.T
            case "l1":
                scores = np.empty((len(vectors), len(probes)), np.float32)
                for column, probe in enumerate(probes):
                    scores[:, column] = -np.abs(vectors - probe).sum(axis=1)
            case "plda":
                assert self.between is not None
                scores = plda_ratio(vectors, images, probes, self.between)
        return best_of_each(scores, starts)


def best_of_each(scores: Array, starts: Array | None) -> Array:
    """The highest of each person's rows of `scores` (rows, probes)."""
    if starts is None or len(starts) == len(scores):
        return scores
    each, rest = divmod(len(scores), len(starts))
    if not rest and (np.diff(starts) == each).all():
        # Where everybody has as many rows, this is several times quicker than reduceat.
        return scores.reshape(len(starts), each, -1).max(axis=1)
    return np.maximum.reduceat(scores, starts, axis=0)


def plda_ratio(means: Array, images: Array, probes: Array, between: Array) -> Array:
    """Σ log N(v; nψe/(nψ+1), 1 + ψ/(nψ+1)) - log N(v; 0, 1 + ψ), as (means, probes).

    The within-class covariance is I, the between-class diag(ψ), and e the mean of n images.
    """
    psi, v = between.astype(np.float64), probes.astype(np.float64)
    weight = images[:, None] * psi + 1
    centre, variance = means * (weight - 1) / weight, 1 + psi / weight
    constant = (np.log((1 + psi) / variance) - centre**2 / variance).sum(axis=1)
    quadratic = (1 / (1 + psi) - 1 / variance) @ (v * v).T
    return ((centre / variance) @ v.T + (quadratic + constant[:, None]) / 2).astype(np.float32)


def _least_distances(vectors: Array, probes: Array, starts: Array | None) -> Array:
    """The Euclidean distance (people, probes) of each probe from each person's nearest row.

    It expands |v - p|² into |p|² - (2 v·p - |v|²), where the bracket is one matrix product. In
    float32 that would leave equal vectors 3e-4 of their length apart. So if any two are close,
    the work is done again in float64.
    """
    for precision in np.float32, np.float64:
        rows: Array = vectors.astype(precision, copy=False)
        columns: Array = probes.astype(precision, copy=False)
        left = np.column_stack([2 * rows, np.vecdot(rows, rows)])
        right = np.column_stack([columns, np.full(len(columns), -1, precision)])
        squared_lengths = np.vecdot(columns, columns)
        squares = best_of_each(left @ right.T, starts)
        np.subtract(squared_lengths, squares, out=squares)
        if not (squares.min(axis=0) < _CLOSE * squared_lengths).any():
            return np.sqrt(squares, out=squares).astype(np.float32, copy=False)
    return np.sqrt(np.maximum(squares, 0)).astype(np.float32)
