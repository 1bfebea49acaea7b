"""The threads that do the gallery's work, and the bound on what they decode at once."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from facespace import limits
from facespace.errors import ImageError, VideoError
from facespace.images import Upload
from facespace.images.sources import IMAGE_FORMATS, opened
from facespace.parallel import worker_count
from facespace.video.video import is_video

# The frames that a decision keeps of a video have about so many pixels in all.
_VIDEO_PIXELS = 90_000_000


class Workers:
    """A pool of threads, which together decode at most `limits.MAX_PIXELS` at a time."""

    def __init__(self) -> None:
        # Every verdict waits for a write to the disk, and a spare thread uses its core meanwhile.
        self._pool = ThreadPoolExecutor(worker_count() + 1, "facespace")
        self._pixels = 0
        self._freed = threading.Condition()
        # Only one thread waits for room at a time, or small photos could starve a large one.
        self._queue = threading.Lock()

    async def run[T](self, job: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, job, *arguments)

    @contextmanager
    def room_for(self, uploads: Sequence[Upload], *, videos: bool = False) -> Iterator[None]:
        """Wait until there is memory to decode these, judging by their headers.

        A video file among them is refused, unless `videos` are allowed.
        """
        needed = min(sum(_pixels_held(upload, videos) for upload in uploads), limits.MAX_PIXELS)
        with self._queue, self._freed:
            self._freed.wait_for(lambda: self._pixels + needed <= limits.MAX_PIXELS)
            self._pixels += needed
        try:
            yield
        except VideoError as error:  # any upload that cannot be read has the one code, bad_image
            raise ImageError(str(error)) from error
        finally:
            with self._freed:
                self._pixels -= needed
                self._freed.notify()


def _pixels_held(upload: Upload, videos: bool) -> int:
    if not is_video(upload):
        return pixel_count(upload)
    if not videos:
        raise ImageError(f"{upload.name}: is not an image in a known format ({IMAGE_FORMATS}).")
    return _VIDEO_PIXELS


def pixel_count(upload: Upload) -> int:
    """By the header alone."""
    with opened(upload) as image:
        return image.width * image.height
