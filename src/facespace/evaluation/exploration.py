"""Fitting PCA, both architectures of ICA and a chosen method to the same faces."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facespace.arrays import Array, place_in_group
from facespace.datasets import Faces, load_faces
from facespace.embedders import Embedder, embedder_for
from facespace.embedders.chain import chain_in, fit_chain
from facespace.embedders.code_histograms import BANKS, learn_filters
from facespace.embedders.face_space import FaceSpace, is_on_pixels
from facespace.embedders.light import normalize_light
from facespace.embedders.space import FeatureSpace
from facespace.errors import DataError
from facespace.images import DetectorSource, acquire
from facespace.method import PRESETS, Method
from facespace.parallel import parallel_map, single_threaded_blas

_MOST_FACES = 600
_MOST_OF_EACH = 10
_LEAST_FACES = 4
_MOST_COMPONENTS = 60
_PEOPLE_MAPPED = 8
# The light is left as it is, so that a rebuilt face looks like its photo.
_PCA = PRESETS["eigenfaces"].variant(name="PCA", light="none", unit_norm=False)
_SPACES = (
    _PCA,
    _PCA.variant(name="ICA I", ica="fastica", architecture=1),
    _PCA.variant(name="ICA II", ica="fastica", architecture=2),
)
_CODES = PRESETS["ica-codes"]


@dataclass(frozen=True, repr=False)
class ExploredFaces:
    """Some aligned faces, and what PCA, ICA and a chosen method learned from them."""

    faces: Array  # (n, height, width), aligned, in grey levels
    subjects: Array  # (n,), who each face is
    spaces: dict[str, FaceSpace]  # "PCA", "ICA I", "ICA II", and the method's if it is on pixels
    filters: Array  # (bits, size, size), the finest of the filters that ICA codes learn
    lit_face: Array  # the first face as those filters see it
    mapped: Array  # the places in `faces` of the photos on the maps
    embeddings: dict[str, Array]  # of those photos, under PCA and under the method
    held_out: bool  # whether the method was fitted without the people on the maps
    notes: tuple[str, ...]


def fit_explored_faces(
    faces: Faces | str | Path, chosen: Method, *, align: str, detector: DetectorSource
) -> ExploredFaces:
    """Fit PCA, both architectures of ICA and the `chosen` method to a sample of the faces."""
    everyone = faces if isinstance(faces, Faces) else load_faces(faces)
    sample = _sample(everyone)
    cutters: dict[Hashable, Embedder] = {
        each.up_to("crop"): embedder_for(each) for each in (_PCA, _CODES, chosen)
    }
    acquired = acquire(sample, cutters, align=align, detector=detector)
    subjects = np.asarray(sample.subjects)[acquired.found]
    if len(subjects) < _LEAST_FACES:
        cause = next(iter(acquired.failures.values()), "")
        raise DataError(f"It takes {_LEAST_FACES} faces, and there are {len(subjects)}. {cause}")
    pixels, for_codes, for_chosen = (
        acquired.crops[each.up_to("crop")][acquired.found] for each in (_PCA, _CODES, chosen)
    )

    # A map of the people that a method was trained on would flatter it.
    people = list(dict.fromkeys(subjects))
    is_mapped = np.isin(subjects, people[:_PEOPLE_MAPPED])
    held_out = len(people) >= 2 * _PEOPLE_MAPPED
    trains = ~is_mapped if held_out else np.ones(len(subjects), bool)

    spaces = _spaces(pixels, subjects)
    lit = normalize_light(for_codes, _CODES.light)
    with single_threaded_blas():
        filters = learn_filters(lit, BANKS[0], _CODES)
    notes = [*everyone.notes, *acquired.notes, *map(str, acquired.failures.values())]
    embeddings = {}
    if len(people) == 1:
        notes.append("There is no map of people, and no method is fitted for it: it takes two.")
    else:
        chain = fit_chain(embedder_for(chosen), for_chosen[trains], subjects[trains])
        embeddings["PCA"] = spaces["PCA"].transform(pixels[is_mapped])
        embeddings[chosen.name] = chain.embed(for_chosen[is_mapped])
        is_cut_alike = chain.embedder.crop_type == cutters[_PCA.up_to("crop")].crop_type
        if is_on_pixels(chain) and is_cut_alike:
            spaces.setdefault(chosen.name, FaceSpace(chain))
    if len(sample) < len(everyone):
        notes.append(f"{len(sample)} of the {len(everyone):,} images are used.")
    mapped = np.flatnonzero(is_mapped)
    return ExploredFaces(
        pixels, subjects, spaces, filters, lit[0], mapped, embeddings, held_out, tuple(notes)
    )


def _sample(faces: Faces) -> Faces:
    """A few photos of each person, for as many people as the bound allows."""
    person = np.unique(faces.subjects, return_inverse=True)[1]
    by_person = np.argsort(person, kind="stable")
    few_each = by_person[place_in_group(person[by_person]) < _MOST_OF_EACH]
    return faces.take(np.sort(few_each[:_MOST_FACES]))


def _spaces(pixels: Array, subjects: Array) -> dict[str, FaceSpace]:
    """The three spaces, on the same principal axes."""
    features = FeatureSpace.fit(embedder_for(_PCA), pixels, subjects)
    rank = features.rows(_PCA).coordinates.shape[1]
    size = {"pca": min(_MOST_COMPONENTS, rank)}
    chains = parallel_map(lambda method: chain_in(features, method.with_settings(size)), _SPACES)
    return {chain.method.name: FaceSpace(chain) for chain in chains}
