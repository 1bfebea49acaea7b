"""One ordered map for threads and for a Dask cluster.

Work is cut into pieces by the data alone, and BLAS runs each piece on one thread. So the cores
are never oversubscribed, and no result depends on the number of workers.
"""

import copy
import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

from facespace.errors import RequestError
from facespace.progress import track

T = TypeVar("T")
R = TypeVar("R")

_client: ContextVar[Any] = ContextVar("client", default=None)
_in_task: ContextVar[bool] = ContextVar("in_task", default=False)
_blas_lock = threading.Lock()
_blas_holders = 0
_blas_limit: Any = None


def worker_count() -> int:
    """FACESPACE_WORKERS, or else the number of cores that this process may use."""
    if asked := os.environ.get("FACESPACE_WORKERS"):
        if not asked.isdecimal() or int(asked) < 1:
            raise RequestError(f"FACESPACE_WORKERS is {asked!r}; it must be 1 or more.")
        return int(asked)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], *, label: str = "", remote: bool = False
) -> Iterator[R]:
    """Yield `function(item)` in order, running only a few items ahead of the consumer.

    With `remote`, the tasks go to the cluster if one is in use; they must then carry their own
    data. A map inside a task runs in that task's thread.
    """
    yield from track(_results(function, items, remote), label, len(items))


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run remote maps on the Dask scheduler at `address`; with None, run them here."""
    if address is None:
        yield
        return
    try:
        import dask.config
        from distributed import Client
    except ImportError as error:
        raise RequestError('A scheduler needs the extra "dask": pip install ".[dask]".') from error
    try:
        client = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise RequestError(f"No Dask scheduler answers at {address}: {error}") from error
    # Tasks carry their own data, so that workers need no shared disk; Dask would warn of that.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The setting is the process's, so the last holder restores it."""
    global _blas_holders, _blas_limit
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit = []
        controller = _blas_controller("scipy.linalg" in sys.modules)
        if controller not in (held for held, _ in _blas_limit):
            _blas_limit.append((controller, controller.limit(limits=1, user_api="blas")))
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                for _, limit in reversed(_blas_limit):
                    limit.restore_original_limits()


@cache
def _blas_controller(with_scipy: bool) -> Any:
    """A controller sees the libraries loaded so far, and SciPy brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _results(function: Callable[[T], R], items: Sequence[T], remote: bool) -> Iterator[R]:
    client = _client.get() if remote and not _in_task.get() else None
    task = partial(_run_task, function)
    with single_threaded_blas():
        if client is not None:
            ahead = 2 * max(1, sum(client.nthreads().values()))
            # The function may carry a model, so it is sent once. As a task's result, and not as
            # scattered data, it outlives any worker.
            shared = client.submit(copy.copy, task, pure=False)
            submit = partial(client.submit, operator.call, shared, pure=False)
            yield from _in_order(submit, items, ahead)
        elif _in_task.get() or len(items) < 2 or worker_count() == 1:
            yield from map(function, items)
        else:
            pool = ThreadPoolExecutor(workers := worker_count())
            try:
                yield from _in_order(partial(pool.submit, task), items, 2 * workers)
            finally:
                pool.shutdown(wait=False)


def _run_task(function: Callable[[T], R], item: T) -> R:
    token = _in_task.set(True)
    try:
        with single_threaded_blas():
            return function(item)
    finally:
        _in_task.reset(token)


def _in_order(submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
