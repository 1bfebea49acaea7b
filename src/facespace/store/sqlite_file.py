"""A gallery in one SQLite file."""

import os
import sqlite3
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from facespace.errors import DamagedError, StorageError
from facespace.files import clear_drafts, refuse_newer, whole_file
from facespace.parallel import fork_safe_lock
from facespace.store import database, format_1, format_2, journal
from facespace.store.database import FORMAT, TABLES, Connection, Database, Row, damaged
from facespace.store.encryption import KeyFile

APPLICATION_ID = int.from_bytes(b"face")
# Seven templates of the default length fill such a page to nine tenths.
_PAGE_BYTES = 32_768
_SETTINGS = (
    "secure_delete = ON",  # deleted rows and freed pages are overwritten with zeros
    "synchronous = EXTRA",
    "fullfsync = ON",  # on macOS, a plain sync leaves data in the drive's cache
    "trusted_schema = OFF",
    "temp_store = MEMORY",  # or a statement might copy old keys to the temporary folder
)
# Other programs are waited for in short spells, between which Ctrl-C can be heard.
_SPELL_SECONDS, _PAUSE_SECONDS = 0.2, 0.005

# A process runs one transaction at a time. A child would inherit SQLite's record of a lock that
# it can never release, so a fork waits for its turn too.
_turn = fork_safe_lock()


class SqliteFile:
    """Each transaction opens the file anew, and so sees whatever is at the path by then.

    The rollback journal keeps the gallery one file between transactions, and is deleted at each
    commit, so that it retains nothing. If another program has switched the file to WAL mode, the
    log is emptied after each transaction, to the same end.
    """

    def __init__(self, path: Path, key_file: KeyFile | None = None) -> None:
        self.label, self.key_file = str(path), key_file
        self._path = path.absolute()
        self._is_upgrading = False  # whether the latest transaction had to, for messages
        clear_drafts(self._path.resolve().parent)

    def exists(self) -> bool:
        # `Path.exists` would also say no for a folder that may not be read.
        with self._explained(), suppress(FileNotFoundError, NotADirectoryError):
            self._path.stat()
            return True
        return False

    def is_something_else(self) -> bool:
        if not self._path.is_file():
            return self.exists()
        return self._path.stat().st_size > 0 and not self._starts_like_a_gallery()

    def is_same(self, other: Database) -> bool:
        return isinstance(other, SqliteFile) and other.exists() and other._path.samefile(self._path)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        # A reader takes its lock at its first statement.
        begin = ["BEGIN EXCLUSIVE"] if write else ["BEGIN", "PRAGMA schema_version"]
        with self._after(begin) as sqlite:
            has_log = sqlite.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            connection = _Connection(sqlite, self._format(sqlite, has_log))
            self._is_upgrading = write and connection.format < FORMAT
            if connection.format == 1:
                format_1.show_as_format_2(sqlite, self._path)
            elif write:
                journal.mark(connection)
            yield connection
            sqlite.commit()
            # A reader empties the log too, in case a writer was killed before it could.
            is_clean = not has_log or _empty_log(sqlite)
        if connection.has_wiped and not is_clean:
            self._wait_to_empty_log()

    @contextmanager
    def rebuilding(self, *, replace: bool) -> Iterator[Connection]:
        if replace and self._is_sound():
            # Other programs may be using the file, so it is changed under SQLite's own locks.
            with self.transaction(write=True) as connection:
                yield connection
            return
        place = self._path.resolve() if self._path.is_symlink() else Path(self.label)
        # Closing the draft after its renaming would drop the locks of any thread that uses it.
        with (
            _turn,
            whole_file(place, replace=replace, private=True) as draft,
            self._explained(),
            closing(_connect(draft, "nolock=1")) as sqlite,
        ):
            sqlite.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            sqlite.execute("PRAGMA journal_mode = OFF")
            sqlite.execute("BEGIN")
            new = _Connection(sqlite, 0)
            new.create_tables()
            yield new
            sqlite.commit()
            if replace and self.exists():
                self._hand_down_access(draft)
            # SQLite would play an earlier gallery's unfinished journal back into the new one.
            if replace or not self.exists():
                for file in journal.files_beside(self._path):
                    file.unlink(missing_ok=True)

    def close(self) -> None:
        """Nothing is open between transactions."""

    def _starts_like_a_gallery(self) -> bool:
        # Closing the file drops all this process's locks on it, so no transaction may be running.
        with _turn, self._explained(), self._path.open("rb") as file:
            return file.read(72)[68:] == APPLICATION_ID.to_bytes(4)

    def _hand_down_access(self, draft: Path) -> None:
        """Let whoever could use the old file use the one that replaces it."""
        old = self._path.stat()
        if sys.platform != "win32":
            # Only root may give a file away, but any member of a group may keep that.
            for owner, group in (-1, old.st_gid), (old.st_uid, -1):
                with suppress(OSError):
                    os.chown(draft, owner, group)
        with suppress(OSError, StorageError):
            if self._starts_like_a_gallery():
                draft.chmod(stat.S_IMODE(old.st_mode) | stat.S_IWUSR)

    def _wait_to_empty_log(self) -> None:
        deadline = time.monotonic() + database.PATIENCE
        while time.monotonic() < deadline:
            time.sleep(_SPELL_SECONDS)
            with self._after(["PRAGMA schema_version"]) as sqlite:
                if _empty_log(sqlite):
                    return
        raise StorageError(
            f"{self.label}: the change is made, but what it erases can still be recovered, because "
            "the file is in WAL mode and its log cannot be emptied. Close any program that is "
            "viewing it, and check the space left on the disk. The next command then finishes it."
        )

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
        if not (self.exists() and self._path.is_file()):
            cause = "is a folder" if self._path.is_dir() else "does not exist"
            raise StorageError(f"{self.label}: {cause}. A gallery starts with its first enrolment.")
        if journal.is_foreign(self._path, lambda: _connect(self._path, "immutable=1")):
            raise DamagedError(
                f"{self.label}: was replaced after a crash, and {self.label}-journal is the old "
                "file's. Delete that journal, or put the copy back with `facespace restore`."
            )

    def _format(self, sqlite: sqlite3.Connection, has_log: bool) -> int:
        kind, version, pages, page_size = (
            sqlite.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count", "page_size")
        )
        if kind != APPLICATION_ID:
            raise DamagedError(f"{self.label}: is not a facespace gallery.")
        refuse_newer(version, FORMAT, self.label)
        # In WAL mode, the newest pages are in the log.
        if not has_log and self._path.stat().st_size < pages * page_size:
            raise damaged(self.label, "it is cut short")
        return int(version)

    def _is_sound(self) -> bool:
        """Whether there is a gallery here that SQLite can change."""
        if not self.exists():
            return False
        try:
            with self.transaction() as connection:
                for table, columns in TABLES.items():
                    if connection.format == FORMAT:
                        connection.run(
                            f"SELECT {', '.join(columns)} FROM facespace_{table} LIMIT 0"
                        )
                    elif table in format_2.TABLES:
                        connection.run(f"SELECT * FROM facespace_{table} LIMIT 0")
                if connection.format > 1:
                    connection.run("SELECT now, before FROM facespace_mark")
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
                    if self._is_upgrading:
                        cause += ". An older gallery's first change needs as much as its size"
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                    cause = f"{error}. Check the permissions of the file and of its folder"
                case _:
                    raise damaged(self.label, str(error)) from error
            raise StorageError(f"{self.label}: {cause}.") from error


class _Connection:
    reuses_space = True

    def __init__(self, sqlite: sqlite3.Connection, version: int) -> None:
        self._sqlite, self.format = sqlite, version
        self.has_wiped = False

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._sqlite.execute(statement, values).fetchall()

    def now(self) -> float:
        return time.time()

    def state_rows(self) -> list[Row]:
        return self.run("SELECT * FROM facespace_state")

    def wipe(self, table: str) -> None:
        # Without a WHERE, this overwrites the table's whole pages, with any stale copies in them.
        self.run(f"DELETE FROM facespace_{table}")
        self.has_wiped = True

    def exclude_readers(self) -> None:
        """A writer has the file to itself, or in WAL mode leaves readers their own version."""

    def create_tables(self) -> None:
        if self.format < 2:
            journal.create_mark(self)
        for statement in database.table_definitions(key="INTEGER PRIMARY KEY", binary="BLOB"):
            self.run(statement)
        self.run(f"PRAGMA application_id = {APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {FORMAT}")
        self.format = FORMAT


def _empty_log(sqlite: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the file, and say whether that could be done just now."""
    sqlite.execute("PRAGMA busy_timeout = 0")
    try:
        is_blocked, _, _ = sqlite.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:  # the disk is full, or the file may only be read
        return False
    return not is_blocked


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{file_uri(path.absolute().as_posix())}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=_SPELL_SECONDS, isolation_level=None)


def file_uri(path: str) -> str:
    """SQLite refuses the host that `Path.as_uri` makes of the server in //server/share."""
    rooted = path if path.startswith("/") else f"/{path}"
    return "file://" + quote(os.fsencode(rooted), safe="/:")
