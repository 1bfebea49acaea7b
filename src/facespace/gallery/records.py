"""People and templates, read and written inside one transaction."""

import json
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facespace.arrays import Array
from facespace.errors import NameTakenError, UnknownPersonError
from facespace.gallery.database import DOUBTS_TABLE, damaged

_AMONG = "IN (SELECT value FROM json_each(?))"


class State(NamedTuple):
    """Counters that tell what has changed since they were last read."""

    photos: int
    removals: int
    calibrations: int


@dataclass(frozen=True)
class Templates:
    ids: Array
    people: Array
    vectors: Array  # (n, k) float32


@dataclass(frozen=True)
class Records:
    connection: sqlite3.Connection
    path: Path

    def state(self) -> State:
        row = self.connection.execute("SELECT photos, removals, calibrations FROM state").fetchone()
        if row is None or not all(isinstance(value, int) and value >= 0 for value in row):
            raise damaged(self.path, "its counters are lost")
        return State(*row)

    def model(self) -> bytes:
        with self.connection.blobopen("model", "content", 1, readonly=True) as blob:
            return blob.read()

    def replace_model(self, content: bytes) -> None:
        self.connection.execute("UPDATE model SET content = ?", (content,))
        self.connection.execute("UPDATE state SET calibrations = calibrations + 1")

    def people(self) -> list[tuple[str, int]]:
        """Each name, with its number of photos."""
        rows = self.connection.execute("SELECT name, photos FROM people").fetchall()
        if not all(isinstance(name, str) and isinstance(photos, int) for name, photos in rows):
            raise damaged(self.path, "a person's row is unreadable")
        return rows

    def find(self, name: str) -> int | None:
        row = self.connection.execute("SELECT id FROM people WHERE name = ?", (name,)).fetchone()
        # SQLite has no checksums, and a damaged index could lead to somebody else's templates.
        if row and self.name(row[0]) != name:
            raise damaged(self.path, "its index of names is wrong")
        return row and row[0]

    def person(self, name: str) -> int:
        if (person := self.find(name)) is None:
            raise UnknownPersonError(f"Nobody called {name!r} is enrolled.")
        return person

    def name(self, person: int) -> str:
        row = self.connection.execute("SELECT name FROM people WHERE id = ?", (person,)).fetchone()
        if row is None or not isinstance(row[0], str):
            raise damaged(self.path, "a template has lost its person")
        return row[0]

    def photo_count(self, people: Iterable[int]) -> int:
        query = f"SELECT total(photos) FROM people WHERE id {_AMONG}"
        return int(self.connection.execute(query, (_listed(people),)).fetchone()[0])

    def doubts(self, person: int) -> Array:
        """The judge's doubt about each of a person's photos. It is 1 for one that nobody judged."""
        execute = self.connection.execute
        if not execute("SELECT 1 FROM sqlite_master WHERE name = 'doubts'").fetchone():
            return np.ones(self.photo_count([person]))
        query = """SELECT id, doubt, doubts.crc32 FROM templates LEFT JOIN doubts USING (id)
            WHERE person = ? ORDER BY id"""
        doubts = []
        for template, doubt, crc32 in execute(query, (person,)):
            if doubt is None and crc32 is None:
                doubt = 1.0
            elif not isinstance(doubt, float) or _doubt_crc32(template, doubt) != crc32:
                raise damaged(self.path, "a photo's doubt fails its checksum")
            doubts.append(doubt)
        return np.array(doubts)

    def templates_of(self, people: Iterable[int]) -> Templates:
        people = list(people)
        found = self._templates(f"person {_AMONG}", _listed(people))
        if not 0 < len(found.ids) == self.photo_count(people):
            raise damaged(self.path, "a person has lost templates")
        return found

    def panel(self, people: int, photos: int) -> Templates:
        """The newest few templates of at most so many people, spread evenly over the gallery."""
        execute = self.connection.execute
        chosen = [row[0] for row in execute("SELECT id FROM people LIMIT ?", (people + 1,))]
        if len(chosen) > people:
            # SQLite finds each end of an index at once only if it is asked for that end alone.
            ends = "SELECT (SELECT min(id) FROM people), (SELECT max(id) FROM people)"
            first, last = execute(ends).fetchone()
            marks = np.linspace(first, last, people).astype(int).tolist()
            chosen = []
            for mark in marks:
                # After removals, several marks may fall into one gap between ids.
                after = max(mark, chosen[-1] + 1) if chosen else mark
                next_person = "SELECT id FROM people WHERE id >= ? ORDER BY id LIMIT 1"
                chosen += [row[0] for row in execute(next_person, (after,))]
        newest = "SELECT id FROM templates WHERE person = ? ORDER BY id DESC LIMIT ?"
        ids = [row[0] for person in chosen for row in execute(newest, (person, photos))]
        return self._templates(f"id {_AMONG}", _listed(ids))

    def templates_after(self, last: int, most: int) -> Templates:
        """The next `most` templates, in the order of their enrolment, after the id `last`."""
        return self._templates("id > ?", last, most)

    def add(
        self, names: Sequence[str], digests: Sequence[str], vectors: Array, doubts: Array
    ) -> Templates:
        """Store the templates, and the judge's doubts about their photos.

        The id is 0 for a photo that its person has already.
        """
        execute = self.connection.execute
        ids, people = np.zeros((2, len(names)), np.int64)
        for index, (name, digest) in enumerate(zip(names, digests, strict=True)):
            if (person := self.find(name)) is None:
                person = execute("INSERT INTO people VALUES (NULL, ?, 0)", (name,)).lastrowid or 0
            vector = vectors[index].astype("<f4").tobytes()
            added = execute(
                "INSERT OR IGNORE INTO templates (person, digest, crc32, vector) "
                "VALUES (?, ?, ?, ?)",
                (person, digest, zlib.crc32(vector, person), vector),
            )
            execute("UPDATE people SET photos = photos + ? WHERE id = ?", (added.rowcount, person))
            people[index] = person
            if added.rowcount and added.lastrowid:
                ids[index] = added.lastrowid
        execute("UPDATE state SET photos = photos + ?", (int(np.count_nonzero(ids)),))
        execute(DOUBTS_TABLE)
        for template, doubt in zip(ids[ids > 0].tolist(), doubts[ids > 0].tolist(), strict=True):
            row = template, doubt, _doubt_crc32(template, doubt)
            execute("INSERT INTO doubts VALUES (?, ?, ?)", row)
        return Templates(ids, people, vectors)

    def rename(self, old: str, new: str) -> None:
        person = self.person(old)
        if self.find(new) not in (None, person):
            raise NameTakenError(f"Somebody called {new!r} is enrolled already.")
        self.connection.execute("UPDATE people SET name = ? WHERE id = ?", (new, person))

    def remove(self, name: str) -> int:
        """Returns the number of templates that went."""
        person, execute = self.person(name), self.connection.execute
        execute(DOUBTS_TABLE)
        own = "SELECT id FROM templates WHERE person = ?"
        execute(f"DELETE FROM doubts WHERE id IN ({own})", (person,))
        removed = execute("DELETE FROM templates WHERE person = ?", (person,)).rowcount
        execute("DELETE FROM people WHERE id = ?", (person,))
        execute("UPDATE state SET photos = photos - ?, removals = removals + 1", (removed,))
        # A gallery of format 1 may hold the signs of every template in this table.
        execute("DELETE FROM sketches")
        return removed

    def _templates(self, condition: str, value: object, most: int = -1) -> Templates:
        query = (
            f"SELECT id, person, crc32, vector FROM templates WHERE {condition} ORDER BY id LIMIT ?"
        )
        ids, people, values = [], [], bytearray()
        for template, person, crc32, vector in self.connection.execute(query, (value, most)):
            intact = isinstance(vector, bytes) and isinstance(person, int)
            if not intact or zlib.crc32(vector, person) != crc32:
                raise damaged(self.path, "a template fails its checksum")
            ids.append(template)
            people.append(person)
            values += vector
        vectors = np.frombuffer(values, "<f4").reshape(len(ids), -1 if ids else 0)
        return Templates(np.array(ids, np.int64), np.array(people, np.int64), vectors)


def _doubt_crc32(template: int, doubt: float) -> int:
    # SQLite keeps no sign on a zero, and adding zero takes it off here too.
    return zlib.crc32(struct.pack("<d", doubt + 0.0), template)


def _listed(ids: Iterable[int]) -> str:
    return json.dumps([int(value) for value in ids])
