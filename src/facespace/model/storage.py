"""The model file: safetensors, with one JSON document under the metadata key `facespace`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict

from facespace.arrays import Array
from facespace.decision.calibration import Calibration
from facespace.embedders import embedder_for
from facespace.embedders.chain import Chain
from facespace.embedders.projection import Projection
from facespace.embedders.space import Subspace
from facespace.errors import StorageError
from facespace.files import refuse_newer
from facespace.images import Detector, FaceFinder
from facespace.method import Method
from facespace.subspace.descent import Convergence
from facespace.version import __version__

FORMAT = 3
_KEY = "facespace"
_LEARNED = "features."
_QUALITY = "judge."
_STRANGERS = "strangers."
# The templates of formats 1 and 2 were made in these ways, for which there were no keys yet.
_KEYS_BEFORE_FORMAT_3 = {"network_crop": "smeared", "code_weight": "fixed"}


@dataclass(frozen=True)
class Training:
    """What a model was trained on. It keeps no names."""

    people: int
    images: int
    failed: int
    digests: Array  # uint64 hashes of the images' pixels, so that recalibration can refuse them
    notes: tuple[str, ...] = ()  # for whoever ran the training; they name files, and are not saved

    def includes(self, digests: Sequence[str]) -> Array:
        """For each of these digests of a picture's pixels, whether it was a training image."""
        return np.isin(short_digests(digests), self.digests)


def short_digests(digests: Sequence[str]) -> Array:
    """The first 8 bytes of each digest, as a model stores them."""
    return np.array([int(digest[:16], 16) for digest in digests], np.uint64)


@dataclass(frozen=True, repr=False)
class Stored:
    """What a model file holds."""

    chain: Chain
    calibration: Calibration
    training: Training
    finder: FaceFinder
    detector: Detector | None  # carried in the file, if training had one
    quality_arrays: dict[str, Array]  # empty in format 1
    stranger_arrays: dict[str, Array]  # empty in formats 1 and 2


class _Header(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int
    written_by: str
    method: Method
    align: str
    crop_size: tuple[int, int] | None
    crop_landmarks: tuple[tuple[float, float], ...] = ()
    detector: str | None
    convergence: Convergence | None
    notes: tuple[str, ...]
    people: int
    images: int
    failed: int
    calibration: Calibration


def encode(model: Stored) -> bytes:
    """The content of a model's file."""
    header = _Header(
        format=FORMAT,
        written_by=f"facespace {__version__}",
        method=model.chain.method,
        align=model.finder.mode,
        crop_size=model.finder.crop_size,
        crop_landmarks=tuple((z.real, z.imag) for z in model.finder.crop_landmarks),
        detector=model.detector.kind if model.detector else None,
        convergence=model.chain.projection.convergence,
        notes=model.chain.projection.notes,
        people=model.training.people,
        images=model.training.images,
        failed=model.training.failed,
        calibration=model.calibration,
    ).model_dump(mode="json")
    arrays = chain_arrays(model.chain) | {"digests": model.training.digests}
    arrays |= {_QUALITY + name: array for name, array in model.quality_arrays.items()}
    arrays |= {_STRANGERS + name: array for name, array in model.stranger_arrays.items()}
    if model.detector and model.detector.weights:
        arrays["detector"] = np.frombuffer(model.detector.weights, np.uint8)
    # safetensors writes an array's memory as it lies, which is wrong for a strided view.
    arrays = {name: np.ascontiguousarray(_compact(array)) for name, array in arrays.items()}
    header["sha256"] = _checksum(header, arrays)
    return safetensors.numpy.save(arrays, metadata={_KEY: json.dumps(header)})


def decode(content: bytes, name: str) -> Stored:
    check_start(content, name)
    try:
        length = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + length]).get("__metadata__", {})
        if _KEY not in metadata:
            raise StorageError(f"{name}: is a safetensors file, but not a facespace model.")
        document = json.loads(metadata[_KEY])
        refuse_newer(document["format"], FORMAT, name)
        arrays = safetensors.numpy.load(content)
        if document.pop("sha256") != _checksum(document, arrays):
            raise ValueError("its checksum does not match")
        if document["format"] < 3:
            document["method"] |= _KEYS_BEFORE_FORMAT_3
        return _assemble(_Header.model_validate(document), arrays)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise StorageError(
            f"{name}: the model is damaged or cut short ({cause}). Restore a copy, or train again."
        ) from error


def check_start(start: bytes, name: str) -> None:
    """Refuse, by its first 16 bytes, a file that is no model."""
    if _kind(start) == "gallery":
        raise StorageError(f"{name}: is a gallery or another SQLite file, not a model.")
    if _kind(start) is None:
        raise StorageError(f"{name}: is not a facespace model. `facespace train` makes one.")


def kind_of_file(path: Path) -> str | None:
    """Which of "model" and "gallery" the file starts like, if either.

    Not for a gallery that this process has open: closing the file would drop SQLite's locks.
    """
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return _kind(file.read(16))


def chain_arrays(chain: Chain) -> dict[str, Array]:
    """Every array that embeddings and scores depend on."""
    subspace, projection = chain.subspace, chain.projection
    arrays = {
        **{_LEARNED + name: array for name, array in chain.embedder.learned.items()},
        "mean": None if subspace is None else subspace.mean,
        "axes": None if subspace is None else subspace.axes,
        "transform": projection.transform,
        "between": projection.between,
        "cohort": projection.cohort,
    }
    return {name: array for name, array in arrays.items() if array is not None}


def _kind(start: bytes) -> str | None:
    if start.startswith(b"SQLite format 3\0"):
        return "gallery"
    return "model" if start[4:9] == b"\0\0\0\0{" else None


def _assemble(header: _Header, arrays: dict[str, Array]) -> Stored:
    method = header.method
    arrays = {name: _expanded(array) for name, array in arrays.items()}
    learned = _under(_LEARNED, arrays)
    subspace, transform = None, None
    if method.uses_pca:
        subspace, transform = Subspace(arrays["mean"], arrays["axes"]), arrays["transform"]
        if subspace.axes.shape != (len(transform), len(subspace.mean)):
            raise ValueError("its arrays do not fit together")
    projection = Projection(
        int(method.keep),
        transform,
        arrays["between"] if method.metric == "plda" else None,
        None if method.cohort == "none" else arrays["cohort"],
        header.convergence,
        header.notes,
    )
    weights = arrays["detector"].tobytes() if header.detector == "yunet" else b""
    detector = Detector(header.detector, weights) if header.detector else None
    crop_landmarks = [complex(x, y) for x, y in header.crop_landmarks]
    return Stored(
        Chain(method, embedder_for(method, learned), subspace, projection),
        header.calibration,
        Training(header.people, header.images, header.failed, arrays["digests"]),
        FaceFinder(header.align, header.crop_size, detector, crop_landmarks),
        detector,
        _under(_QUALITY, arrays),
        _under(_STRANGERS, arrays),
    )


def _compact(array: Array) -> Array:
    """The array in half precision if that loses nothing, as in the ready model."""
    if array.dtype != np.float32 or np.abs(array).max(initial=0) > np.finfo(np.float16).max:
        return array
    halved = array.astype(np.float16)
    return halved if np.array_equal(halved, array) else array


def _expanded(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays[name] for name in names}


def _checksum(document: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()
