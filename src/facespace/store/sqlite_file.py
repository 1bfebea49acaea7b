"""A gallery in one SQLite file."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from facespace.errors import DamagedError, StorageError
from facespace.files import clear_drafts, refuse_newer, whole_file
from facespace.parallel import fork_safe_lock
from facespace.store import database, format_1, journal
from facespace.store.database import FORMAT, Connection, Database, Row, create_tables, damaged

APPLICATION_ID = int.from_bytes(b"face")
# Seven templates of the default length fill such a page to nine tenths.
_PAGE_BYTES = 32_768
_SETTINGS = (
    "secure_delete = ON",
    "synchronous = EXTRA",
    "fullfsync = ON",  # on macOS, a plain sync leaves data in the drive's cache
    "trusted_schema = OFF",
    "temp_store = MEMORY",  # or VACUUM would copy the templates to the temporary folder
)
# Other programs are waited for in short spells, between which Ctrl-C can be heard.
_SPELL_SECONDS, _PAUSE_SECONDS = 0.2, 0.005

# A process runs one transaction at a time. A child would inherit SQLite's record of a lock that
# it can never release, so a fork waits for its turn too.
_turn = fork_safe_lock()


class SqliteFile:
    """Each transaction opens the file anew, and so sees whatever is at the path by then.

    The rollback journal keeps the gallery one file between transactions, and is deleted at each
    commit, so that it retains nothing.
    """

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        self._path = path.absolute()
        clear_drafts(self._path.parent)

    def exists(self) -> bool:
        return self._path.exists()

    def is_something_else(self) -> bool:
        # Closing the file drops all this process's locks on it, so no transaction may be running.
        with _turn, self._explained():
            if not self._path.is_file():
                return self.exists()
            with self._path.open("rb") as file:
                header = file.read(72)
        return bool(header) and header[68:] != APPLICATION_ID.to_bytes(4)

    def is_same(self, other: Database) -> bool:
        return isinstance(other, SqliteFile) and other.exists() and other._path.samefile(self._path)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        # A reader takes its lock at its first statement.
        begin = ["BEGIN EXCLUSIVE"] if write else ["BEGIN", "PRAGMA schema_version"]
        while True:
            with self._after(begin) as sqlite:
                connection = _Connection(sqlite)
                if self._format(sqlite) == 1:
                    format_1.show_as_format_2(sqlite, self._path)
                    if write:
                        # The upgrade stands even if the change that called for it is refused.
                        format_1.upgrade(sqlite, partial(_create, connection))
                        sqlite.commit()
                        continue
                if write:
                    journal.mark(connection)
                yield connection
                sqlite.commit()
                return

    @contextmanager
    def rebuilding(self, *, replace: bool) -> Iterator[Connection]:
        if replace and self._is_sound():
            # Other programs may be using the file, so it is changed under SQLite's own locks.
            with self.transaction(write=True) as connection:
                yield connection
            return
        # Closing the draft after its renaming would drop the locks of any thread that uses it.
        with (
            _turn,
            whole_file(Path(self.label), replace=replace, private=True) as draft,
            self._explained(),
            closing(_connect(draft, "nolock=1")) as sqlite,
        ):
            sqlite.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            sqlite.execute("PRAGMA journal_mode = OFF")
            sqlite.execute("BEGIN")
            _create(_Connection(sqlite))
            yield _Connection(sqlite)
            sqlite.commit()
            # SQLite would play an earlier gallery's unfinished journal back into the new one.
            if replace or not self.exists():
                journal.path_beside(self._path).unlink(missing_ok=True)

    def compact(self) -> None:
        """Rewrite the file. Splitting a page leaves stale copies of rows that no delete reaches."""
        with self._after([f"PRAGMA page_size = {_PAGE_BYTES}", "VACUUM"]):
            pass

    def close(self) -> None:
        """Nothing is open between transactions."""

    @contextmanager
    def _after(self, statements: Sequence[str]) -> Iterator[sqlite3.Connection]:
        """A new connection, on which these statements have run once other programs let them."""
        deadline = time.monotonic() + database.PATIENCE
        with self._explained():
            while True:
                with _turn, ExitStack() as stack:
                    self._require_own_file()
                    sqlite = stack.enter_context(closing(_connect(self._path, "mode=rw")))
                    try:
                        for statement in *(f"PRAGMA {each}" for each in _SETTINGS), *statements:
                            sqlite.execute(statement).fetchall()
                    except sqlite3.OperationalError as error:
                        is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
                        if not is_busy or time.monotonic() > deadline:
                            raise
                    else:
                        yield sqlite
                        return
                time.sleep(_PAUSE_SECONDS)

    def _require_own_file(self) -> None:
        if not self._path.is_file():
            cause = "is a folder" if self._path.is_dir() else "does not exist"
            raise StorageError(f"{self.label}: {cause}. A gallery starts with its first enrolment.")
        if journal.is_foreign(self._path, lambda: _connect(self._path, "immutable=1")):
            raise DamagedError(
                f"{self.label}: was replaced after a crash, and {self.label}-journal is the old "
                "file's. Delete that journal, or put the copy back with `facespace restore`."
            )

    def _format(self, sqlite: sqlite3.Connection) -> int:
        kind, version, pages, page_size = (
            sqlite.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count", "page_size")
        )
        if kind != APPLICATION_ID:
            raise DamagedError(f"{self.label}: is not a facespace gallery.")
        refuse_newer(version, FORMAT, self.label)
        if self._path.stat().st_size < pages * page_size:
            raise damaged(self.label, "it is cut short")
        return int(version)

    def _is_sound(self) -> bool:
        """Whether there is a gallery here that SQLite can change."""
        if not self.exists():
            return False
        try:
            with self.transaction() as connection:
                connection.run("SELECT count(*) FROM facespace_state")
                return connection.run("PRAGMA main.integrity_check(1)") == [("ok",)]
        except DamagedError:
            return False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite's complaint quotes a schema that is not text
            raise damaged(self.label, "its schema is unreadable") from error
        except OSError as error:
            raise StorageError(f"{self.label}: cannot be read: {error.strerror}.") from error
        except sqlite3.Error as error:
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_NOTADB:
                    raise DamagedError(f"{self.label}: is not a facespace gallery.") from error
                case sqlite3.SQLITE_BUSY:
                    cause = f"another program has kept it locked for {database.PATIENCE:g} seconds"
                case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                    cause = f"{error}. Nothing was changed; check the space left on the disk"
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                    cause = f"{error}. Check the permissions of the file and of its folder"
                case _:
                    raise damaged(self.label, str(error)) from error
            raise StorageError(f"{self.label}: {cause}.") from error


class _Connection:
    def __init__(self, sqlite: sqlite3.Connection) -> None:
        self._sqlite = sqlite

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._sqlite.execute(statement, values).fetchall()

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._sqlite.executemany(statement, rows)

    def now(self) -> float:
        return time.time()


def _create(connection: Connection) -> None:
    connection.run(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.run(f"PRAGMA user_version = {FORMAT}")
    journal.create_mark(connection)
    create_tables(connection, key="INTEGER PRIMARY KEY", binary="BLOB")


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{file_uri(path.absolute().as_posix())}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=_SPELL_SECONDS, isolation_level=None)


def file_uri(path: str) -> str:
    """SQLite refuses the host that `Path.as_uri` makes of the server in //server/share."""
    rooted = path if path.startswith("/") else f"/{path}"
    return "file://" + quote(os.fsencode(rooted), safe="/:")
