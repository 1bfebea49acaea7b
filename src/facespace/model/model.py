"""A trained model: the whole chain from alignment to threshold."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from facespace.arrays import Array
from facespace.errors import RequestError, StorageError
from facespace.files import whole_file
from facespace.images import Aligner, DetectorSource, Eyes, ImageSource, Located
from facespace.method import Method
from facespace.model import storage
from facespace.model.acquire import Acquired, acquire, frame_of, image_list


@dataclass(frozen=True, repr=False)
class Model(storage.Stored):
    """Made by `facespace.train` or `facespace.load_model`. Threads may share one."""

    @property
    def method(self) -> Method:
        return self.chain.method

    @property
    def dimensions(self) -> int:
        """k, the length of an embedding."""
        return self.chain.projection.transform.shape[1]

    def embed(
        self, images: Iterable[Any] | ImageSource, *, eyes: Sequence[Eyes | None] | None = None
    ) -> Array:
        """Paths, Pillow images, arrays or `Faces` -> (n, k) float32.

        Each image must show one face. `eyes` count only in a model aligned by given eyes.
        """
        acquired = self.acquire(images, eyes=eyes)
        acquired.require_all()
        return self.chain.embed(acquired.crops[frame_of(self.method)])

    def acquire(
        self, images: Iterable[Any] | ImageSource, *, eyes: Sequence[Eyes | None] | None = None
    ) -> Acquired:
        """The aligned faces, with the images that gave none counted as failures."""
        sources, own_eyes = image_list(images)
        if eyes is not None and len(eyes) != len(sources):
            raise RequestError(f"There are {len(sources)} images but {len(eyes)} pairs of eyes.")
        given = own_eyes if eyes is None else eyes
        return acquire(self.aligner, sources, given, [frame_of(self.method)])

    def crop(self, face: Located) -> Array:
        """The face as this model sees it: (height, width) uint8."""
        return face.crop(frame_of(self.method))

    def using(self, detector: DetectorSource) -> "Model":
        """The same model, finding faces with another detector. None changes nothing."""
        if detector is None:
            return self
        return replace(self, aligner=Aligner(self.aligner.mode, self.aligner.crop_size, detector))

    def summary(self) -> dict[str, Any]:
        """What the model is and promises, as JSON."""
        calibration, convergence = self.calibration, self.chain.projection.convergence
        return {
            "method": self.method.name,
            "dimensions": self.dimensions,
            "align": self.aligner.mode,
            "detector": self.detector and self.detector.kind,
            "people": self.training.people,
            "images": self.training.images,
            "failed": self.training.failed,
            "far": calibration.far,
            "fpir": calibration.fpir,
            "threshold": calibration.threshold(calibration.far),
            "expected_frr": calibration.expected_frr,
            "calibration_people": calibration.people,
            "supported_far": calibration.supported_far,
            "converged": convergence and convergence.converged,
            "notes": list(self.chain.projection.notes),
            "settings": self.method.settings(),
        }

    def save(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        """Write the model whole or not at all, readable by its owner only."""
        with whole_file(Path(path), replace=replace, private=True) as draft:
            draft.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return storage.encode(self)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Model":
        """`name` stands for the file in messages."""
        return cls(**vars(storage.decode(content, name)))

    def __repr__(self) -> str:
        return (
            f"<Model: {self.method.name}, {self.dimensions} values, FAR {self.calibration.far:g}>"
        )


def load_model(path: str | os.PathLike[str], *, detector: DetectorSource = None) -> Model:
    """Read and check a model file. `detector` overrides the one that the model carries."""
    try:
        with Path(path).open("rb") as file:
            storage.check_start(file.read(16), os.fspath(path))
            file.seek(0)
            content = file.read()
    except OSError as error:
        raise StorageError(f"{path}: cannot be read: {error.strerror}.") from error
    return Model.from_bytes(content, os.fspath(path)).using(detector)
