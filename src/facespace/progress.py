"""Progress of long work. The library is silent unless a caller listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Listener = Callable[[Iterable[Any], str, int], Iterable[Any]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Pass every tracked loop through `listener(items, label, total)`, or through none."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track[T](items: Iterable[T], label: str, total: int) -> Iterable[T]:
    """The same items, with each step reported to the listener."""
    listener = _listener.get()
    return listener(items, label, total) if listener and label else items
