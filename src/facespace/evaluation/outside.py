"""Reading embeddings that were made elsewhere, such as by a deep network."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Faces, load_faces
from facespace.errors import DataError
from facespace.method import STAGE_OF, Method, canonical_key

FeatureSource = Array | str | os.PathLike[str]


# Unless the user's settings say otherwise, such embeddings are compared as they are, by angle.
_AS_THEY_ARE = Method(features="given", pca="none", metric="angle", light="none", unit_norm=False)


def method_for_embeddings(name: str, settings: Mapping[str, Any] | None) -> Method:
    """The method that evaluates outside embeddings. Settings that act on images don't apply."""
    later = {
        key: value
        for key, value in (settings or {}).items()
        if STAGE_OF[canonical_key(key)] in ("projection", "comparison")
    }
    return _AS_THEY_ARE.variant(name=name, given=name).with_settings(later)


def embeddings_of(
    wanted: Faces, source: FeatureSource, name: str, data: Faces | str | Path
) -> Array:
    """(n, k) float32: the rows of `source` for the `wanted` faces, in their order.

    A file may name the image of each row. Otherwise the rows are in the order of `data`.
    """
    images = None
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        source, images = _read(Path(source))
    if images is None:
        images = [face.name for face in (data if isinstance(data, Faces) else load_faces(data))]
    rows = np.asarray(source)
    is_table = rows.ndim == 2 and rows.dtype.kind in "fiub" and rows.size > 0
    if not is_table or len(rows) != len(images):
        raise DataError(
            f"{name}: needs one row of numbers for each of the {len(images)} images, "
            f"but holds {rows.dtype} of shape {rows.shape}."
        )
    row_of = {image: row for row, image in enumerate(images)}
    try:
        return rows[[row_of[face.name] for face in wanted]].astype(np.float32)
    except KeyError as error:
        raise DataError(f"{name}: has no row for the image {error.args[0]}.") from None


def _read(path: Path) -> tuple[Array, list[str] | None]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, None
        with loaded:
            return loaded["features"], [str(image).replace("\\", "/") for image in loaded["path"]]
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}.") from error
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path}: is neither a .npy array of numbers, nor a .npz with the arrays 'features' "
            "and 'path' (text, not objects)."
        ) from error
