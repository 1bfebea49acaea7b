"""From many images to aligned faces, with the failures counted."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.errors import NoFaceError
from facespace.images import Aligner, Eyes, Frame, ImageSource, decode
from facespace.method import Method
from facespace.parallel import parallel_map

_BATCH = 16


@dataclass(frozen=True)
class Acquired:
    """n images, each decoded and located once, and cut for every frame that was asked for."""

    crops: dict[Frame, Array]  # (n, height, width) uint8 each; zeros where there is no face
    digests: list[str]  # of each image's pixels
    failures: dict[int, NoFaceError]  # why image i gave no face

    def found(self, indices: Array) -> Array:
        """Which of `indices` gave a face."""
        return ~np.isin(indices, list(self.failures))

    def face_digests(self) -> list[str | None]:
        """The digests, with None for the failures: two black frames are no leak."""
        return [None if i in self.failures else digest for i, digest in enumerate(self.digests)]

    def require_all(self) -> None:
        for failure in self.failures.values():
            raise failure

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.failures:
            return ()
        first = next(iter(self.failures.values()))
        return (
            f"No face in {len(self.failures):,} of {len(self.digests):,} images. First: {first}",
        )


def image_list(images: Iterable[Any] | ImageSource) -> tuple[list[ImageSource], list[Eyes | None]]:
    """The sources and eyes of one image, of several, or of `Faces`."""
    if isinstance(images, np.ndarray):
        single = images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    else:
        single = isinstance(images, str | bytes) or not isinstance(images, Iterable)
    items: list[Any] = [images] if single else list(cast(Iterable[Any], images))
    return [getattr(i, "source", i) for i in items], [getattr(i, "eyes", None) for i in items]


def frame_of(method: Method) -> Frame:
    return Frame(method.width, method.height, method.eye_gap, method.eye_height)


def acquire(
    aligner: Aligner,
    sources: Sequence[ImageSource] | Array,
    eyes: Sequence[Eyes | None] | None,
    frames: Collection[Frame],
) -> Acquired:
    """An image without a face is a failure; one that cannot be read is an error."""
    count = len(sources)
    crops = {frame: spillable((count, frame.height, frame.width), np.uint8) for frame in frames}
    failures: dict[int, NoFaceError] = {}

    def cut(index: int) -> str:
        picture = decode(sources[index])
        try:
            if crops:
                face = aligner.subject(picture, None if eyes is None else eyes[index])
                for frame, store in crops.items():
                    store[index] = face.crop(frame)
        except NoFaceError as error:
            failures[index] = type(error)(
                str(error)
            )  # without the traceback, which holds the pixels
        return picture.digest

    batches = [range(count)[span] for span in spans(count, _BATCH)]
    results = parallel_map(lambda batch: [cut(i) for i in batch], batches, label="Reading faces")
    digests = [digest for batch in results for digest in batch]
    return Acquired(crops, digests, dict(sorted(failures.items())))
