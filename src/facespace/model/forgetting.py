"""What a model keeps of single training photos: its cohort, and the photos' hashes.

One person can be taken out of these. A gallery stores them apart from the rest of the model, so
that a removal need not write all of it again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy

from facespace.arrays import Array
from facespace.model.model import Model
from facespace.model.storage import short_digests

# A cohort face is taken to be the person's if a stranger's would score so high this rarely. What
# scores lower does not stand out in a cohort, since some stranger's face there scores as high.
_RATE = 0.001


def stored_apart(model: Model) -> tuple[bytes, bytes]:
    """The file of a model whose cohort and hashes are empty, and then its `cohort_file`."""
    emptied = {name: array[:0] for name, array in _of_single_photos(model).items()}
    return _with(model, emptied).to_bytes(), cohort_file(model)


def cohort_file(model: Model) -> bytes:
    """The model's cohort and hashes, as the content of a safetensors file."""
    arrays = _of_single_photos(model)
    return safetensors.numpy.save({name: np.ascontiguousarray(arrays[name]) for name in arrays})


def joined(content: bytes, cohort: bytes, name: str) -> Model:
    """The model that was `stored_apart`. If `cohort` is empty, `content` is the whole model."""
    model = Model.from_bytes(content, name)
    return _with(model, safetensors.numpy.load(cohort)) if cohort else model


def without_person(model: Model, templates: Array, digests: Sequence[str]) -> Model:
    """The model without the cohort faces and the hashes that are those of one person's photos.

    If it holds none, it is returned itself. Embeddings stay as they are.
    """
    training = model.training
    is_theirs = np.isin(training.digests, short_digests(digests))
    if is_theirs.any():
        model = _with(model, {"digests": training.digests[~is_theirs]})
    projection = model.chain.projection
    if projection.cohort is None:
        return model
    is_theirs = _in_cohort(model, templates, projection.cohort)
    if not is_theirs.any():
        return model
    # Random faces of nobody take their places, so the cohort keeps its size and its spread.
    cohort = projection.cohort.copy()
    noise = np.random.default_rng().standard_normal(cohort[is_theirs].shape)
    cohort[is_theirs] = cohort.mean(axis=0) + cohort.std(axis=0) * noise
    return _with(model, {"cohort": cohort})


def _of_single_photos(model: Model) -> dict[str, Array]:
    cohort = model.chain.projection.cohort
    return {"digests": model.training.digests} | ({} if cohort is None else {"cohort": cohort})


def _with(model: Model, arrays: Mapping[str, Array]) -> Model:
    """The model with other "digests", another "cohort", or both."""
    if "digests" in arrays:
        model = replace(model, training=replace(model.training, digests=arrays["digests"]))
    if "cohort" in arrays:
        projection = replace(model.chain.projection, cohort=arrays["cohort"])
        model = replace(model, chain=replace(model.chain, projection=projection))
    return model


def _in_cohort(model: Model, templates: Array, cohort: Array) -> Array:
    """Which cohort faces match the templates, or the mean of all that are known to be theirs."""
    matcher, calibration = model.chain.matcher, model.calibration
    references = matcher.references(cohort, np.arange(len(cohort)))
    threshold = calibration.threshold(_RATE)
    is_theirs = matcher.scores(templates, references).max(axis=0) >= threshold
    # A mean has less of any one photo's light and pose, so it finds the harder photos.
    for _ in range(2):
        mean = np.vstack([templates, cohort[is_theirs]]).mean(axis=0, keepdims=True)
        is_theirs |= matcher.scores(mean, references)[0] >= threshold
    return np.asarray(is_theirs)
