"""Rows that carry a checksum, since a database may return damaged ones without a word."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from facespace.arrays import spans
from facespace.store.database import Connection, Row, damaged

# One statement lists at most so many values.
_LISTED = 900


def checksum(values: Sequence[Any]) -> int:
    """The CRC-32 of the values that are not bytes, as a JSON array, and then of the others."""
    plain = [value for value in values if not isinstance(value, bytes)]
    crc32 = zlib.crc32(json.dumps(plain).encode())
    for value in values:
        if isinstance(value, bytes):
            crc32 = zlib.crc32(value, crc32)
    return crc32


@dataclass(frozen=True)
class Table:
    """One table, inside one transaction. Its last column is the checksum of the others."""

    connection: Connection
    label: str  # of the gallery
    name: str

    def read(self, clauses: str = "", values: Sequence[Any] = ()) -> list[Row]:
        rows = self.connection.run(f"SELECT * FROM facespace_{self.name} {clauses}", values)
        if any(checksum(row[:-1]) != row[-1] for row in rows):
            raise damaged(self.label, f"a row of its {self.name} fails its checksum")
        return rows

    def having(self, column: str, values: Iterable[Any]) -> list[Row]:
        """The rows, by rising id, that have any of these values in a column."""
        rows = []
        for listed, marks in _in_lists(values):
            rows += self.read(f"WHERE {column} IN ({marks})", listed)
        return sorted(rows, key=lambda row: row[0])

    def pages(self, size: int, after: int = 0) -> Iterator[list[Row]]:
        """All the rows after an id, by rising id, so many at a time."""
        while rows := self.read("WHERE id > ? ORDER BY id LIMIT ?", (after, size)):
            yield rows
            if len(rows) < size:
                return
            after = rows[-1][0]

    def insert(self, rows: Sequence[Sequence[Any]]) -> int:
        """Add rows that lack their checksums, and return the sum of those."""
        if not rows:
            return 0
        whole = [(*row, checksum(row)) for row in rows]
        marks = ", ".join("?" * len(whole[0]))
        self.connection.run_many(f"INSERT INTO facespace_{self.name} VALUES ({marks})", whole)
        return sum(row[-1] for row in whole)

    def delete(self, ids: Iterable[int]) -> None:
        for listed, marks in _in_lists(ids):
            self.connection.run(f"DELETE FROM facespace_{self.name} WHERE id IN ({marks})", listed)

    def clear(self) -> None:
        self.connection.run(f"DELETE FROM facespace_{self.name}")


def _in_lists(values: Iterable[Any]) -> Iterator[tuple[list[Any], str]]:
    """The distinct values a few at a time, each time with as many question marks."""
    distinct = list(dict.fromkeys(values))
    for span in spans(len(distinct), _LISTED):
        yield distinct[span], ", ".join("?" * len(distinct[span]))
