"""Finding how another network wants its input, which its ONNX file does not say."""

import numpy as np

from facespace.arrays import Array, place_in_group, unit_rows
from facespace.assets import SFACE
from facespace.datasets import Faces
from facespace.embedders.network import NetworkEmbedder
from facespace.images import DetectorSource, acquire
from facespace.method import Method

# The means and scales with which face networks are published: none; to -1 to 1; to 0 to 1; as
# ImageNet's are standardised; and only centred.
_SCALINGS = (0.0, 1.0), (127.5, 127.5), (0.0, 255.0), (114.5, 57.6), (127.5, 1.0)
_KEYS = "network_mean", "network_scale", "network_order"
_PEOPLE, _PHOTOS = 16, 3
# The given settings stay unless others part the people better by this factor.
_PLAINLY_BETTER = 1.05


def with_best_input(
    method: Method, faces: Faces, *, align: str, detector: DetectorSource
) -> tuple[Method, tuple[str, ...]]:
    """The method with the input under which its network tells a few people apart best, and a note.

    Keys that the user set stay as they are. If others would do better, the note says so.
    """
    if not method.uses_network or method.network == SFACE.sha256:
        return method, ()
    sample = faces.take(_photos_to_try(faces))
    if len(sample.people) < 2:
        return method, ()
    inputs = [(*scaling, order) for scaling in _SCALINGS for order in ("rgb", "bgr")]
    given = tuple(method.settings()[key] for key in _KEYS)
    tried = {
        each: method.variant(**dict(zip(_KEYS, each, strict=True))) for each in (given, *inputs)
    }
    cutters = {each: NetworkEmbedder(variant, {}) for each, variant in tried.items()}
    acquired = acquire(sample, cutters, align=align, detector=detector, skip_unreadable=True)
    people = np.array(sample.subjects)[acquired.found]
    gaps = {each: _gap(acquired.crops[each]["output"][acquired.found], people) for each in tried}

    best = max(gaps, key=gaps.__getitem__)
    if gaps[best] <= _PLAINLY_BETTER * max(gaps[given], 0):
        return method, ()
    settings = ", ".join(f"{key}={value}" for key, value in zip(_KEYS, best, strict=True))
    if set(_KEYS) & set(method.fixed):
        advice = "If the model rejects many true claims, the input's scaling or order is the cause."
        return method, (f"The network tells these people apart better with {settings}. {advice}",)
    return tried[best], (f"The network tells these people apart best with {settings}, as now set.",)


def _photos_to_try(faces: Faces) -> Array:
    """A few photos each of the first people who have several."""
    _, people, counts = np.unique(faces.subjects, return_inverse=True, return_counts=True)
    chosen = np.flatnonzero(counts > 1)[:_PEOPLE]
    order = np.argsort(people, kind="stable")
    is_taken = (place_in_group(people[order]) < _PHOTOS) & np.isin(people[order], chosen)
    return np.sort(order[is_taken])


def _gap(outputs: Array, people: Array) -> float:
    """How far true pairs' cosines lie above strangers', in their standard deviations."""
    embeddings = unit_rows(outputs.astype(np.float64))
    first, second = np.triu_indices(len(people), 1)
    cosines = np.vecdot(embeddings[first], embeddings[second])
    is_true = people[first] == people[second]
    if is_true.all() or not is_true.any():
        return 0.0
    genuine, impostor = cosines[is_true], cosines[~is_true]
    return float(
        (genuine.mean() - impostor.mean()) / np.sqrt(genuine.var() + impostor.var() + 1e-12)
    )
