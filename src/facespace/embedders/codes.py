"""ICA codes reduced piece by piece: first each block, then each band of blocks across the face.

One PCA of all the histograms would span only the training faces, and lose most of a stranger's.
A small piece of a face has few enough shapes for a few dozen people to show them.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from facespace.arrays import Array, place_in_group, records, spans, unit_rows
from facespace.embedders.code_histograms import (
    BANKS,
    BLOCK_ROWS,
    Bank,
    block_histograms,
    learn_filters,
)
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.light import normalize_light
from facespace.embedders.likeness import block_likeness, learn_likeness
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
# A fit to half of the people takes half as many rows.
_REFIT_ROWS = _ROWS // 2
_BATCH = 32
_ITERATIONS = 3
# Both whitenings add this many mean eigenvalues, so that they only damp the strongest directions.
_WITHIN_SHRINK = 0.5
_TOTAL_SHRINK = 2.0
# A block's weight rises from the least to 1 as its likeness to a face goes between these two.
_FOREIGN, _FACE_LIKE = 0.45, 0.8
# It also falls from 1 to the least as its squared distance from the mean block goes between these
# multiples of the usual one. That finds the rim of a hood, whose likeness to a face is high.
_PLAIN, _ODD = 1.5, 2.1
_LEAST_WEIGHT = 0.02
_TINY = 1e-12


class CodeEmbedder(GreyEmbedder):
    """ICA codes: BLOCK_ROWS * BAND_AXES values for each face."""

    def fit(self, crops: Array, people: Array) -> Self:
        """Learn filters, block axes and band axes, from a bounded sample of faces and copies."""
        method = self.method
        copied, owners, each = self._sample_with_copies(crops, people, _ROWS)
        images = normalize_light(copied, method.light)
        originals = images[::each]

        learned: dict[str, Array] = {}
        centred = []
        for number, bank in enumerate(self._banks):
            filters = learn_filters(originals, bank, method)
            histograms = all_histograms(images, bank, filters, method)
            means = histograms.mean(axis=1, keepdims=True)
            histograms -= means
            learned[f"filters{number}"], learned[f"means{number}"] = filters, means
            centred.append(histograms)
        if method.robust:
            # The last bank is the coarsest, whose codes depend least on the camera.
            learned["likeness"] = learn_likeness(histograms, means, bank, filters, method)

        weights = _remove_nuisance(centred, learned, method)
        for number, histograms in enumerate(centred):
            learned[f"axes{number}"] = np.stack(list(parallel_map(_block_axes, list(histograms))))
        return self._with_band_axes(learned, self._bands(centred, weights, learned), owners)

    def describe(self, crops: Array) -> Array:
        return self.finish(self.prepare(crops))

    def prepare(self, crops: Array) -> Array:
        """Each face's "bands", and its "clearness": the share of its blocks that are a face's."""
        images, learned = normalize_light(crops, self.method.light), self.learned
        centred = []
        for number, bank in enumerate(self._banks):
            histograms = block_histograms(images, bank, learned[f"filters{number}"], self.method)
            histograms -= learned[f"means{number}"]
            centred.append(histograms)
        weights = _remove_nuisance(centred, learned, self.method)
        bands = self._bands(centred, weights, learned).swapaxes(0, 1)
        return records(bands=bands, clearness=weights.mean(axis=0))

    def finish(self, prepared: Array) -> Array:
        features = np.hstack(list(prepared["bands"].swapaxes(0, 1) @ self.learned["bands"]))
        return unit_rows(features) if self.method.unit_norm else features

    def refit(self, crops: Array, people: Array) -> Self:
        copied, owners, _ = self._sample_with_copies(crops, people, _REFIT_ROWS)
        batches = [copied[span] for span in spans(len(copied), _BATCH)]
        bands = np.concatenate([part["bands"] for part in parallel_map(self.prepare, batches)])
        return self._with_band_axes(self.learned, bands.swapaxes(0, 1), owners)

    def _sample_with_copies(
        self, crops: Array, people: Array, rows: int
    ) -> tuple[Array, Array, int]:
        """Some faces, each followed by its copies, their people, and the rows of each face."""
        method = self.method
        chosen = _sample(people, method.seed)
        copies = min(method.copies, max(1, rows // len(chosen) - 1))
        owners = np.unique(people[chosen], return_inverse=True)[1].repeat(1 + copies)
        # The projection gets other copies than these, so it sees how features vary on new images.
        copied = self.with_copies(np.asarray(crops[chosen]), copies, seed=2**63 + method.seed)
        return copied, owners, 1 + copies

    def _with_band_axes(self, learned: dict[str, Array], bands: Array, people: Array) -> Self:
        axes = parallel_map(partial(_band_axes, people=people), list(bands))
        return replace(self, learned=learned | {"bands": np.stack(list(axes))})

    @property
    def _banks(self) -> tuple[Bank, ...]:
        return BANKS[: self.method.banks]

    def _bands(self, centred: list[Array], weights: Array, learned: dict[str, Array]) -> Array:
        """(BLOCK_ROWS, n, d): the coordinates of each row of blocks, in all banks, side by side."""
        blocks = []
        for number, bank in enumerate(self._banks):
            coordinates = centred[number] @ learned[f"axes{number}"]
            # Blocks get one length, so that no shadow or stray block outweighs the rest.
            blocks.append(unit_rows(coordinates) * (bank.weight * weights[..., None]))
        joined = np.concatenate(blocks, axis=2)
        count, faces, width = joined.shape
        across = count // BLOCK_ROWS
        by_row = joined.reshape(BLOCK_ROWS, across, faces, width).transpose(0, 2, 1, 3)
        return by_row.reshape(BLOCK_ROWS, faces, across * width)


def _remove_nuisance(centred: list[Array], learned: dict[str, Array], method: Method) -> Array:
    """Take out of the histograms what two strangers could share, and weigh the blocks (blocks, n).

    A camera, or blur, moves all the blocks of a photo in the same way, so their mean is taken
    off. Something that covers the face makes its blocks alike in everybody, so blocks that look
    like no face get almost no weight. Unless the method is `robust`, nothing is changed.
    """
    if not method.robust:
        return np.ones(centred[0].shape[:2], np.float32)
    coarse = centred[-1]
    weights = (block_likeness(coarse, learned["likeness"]) - _FOREIGN) / (_FACE_LIKE - _FOREIGN)
    if method.odd_blocks == "damped":
        # A histogram has length 1, which gives the usual squared distance from the mean.
        means = learned[f"means{len(centred) - 1}"]
        oddness = np.vecdot(coarse, coarse) / np.maximum(1 - np.vecdot(means, means), _TINY)
        weights = np.minimum(weights, (_ODD - oddness) / (_ODD - _PLAIN))
    weights = weights.clip(_LEAST_WEIGHT, 1)
    shares = weights / weights.sum(axis=0)
    for histograms in centred:
        histograms -= np.einsum("bn,bnc->nc", shares, histograms)
    return weights


def _sample(labels: Array, seed: int) -> Array:
    """At most _MOST_IMAGES rows: a few of each person, for as many people as that allows."""
    random = np.random.default_rng(seed)
    person = random.permutation(labels.max() + 1)[labels]
    rows = np.lexsort((random.random(len(labels)), person))
    place = place_in_group(person[rows])
    each = max(_LEAST_OF_EACH, _MOST_IMAGES // len(np.unique(labels)))
    return np.sort(rows[place < each][:_MOST_IMAGES])


def all_histograms(images: Array, bank: Bank, filters: Array, method: Method) -> Array:
    """`block_histograms` of many images, on all cores."""
    blocks, _, codes = block_histograms(images[:0], bank, filters, method).shape
    histograms = np.empty((blocks, len(images), codes), np.float32)

    def fill(span: slice) -> None:
        histograms[:, span] = block_histograms(images[span], bank, filters, method)

    list(parallel_map(fill, list(spans(len(images), _BATCH)), label="Learning codes"))
    return histograms


def _block_axes(centred: Array) -> Array:
    """An orthonormal basis (codes, BLOCK_AXES) of one block's leading principal subspace.

    Nothing later depends on the axes within it, so a few steps of subspace iteration will do.
    """
    scatter = (centred.T @ centred).astype(np.float64)
    basis = np.random.default_rng(0).standard_normal((len(scatter), BLOCK_AXES))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(scatter @ (scatter @ basis))[0]
    return np.ascontiguousarray(basis, np.float32)


def _band_axes(band: Array, people: Array) -> Array:
    """(d, BAND_AXES): whiten within people, then keep and partly whiten the leading axes."""
    within = class_scatter(band, people).within
    damped = np.eye(len(within)) + within / (_WITHIN_SHRINK * within.diagonal().mean() + _TINY)
    # Any whitening gives the same axes in the end, and Cholesky's is the quickest.
    whitening = np.linalg.inv(np.linalg.cholesky(damped)).T
    whitened = (band - band.mean(axis=0)) @ whitening.astype(np.float32)
    values, vectors = dense_eigenpairs(whitened.T @ whitened)
    axes = whitening @ (vectors * _damping(values, _TOTAL_SHRINK))[:, :BAND_AXES]
    return np.ascontiguousarray(axes * largest_entry_signs(axes.T), np.float32)


def _damping(variances: Array, shrink: float) -> Array:
    """(1 + λ / (shrink · mean λ))^(-1/2), which is 1 where nothing varies."""
    damping: Array = (1 + np.maximum(variances, 0) / (shrink * variances.mean() + _TINY)) ** -0.5
    return damping
