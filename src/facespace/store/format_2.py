"""Reading a gallery of format 2, whose rows are in the clear and each end in a checksum."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.names import folded
from facespace.store import rows
from facespace.store.database import Connection, Row, damaged
from facespace.store.records import State, pack_photo

TABLES = "state", "people", "photos", "faces", "model"


def checksum(values: Sequence[Any]) -> int:
    """The CRC-32 of the values that are not bytes, as a JSON array, and then of the others."""
    plain = [value for value in values if not isinstance(value, bytes)]
    crc32 = zlib.crc32(json.dumps(plain).encode())
    for value in values:
        if isinstance(value, bytes):
            crc32 = zlib.crc32(value, crc32)
    return crc32


def folded_key(name: str) -> int:
    """The short number by which names that are spelled alike are found."""
    return zlib.crc32(folded(name).encode())


class ClearTables:
    """The old tables, read as `tables.Tables`. Their names start with `prefix`."""

    is_encrypted = False

    def __init__(self, connection: Connection, label: str, prefix: str = "facespace_") -> None:
        self._connection, self._prefix = connection, prefix
        self.label, self.format = label, connection.format
        stored = self._checked("state", connection.run(f"SELECT * FROM {prefix}state"))
        if len(stored) != 1:
            raise damaged(label, "its counters are lost")
        version, fit, model, self._photos, _, last_id, keeps_faces, _ = stored[0]
        state = State(version, fit, model, self._photos, None, last_id, keeps_faces)
        self.header: dict[str, Any] = {"state": state._asdict()}

    def ids(self, table: str, after: int = 0) -> Array:
        if table not in TABLES:
            return np.empty(0, np.int64)
        if table == "model":
            return np.array([1])
        stored = self._connection.run(f"SELECT id FROM {self._prefix}{table}")
        if table == "photos" and len(stored) != self._photos:
            raise damaged(self.label, "it has lost templates")
        return np.array(sorted(row for (row,) in stored if row > after), np.int64)

    def get(self, table: str, ids: Iterable[int]) -> dict[int, bytes]:
        match table:
            case "people":
                return self._people(ids)
            case "photos":
                return {row[0]: pack_photo(*row[1:]) for row in self._read(table, ids)}
            case "faces":
                return dict(self._read(table, ids))
            case "model":
                stored = self._connection.run(f"SELECT content FROM {self._prefix}model")
                if len(stored) != 1 or not isinstance(stored[0][0], bytes):
                    raise damaged(self.label, "its model is lost")
                return {1: stored[0][0]}
        return {}

    def total(self, table: str, ids: Array) -> int:
        return 0

    def find(self, names: Iterable[str], *, exact: bool) -> list[int]:
        column, values = ("name", names) if exact else ("folded", map(folded_key, names))
        query = f"SELECT id FROM {self._prefix}people WHERE {column} IN"
        return [person for (person,) in rows.select(self._connection, query, values)]

    def ends(self) -> Array:
        return np.empty((0, 2), np.int64)

    def _people(self, ids: Iterable[int]) -> dict[int, bytes]:
        people = self._read("people", ids)
        photos: dict[int, list[int]] = {row[0]: [] for row in people}
        query = f"SELECT person, id FROM {self._prefix}photos WHERE person IN"
        for person, photo in rows.select(self._connection, query, list(photos)):
            photos.setdefault(person, []).append(photo)
        contents = {}
        for person, name, count, _ in people:
            if len(photos[person]) != count:
                raise damaged(self.label, "a person has lost templates")
            contents[person] = json.dumps({"name": name, "photos": sorted(photos[person])}).encode()
        return contents

    def _read(self, table: str, ids: Iterable[int]) -> list[Row]:
        query = f"SELECT * FROM {self._prefix}{table} WHERE id IN"
        found = self._checked(table, list(rows.select(self._connection, query, set(ids))))
        return sorted(found, key=lambda row: row[0])

    def _checked(self, table: str, stored: Sequence[Row]) -> list[Row]:
        """The rows without their checksums."""
        if any(checksum(row[:-1]) != row[-1] for row in stored):
            raise damaged(self.label, f"a row of its {table} fails its checksum")
        return [row[:-1] for row in stored]
