"""What a gallery needs of its database, whether that is a file or PostgreSQL."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from facespace.errors import DamagedError
from facespace.store.encryption import KeyFile

FORMAT = 3
# A call waits so many seconds for other programs' changes.
PATIENCE = 60.0

Row = tuple[Any, ...]

# Every row of these tables is encrypted with a key of its own. Their order is part of the format.
SEALED_TABLES = "people", "photos", "faces", "lookalikes", "model", "cohort", "tokens", "history"

# Each table's name is prefixed with "facespace_". docs/formats.md explains the columns.
TABLES = {
    "state": {"key_id": "{binary} NOT NULL", "content": "{binary} NOT NULL"},
    **{
        name: {"id": "{key}", "content": "{binary} NOT NULL"} for name in ("blocks", *SEALED_TABLES)
    },
    "timers": {"id": "{key}", "until": "DOUBLE PRECISION NOT NULL"},
}


class Connection(Protocol):
    """One transaction. Statements mark their parameters with question marks."""

    format: int
    # Whether the space of deleted rows is free at once, and not only after the commit.
    reuses_space: bool

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def now(self) -> float:
        """The time in seconds since 1970, by a clock that all the gallery's users share."""

    def state_rows(self) -> list[Row]:
        """The rows of the table `state`. Call this before changing that table."""

    def wipe(self, table: str) -> None:
        """Empty a small table so that, after the commit, no file holds any row that it ever had.

        Readers of the table wait from now until the commit, so this comes last.
        """

    def exclude_readers(self) -> None:
        """Wait for all readers, and keep new ones waiting, so that tables can be replaced."""

    def create_tables(self) -> None:
        """Make whichever of today's tables are missing, and mark the gallery with their format."""


class Database(Protocol):
    """Threads may share one. Every failure is a `StorageError`."""

    label: str  # what messages call it; it holds no password
    key_file: KeyFile | None

    def exists(self) -> bool: ...

    def is_something_else(self) -> bool:
        """Whether replacing it would destroy anything but a gallery."""

    def is_same(self, other: Database) -> bool: ...

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Connection]:
        """A consistent view. Writers take turns, and a block is kept whole or not at all."""

    def rebuilding(self, *, replace: bool) -> AbstractContextManager[Connection]:
        """A writer's transaction that makes the tables if they are missing or beyond repair."""

    def close(self) -> None: ...


def table_definitions(*, key: str, binary: str) -> list[str]:
    """The statements that make the tables, given a database's types for an id and for bytes."""
    statements = []
    for table, types in TABLES.items():
        columns = ", ".join(f"{column} {kind}" for column, kind in types.items())
        columns = columns.format(key=key, binary=binary)
        statements.append(f"CREATE TABLE IF NOT EXISTS facespace_{table} ({columns})")
    return statements


def damaged(label: str, cause: str) -> DamagedError:
    return DamagedError(
        f"{label}: the gallery is damaged ({cause}). `facespace restore` puts a backup back."
    )
