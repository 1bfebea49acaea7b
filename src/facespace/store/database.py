"""What a gallery needs of its database, whether that is a file or PostgreSQL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from facespace.errors import DamagedError

FORMAT = 2
# A call waits so many seconds for other programs' changes.
PATIENCE = 60.0

Row = tuple[Any, ...]

# Each table's name is prefixed with "facespace_". docs/formats.md explains the columns.
TABLES = {
    "state": """version TEXT NOT NULL, fit TEXT NOT NULL, model TEXT NOT NULL,
        photos BIGINT NOT NULL, total BIGINT, last_id BIGINT NOT NULL,
        keeps_faces BIGINT NOT NULL, untidy BIGINT NOT NULL, crc32 BIGINT NOT NULL""",
    "people": """id {key}, name TEXT NOT NULL UNIQUE, photos BIGINT NOT NULL,
        folded BIGINT NOT NULL, crc32 BIGINT NOT NULL""",
    "photos": """id {key}, person BIGINT NOT NULL, digest TEXT NOT NULL, added BIGINT,
        doubt DOUBLE PRECISION NOT NULL, vector {bytes} NOT NULL, crc32 BIGINT NOT NULL""",
    "faces": "id {key}, image {bytes} NOT NULL, crc32 BIGINT NOT NULL",
    "model": "content {bytes} NOT NULL",
    "timers": "id {key}, until DOUBLE PRECISION NOT NULL",
}


class Connection(Protocol):
    """One transaction. Statements mark their parameters with question marks."""

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def now(self) -> float:
        """The time in seconds since 1970, by a clock that all the gallery's users share."""


class Database(Protocol):
    """Threads may share one. Every failure is a `StorageError`."""

    label: str  # what messages call it; it holds no password

    def exists(self) -> bool: ...

    def is_something_else(self) -> bool:
        """Whether replacing it would destroy anything but a gallery."""

    def is_same(self, other: Database) -> bool: ...

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Connection]:
        """A consistent view. Writers take turns, and a block is kept whole or not at all."""

    def rebuilding(self, *, replace: bool) -> AbstractContextManager[Connection]:
        """A writer's transaction that makes the tables if they are missing or beyond repair."""

    def compact(self) -> None:
        """Clear away what deleted rows have left behind, as far as this kind of database can."""

    def close(self) -> None: ...


def create_tables(connection: Connection, *, key: str, binary: str) -> None:
    """Make the empty tables, given this database's types for a primary key and for bytes."""
    for table, columns in TABLES.items():
        connection.run(f"CREATE TABLE facespace_{table} ({columns.format(key=key, bytes=binary)})")
    connection.run("CREATE INDEX facespace_photos_by_person ON facespace_photos (person, id)")
    connection.run("CREATE INDEX facespace_people_by_folded ON facespace_people (folded)")


def damaged(label: str, cause: str) -> DamagedError:
    return DamagedError(
        f"{label}: the gallery is damaged ({cause}). `facespace restore` puts a backup back."
    )
