"""People and their photos, read and written inside one transaction of either kind of database."""

import json
import secrets
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple, Self

import numpy as np

from facespace import limits
from facespace.arrays import Array, spans
from facespace.decision.gallery_check import SAMPLE_PEOPLE, SAMPLE_PHOTOS, sample_of_people
from facespace.errors import LimitError, NameTakenError, UnknownPersonError
from facespace.names import folded, with_plain_spaces
from facespace.store import history_rows
from facespace.store.database import SEALED_TABLES, Connection, Row, damaged
from facespace.store.tables import SealedTables, Tables

_ROWS_AT_ONCE = 256
_PEOPLE_AT_ONCE = 4096
# A model is stored in parts of this size, so that no statement is long.
_PART_BYTES = 2**20
# A photo's row starts with its person, the time (-1 if unknown), the degradation, and the length
# of its digest. The digest and the template follow.
_PHOTO_START = struct.Struct("<qqdH")

# A person's row is a JSON object with their `name`, and the rising ids of their `photos`.
Entry = dict[str, Any]


class State(NamedTuple):
    """The gallery as a whole. A stamp is random, so that no other gallery or backup repeats it."""

    version: str = ""  # a stamp of the last change
    fit: str = ""  # a stamp of the last change that made earlier embeddings meaningless
    model: str = ""  # a stamp of the last change to the model
    photos: int = 0
    total: int | None = 0  # the sum of the photos' checksums; None in earlier formats
    last_id: int = 0  # ids are never used again
    keeps_faces: int = 0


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
    def of(cls, details: Sequence[Row], vectors: Array, total: int = 0) -> Self:
        """From each photo's id, person, digest, time and degradation, and from the templates."""
        columns = zip(*details, strict=True) if details else [()] * 5
        ids, people, digests, added, degradations = columns
        ids_array, people_array = np.array([ids, people], np.int64)
        return cls(ids_array, people_array, digests, added, np.array(degradations), vectors, total)

    def contents(self, span: slice) -> dict[int, bytes]:
        """Some of the photos as they are stored, by id."""
        vectors = [vector.tobytes() for vector in self.vectors[span].astype("<f4", copy=False)]
        people, degradations = self.people[span].tolist(), self.degradations[span].tolist()
        columns = people, self.digests[span], self.added[span], degradations, vectors
        packed = map(pack_photo, *columns, strict=True)
        return dict(zip(self.ids[span].tolist(), packed, strict=True))


def pack_photo(
    person: int, digest: str, added: int | None, degradation: float, vector: bytes
) -> bytes:
    text = digest.encode()
    start = _PHOTO_START.pack(person, -1 if added is None else added, degradation, len(text))
    return start + text + vector


def _unpack_photo(photo: int, content: bytes) -> tuple[Row, memoryview]:
    """The details that `Templates.of` takes, and the template's bytes."""
    person, added, degradation, length = _PHOTO_START.unpack_from(content)
    end = _PHOTO_START.size + length
    digest, vector = content[_PHOTO_START.size : end].decode(), memoryview(content)[end:]
    return (photo, person, digest, None if added < 0 else added, degradation), vector


class Records:
    """`store.transactions` gives one. Only a writer's may change anything."""

    def __init__(self, connection: Connection, tables: Tables) -> None:
        self.connection, self.tables, self.label = connection, tables, tables.label
        self.state = State(**tables.header.get("state", {}))

    def change(self, **fields: Any) -> None:
        """Note a change in the state. Every change to people, photos or the model ends here."""
        self.state = self.state._replace(version=_stamp(), **fields)
        self.tables.header["state"] = self.state._asdict()

    def start(self, model: bytes, cohort: bytes = b"", *, keeps_faces: bool) -> None:
        """Make a gallery of tables that are empty."""
        self.change(fit=_stamp(), keeps_faces=int(keeps_faces))
        self.replace_model(model, cohort)

    def copy_from(self, source: Records) -> None:
        """Fill empty tables from another gallery. Every row is checked, and gets a new key."""
        self.start(source.model(), source.cohort(), keeps_faces=bool(source.state.keeps_faces))
        for table in SEALED_TABLES:
            if table not in ("model", "cohort"):
                ids = source.tables.ids(table)
                for span in spans(len(ids), _ROWS_AT_ONCE):
                    self.sealed.put(table, source.tables.get(table, ids[span].tolist()))
        history_rows.keep_for(self.sealed, history_rows.kept_seconds(source.tables))
        self.sealed.set_ends(source.ends())
        names, owned = {}, []
        for person, entry in self._all_entries():
            names[person] = entry["name"]
            owned += entry["photos"]
        photos = self.tables.ids("photos")
        if sorted(owned) != photos.tolist() or len(photos) != source.state.photos:
            raise damaged(source.label, "it has lost people or templates")
        self.sealed.index_names(names)
        total = self.tables.total("photos", photos)
        self.change(photos=len(photos), total=total, last_id=source.state.last_id)

    def model(self) -> bytes:
        """The model's file. It lacks whatever `cohort` gives."""
        return self._read_file("model")

    def cohort(self) -> bytes:
        """The small part of the model that a removal may change. Empty unless it is kept apart."""
        return self._read_file("cohort")

    def replace_model(self, content: bytes, cohort: bytes = b"") -> None:
        """Store another model, and erase the old one."""
        if len(content) > limits.MAX_GALLERY_MODEL_BYTES:
            raise LimitError(
                f"{self.label}: the model has {len(content) / 1e6:,.0f} MB, and a gallery holds "
                f"{limits.MAX_GALLERY_MODEL_BYTES / 1e6:,.0f} at most. Train with a smaller pca."
            )
        self._replace_file("model", content)
        self.replace_cohort(cohort)

    def replace_cohort(self, content: bytes) -> None:
        """Store another cohort, and erase the old one."""
        self._replace_file("cohort", content)
        self.change(model=_stamp())

    def everyone(self) -> list[PersonRow]:
        people = [_person_row(*pair) for pair in self._all_entries()]
        if sum(person.photos for person in people) != self.state.photos:
            raise damaged(self.label, "it has lost people")
        return people

    def named(self, names: Iterable[str]) -> dict[str, PersonRow]:
        """Those of these names that are enrolled. The kind of a space makes no other name."""
        names = set(names)
        people = self.numbered(self.tables.find(names, exact=True)).values()
        found = {person.name: person for person in people if person.name in names}
        # The exact spelling comes first, since a gallery from format 1 may hold both.
        others = {with_plain_spaces(name): name for name in names - found.keys()}
        spaced = [name for name in others if " " in name]
        for person in self._spelled_like(spaced):
            if name := others.get(with_plain_spaces(person.name)):
                found.setdefault(name, person)
        return found

    def numbered(self, ids: Iterable[int]) -> dict[int, PersonRow]:
        """Those of these ids that are somebody's."""
        entries = self._entries(map(int, ids))
        return {person: _person_row(person, entry) for person, entry in entries.items()}

    def spelled_like(self, name: str) -> list[str]:
        """The enrolled names that differ from this one in letter case or spacing at most."""
        names = [person.name for person in self._spelled_like([name])]
        return [other for other in names if folded(other) == folded(name)]

    def person(self, name: str) -> PersonRow:
        if (person := self.named([name]).get(name)) is None:
            raise UnknownPersonError(f"Nobody called {name!r} is enrolled.")
        return person

    def ends(self) -> dict[int, int]:
        """For each person whose time has an end, that moment in seconds since 1970."""
        return dict(self.tables.ends().tolist())

    def expired(self) -> Array:
        """The ids of the people whose time is up."""
        people, ends = self.tables.ends().T
        return people[ends <= self.connection.now()] if len(people) else people

    def templates_of(self, *people: PersonRow) -> Templates:
        entries = self._entries(person.id for person in people)
        return self._owned({person: entry["photos"] for person, entry in entries.items()})

    def pages(self, size: int, after: int = 0) -> Iterator[Templates]:
        """All the templates after an id, so many at a time."""
        ids = self.tables.ids("photos", after)
        return (self._templates(ids[span].tolist()) for span in spans(len(ids), size))

    def between(self, after: int, last: int) -> Templates:
        return self._templates(self._photos_between(after, last).tolist())

    def total_between(self, after: int, last: int) -> int:
        """The `total` that `between` would give."""
        return self.tables.total("photos", self._photos_between(after, last))

    def sample(self) -> Templates:
        """The templates on which the gallery's thresholds are checked."""
        ids = self.tables.ids("people")
        first, last = ids[: SAMPLE_PEOPLE + 1].tolist(), int(ids.max(initial=0))
        chosen = sample_of_people(first, last, lambda at: ids[ids.searchsorted(at)].tolist())
        photos = {person: entry["photos"] for person, entry in self._entries(chosen).items()}
        # Damage that hid some people would make the thresholds laxer.
        if len(photos) < SAMPLE_PEOPLE and sum(map(len, photos.values())) != self.state.photos:
            raise damaged(self.label, "it has lost people")
        return self._owned({person: own[-SAMPLE_PHOTOS:] for person, own in photos.items()})

    def faces(self, ids: Iterable[int]) -> dict[int, bytes]:
        """The image files of those of these photos whose faces were kept."""
        return self.tables.get("faces", ids)

    def lookalikes(self, people: Iterable[int]) -> dict[int, bytes]:
        """The stored look-alikes of these people. Whoever has none stored is absent."""
        return self.tables.get("lookalikes", map(int, people))

    def set_lookalikes(self, lists: Mapping[int, bytes]) -> None:
        """Store each person's look-alikes. Ids that are nobody's, or no longer, are passed over."""
        people = self.tables.ids("people", min(lists, default=1) - 1)
        enrolled = people[np.isin(people, list(lists))].tolist()
        self.sealed.put("lookalikes", {person: lists[person] for person in enrolled})
        self.change()

    def add(
        self, names: Sequence[str], digests: Sequence[str], degradations: Array, vectors: Array
    ) -> Templates:
        """Store new photos, each under its name."""
        ids = self.state.last_id + 1 + np.arange(len(names))
        person_of = {name: person.id for name, person in self.named(names).items()}
        entries, newcomers = self._entries(person_of.values()), {}
        for photo, name in zip(ids.tolist(), names, strict=True):
            if name not in person_of:
                person_of[name], newcomers[photo] = photo, name
                entries[photo] = {"name": name, "photos": []}
            entries[person_of[name]]["photos"].append(photo)
        self._put_entries(entries)
        self.sealed.index_names(newcomers)
        owners = np.array([person_of[name] for name in names], np.int64)
        added = [round(self.connection.now())] * len(names)
        templates = Templates(ids, owners, digests, added, degradations, vectors)
        self._store(templates)
        self.change(last_id=self.state.last_id + len(names))
        return templates

    def keep_faces(self, ids: Array, images: Sequence[bytes]) -> None:
        self.sealed.put("faces", dict(zip(ids.tolist(), images, strict=True)))

    def rename(self, old: str, new: str) -> None:
        """Give a person another name, and erase the old one."""
        person = self.person(old)
        if self.named([new]).get(new, person) != person:
            raise NameTakenError(f"Somebody called {new!r} is enrolled already.")
        self._put_entries({person.id: self._entries([person.id])[person.id] | {"name": new}})
        self.sealed.erase_names({person.id: person.name})
        self.sealed.index_names({person.id: new})
        self.change()

    def remove(self, people: Sequence[PersonRow], photos: Sequence[int]) -> None:
        """Erase some of these people's photos. With their last one, a person goes too."""
        gone = self.tables.total("photos", np.array(photos, np.int64))
        self._erase_photos(self._entries(person.id for person in people), set(photos))
        self.change(photos=self.state.photos - len(photos), total=(self.state.total or 0) - gone)

    def replace_fit(self, model: bytes, templates: Templates, cohort: bytes = b"") -> None:
        """Take another model, with new templates. Photos and people without one are erased."""
        gone = set(self.tables.ids("photos").tolist()) - set(templates.ids.tolist())
        losers = {key: entry for key, entry in self._all_entries() if gone & set(entry["photos"])}
        self._erase_photos(losers, gone)
        self._erase_all("lookalikes")
        self.change(fit=_stamp(), photos=0, total=0)
        self._store(templates)
        self.replace_model(model, cohort)

    @property
    def sealed(self) -> SealedTables:
        """The tables, for changing them."""
        assert isinstance(self.tables, SealedTables), "a writer's transaction upgrades the gallery"
        return self.tables

    def _read_file(self, table: str) -> bytes:
        parts = self.tables.ids(table).tolist()
        return b"".join([self.tables.get(table, [part])[part] for part in parts])

    def _replace_file(self, table: str, content: bytes) -> None:
        self._erase_all(table)
        for part, span in enumerate(spans(len(content), _PART_BYTES), start=1):
            self.sealed.put(table, {part: content[span]})

    def _entries(self, people: Iterable[int]) -> dict[int, Entry]:
        contents = self.tables.get("people", people)
        # One document is read much faster than many short ones.
        entries = json.loads(b"[" + b",".join(contents.values()) + b"]")
        return dict(zip(contents, entries, strict=True))

    def _all_entries(self) -> Iterator[tuple[int, Entry]]:
        ids = self.tables.ids("people")
        for span in spans(len(ids), _PEOPLE_AT_ONCE):
            yield from self._entries(ids[span].tolist()).items()

    def _put_entries(self, entries: Mapping[int, Entry]) -> None:
        self.sealed.put("people", {key: json.dumps(entries[key]).encode() for key in entries})

    def _spelled_like(self, names: Sequence[str]) -> Iterable[PersonRow]:
        return self.numbered(self.tables.find(names, exact=False)).values() if names else ()

    def _photos_between(self, after: int, last: int) -> Array:
        ids = self.tables.ids("photos", after)
        return ids[ids <= last]

    def _templates(self, ids: Iterable[int]) -> Templates:
        """Read a few photos at a time, so that only the finished array takes much memory."""
        ids = sorted(ids)
        details: list[Row] = []
        vectors = np.empty((0, 0), "<f4")
        for span in spans(len(ids), _ROWS_AT_ONCE):
            contents = self.tables.get("photos", ids[span])
            if len(contents) != len(ids[span]):
                raise damaged(self.label, "a person has lost templates")
            some, templates = zip(*starmap(_unpack_photo, contents.items()), strict=True)
            read = np.frombuffer(b"".join(templates), "<f4").reshape(len(some), -1)
            if not details:
                vectors = np.empty((len(ids), read.shape[1]), "<f4")
            vectors[span] = read
            details += some
        return Templates.of(details, vectors, self.tables.total("photos", np.array(ids, np.int64)))

    def _owned(self, photos: Mapping[int, Sequence[int]]) -> Templates:
        """The templates of some photos of each of some people."""
        owners = {photo: person for person, own in photos.items() for photo in own}
        found = self._templates(owners)
        # In an earlier format, a damaged index could lead to somebody else's templates.
        if dict(zip(found.ids.tolist(), found.people.tolist(), strict=True)) != owners:
            raise damaged(self.label, "a person has lost templates")
        return found

    def _store(self, templates: Templates) -> None:
        for span in spans(len(templates.ids), _ROWS_AT_ONCE):
            self.sealed.put("photos", templates.contents(span))
        total = (self.state.total or 0) + self.tables.total("photos", templates.ids)
        self.change(photos=self.state.photos + len(templates.ids), total=total)

    def _erase_photos(self, owners: Mapping[int, Entry], photos: set[int]) -> None:
        """Erase photos, and those of their owners who are left with none."""
        staying, leaving = {}, {}
        for person, entry in owners.items():
            if left := [photo for photo in entry["photos"] if photo not in photos]:
                staying[person] = entry | {"photos": left}
            else:
                leaving[person] = entry["name"]
        for table in "photos", "faces":
            self.sealed.erase(table, photos)
        for table in "people", "lookalikes":
            self.sealed.erase(table, leaving)
        self.sealed.erase_names(leaving)
        if leaving:
            self.sealed.set_ends(dict.fromkeys(leaving))
            history_rows.erase_events_of(self.sealed, leaving)
        self._put_entries(staying)

    def _erase_all(self, table: str) -> None:
        self.sealed.erase(table, self.tables.ids(table).tolist())


def _person_row(person: int, entry: Entry) -> PersonRow:
    return PersonRow(person, entry["name"], len(entry["photos"]))


def _stamp() -> str:
    return secrets.token_hex(8)
