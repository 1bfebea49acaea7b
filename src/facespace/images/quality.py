"""Telling images that cannot be a face from faces, however dark, without a detector."""

import numpy as np

from facespace.arrays import Array
from facespace.images.geometry import resize


def defect(face: Array) -> str | None:
    """Why these (h, w) uint8 pixels cannot be a face, or None if they may be one."""
    if int(face.max()) - int(face.min()) < 3:
        return "blank"
    small = resize(face, min(32, face.shape[1]), min(32, face.shape[0])).astype(np.float32)
    if np.mean(np.diff(small, axis=0) ** 2) > 1.4 * small.var():
        return "noise"
    return None
