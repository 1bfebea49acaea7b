"""The one way from many images to aligned faces, with the failures counted."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from facespace.arrays import Array, keep_rows, spans, spillable
from facespace.errors import FacespaceError, ImageError, LimitError, NoFaceError, RequestError
from facespace.images.decode import decode
from facespace.images.detect import DetectorSource
from facespace.images.face import FoundFace
from facespace.images.finder import FaceFinder, choose_finder
from facespace.images.geometry import Eyes
from facespace.images.sources import ImageSource, read_in
from facespace.inference import LONG_WORK_FACES, expect_long_work
from facespace.parallel import parallel_map

Images = Iterable[Any] | ImageSource

_BATCH = 16
# Crops of fewer pixels are read sooner by one thread than by several, which wait for each other.
_SMALL_CROP = 160 * 160


class Cutter(Protocol):
    """Anything that cuts crops of one shape and type out of faces, as an embedder does."""

    @property
    def needs_landmarks(self) -> bool: ...

    @property
    def crop_type(self) -> np.dtype[Any]: ...

    def cut(self, face: FoundFace) -> Array: ...


@dataclass(frozen=True)
class Acquired:
    """n images, each decoded and searched once, and cut by every cutter that was given."""

    finder: FaceFinder
    alignment: str  # a sentence on how the faces were found, and why
    crops: dict[Hashable, Array]  # n crops for each cutter, with zeros where there is no face
    digests: list[str]  # of each image's pixels; empty for one that could not be read
    sizes: list[tuple[int, int] | None]
    failures: dict[int, FacespaceError]  # why image i gave no face
    # The images of a data set whose face was chosen for lying in the middle of a crowd. A call
    # on such a photo alone would refuse it, or take another face.
    crowded: frozenset[int] = frozenset()

    @property
    def found(self) -> Array:
        """(n,): whether each image gave a face."""
        return ~np.isin(np.arange(len(self.digests)), list(self.failures))

    def face_digests(self) -> list[str | None]:
        """The digests, with None for the failures: two black frames are no leak."""
        return [None if i in self.failures else digest for i, digest in enumerate(self.digests)]

    def keep_only(self, images: Array) -> Acquired:
        """Only these images, in rising order. They must all have given a face.

        The crops may be very large, so they are moved and not copied. Use only the result's.
        """
        if len(images) == len(self.digests):
            return self
        return replace(
            self,
            crops={key: keep_rows(crops, images) for key, crops in self.crops.items()},
            digests=[self.digests[image] for image in images],
            sizes=[self.sizes[image] for image in images],
            failures={},
            crowded=frozenset(np.flatnonzero(np.isin(images, list(self.crowded))).tolist()),
        )

    def failing(self, more: Mapping[int, FacespaceError]) -> Acquired:
        """The same images, with these as failures too."""
        return replace(self, failures=dict(sorted({**more, **self.failures}.items())))

    def require_all(self) -> None:
        """Raise the first failure, if there is one."""
        for failure in self.failures.values():
            raise failure

    @property
    def notes(self) -> tuple[str, ...]:
        """One line about the failures, if there are any."""
        if not self.failures:
            return ()
        first = next(iter(self.failures.values()))
        counts = f"{len(self.failures):,} of {len(self.digests):,}"
        return (f"No face in {counts} images. First: {first}",)


def acquire(
    images: Images,
    cutters: Mapping[Any, Cutter],
    *,
    align: str | FaceFinder = "auto",
    detector: DetectorSource = None,
    eyes: Sequence[Eyes | None] | None = None,
    skip_unreadable: bool = False,
) -> Acquired:
    """Decode each image, find its face, and cut it out.

    Parameters
    ----------
    images
        One image, several, or `Faces`, which bring their own eyes.
    cutters
        What cuts the crops, each under the key that its crops will have. Without any, the images
        are only decoded.
    align, detector
        A finder, or how to choose one that suits these images.
    eyes
        A pair of eyes, or None, for each image.
    skip_unreadable
        An image without a face is always a failure. One that cannot be read is an error, unless
        this makes it a failure too.
    """
    sources, given_eyes = image_list(images, eyes)
    if isinstance(align, FaceFinder):
        finder, alignment = align, "Faces are found as the model found its own."
    else:
        has_eyes = any(pair is not None for pair in given_eyes)
        landmarks = any(cutter.needs_landmarks for cutter in cutters.values())
        finder, alignment = choose_finder(
            sources, has_eyes=has_eyes, align=align, detector=detector, needs_landmarks=landmarks
        )

    # A data set's photos are framed on their subjects, as a door camera's are not.
    is_data_set = hasattr(images, "subjects")

    count = len(sources)
    if count >= LONG_WORK_FACES:
        expect_long_work()
    crops = {key: spillable((count,), cutter.crop_type) for key, cutter in cutters.items()}
    digests = [""] * count
    sizes: list[tuple[int, int] | None] = [None] * count
    failures: dict[int, FacespaceError] = {}
    crowded: set[int] = set()
    tolerated = (ImageError, LimitError) if skip_unreadable else (NoFaceError,)

    def cut(batch: slice) -> None:
        for index in range(count)[batch]:
            try:
                picture = decode(sources[index])
                digests[index], sizes[index] = picture.digest, picture.size
                if cutters:
                    face = finder.subject(picture, given_eyes[index], central=is_data_set)
                    if face.is_in_crowd:
                        crowded.add(index)
                    for key, cutter in cutters.items():
                        crops[key][index] = cutter.cut(face)
            except tolerated as error:
                # A new error is kept, because this one's traceback holds the pixels.
                failures[index] = type(error)(str(error))

    batches = list(spans(count, _BATCH))
    list(parallel_map(cut, batches, label="Reading faces", light=_is_light_work(finder, cutters)))
    failures = dict(sorted(failures.items()))
    return Acquired(finder, alignment, crops, digests, sizes, failures, frozenset(crowded))


def _is_light_work(finder: FaceFinder, cutters: Mapping[Any, Cutter]) -> bool:
    """Whether the images are small ready crops, and no network will see them."""
    if finder.mode != "none" or finder.crop_size is None:
        return False
    uses_network = any(cutter.needs_landmarks for cutter in cutters.values())
    return math.prod(finder.crop_size) < _SMALL_CROP and not uses_network


def is_one_image(images: object) -> bool:
    """Whether this stands for one image, and not for several."""
    if isinstance(images, np.ndarray):
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    is_file = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return is_file or not isinstance(images, Iterable)


def image_list(
    images: Images, eyes: Sequence[Eyes | None] | None = None
) -> tuple[list[ImageSource], list[Eyes | None]]:
    """The sources and eyes of one image, of several, or of `Faces`. Given `eyes` come first."""
    items: list[Any] = [images] if is_one_image(images) else list(cast(Iterable[Any], images))
    sources = [read_in(getattr(item, "source", item)) for item in items]
    if eyes is None:
        return sources, [getattr(item, "eyes", None) for item in items]
    if len(eyes) != len(sources):
        raise RequestError(f"There are {len(sources)} images but {len(eyes)} pairs of eyes.")
    return sources, list(eyes)
