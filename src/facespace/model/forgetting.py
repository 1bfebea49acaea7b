"""Taking one person out of what a model keeps of single training photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.arrays import Array
from facespace.model.model import Model
from facespace.model.storage import short_digests

# A cohort face is taken to be the person's if a stranger's would score so high this rarely. What
# scores lower does not stand out in a cohort, since some stranger's face there scores as high.
_RATE = 0.001


def without_person(model: Model, templates: Array, digests: Sequence[str]) -> Model:
    """The model without the cohort faces and the hashes that are those of one person's photos.

    If it holds none, it is returned itself. Embeddings stay as they are.
    """
    training = model.training
    is_theirs = np.isin(training.digests, short_digests(digests))
    if is_theirs.any():
        model = replace(model, training=replace(training, digests=training.digests[~is_theirs]))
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
    return replace(model, chain=replace(model.chain, projection=replace(projection, cohort=cohort)))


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
