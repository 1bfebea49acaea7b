"""Exact search for the largest inner products."""

from functools import partial

import numpy as np

from facespace.arrays import Array, spans
from facespace.parallel import parallel_map

# Below this many values a plain scan takes less time than the int8 copy is worth.
_QUANTISE_FROM = 2**22
_PROBES = 512
_TILE_SCORES = 2**18
_PIECE_WORK = 2**26
_GROUP = 256

_Hits = tuple[Array, Array, Array]  # probe, row and inner product


class Index:
    """Float32 vectors (n, k), searched by inner product."""

    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors
        self._single_searches = 0
        self._quantised: tuple[Array, Array, Array] | None = None

    def top(self, probes: Array, count: int) -> tuple[Array, Array]:
        """Rows and inner products, (probes, count) each, best first; of equals, the earlier row.

        One probe is bound by memory, so a large index scans an int8 copy for it. Making that copy
        takes a second or so, which pays only in a process that keeps searching.
        """
        count = min(count, len(self.vectors))
        if len(probes) == 1 and self.vectors.size >= _QUANTISE_FROM:
            self._single_searches += 1
            if self._single_searches > 1:
                return self._top_by_bounds(probes[0], count)
        found = [self._top_by_tiles(probes[span], count) for span in spans(len(probes), _PROBES)]
        rows, products = zip(*found, strict=True)
        return np.concatenate(rows), np.concatenate(products)

    def _top_by_tiles(self, probes: Array, count: int) -> tuple[Array, Array]:
        total = len(self.vectors)
        size = max(_PIECE_WORK // probes.size, -(-total // 4))
        found = parallel_map(partial(self._scan, probes, count), list(spans(total, size)))
        return _best([hits for piece in found for hits in piece], count)

    def _scan(self, probes: Array, count: int, piece: slice) -> list[_Hits]:
        """A superset of each probe's best rows in `piece`."""
        vectors = self.vectors[piece]
        cut = np.full(len(probes), -np.inf, np.float32)
        hits: list[_Hits] = []
        for number, tile in enumerate(spans(len(vectors), max(count, _TILE_SCORES // len(probes)))):
            products = vectors[tile] @ probes.T
            if not number and len(products) > count:
                cut = np.partition(products, -count, axis=0)[-count]
            row, probe = np.divmod(np.flatnonzero(products >= cut), len(probes))
            hits.append((probe, row + (piece.start + tile.start), products[row, probe]))
            if number and not number & (number - 1):  # the cut rises ever more slowly
                rows, best = _best(hits, count)
                hits = [(np.arange(len(probes)).repeat(count), rows.ravel(), best.ravel())]
                cut = np.ascontiguousarray(best[:, -1])
        return hits

    def _top_by_bounds(self, probe: Array, count: int) -> tuple[Array, Array]:
        """Only rows whose upper bound reaches `count` known products need their true product."""
        from facespace.subspace import kernels

        total = len(self.vectors)
        if self._quantised is None:
            self._quantised = kernels.quantise(self.vectors)
        codes, scales, errors = self._quantised
        bounds = np.empty(-(-total // _GROUP) * _GROUP, np.float32)
        bounds[total:] = -np.inf
        probe = np.ascontiguousarray(probe, np.float32)

        def scan(s: slice) -> None:
            kernels.upper_bounds(codes[s], scales[s], errors[s], probe, bounds[s])

        list(parallel_map(scan, list(spans(total, max(-(-total // 4), 2**24 // len(probe))))))
        groups = bounds.reshape(-1, _GROUP)
        peaks = groups.max(axis=1)
        cut = -np.inf
        if count <= len(peaks):
            leading = np.argpartition(peaks, -count)[-count:]
            likely = leading * _GROUP + groups[leading].argmax(axis=1)
            cut = (self.vectors[likely] @ probe).min()
        reaching = np.flatnonzero(peaks >= cut)
        group, place = np.nonzero(groups[reaching] >= cut)
        rows = reaching[group] * _GROUP + place
        rows = rows[rows < total]
        return _best([(np.zeros(len(rows), int), rows, self.vectors[rows] @ probe)], count)


def _best(hits: list[_Hits], count: int) -> tuple[Array, Array]:
    probe, row, product = map(np.concatenate, zip(*hits, strict=True))
    order = np.lexsort((row, -product, probe))
    starts = np.searchsorted(probe[order], np.arange(probe.max() + 1))
    chosen = order[starts[:, None] + np.arange(count)]
    return row[chosen], product[chosen]
