"""How unlike the training photos' a photo's finest texture is.

The codes of small filters are counted over the middle of the face as a whole. That histogram says
little about who is shown, and much about what was done to the pixels. Its Mahalanobis distance
from the training photos' finds stripes, blocks, interlacing and their like, with no list of them.
"""

import numpy as np

from facespace.arrays import Array
from facespace.embedders.code_histograms import Bank, block_histograms, learn_filters
from facespace.method import Method

_BANK = Bank(size=5, bits=8, reduction=1, weight=1.0)
_MIDDLE = np.s_[:, 32:96, 16:80]
_TINY = 1e-12


def learn_texture(images: Array, copies: int, method: Method) -> dict[str, Array]:
    """The arrays that `strangeness` needs.

    `images` are light-normalised faces, each followed by so many `copies` of itself.
    """
    originals = images[:: 1 + copies]
    filters = learn_filters(originals, _BANK, method)
    # The photos that set a covariance lie too near to it, so the other half sets the scale.
    half = len(originals) // 2
    histograms = textures(images[: half * (1 + copies)], filters, method)
    covariance = np.cov(histograms.T)
    damping = covariance.diagonal().mean() + _TINY
    variances, axes = np.linalg.eigh(covariance + damping * np.eye(len(covariance)))
    learned = {
        "texture filters": filters,
        "texture mean": histograms.mean(axis=0),
        "texture axes": (axes / np.sqrt(variances)).astype(np.float32),
    }
    usual = np.median(strangeness(textures(originals[half:], filters, method), learned))
    learned["texture axes"] /= np.sqrt(usual + _TINY)
    return learned


def textures(images: Array, filters: Array, method: Method) -> Array:
    """(n, codes): the histogram of each light-normalised face."""
    return np.asarray(block_histograms(images[_MIDDLE], _BANK, filters, method).mean(axis=0))


def strangeness(histograms: Array, learned: dict[str, Array]) -> Array:
    """For each of some `textures`, a squared distance that is 1 for a usual new photo."""
    whitened = (histograms - learned["texture mean"]) @ learned["texture axes"]
    return np.asarray(np.vecdot(whitened, whitened))
