"""One ordered map for threads and for a Dask cluster.

Callers cut their work into pieces whose sizes depend only on the data, and BLAS runs each piece on
one thread. The cores are therefore never oversubscribed, and no result depends on the number of
workers.
"""

import copy
import operator
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

lazy import dask.config
lazy from distributed import Client
lazy from threadpoolctl import ThreadpoolController

from facespace.errors import RequestError
from facespace.progress import listening, track

# Workers that are started together with their scheduler get this long to join it.
_WORKER_SECONDS = 10


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A re-entrant lock that a fork waits for, since a child cannot release another thread's.

    A fork takes such locks in the reverse order of their making, as code that nests them must too.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)
    return lock


_client: ContextVar[Any] = ContextVar("client", default=None)
_in_task: ContextVar[bool] = ContextVar("in_task", default=False)
_blas_lock = fork_safe_lock()
_blas_holders = 0
_blas_limit = ExitStack()


def worker_count() -> int:
    """FACESPACE_WORKERS, or else the number of cores that this process may use."""
    if asked := os.environ.get("FACESPACE_WORKERS"):
        if not asked.isdecimal() or int(asked) < 1:
            raise RequestError(f"FACESPACE_WORKERS is {asked!r}; it must be 1 or more.")
        return int(asked)
    return os.process_cpu_count() or 1


def parallel_map[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    *,
    label: str = "",
    remote: bool = False,
    light: bool = False,
) -> Iterator[R]:
    """Yield `function(item)` in order, running only a few items ahead of the consumer.

    With `remote`, the tasks go to the cluster if one is in use; they must then carry their own
    data. A map inside a task runs in that task's thread. `light` work stays in the caller's
    thread, since its steps are so short that threads would mostly wait for each other.
    """
    results = map(function, items) if light else _results(function, items, remote)
    with single_threaded_blas():
        yield from track(results, label, len(items))


def parallel_stream[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `parallel_map`, on this machine, for items that arrive one by one and may never end."""
    with single_threaded_blas():
        yield from _on_threads(function, items)


def interleaved[T](
    streams: Sequence[Generator[T]], patience: float
) -> Generator[tuple[int, T] | None]:
    """Run each stream on a thread, and yield each item as it comes, with its stream's place.

    A stream goes on only once its item has been dealt with, so nothing queues up. None is yielded
    whenever no item has come for `patience` seconds. One stream's error ends them all.
    """
    arrivals: queue.SimpleQueue[tuple[int, T] | BaseException | None] = queue.SimpleQueue()
    turns = [threading.Semaphore(0) for _ in streams]
    is_wanted = True

    def run(place: int) -> None:
        try:
            with closing(streams[place]):
                for item in streams[place]:
                    arrivals.put((place, item))
                    turns[place].acquire()
                    if not is_wanted:
                        return
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    running = len(streams)
    for place in range(running):
        threading.Thread(target=run, args=[place], daemon=True).start()
    try:
        with single_threaded_blas():
            while running:
                try:
                    arrival = arrivals.get(timeout=patience)
                except queue.Empty:
                    yield None
                    continue
                if isinstance(arrival, BaseException):
                    raise arrival
                if arrival is None:
                    running -= 1
                else:
                    yield arrival
                    turns[arrival[0]].release()
    finally:
        is_wanted = False
        for turn in turns:
            turn.release()


def side_by_side[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Run a few long jobs at once, each of which may use `parallel_map` and the cluster.

    While one job is in a step that only one core can do, the others keep the rest busy. Only the
    first job shows its progress.
    """
    if len(items) < 2 or worker_count() == 1 or _in_task.get():
        return [function(item) for item in items]

    def silently(item: T) -> R:
        with listening(None):
            return function(item)

    pool = ThreadPoolExecutor(len(items) - 1)
    try:
        others = [pool.submit(copy_context().run, silently, item) for item in items[1:]]
        return [function(items[0]), *(job.result() for job in others)]
    finally:
        pool.shutdown(wait=False)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the heavy work of the calls inside the `with` block to a Dask cluster.

    The results are the same as on one machine. It needs the extra "dask", and the workers need
    facespace installed, but no shared disk.

    Parameters
    ----------
    address : str or None
        The address of a running Dask scheduler. With None, the work stays on this machine.

    Examples
    --------
    >>> with facespace.cluster("tcp://127.0.0.1:8786"):  # doctest: +SKIP
    ...     results = facespace.evaluate("faces", ["liu-ica"])
    """
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        raise RequestError('A scheduler needs the extra "dask": pip install ".[dask]".')
    try:
        client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise RequestError(f"No Dask scheduler answers at {address}: {error}") from error
    # Tasks carry their own data, so that workers need no shared disk; Dask would warn of that.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise RequestError(f"The Dask scheduler at {address} has no workers.") from error
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    The setting belongs to the whole process, and threads may enter and leave in any order. So the
    first to enter sets it, and the last to leave restores it.
    """
    global _blas_holders
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit.enter_context(_blas_controller().limit(limits=1, user_api="blas"))
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                _blas_limit.close()


@cache
def _blas_controller() -> Any:
    import numpy  # noqa: F401 (a controller sees only the libraries that are already loaded)

    return ThreadpoolController()


def _results[T, R](function: Callable[[T], R], items: Sequence[T], remote: bool) -> Iterator[R]:
    task = partial(_run_task, function)
    if _in_task.get():
        yield from map(function, items)
    elif remote and (client := _client.get()):
        # The function may carry a model, so it is sent only once. It is stored as the result of a
        # task because Dask can recompute that if a worker dies, whereas scattered data is lost.
        shared_task = client.submit(copy.copy, task, pure=False)
        submit = partial(client.submit, operator.call, shared_task, pure=False)
        yield from _map_ahead(submit, items, workers=max(1, sum(client.nthreads().values())))
    elif len(items) < 2:
        yield from map(function, items)
    else:
        yield from _on_threads(function, items)


def _on_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    if worker_count() == 1:
        yield from map(function, items)
        return
    pool, task = ThreadPoolExecutor(worker_count()), partial(_run_task, function)
    try:
        yield from _map_ahead(partial(pool.submit, task), items, worker_count())
    finally:
        pool.shutdown(wait=False)  # after an error or Ctrl-C, don't wait for running tasks


def _run_task[T, R](function: Callable[[T], R], item: T) -> R:
    token = _in_task.set(True)
    try:
        with single_threaded_blas():  # on a cluster, this is another process than the caller's
            return function(item)
    finally:
        _in_task.reset(token)


def _map_ahead[T, R](
    submit: Callable[[T], Future[R]], items: Iterable[T], workers: int
) -> Iterator[R]:
    """Like `Executor.map`, which would submit every item at once and so hold every result."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
