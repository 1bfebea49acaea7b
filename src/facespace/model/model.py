"""A trained model: the whole chain from alignment to threshold."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array, take_rows
from facespace.decision.rule import Rule
from facespace.decision.samples import Samples
from facespace.decision.strangers import Strangers
from facespace.embedders import NetworkSource, with_network
from facespace.errors import PoorPhotoError, StorageError
from facespace.files import whole_file
from facespace.images import (
    Acquired,
    Box,
    Cutter,
    DetectorSource,
    Eyes,
    FoundFace,
    Images,
    acquire,
)
from facespace.method import Method
from facespace.model import protection, storage
from facespace.parallel import parallel_map
from facespace.quality.check import QualityCheck
from facespace.quality.conditions import count_conditions

# The name of the model that comes with the package, and its file.
READY = "ready"
_READY_FILE = Path(__file__).with_name("ready.safetensors")


@dataclass(frozen=True, eq=False)
class Quality:
    """What the quality check made of one face."""

    fault: str | None  # why enrolment would refuse this photo
    degradation: float  # 0 for a good photo, and over 1 for one with a fault
    conditions: Array  # (c,)
    face: Array  # aligned and grey, for showing


@dataclass(frozen=True, eq=False)
class Probe(Quality):
    """A face that is ready to be decided on."""

    sample: Samples  # of this one face
    box: Box


def samples_of(probes: Sequence[Probe]) -> Samples:
    """The same faces, as the rule takes them."""
    return Samples.joined([probe.sample for probe in probes])


@dataclass(frozen=True, repr=False)
class Model(storage.Stored):
    """A fitted method with its thresholds. Threads may share one.

    `facespace.train` and `facespace.load_model` make one, and a `Gallery` decides with it.
    """

    @property
    def method(self) -> Method:
        """The method, with the sizes that were really used."""
        return self.chain.method

    @property
    def dimensions(self) -> int:
        """k, the length of an embedding."""
        return self.chain.projection.dimensions

    @property
    def template_length(self) -> int:
        """How many numbers a gallery stores of a photo: its embedding, and then its conditions."""
        return self.dimensions + count_conditions(self.quality.learned)

    @property
    def named_detector(self) -> DetectorSource:
        """The detector that was named in place of the model's own, if one was."""
        source = self.finder.detector_source
        return None if source == self.detector else source

    def embed(self, images: Images, *, eyes: Sequence[Eyes | None] | None = None) -> Array:
        """The embeddings of some faces, as an (n, k) float32 array.

        Parameters
        ----------
        images
            One image or several: paths, Pillow images, arrays or `Faces`. Each must show one
            face, or `NoFaceError` is raised.
        eyes
            For each image, (x1, y1, x2, y2) or None. They count only in a model that was aligned
            by given eyes.

        Examples
        --------
        >>> model = facespace.load_model("office.model")
        >>> model.embed(["ada1.png", "ada2.png"]).shape == (2, model.dimensions)
        True
        """
        acquired = acquire(images, {"face": self.chain.embedder}, align=self.finder, eyes=eyes)
        acquired.require_all()
        return self.chain.embed(acquired.crops["face"])

    @cached_property
    def quality(self) -> QualityCheck:
        """What tells photos that are fit to enroll from those that would let strangers in."""
        own, crop_size = self.quality_arrays, self.finder.crop_size
        if own:
            return QualityCheck(own, crop_size)
        if self.finder.mode == "none":
            return QualityCheck.from_codes(self.chain.embedder, crop_size)
        # Aligned faces are framed alike in every model, so format 1 borrows the ready model's
        # check. Its galleries have no room for conditions.
        borrowed = load_model(READY).quality.without_conditions()
        return borrowed if self.method.uses_network else borrowed.with_exposure_limit()

    @cached_property
    def rule(self) -> Rule:
        """What accepts or rejects a face, before any gallery has checked the thresholds."""
        if self.stranger_arrays:
            strangers = Strangers.from_arrays(self.stranger_arrays)
        else:
            strangers = protection.for_stored(self.method)
        return Rule(self.chain.matcher, self.calibration, strangers)

    def acquire(
        self, images: Images, more: Mapping[str, Cutter] | None = None, **options: Any
    ) -> Acquired:
        """Find each image's face, and cut it for the embedder, the quality check and any `more`.

        The first two crops have the keys "face" and "quality". The `options` are those of
        `images.acquire`.
        """
        cutters: dict[str, Cutter] = {"face": self.chain.embedder, "quality": self.quality}
        return acquire(images, {**cutters, **(more or {})}, align=self.finder, **options)

    def assess(self, acquired: Acquired, labels: Sequence[str]) -> tuple[Acquired, Samples]:
        """Count as failures the photos that are unfit to enroll, and embed all the others."""
        refusals = {}
        faults, degradations, conditions = self.quality.assess(acquired.crops["quality"])
        for index, fault in enumerate(faults):
            if fault is not None:
                refusals[index] = PoorPhotoError(f"{labels[index]}: cannot be enrolled: {fault}")
        acquired = acquired.failing(refusals)
        (usable,) = np.nonzero(acquired.found)
        crops = acquired.crops["face"]
        embeddings = self.chain.embed(take_rows(crops, usable) if acquired.failures else crops)
        templates = np.hstack([embeddings, conditions[usable]])
        return acquired, self.rule.samples(templates, degradations[usable])

    def qualities(self, faces: Sequence[FoundFace]) -> list[Quality]:
        """Check the quality of faces that `finder` has found."""
        crops = np.stack([self.quality.cut(face) for face in faces])
        return list(map(Quality, *self.quality.assess(crops), crops["pixels"], strict=True))

    def probes(
        self, faces: Sequence[FoundFace], qualities: Sequence[Quality] | None = None
    ) -> list[Probe]:
        """Embed faces that `finder` has found, and check their quality unless that is given."""
        crops = np.stack(list(parallel_map(self.chain.embedder.cut, faces)))
        qualities = self.qualities(faces) if qualities is None else qualities
        conditions = np.stack([quality.conditions for quality in qualities])
        degradations = np.array([quality.degradation for quality in qualities])
        samples = self.rule.samples(np.hstack([self.chain.embed(crops), conditions]), degradations)
        return [
            Probe(**vars(quality), sample=samples.take([row]), box=face.box)
            for row, (quality, face) in enumerate(zip(qualities, faces, strict=True))
        ]

    def using(self, detector: DetectorSource, network: NetworkSource = None) -> Model:
        """The same model with another detector, or a copy of its network. None changes nothing."""
        if network is not None:
            with_network(self.method, network)
        return self if detector is None else replace(self, finder=self.finder.using(detector))

    def summary(self) -> dict[str, Any]:
        """What the model is and promises, as JSON."""
        calibration, convergence = self.calibration, self.chain.projection.convergence
        return {
            "method": self.method.name,
            "dimensions": self.dimensions,
            "align": self.finder.mode,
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
        """Write the model whole or not at all, readable by its owner only.

        Parameters
        ----------
        path
            The file to write.
        replace
            Whether a file that is already there may be replaced.

        Examples
        --------
        >>> facespace.load_model("office.model").save("copy.model", replace=True)
        """
        with whole_file(Path(path), replace=replace, private=True) as draft:
            draft.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the model's file."""
        return storage.encode(self)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Model:
        """The model in a file's `content`. `name` stands for the file in messages."""
        return cls(**vars(storage.decode(content, name)))

    def __repr__(self) -> str:
        return (
            f"<Model: {self.method.name}, {self.dimensions} values, FAR {self.calibration.far:g}>"
        )


def load_model(
    path: str | os.PathLike[str], *, detector: DetectorSource = None, network: NetworkSource = None
) -> Model:
    """Read a model file, and check that it is whole.

    Parameters
    ----------
    path
        A file that `Model.save` or `facespace train` wrote, or "ready" for the model that comes
        with facespace.
    detector
        A YuNet file, or "haar", to use in place of the detector that the model carries.
    network
        A copy of the network's file, if the model has one. By default FACESPACE_NETWORK, or else
        SFace from the hub, once it is needed. Any other network than the model's own is refused.

    Examples
    --------
    >>> facespace.load_model("office.model").method.name
    'ica-codes'
    """
    try:
        with (_READY_FILE if path == READY else Path(path)).open("rb") as file:
            storage.check_start(file.read(16), os.fspath(path))
            file.seek(0)
            content = file.read()
    except OSError as error:
        raise StorageError(f"{path}: cannot be read: {error.strerror}.") from error
    return Model.from_bytes(content, os.fspath(path)).using(detector, network)
