"""From aligned grey faces to feature vectors: pixels, Gabor magnitudes or ICA codes."""

from facespace.arrays import Array
from facespace.features.bands import code_features, learn_codes
from facespace.features.copies import jittered_copies
from facespace.features.gabor import gabor_features
from facespace.features.light import normalize_light
from facespace.method import Method
from facespace.subspace.compare import unit_rows

__all__ = ["extract_features", "learn_features", "training_copies"]


def learn_features(crops: Array, labels: Array, method: Method) -> dict[str, Array]:
    """What `extract_features` needs from the training faces (n, h, w), as named float32 arrays."""
    return learn_codes(crops, labels, method) if method.features == "codes" else {}


def extract_features(crops: Array, method: Method, learned: dict[str, Array]) -> Array:
    """(n, h, w) uint8 -> (n, d) float32. No row depends on another."""
    images = normalize_light(crops, method.light)
    if method.features == "codes":
        features = code_features(images, method, learned)
    elif method.features == "gabor":
        features = gabor_features(images)
    else:
        features = images.reshape(len(images), crops.shape[1] * crops.shape[2])
    return unit_rows(features) if method.unit_norm else features


def training_copies(crops: Array, method: Method, seed: int) -> Array:
    """(n, h, w) uint8 -> (n * (1 + method.copies), h, w): each crop, followed by its copies."""
    return jittered_copies(
        crops, copies=method.copies, jitter=method.jitter, mirror=method.mirror, seed=seed
    )
