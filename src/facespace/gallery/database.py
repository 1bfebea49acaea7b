"""A gallery's SQLite file: its schema, its checks on opening, and transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from facespace.errors import StorageError
from facespace.files import whole_file
from facespace.model.storage import refuse_newer

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"face")
_PATIENCE = 60.0

# A gallery that was made without this table gets it at its next change.
DOUBTS_TABLE = """CREATE TABLE IF NOT EXISTS doubts (
    id INTEGER PRIMARY KEY, doubt REAL NOT NULL, crc32 INTEGER NOT NULL
)"""
_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA journal_mode = OFF;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE state (
    photos INTEGER NOT NULL, removals INTEGER NOT NULL, calibrations INTEGER NOT NULL
);
INSERT INTO state VALUES (0, 0, 0);
CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, photos INTEGER NOT NULL
);
CREATE TABLE templates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person INTEGER NOT NULL REFERENCES people,
    digest TEXT NOT NULL,
    crc32 INTEGER NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (person, digest)
);
{DOUBTS_TABLE};
CREATE TABLE sketches (block INTEGER PRIMARY KEY, bits BLOB NOT NULL);
CREATE TABLE model (id INTEGER PRIMARY KEY CHECK (id = 1), content BLOB NOT NULL);
"""


def create_database(path: Path, model: bytes, *, replace: bool) -> None:
    """The file appears whole, with its model, or not at all."""
    with (
        whole_file(path, replace=replace, private=True) as draft,
        _explained(path),
        closing(sqlite3.connect(draft, isolation_level=None)) as connection,
    ):
        connection.executescript(_SCHEMA)
        connection.execute("INSERT INTO model VALUES (1, ?)", (model,))
        # SQLite would play an earlier gallery's unfinished journal back into the new one.
        if replace or not path.exists():
            path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


class Database:
    """One connection, which threads take in turn.

    The rollback journal keeps the gallery one file between transactions, and is deleted at each
    commit, so that it retains nothing.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            cause = "is a folder" if path.is_dir() else "does not exist"
            raise StorageError(f"{path}: {cause}. A gallery starts with its first enrolment.")
        self.path = path
        self._lock = threading.Lock()
        with _explained(path):
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode=rw",
                uri=True,
                timeout=0.2,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._check()
        except BaseException:
            self._connection.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A consistent view. With `write`, all of the block is on disk afterwards, or none."""
        with self._lock, _explained(self.path):
            try:
                self._patiently("BEGIN EXCLUSIVE" if write else "BEGIN")
                self._patiently("PRAGMA schema_version")  # a reader takes its lock here
                yield self._connection
                self._connection.commit()
            finally:
                self._connection.rollback()

    def compact(self) -> None:
        """Rewrite the file. Splitting a page leaves stale copies of rows that no delete reaches."""
        with self._lock, _explained(self.path):
            self._patiently("VACUUM")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _check(self) -> None:
        with self.transaction() as connection:
            kind, version, pages, page_size = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count", "page_size")
            )
            if kind != APPLICATION_ID:
                raise StorageError(f"{self.path}: is not a facespace gallery.")
            refuse_newer(version, FORMAT, str(self.path))
            if self.path.stat().st_size < pages * page_size:
                raise damaged(self.path, "it is cut short")
        with _explained(self.path):
            for setting in "secure_delete = ON", "synchronous = EXTRA", "trusted_schema = OFF":
                self._patiently(f"PRAGMA {setting}")

    def _patiently(self, statement: str) -> None:
        """Wait for other processes in short spells, between which Ctrl-C can be heard."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise


def damaged(path: Path, cause: str) -> StorageError:
    return StorageError(f"{path}: the gallery is damaged ({cause}). Restore it from a copy.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's complaint quotes a schema that is no longer text
        raise damaged(path, "its schema is unreadable") from error
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                cause = "is not a facespace gallery"
            case sqlite3.SQLITE_BUSY:
                cause = f"another program has kept it locked for {_PATIENCE:.0f} seconds"
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                cause = f"{error}. Nothing was changed; check the space left on the disk"
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                cause = f"{error}. Check the permissions of the file and of its folder"
            case _ if isinstance(error, sqlite3.ProgrammingError):
                cause = "the gallery has been closed"
            case _:
                raise damaged(path, str(error)) from error
        raise StorageError(f"{path}: {cause}.") from error
