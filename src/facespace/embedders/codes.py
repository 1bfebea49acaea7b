"""ICA codes reduced piece by piece: first each block, then each band of blocks across the face.

One PCA of all the histograms would span only the training faces, and lose most of a stranger's.
A small piece of a face has few enough shapes for a few dozen people to show them.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from facespace.arrays import Array, place_in_group, spans
from facespace.embedders.code_histograms import (
    BANKS,
    BLOCK_ROWS,
    Bank,
    block_histograms,
    learn_filters,
)
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.light import normalize_light
from facespace.method import Method
from facespace.parallel import parallel_map
from facespace.subspace.discriminant import class_scatter
from facespace.subspace.eigen import dense_eigenpairs
from facespace.subspace.pca import largest_entry_signs

BLOCK_AXES = 64
BAND_AXES = 85

_MOST_IMAGES = 750
_LEAST_OF_EACH = 4
_ROWS = 1500
_BATCH = 32
_ITERATIONS = 3
# Both whitenings add this many mean eigenvalues, so that they only damp the strongest directions.
_WITHIN_SHRINK = 0.5
_TOTAL_SHRINK = 2.0
_TINY = 1e-12


class CodeEmbedder(GreyEmbedder):
    """ICA codes: BLOCK_ROWS * BAND_AXES values for each face."""

    def fit(self, crops: Array, people: Array) -> Self:
        """Learn filters, block axes and band axes, from a bounded sample of faces and copies."""
        method = self.method
        chosen = _sample(people, method.seed)
        faces = np.asarray(crops[chosen])
        copies = min(method.copies, _ROWS // len(faces) - 1)
        owners = np.unique(people[chosen], return_inverse=True)[1].repeat(1 + copies)
        # The projection gets other copies than these, so it sees how features vary on new images.
        copied = self.with_copies(faces, copies, seed=2**63 + method.seed)
        images = normalize_light(copied, method.light)
        originals = images[:: 1 + copies]

        learned: dict[str, Array] = {}
        blocks = []
        for number, bank in enumerate(BANKS[: method.banks]):
            filters = learn_filters(originals, bank, method)
            histograms = _all_histograms(images, bank, filters, method)
            means = histograms.mean(axis=1, keepdims=True)
            histograms -= means
            axes = np.stack(list(parallel_map(_block_axes, list(histograms))))
            learned[f"filters{number}"] = filters
            learned[f"means{number}"] = means
            learned[f"axes{number}"] = axes
            blocks.append(_block_coordinates(histograms, axes, bank))
        band_axes = parallel_map(partial(_band_axes, people=owners), list(_bands(blocks)))
        learned["bands"] = np.stack(list(band_axes))
        return replace(self, learned=learned)

    def features(self, images: Array) -> Array:
        method, learned = self.method, self.learned
        blocks = []
        for number, bank in enumerate(BANKS[: method.banks]):
            histograms = block_histograms(images, bank, learned[f"filters{number}"], method)
            histograms -= learned[f"means{number}"]
            blocks.append(_block_coordinates(histograms, learned[f"axes{number}"], bank))
        return np.hstack(list(_bands(blocks) @ learned["bands"]))


def _sample(labels: Array, seed: int) -> Array:
    """At most _MOST_IMAGES rows: a few of each person, for as many people as that allows."""
    random = np.random.default_rng(seed)
    person = random.permutation(labels.max() + 1)[labels]
    rows = np.lexsort((random.random(len(labels)), person))
    place = place_in_group(person[rows])
    each = max(_LEAST_OF_EACH, _MOST_IMAGES // len(np.unique(labels)))
    return np.sort(rows[place < each][:_MOST_IMAGES])


def _all_histograms(images: Array, bank: Bank, filters: Array, method: Method) -> Array:
    def batch(span: slice) -> Array:
        return block_histograms(images[span], bank, filters, method)

    batches = list(spans(len(images), _BATCH))
    return np.concatenate(list(parallel_map(batch, batches, label="Learning codes")), axis=1)


def _block_axes(centred: Array) -> Array:
    """An orthonormal basis (codes, BLOCK_AXES) of one block's leading principal subspace.

    Nothing later depends on the axes within it, so a few steps of subspace iteration will do.
    """
    scatter = (centred.T @ centred).astype(np.float64)
    basis = np.random.default_rng(0).standard_normal((len(scatter), BLOCK_AXES))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(scatter @ (scatter @ basis))[0]
    return np.ascontiguousarray(basis, np.float32)


def _block_coordinates(centred: Array, axes: Array, bank: Bank) -> Array:
    """(blocks, n, BLOCK_AXES), each of one length: no shadow or stray block outweighs the rest."""
    coordinates: Array = centred @ axes
    lengths = np.sqrt(np.vecdot(coordinates, coordinates))[..., None]
    coordinates *= bank.weight / np.maximum(lengths, _TINY)
    return coordinates


def _bands(blocks: list[Array]) -> Array:
    """Every bank's blocks of one row, side by side: (BLOCK_ROWS, n, d)."""
    joined = np.concatenate(blocks, axis=2)
    count, faces, width = joined.shape
    across = count // BLOCK_ROWS
    by_row = joined.reshape(BLOCK_ROWS, across, faces, width).transpose(0, 2, 1, 3)
    return by_row.reshape(BLOCK_ROWS, faces, across * width)


def _band_axes(band: Array, people: Array) -> Array:
    """(d, BAND_AXES): whiten within people, then keep and partly whiten the leading axes."""
    values, vectors = dense_eigenpairs(class_scatter(band, people).within)
    whitening = vectors * _damping(values, _WITHIN_SHRINK)
    whitened = (band - band.mean(axis=0)) @ whitening.astype(np.float32)
    values, vectors = dense_eigenpairs(whitened.T @ whitened)
    axes = whitening @ (vectors * _damping(values, _TOTAL_SHRINK))[:, :BAND_AXES]
    return np.ascontiguousarray(axes * largest_entry_signs(axes.T), np.float32)


def _damping(variances: Array, shrink: float) -> Array:
    """(1 + λ / (shrink · mean λ))^(-1/2), which is 1 where nothing varies."""
    damping: Array = (1 + np.maximum(variances, 0) / (shrink * variances.mean() + _TINY)) ** -0.5
    return damping
