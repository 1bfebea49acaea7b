"""People and their photos, read and written inside one transaction of either kind of database."""

import secrets
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from facespace import limits
from facespace.arrays import Array, spans
from facespace.decision.gallery_check import SAMPLE_PEOPLE, SAMPLE_PHOTOS, sample_of_people
from facespace.decision.samples import Samples
from facespace.errors import LimitError, NameTakenError, StorageError, UnknownPersonError
from facespace.names import folded, with_plain_spaces
from facespace.store.database import Connection, Database, Row, damaged
from facespace.store.rows import Table

_ROWS_AT_ONCE = 2048


class State(NamedTuple):
    """The gallery as a whole. A stamp is random, so that no other gallery or backup repeats it."""

    version: str  # a stamp of the last change
    fit: str  # a stamp of the last change that made earlier embeddings meaningless
    model: str  # a stamp of the last change to the model
    photos: int
    total: int | None  # the sum of the photos' checksums; None in format 1
    last_id: int
    keeps_faces: int
    untidy: int  # whether erased rows may have left traces


class PersonRow(NamedTuple):
    """An enrolled person. Their id is that of their first photo."""

    id: int
    name: str
    photos: int


@dataclass(frozen=True)
class Templates:
    """Some enrolled photos, in the order of their enrolment."""

    ids: Array
    people: Array
    digests: Sequence[str]
    added: Sequence[int | None]  # seconds since 1970, where known
    degradations: Array
    vectors: Array  # (n, k) float32
    total: int = 0  # the sum of their checksums, once they are stored

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> Self:
        columns = zip(*rows, strict=True) if rows else [()] * 7
        ids, people, digests, added, degradations, vectors, checksums = columns
        joined = np.frombuffer(b"".join(vectors), "<f4").reshape(len(rows), -1 if rows else 0)
        ids_array, people_array = np.array([ids, people], np.int64)
        return cls(
            ids_array, people_array, digests, added, np.array(degradations), joined, sum(checksums)
        )

    @property
    def samples(self) -> Samples:
        """The same photos, as the rule takes them."""
        return Samples(self.vectors, self.degradations)

    def rows(self, span: slice) -> list[Row]:
        # SQLite keeps no sign on a zero, and adding zero takes it off here too.
        degradations = (self.degradations[span] + 0.0).tolist()
        vectors = [vector.astype("<f4").tobytes() for vector in self.vectors[span]]
        ids, people = self.ids[span].tolist(), self.people[span].tolist()
        columns = ids, people, self.digests[span], self.added[span], degradations, vectors
        return list(zip(*columns, strict=True))


class Records:
    def __init__(self, connection: Connection, label: str) -> None:
        self.connection, self.label = connection, label
        self._state, self._people, self._photos, self._faces = (
            Table(connection, label, name) for name in ("state", "people", "photos", "faces")
        )

    @cached_property
    def state(self) -> State:
        rows = self._state.read()
        if len(rows) != 1:
            raise damaged(self.label, "its counters are lost")
        return State(*rows[0][:-1])

    def change(self, **fields: Any) -> None:
        """Note a change in the state. Every change to people, photos or the model ends here."""
        self.state = self.state._replace(version=_stamp(), **fields)
        self._state.clear()
        self._state.insert([self.state])

    def start(self, model: bytes, *, keeps_faces: bool) -> None:
        """Become an empty gallery, whatever was here."""
        was_in_use = bool(self.connection.run("SELECT 1 FROM facespace_model"))
        for table in self._people, self._photos, self._faces:
            table.clear()
        self.state = State("", _stamp(), "", 0, 0, 0, int(keeps_faces), int(was_in_use))
        self.replace_model(model)

    def copy_from(self, source: Records) -> None:
        """Become a copy of another gallery. Every row is checked on the way."""
        self.start(source.model(), keeps_faces=bool(source.state.keeps_faces))
        people = source.everyone()
        self._insert_people(people)
        counts: Counter[int] = Counter()
        for templates in source.pages(_ROWS_AT_ONCE):
            self._store(templates)
            counts.update(templates.people.tolist())
        if counts != {person.id: person.photos for person in people}:
            raise damaged(source.label, "a person has lost templates")
        for rows in source._faces.pages(_ROWS_AT_ONCE):
            self._faces.insert([row[:-1] for row in rows])
        self.change(last_id=source.state.last_id)

    def model(self) -> bytes:
        rows = self.connection.run("SELECT content FROM facespace_model")
        if len(rows) != 1 or not isinstance(rows[0][0], bytes):
            raise damaged(self.label, "its model is lost")
        return rows[0][0]

    def replace_model(self, content: bytes) -> None:
        if len(content) > limits.MAX_GALLERY_MODEL_BYTES:
            raise LimitError(
                f"{self.label}: the model has {len(content) / 1e6:,.0f} MB, and a gallery holds "
                f"{limits.MAX_GALLERY_MODEL_BYTES / 1e6:,.0f} at most. Train with a smaller pca."
            )
        self.connection.run("DELETE FROM facespace_model")
        self.connection.run("INSERT INTO facespace_model VALUES (?)", (content,))
        self.change(model=_stamp())

    def everyone(self) -> list[PersonRow]:
        people = [PersonRow(*row[:3]) for row in self._people.read()]
        if sum(person.photos for person in people) != self.state.photos:
            raise damaged(self.label, "it has lost people")
        return people

    def named(self, names: Iterable[str]) -> dict[str, PersonRow]:
        """Those of these names that are enrolled. The kind of a space makes no other name."""
        names = set(names)
        found = {row[1]: PersonRow(*row[:3]) for row in self._people.having("name", names)}
        # The exact spelling comes first, since a gallery of format 1 may hold both.
        others = {with_plain_spaces(name): name for name in names - found.keys()}
        keys = [folded_key(name) for name in others if " " in name]
        for row in self._people.having("folded", keys):
            if name := others.get(with_plain_spaces(row[1])):
                found.setdefault(name, PersonRow(*row[:3]))
        return found

    def numbered(self, ids: Iterable[int]) -> dict[int, PersonRow]:
        """Those of these ids that are somebody's."""
        return {row[0]: PersonRow(*row[:3]) for row in self._people.having("id", map(int, ids))}

    def spelled_like(self, name: str) -> list[str]:
        """The enrolled names that differ from this one in letter case or spacing at most."""
        rows = self._people.having("folded", [folded_key(name)])
        return [row[1] for row in rows if folded(row[1]) == folded(name)]

    def person(self, name: str) -> PersonRow:
        if (person := self.named([name]).get(name)) is None:
            raise UnknownPersonError(f"Nobody called {name!r} is enrolled.")
        return person

    def templates_of(self, *people: PersonRow) -> Templates:
        found = Templates.from_rows(self._photos.having("person", [each.id for each in people]))
        # A damaged index could lead to somebody else's templates.
        if Counter(found.people.tolist()) != {each.id: each.photos for each in people}:
            raise damaged(self.label, "a person has lost templates")
        return found

    def pages(self, size: int, after: int = 0) -> Iterator[Templates]:
        """All the templates after an id, so many at a time."""
        return map(Templates.from_rows, self._photos.pages(size, after))

    def between(self, after: int, last: int) -> Templates:
        clauses = "WHERE id > ? AND id <= ? ORDER BY id"
        return Templates.from_rows(self._photos.read(clauses, (after, last)))

    def total_between(self, after: int, last: int) -> int:
        """The `total` that `between` would give."""
        query = "SELECT coalesce(sum(crc32), 0) FROM facespace_photos WHERE id > ? AND id <= ?"
        return int(self.connection.run(query, (after, last))[0][0])

    def sample(self) -> Templates:
        """The templates on which the gallery's thresholds are checked."""
        run, people, photos = self.connection.run, SAMPLE_PEOPLE, SAMPLE_PHOTOS

        def at_or_after(marks: list[int]) -> Row:
            next_person = "(SELECT min(id) FROM facespace_people WHERE id >= ?)"
            return run(f"SELECT {', '.join([next_person] * len(marks))}", marks)[0]

        first = run("SELECT id FROM facespace_people ORDER BY id LIMIT ?", (people + 1,))
        ((last,),) = run("SELECT max(id) FROM facespace_people")
        chosen = sample_of_people([person for (person,) in first], last, at_or_after)
        counts = {person.id: person.photos for person in self.numbered(chosen).values()}
        # Damage that hid some people would make the thresholds laxer.
        if len(counts) < people and sum(counts.values()) != self.state.photos:
            raise damaged(self.label, "it has lost people")
        if not chosen:
            return Templates.from_rows([])
        newest = f"""SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY person ORDER BY id DESC) AS place
            FROM facespace_photos WHERE person IN ({", ".join("?" * len(chosen))})
        ) AS ranked WHERE place <= ?"""
        ids = [photo for (photo,) in run(newest, (*chosen, photos))]
        found = Templates.from_rows(self._photos.having("id", ids))
        if Counter(found.people.tolist()) != {key: min(counts[key], photos) for key in counts}:
            raise damaged(self.label, "a person has lost templates")
        return found

    def faces(self, ids: Iterable[int]) -> dict[int, bytes]:
        """The image files of those of these photos whose faces were kept."""
        return {photo: image for photo, image, _ in self._faces.having("id", ids)}

    def add(
        self, names: Sequence[str], digests: Sequence[str], degradations: Array, vectors: Array
    ) -> Templates:
        """Store new photos, each under its name."""
        ids = self.state.last_id + 1 + np.arange(len(names))
        earlier = self.named(names)
        people: dict[str, PersonRow] = {}
        for photo, name in zip(ids.tolist(), names, strict=True):
            person = people.get(name) or earlier.get(name) or PersonRow(photo, name, 0)
            people[name] = person._replace(photos=person.photos + 1)
        self._people.delete(person.id for person in earlier.values())
        self._insert_people(list(people.values()))
        owners = np.array([people[name].id for name in names], np.int64)
        added = [round(self.connection.now())] * len(names)
        templates = Templates(ids, owners, digests, added, degradations, vectors)
        self._store(templates)
        self.change(last_id=self.state.last_id + len(names))
        return templates

    def keep_faces(self, ids: Array, images: Sequence[bytes]) -> None:
        self._faces.insert(list(zip(ids.tolist(), images, strict=True)))

    def rename(self, old: str, new: str) -> None:
        person = self.person(old)
        if self.named([new]).get(new, person) != person:
            raise NameTakenError(f"Somebody called {new!r} is enrolled already.")
        self._people.delete([person.id])
        self._insert_people([person._replace(name=new)])
        self.change()

    def remove(self, person: PersonRow, photos: Sequence[int]) -> None:
        """Delete some of a person's photos. With the last one, the person goes too."""
        gone = Templates.from_rows(self._photos.having("id", photos))
        self._photos.delete(photos)
        self._faces.delete(photos)
        self._people.delete([person.id])
        if left := person.photos - len(photos):
            self._insert_people([person._replace(photos=left)])
        total = (self.state.total or 0) - gone.total
        self.change(photos=self.state.photos - len(photos), total=total, untidy=1)

    def replace_fit(self, model: bytes, templates: Templates) -> None:
        """Take another model, with new templates. Photos and people without one are deleted."""
        counts = Counter(templates.people.tolist())
        people = [each._replace(photos=counts[each.id]) for each in self.everyone()]
        self._people.clear()
        self._insert_people([person for person in people if person.photos])
        with_faces = {photo for (photo,) in self.connection.run("SELECT id FROM facespace_faces")}
        self._faces.delete(with_faces - set(templates.ids.tolist()))
        self._photos.clear()
        self.state = self.state._replace(fit=_stamp(), photos=0, total=0, untidy=1)
        self._store(templates)
        self.replace_model(model)

    def _insert_people(self, people: Sequence[PersonRow]) -> None:
        self._people.insert([(*person, folded_key(person.name)) for person in people])

    def _store(self, templates: Templates) -> None:
        """Insert the photos and count them. The caller's `change` then writes the counts."""
        total = self.state.total or 0
        for span in spans(len(templates.ids), _ROWS_AT_ONCE):
            total += self._photos.insert(templates.rows(span))
        self.state = self.state._replace(photos=self.state.photos + len(templates.ids), total=total)


def tidy(database: Database) -> None:
    """Clear the traces of erased rows. If it is cut short, the next to open the gallery does."""
    try:
        database.compact()
        with database.transaction(write=True) as connection:
            Records(connection, database.label).change(untidy=0)
    except StorageError as error:
        raise StorageError(
            "The change is made, but traces of what it erased may remain until the gallery can be "
            f"rewritten, which is tried whenever it is opened. {error}"
        ) from error


def folded_key(name: str) -> int:
    """A short number by which names that are spelled alike are found."""
    return zlib.crc32(folded(name).encode())


def _stamp() -> str:
    return secrets.token_hex(8)
