"""The threads that do the gallery's work, and the bound on what they decode at once."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from facespace import limits
from facespace.images import Upload
from facespace.images.sources import opened
from facespace.parallel import worker_count


class Workers:
    """One thread for each core. Together they decode at most `limits.MAX_PIXELS` at a time."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(worker_count(), "facespace")
        self._pixels = 0
        self._freed = threading.Condition()
        # Only one thread waits for room at a time, or small photos could starve a large one.
        self._queue = threading.Lock()

    async def run[T](self, job: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, job, *arguments)

    @contextmanager
    def room_for(self, uploads: Sequence[Upload]) -> Iterator[None]:
        """Wait until there is memory to decode these, judging by their headers."""
        needed = min(sum(map(pixel_count, uploads)), limits.MAX_PIXELS)
        with self._queue, self._freed:
            self._freed.wait_for(lambda: self._pixels + needed <= limits.MAX_PIXELS)
            self._pixels += needed
        try:
            yield
        finally:
            with self._freed:
                self._pixels -= needed
                self._freed.notify()


def pixel_count(upload: Upload) -> int:
    """By the header alone."""
    with opened(upload) as image:
        return image.width * image.height
