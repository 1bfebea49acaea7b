"""One name for a video file, a camera, and frames from anywhere else."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, TypeIs

from facespace.errors import RequestError
from facespace.images import Picture, Upload, decode
from facespace.images.acquire import is_one_image
from facespace.images.geometry import resize
from facespace.images.sources import ImageFileSource, describe, holds_other_content, read_in
from facespace.video.capture import camera_frames, file_frames, paced, reopening


class Video:
    """Frames of one scene, which `Gallery.enroll`, `verify`, `identify` and `watch` take.

    Nothing is read until one of those does. Afterwards, `seconds_read` says how far it went.

    Parameters
    ----------
    source
        The path or the bytes of a video file, the number of a camera, or any iterable of images.
        A file may be in any format that FFmpeg reads, under any name.
    fps
        For images, how many of them make a second.
    seconds
        Where to stop. By default a camera is read for 3 seconds for a decision, and for ever by
        `watch`.

    Examples
    --------
    >>> gallery.verify("Ada", facespace.Video(["door.png", "ada1.png"])).accepted
    True
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | Upload | int | Iterable[Any],
        *,
        fps: float = 5,
        seconds: float | None = None,
    ) -> None:
        if not fps > 0 or not (seconds is None or seconds > 0):
            raise RequestError("A video's fps and seconds must be above 0.")
        self._source: Any = read_in(source)  # type: ignore[arg-type]
        self._fps, self.seconds = fps, seconds
        self.seconds_read = 0.0
        if isinstance(source, int):
            self.name = f"Camera {source}"
        elif _is_file(self._source):
            self.name = describe(self._source)
        elif is_one_image(source):
            raise RequestError("A video is a file's path, a camera's number, or several images.")
        else:
            self.name = "The frames"

    @property
    def is_camera(self) -> bool:
        return isinstance(self._source, int)

    def frames(
        self, rate: float, longest_side: int, seconds: float | None = None, *, reopen: bool = False
    ) -> Iterator[tuple[float, Picture]]:
        """At most about `rate` pictures a second for so many `seconds`, each with its time.

        With `reopen`, a camera that stalls or drops is opened again.
        """
        limit = min(filter(None, [seconds, self.seconds]), default=float("inf"))
        start = None
        with closing(self._timed(rate, reopen)) as timed:
            for time, picture, name in timed:
                start = time if start is None else start
                if time - start >= limit:
                    return
                self.seconds_read = time - start
                yield time, _within(picture, longest_side, name)

    def _timed(self, rate: float, reopen: bool) -> Generator[tuple[float, Picture, str]]:
        """Each frame's time, its picture, and what messages call it."""
        source = self._source
        if self.is_camera or _is_file(source):
            read = partial(camera_frames if self.is_camera else file_frames, source, rate)
            with closing(reopening(read) if reopen else read()) as frames:
                for number, (time, in_bgr) in enumerate(frames, 1):
                    yield time, decode(in_bgr[:, :, ::-1]), f"{self.name}, frame {number}"
            return

        def decoded(place: int, item: Any) -> tuple[float, tuple[Picture, str]]:
            picture = decode(image := getattr(item, "source", item))
            name = f"{self.name}, frame {place + 1}" if hasattr(image, "shape") else picture.name
            return place / self._fps, (picture, name)

        images = (decoded(place, item) for place, item in enumerate(source))
        for time, (picture, name) in paced(images, rate, lambda frame: frame[0].pixels):
            yield time, picture, name


def is_video(source: object) -> bool:
    """Whether this is a `Video`, or a file whose content is no photo. Its name has no say."""
    return holds_other_content(source) if _is_file(source) else isinstance(source, Video)


def as_video(source: Any) -> Video | None:
    """The video that a call was given in any form, or None for a single image."""
    if isinstance(source, Video):
        return source
    return Video(source) if is_video(source) or not is_one_image(source) else None


def _is_file(source: object) -> TypeIs[ImageFileSource]:
    return isinstance(source, str | os.PathLike | Upload)


def _within(picture: Picture, longest_side: int, name: str) -> Picture:
    """A copy that holds nothing larger than this, and that a reused buffer cannot change."""
    grey, colour = picture.pixels, picture.colour
    if (shrink := longest_side / max(grey.shape)) < 1:
        width, height = (max(1, round(shrink * side)) for side in grey.shape[::-1])
        grey, colour = resize(grey, width, height), resize(colour, width, height)
    grey, colour = grey.copy(), colour.copy()
    return Picture(grey, picture.size, name, lambda: colour, is_frame=True)
