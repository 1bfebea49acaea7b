"""Photos on their way into a gallery: found, checked and embedded, each of them once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.decision.samples import Samples
from facespace.errors import FacespaceError
from facespace.gallery.kept_faces import KeptFace, encode_face
from facespace.images import Eyes, FoundFace, Images
from facespace.model.model import Model, Probe, samples_of
from facespace.parallel import parallel_map


@dataclass(frozen=True, eq=False)
class NewPhotos:
    """Every photo that was offered has a label. The other fields hold the usable ones, in order."""

    labels: Sequence[str]  # what messages call each photo
    refusals: dict[int, FacespaceError]  # why the photo at a place is not usable
    samples: Samples
    digests: Sequence[str]
    faces: Array  # aligned and grey, for showing
    kept: Sequence[bytes]  # image files, if the gallery keeps faces

    @property
    def places(self) -> list[int]:
        """The place of each usable photo among all that were offered."""
        return [place for place in range(len(self.labels)) if place not in self.refusals]

    @classmethod
    def of_images(
        cls,
        model: Model,
        keeper: KeptFace | None,
        images: Images,
        labels: Sequence[str],
        eyes: Sequence[Eyes | None] | None = None,
        *,
        skip_unreadable: bool = False,
    ) -> Self:
        """Read some images. A `keeper` cuts the faces that the gallery keeps."""
        cutters = {"kept": keeper} if keeper else {}
        acquired = model.acquire(images, cutters, eyes=eyes, skip_unreadable=skip_unreadable)
        acquired, samples = model.assess(acquired, labels)
        usable = acquired.keep_only(np.flatnonzero(acquired.found))
        kept = list(parallel_map(encode_face, list(usable.crops["kept"]))) if keeper else []
        faces = usable.crops["quality"]["pixels"]
        return cls(labels, acquired.failures, samples, usable.digests, faces, kept)

    @classmethod
    def of_frames(cls, keeper: KeptFace | None, frames: Sequence[tuple[FoundFace, Probe]]) -> Self:
        """Take the frames that were chosen from a video, and so are embedded already."""
        found, probes = zip(*frames, strict=True)
        labels = [face.picture.name for face in found]
        digests = [face.picture.digest for face in found]
        faces = np.stack([probe.face for probe in probes])
        kept = [encode_face(keeper.cut(face)) for face in found] if keeper else []
        return cls(labels, {}, samples_of(probes), digests, faces, kept)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The photos of all the parts, one part after another."""
        labels: list[str] = []
        refusals: dict[int, FacespaceError] = {}
        for part in parts:
            refusals |= {len(labels) + place: error for place, error in part.refusals.items()}
            labels += part.labels
        return cls(
            labels,
            refusals,
            Samples.joined([part.samples for part in parts]),
            list(chain.from_iterable(part.digests for part in parts)),
            np.concatenate([part.faces for part in parts]),
            list(chain.from_iterable(part.kept for part in parts)),
        )
