"""Reading and writing rows by their ids, in statements that each take only a moment."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

from facespace.store.database import Connection, Row

# One statement has at most so many values, and is sent once it has so many bytes.
_MOST_VALUES = 900
_MOST_BYTES = 2**20


def select(connection: Connection, query: str, values: Iterable[Any]) -> Iterator[Row]:
    """The rows of a query that ends in IN, for any number of values."""
    for some in batched(values, _MOST_VALUES, strict=False):
        yield from connection.run(f"{query} ({_marks(some)})", some)


def contents(connection: Connection, table: str, ids: Iterable[int]) -> Iterator[Row]:
    """The id and the content of those of these rows that are there, and maybe of some between."""
    query = f"SELECT id, content FROM facespace_{table} WHERE id"
    for some in batched(sorted(ids), _MOST_VALUES, strict=False):
        # A range is read faster than a list.
        if some[-1] - some[0] < 2 * len(some):
            yield from connection.run(f"{query} BETWEEN ? AND ?", (some[0], some[-1]))
        else:
            yield from select(connection, f"{query} IN", some)


def put(connection: Connection, table: str, rows: Iterable[tuple[int, bytes]]) -> None:
    """Store each content under its id, in place of any that is there."""
    for some in _in_statements(rows):
        statement = f"""INSERT INTO facespace_{table} VALUES {", ".join(["(?, ?)"] * len(some))}
            ON CONFLICT (id) DO UPDATE SET content = excluded.content"""
        connection.run(statement, list(chain.from_iterable(some)))


def delete(connection: Connection, table: str, ids: Iterable[int]) -> None:
    for some in batched(ids, _MOST_VALUES, strict=False):
        connection.run(f"DELETE FROM facespace_{table} WHERE id IN ({_marks(some)})", some)


def clear(connection: Connection, table: str) -> None:
    delete(
        connection, table, [key for (key,) in connection.run(f"SELECT id FROM facespace_{table}")]
    )


def _in_statements(rows: Iterable[tuple[int, bytes]]) -> Iterator[list[tuple[int, bytes]]]:
    some, size = [], 0
    for row in rows:
        some.append(row)
        size += len(row[1])
        if 2 * len(some) >= _MOST_VALUES or size >= _MOST_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


def _marks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
