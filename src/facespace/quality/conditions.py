"""The conditions in which a photo was taken, as a vector that can be compared with another's.

Strangers score high when their photos share a camera, a light or a cover. Four summaries of a face
show those things: its spectrum, its light and shade, its finest codes, and which of its blocks look
like a face's. Each is measured from the training photos' mean, in units of their usual variation.
The dot product of two photos' vectors is then near 0, unless both are unusual in the same way.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from facespace.arrays import Array

# The names of the learned arrays start with this.
CONDITIONS = "conditions"
# Each summary's share of the dot product.
_SHARES = {"spectrum": 1 / 3, "texture": 1 / 3, "shade": 1 / 6, "blocks": 1 / 6}
_MIDDLE = np.s_[:, 32:96, 16:80]
_WINDOW = np.outer(*[np.hanning(66)[1:-1]] * 2).astype(np.float32)
_SHADE_SIZE = 6, 7
# This share of the mean variance is added to every variance, so that none is taken for zero.
_DAMPING = 0.1
_TINY = 1e-12


def summaries(faces: Array, textures: Array, likeness: Array) -> dict[str, Array]:
    """The four summaries (n, d) of n aligned grey faces.

    `textures` (n, codes) are their histograms of fine codes, and `likeness` (blocks, n) says how
    much like a face's each block is.
    """
    shades = [cv2.resize(face, _SHADE_SIZE, interpolation=cv2.INTER_AREA) for face in faces]
    return {
        "spectrum": _spectra(faces),
        "texture": textures,
        "shade": np.reshape(shades, (len(faces), -1)) / np.float32(255),
        "blocks": likeness.T,
    }


def learn_conditions(of_training: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays that `conditions` needs, from the `summaries` of the training photos."""
    learned = {}
    for name, rows in of_training.items():
        # The photos that set a covariance lie too near to it, so the last quarter sets the scale.
        fitted, others = np.split(rows, [len(rows) - len(rows) // 4])
        variances, axes = np.linalg.eigh(np.cov(fitted.T))
        axes /= np.sqrt(variances.clip(0) + _DAMPING * variances.mean() + _TINY)
        whitened = (others - fitted.mean(axis=0)) @ axes
        usual_length = np.median(np.linalg.vector_norm(whitened, axis=1))
        learned[f"{CONDITIONS} {name} mean"] = rows.mean(axis=0)
        learned[f"{CONDITIONS} {name} axes"] = (axes / (usual_length + _TINY)).astype(np.float32)
    return learned


def count_conditions(learned: Mapping[str, Array]) -> int:
    """c, the length of the vector of conditions under these arrays. It is 0 if they give none."""
    return sum(len(learned.get(f"{CONDITIONS} {name} mean", ())) for name in _SHARES)


def conditions(of_photos: Mapping[str, Array], learned: Mapping[str, Array]) -> Array:
    """(n, c): the conditions of n photos, from their `summaries`. Each row is shorter than 1."""
    parts = []
    for name, share in _SHARES.items():
        mean, axes = learned[f"{CONDITIONS} {name} mean"], learned[f"{CONDITIONS} {name} axes"]
        whitened = (of_photos[name] - mean) @ axes
        # A usual photo has length 1 here. However unusual one is, it gains no more than its share.
        weights = np.sqrt(share / (1 + np.vecdot(whitened, whitened)))
        parts.append(whitened * weights[:, None])
    return np.hstack(parts, dtype=np.float32)


def _spectra(faces: Array) -> Array:
    """The logarithm of the power in each cell of frequencies, apart from the overall contrast."""
    middles = faces[_MIDDLE].astype(np.float32)
    middles -= middles.mean(axis=(1, 2), keepdims=True)
    power = np.abs(np.fft.rfft2(middles * _WINDOW)[:, :, :32]) ** 2
    cells = power.reshape(len(faces), 16, 4, 8, 4).mean(axis=(2, 4))
    logarithms = np.log(cells + 0.1).reshape(len(faces), -1)
    return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))
