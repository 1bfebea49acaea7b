"""A gallery in a PostgreSQL database, which any number of processes may share."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from facespace.errors import RequestError, StorageError, without_passwords
from facespace.files import refuse_newer
from facespace.store import database
from facespace.store.database import FORMAT, Connection, Database, Row, create_tables

# The address may set any of these otherwise.
_DEFAULTS = {
    "application_name": "facespace",
    "connect_timeout": "5",
    # A server that has vanished is given up after about 15 seconds.
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
    # A standby may lag, and so still hold somebody who has been removed.
    "target_session_attrs": "read-write",
}
# Writers hold this lock until they commit, so ids rise in the order in which rows become visible.
_WRITERS_LOCK = int.from_bytes(b"face")
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT pg_advisory_xact_lock({_WRITERS_LOCK}, hashtext(current_schema()));
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'"""
_FORMAT_QUERY = "SELECT version FROM facespace_format"


class Postgres:
    """Each transaction takes an idle connection or makes one, so no call queues behind another."""

    def __init__(self, address: str) -> None:
        self.label = without_passwords(address)
        self._options: dict[str, Any] = _DEFAULTS | _parsed(address) | {"client_encoding": "utf8"}
        self._idle: list[psycopg.Connection] = []
        self._process = os.getpid()

    def exists(self) -> bool:
        with self._transaction(_BEGIN_READING) as connection:
            return _has_tables(connection)

    def is_something_else(self) -> bool:
        return False  # only the gallery's own tables are ever touched

    def is_same(self, other: Database) -> bool:
        # Under another address, a copy onto itself reads a snapshot, and so does no harm.
        return other.label == self.label

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        begin = _BEGIN_WRITING if write else _BEGIN_READING
        with self._transaction(begin, check_format=True) as connection:
            yield connection

    @contextmanager
    def rebuilding(self, *, replace: bool) -> Iterator[Connection]:
        with self._transaction(_BEGIN_WRITING) as connection:
            if not _has_tables(connection):
                _create(connection)
            elif not replace:
                raise StorageError(
                    f"{self.label}: holds a gallery already. Replace it with `replace=True`."
                )
            refuse_newer(connection.run(_FORMAT_QUERY)[0][0], FORMAT, self.label)
            yield connection

    def compact(self) -> None:
        """The server's own vacuum clears deleted rows away in time. Forcing it would stop calls."""

    def close(self) -> None:
        for connection in self._own_idle():
            connection.close()
        self._idle = []

    @contextmanager
    def _transaction(self, begin: str, *, check_format: bool = False) -> Iterator[Connection]:
        with self._explained():
            # Several statements go in one message, since the round trips are most of the cost.
            connection, cursor = self._begun(f"{begin}; {_FORMAT_QUERY}" if check_format else begin)
            try:
                if check_format:
                    refuse_newer(cursor.set_result(-1).fetchall()[0][0], FORMAT, self.label)
                yield _Connection(connection)
                connection.commit()
            finally:
                self._put_back(connection)

    def _begun(self, begin: str) -> tuple[psycopg.Connection, psycopg.Cursor]:
        while True:
            try:
                connection, was_idle = self._own_idle().pop(), True
            except IndexError:
                connection, was_idle = self._connect(), False
            try:
                return connection, connection.execute(begin, prepare=False)
            except BaseException:
                is_lost = connection.broken
                self._put_back(connection)
                if not (is_lost and was_idle):
                    raise
                # The server has gone since this one was used, and with it the other idle ones.
                self.close()

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(autocommit=True, **self._options)
        patience = round(1000 * database.PATIENCE)
        # The second limit frees the writers' lock of a process that hangs.
        connection.execute(
            f"SET lock_timeout = {patience}; SET idle_in_transaction_session_timeout = {patience}"
        )
        return connection

    def _put_back(self, connection: psycopg.Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
            return self._idle.append(connection)
        connection.close()

    def _own_idle(self) -> list[psycopg.Connection]:
        """A forked child must neither use its parent's connections nor close them."""
        if self._process != os.getpid():
            self._idle, self._process = [], os.getpid()
        return self._idle

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.UndefinedTable:
            cause = "holds no gallery. A gallery starts with its first enrolment"
        except psycopg.errors.LockNotAvailable:
            cause = f"another program has kept it locked for {database.PATIENCE:g} seconds"
        except psycopg.Error as error:
            # Further lines may quote a row.
            cause = "PostgreSQL failed: " + str(error).partition("\n")[0].rstrip(".")
        else:
            return
        # The original error is left out, because it refers to the connection and its password.
        raise StorageError(f"{self.label}: {cause}.") from None


class _Connection:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._cursor = connection.cursor(binary=True)

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]:
        self._cursor.execute(statement.replace("?", "%s"), values)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(statement.replace("?", "%s"), rows)

    def now(self) -> float:
        return float(self.run("SELECT date_part('epoch', clock_timestamp())")[0][0])


def _parsed(address: str) -> dict[str, Any]:
    """libpq's complaints quote the address, and it takes part of a raw password for the host."""
    user_and_password = address.partition("://")[2].rpartition("@")[0]
    if not re.search(r"[@/?]", user_and_password):
        with suppress(psycopg.Error, UnicodeError):
            return conninfo_to_dict(address)
    raise RequestError(
        "The gallery's address is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
        "Write any @, /, ? or % in a password as %40, %2F, %3F or %25, or set PGPASSWORD."
    )


def _has_tables(connection: Connection) -> bool:
    return bool(connection.run("SELECT to_regclass('facespace_format') IS NOT NULL")[0][0])


def _create(connection: Connection) -> None:
    connection.run("CREATE TABLE facespace_format (version BIGINT NOT NULL)")
    connection.run("INSERT INTO facespace_format VALUES (?)", (FORMAT,))
    create_tables(connection, key="BIGINT PRIMARY KEY", binary="BYTEA")
    # The planner's statistics would keep samples of these columns, where no removal reaches.
    for table, column in ("people", "name"), ("photos", "digest"), ("photos", "vector"):
        connection.run(f"ALTER TABLE facespace_{table} ALTER {column} SET STATISTICS 0")
    # These don't compress, and trying is slow.
    for table, column in ("photos", "vector"), ("faces", "image"), ("model", "content"):
        connection.run(f"ALTER TABLE facespace_{table} ALTER {column} SET STORAGE EXTERNAL")
