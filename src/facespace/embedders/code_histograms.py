"""ICA codes: the signs of learned local filters, counted in blocks of the face.

The signs of b filters make one of 2^b codes at each pixel (Kannala and Rahtu's BSIF). Here a
sign is soft, p = (1 + tanh(sharpness · r / rms(r))) / 2, and a pixel votes for every code with
the product of its bits' p or 1 - p. A response near zero then no longer flips a whole vote.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from facespace.arrays import Array, spans
from facespace.errors import RequestError
from facespace.method import Method
from facespace.subspace.pca import principal_axes
lazy from facespace.subspace.ica import fastica

# Votes are summed in square cells of this many pixels a side, and cells are pooled into blocks.
CELL = 8
BLOCK_ROWS = 12
BLOCK_COLUMNS = 8
# The deviations of a block's Gaussian window, in block spacings: down, across.
_WINDOW = (0.55, 0.7)
# Filters are learned from this many random patches.
_PATCHES = 12_000
# This is added to the responses' energy, so that those far below one grey level vote for all codes
# alike.
_QUIET = 1e-6
# Faces are coded about so many pixels at a time. With more, the votes outgrow the processor's
# cache. With fewer, the steps are so short that threads mostly wait for each other.
_PIXELS_AT_ONCE = 21_000


@dataclass(frozen=True)
class Bank:
    """A bank of `bits` filters of `size` x `size` pixels.

    They are applied to the face shrunk by the factor `reduction`. `weight` is the bank's
    importance beside the others.
    """

    size: int
    bits: int
    reduction: int
    weight: float


BANKS = (Bank(7, 9, 1, 1.0), Bank(5, 8, 2, 0.7))


def learn_filters(images: Array, bank: Bank, method: Method) -> Array:
    """Learn zero-sum filters (bits, size, size) from light-normalised faces (n, h, w)."""
    reduced = np.stack([_reduced(image, bank) for image in images])
    windows = sliding_window_view(reduced, (bank.size, bank.size), axis=(1, 2))
    # Each place is an image, a row and a column.
    rng = np.random.default_rng(method.seed)
    places = rng.integers(windows.shape[:3], size=(_PATCHES, 3))
    patches = windows[tuple(places.T)].reshape(_PATCHES, -1).astype(np.float64)
    patches -= patches.mean(axis=1, keepdims=True)
    # Codes ignore contrast, so a few strong edges should not decide the filters.
    contrast = np.linalg.norm(patches, axis=1, keepdims=True)
    # A share of the mean contrast is added, so that the noise of flat patches is not magnified.
    divisor = contrast + 0.2 * contrast.mean() + _QUIET
    principal = principal_axes(patches / divisor, bank.bits)
    if len(principal.variances) < bank.bits or contrast.mean() ** 2 < _QUIET:
        raise RequestError("The training images have too little detail to learn filters from.")
    deviations = np.sqrt(principal.variances)
    filters = principal.axes / deviations[:, None]
    if method.filters == "ica":
        # With so few filters a tight tolerance is cheap, and makes them depend little on rounding.
        found = fastica(principal.coordinates / deviations, seed=method.seed, tol=1e-6)
        filters = found.matrix @ filters
    return np.asarray(filters, np.float32).reshape(bank.bits, bank.size, bank.size)


def block_histograms(images: Array, bank: Bank, filters: Array, method: Method) -> Array:
    """The square root of each code's share of each block, as an array (blocks, n, 2^bits).

    `images` is (n, h, w), in float32.

    Blocks run row by row. With `method.mirror` the right half of the face is flipped onto the
    left and votes in the same blocks, so a face and its mirror image have the same histograms.
    """
    rows, columns, pooling = _layout(*images.shape[1:], bank, method.mirror)
    result = np.empty((len(pooling), len(images), 2**bank.bits), np.float32)
    pixels_each = images.shape[1] * images.shape[2] // bank.reduction**2
    for span in spans(len(images), max(1, _PIXELS_AT_ONCE // pixels_each)):
        reduced = np.stack([_reduced(image, bank) for image in images[span]])
        responses = _responses(reduced, filters, rows, columns, bank)
        votes = _votes(responses, method.sharpness).reshape(-1, pooling.shape[1], 2**bank.bits)
        np.sqrt(pooling @ votes, out=result[:, span].swapaxes(0, 1))
    return result


def _reduced(image: Array, bank: Bank) -> Array:
    """The image shrunk to the scale at which the bank's filters work."""
    if bank.reduction == 1:
        return image
    size = (image.shape[1] // bank.reduction, image.shape[0] // bank.reduction)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _responses(images: Array, filters: Array, rows: Array, columns: Array, bank: Bank) -> Array:
    """The filters' responses (bits, cells, pixels of a cell), at the places that `_layout` gave.

    The cells of all the images follow each other.
    """
    size, across, per_cell = columns.shape
    count, height = len(images), len(rows) - size + 1
    side = CELL // bank.reduction
    # With each row stored at `size` shifts, all the patches of one row are one block of memory.
    shifted = images.take(rows, axis=1).take(columns.ravel(), axis=2)
    shifted = shifted.reshape(count, len(rows), size, -1)
    patches = as_strided(shifted, (count, height, size * size, across * per_cell), shifted.strides)
    responses = filters.reshape(bank.bits, -1) @ patches
    # The axes are: cells down, rows of a cell, bits, cells across, columns of a cell.
    by_row = responses.reshape(-1, side, bank.bits, across, per_cell)
    by_cell = by_row.transpose(2, 0, 3, 1, 4)
    return np.ascontiguousarray(by_cell).reshape(bank.bits, -1, side * per_cell)


def _votes(responses: Array, sharpness: float) -> Array:
    """Each cell's votes (cells, 2^bits), with the first filter as the lowest bit.

    A code's vote is that for its high bits times that for its low bits, so a cell's sum over
    its pixels is a matrix product.
    """
    bits, cells, _ = responses.shape
    energy = np.einsum("bcp,bcp->cp", responses, responses)
    # The chance that a bit is on is (1 + tanh(x)) / 2, which equals 1 / (1 + exp(-2x)). OpenCV's
    # exponential is several times as fast as NumPy's tanh on processors without AVX-512.
    responses *= -2 * sharpness / np.sqrt(energy / bits + _QUIET)
    odds_against = cv2.exp(responses.reshape(bits, -1)).reshape(responses.shape)
    odds_against += 1
    on = np.divide(1, odds_against, out=odds_against)
    low = _code_chances(on[: bits // 2])
    high = _code_chances(on[bits // 2 :])
    votes: Array = high.transpose(1, 0, 2) @ low.transpose(1, 2, 0)
    return votes.reshape(cells, -1)


def _code_chances(on: Array) -> Array:
    """From the chance that each bit is set (b, ...), the chance of each code (2^b, ...)."""
    chances = np.empty((2 ** len(on), *on.shape[1:]), np.float32)
    chances[0] = 1
    for bit, chance in enumerate(on):
        # Each code so far splits into one with this bit off and one with it on.
        known = 2**bit
        bit_off = chances[:known]
        bit_on = chances[known : 2 * known]
        np.multiply(bit_off, chance, out=bit_on)
        bit_off -= bit_on
    return chances


@cache
def _layout(height: int, width: int, bank: Bank, mirror: bool) -> tuple[Array, Array, Array]:
    """Which pixels the filters read, and how cells are pooled into blocks.

    Returns
    -------
    rows
        The image's rows to read, with the filters' reach above and below the cells.
    columns
        The columns to read, as (shifts of a filter, cells across, columns of a cell). With
        `mirror`, each cell of the left half also holds the columns of its mirror image.
    pooling
        The weights (blocks, cells) that turn cells' votes into blocks' shares.
    """
    side = CELL // bank.reduction
    reach = bank.size // 2
    height //= bank.reduction
    width //= bank.reduction
    # The cells are centred on the face. An even number go across, so that the halves match.
    down = height // side
    across = width // (2 * side) * 2
    top_margin = (height - down * side) // 2
    left_margin = (width - across * side) // 2
    rows = np.arange(-reach, down * side + reach) + top_margin
    inside = np.arange(across * side).reshape(across, side) + left_margin
    shifts = np.arange(-reach, reach + 1)
    columns = inside + shifts[:, None, None]
    sideways = _windows(across, BLOCK_COLUMNS, _WINDOW[1])
    if mirror:
        left = columns[:, : across // 2]
        columns = np.concatenate([left, width - 1 - left], axis=2)
        sideways = sideways[: BLOCK_COLUMNS // 2, : across // 2]
    pooling = np.kron(_windows(down, BLOCK_ROWS, _WINDOW[0]), sideways)
    pooling = pooling / (pooling.sum(axis=1, keepdims=True) * side * columns.shape[2])
    return rows.clip(0, height - 1), columns.clip(0, width - 1), pooling.astype(np.float32)


def _windows(cells: int, blocks: int, deviation: float) -> Array:
    """Gaussian weights (blocks, cells) along one side of the face."""
    cell_centres = (np.arange(cells) + 0.5) * blocks / cells
    block_centres = np.arange(blocks)[:, None] + 0.5
    distance = cell_centres - block_centres
    weights = np.exp(-((distance / deviation) ** 2) / 2)
    # Far tails would only make denormal numbers, which are slow.
    return np.where(weights > 1e-3 * weights.max(axis=1, keepdims=True), weights, 0)
