"""A gallery in a PostgreSQL database, which any number of processes may share."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.errors import LockNotAvailable, UndefinedColumn, UndefinedTable
from psycopg.sql import Identifier

from facespace.errors import StorageError, without_passwords
from facespace.files import refuse_newer
from facespace.store import database
from facespace.store.database import FORMAT, TABLES, Connection, Database, Row, damaged
from facespace.store.encryption import KeyFile
from facespace.store.postgres_client import Client, SilenceError, connection_options

# Writers hold this lock until they commit, so ids rise in the order in which rows become visible.
_WRITERS_LOCK = int.from_bytes(b"face")
# Readers queue behind a writer who waits to have a table alone. So it waits in short spells.
_SPELL_MILLISECONDS, _PAUSE_SECONDS = 100, 0.4

# The settings last for one transaction, since a pooler then gives the connection to somebody else.
# The search path keeps the tables and the writers' lock in one schema. The last setting frees the
# locks of a process that hangs.
_SETTINGS = """SET LOCAL search_path = {schema}; SET LOCAL lock_timeout = {spell};
    SET LOCAL idle_in_transaction_session_timeout = {patience}"""
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}"
_BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS};
    SELECT pg_advisory_xact_lock({_WRITERS_LOCK}, hashtext(current_schema()));
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'"""
# A snapshot from before a TRUNCATE sees an empty table. So the state is locked before the first
# query takes the snapshot. Rolling back frees that lock, so no erasure waits for a long reader.
_READ_STATE = """LOCK facespace_format IN ACCESS SHARE MODE;
    SAVEPOINT state; LOCK facespace_state IN ACCESS SHARE MODE;
    SELECT version FROM facespace_format; SELECT * FROM facespace_state; ROLLBACK TO state"""

_COLUMNS = {f"facespace_{table}": set(columns) for table, columns in TABLES.items()}
_COLUMNS["facespace_format"] = {"version"}


class Postgres:
    """Each transaction takes an idle connection or makes one, so no call queues behind another."""

    def __init__(self, address: str, key_file: KeyFile | None = None) -> None:
        self.label, self.key_file = without_passwords(address), key_file
        self._options = connection_options(address)
        self._idle: list[Client] = []
        self._process = os.getpid()

    def exists(self) -> bool:
        with self._explained(), self._transaction(_BEGIN_READING) as (connection, _):
            return bool(connection.columns())

    def is_something_else(self) -> bool:
        return False  # only the gallery's own tables are ever touched

    def is_same(self, other: Database) -> bool:
        # Under another address, a copy onto itself reads a snapshot, and so does no harm.
        return other.label == self.label

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        # Several statements go in one message, since the round trips are most of the cost.
        begin = f"{_BEGIN_WRITING if write else _BEGIN_READING}; {_READ_STATE}"
        with self._explained(), self._transaction(begin) as (connection, results):
            versions = results.set_result(-3).fetchall()
            if len(versions) != 1:
                raise damaged(self.label, "its format's version is lost")
            connection.format, connection.state = versions[0][0], results.set_result(-2).fetchall()
            refuse_newer(connection.format, FORMAT, self.label)
            yield connection

    @contextmanager
    def rebuilding(self, *, replace: bool) -> Iterator[Connection]:
        with self._explained(), self._transaction(_BEGIN_WRITING) as (connection, _):
            columns, versions = connection.columns(), []
            if columns and not replace:
                raise StorageError(
                    f"{self.label}: holds a gallery already. Replace it with `replace=True`."
                )
            if "version" in columns.get("facespace_format", ()):
                versions = connection.run("SELECT version FROM facespace_format")
                refuse_newer(max(versions, default=(0,))[0], FORMAT, self.label)
            if columns == _COLUMNS and versions == [(FORMAT,)]:
                connection.state = connection.run("SELECT * FROM facespace_state")
            else:
                if "facespace_format" in columns:
                    connection.exclude_readers()
                for table in columns:
                    connection.run(f"DROP TABLE {table}")
                connection.create_tables()
            yield connection

    def close(self) -> None:
        for client in self._own_idle():
            client.close()
        self._idle = []

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[tuple[_Connection, psycopg.Cursor]]:
        """A transaction, and the results of the statements that `begin` it."""
        client, results = self._begun(begin)
        try:
            yield _Connection(client), results
            client.commit()
        finally:
            self._put_back(client)

    def _begun(self, begin: str) -> tuple[Client, psycopg.Cursor]:
        deadline = time.monotonic() + database.PATIENCE
        while True:
            try:
                client, was_idle = self._own_idle().pop(), True
            except IndexError:
                client, was_idle = Client.to(self._options), False
            try:
                return client, client.execute(self._filled_in(begin, client))
            except BaseException as error:
                is_lost = client.closed
                self._put_back(client)
                if is_lost:
                    # The server has gone since this one was used, and with it the other idle ones.
                    self.close()
                can_reconnect = is_lost and was_idle and not isinstance(error, SilenceError)
                can_wait = isinstance(error, LockNotAvailable) and time.monotonic() < deadline
                if not (can_reconnect or can_wait):
                    raise

    def _filled_in(self, begin: str, client: Client) -> str:
        if client.schema is None:
            client.close()  # a new connection will look again
            raise StorageError(f"{self.label}: no schema of its search path exists. Create one.")
        return begin.format(
            schema=Identifier(client.schema).as_string(client),
            # A lock is waited for in spells, or the server would seem to have fallen silent.
            spell=round(1000 * min(client.silence_seconds / 2, database.PATIENCE)),
            patience=round(1000 * max(database.PATIENCE, client.silence_seconds)),
        )

    def _put_back(self, client: Client) -> None:
        with suppress(psycopg.Error):
            client.rollback()
            return self._idle.append(client)
        client.close()

    def _own_idle(self) -> list[Client]:
        """A forked child must neither use its parent's connections nor close them."""
        if self._process != os.getpid():
            self._idle, self._process = [], os.getpid()
        return self._idle

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UndefinedTable, UndefinedColumn:
            cause = None
        except LockNotAvailable:
            cause = "another program has kept it locked for too long"
        except psycopg.Error as error:
            # Further lines may quote a row.
            cause = "PostgreSQL failed: " + str(error).partition("\n")[0].rstrip(".")
        else:
            return
        if cause is None and self.exists():
            raise damaged(self.label, "it has lost a table or a column") from None
        missing = "holds no gallery in its first schema. A gallery starts with its first enrolment"
        # The original error is left out, because it refers to the connection and its password.
        raise StorageError(f"{self.label}: {cause or missing}.") from None


class _Connection:
    reuses_space = False

    def __init__(self, client: Client) -> None:
        self._client, self._cursor = client, client.cursor(binary=True)
        self.format = FORMAT
        self.state: list[Row] = []

    def run(self, statement: str, values: Sequence[Any] = ()) -> list[Row]:
        self._cursor.execute(statement.replace("?", "%s"), values)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def now(self) -> float:
        return float(self.run("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def state_rows(self) -> list[Row]:
        return self.state

    def wipe(self, table: str) -> None:
        # TRUNCATE starts new files for the table and for its TOAST, and the commit empties the old.
        self._lock_alone(table)
        self.run(f"TRUNCATE facespace_{table}")

    def exclude_readers(self) -> None:
        self._lock_alone("format")

    def create_tables(self) -> None:
        for statement in database.table_definitions(key="BIGINT PRIMARY KEY", binary="BYTEA"):
            self.run(statement)
        for table, columns in TABLES.items():
            # The planner's statistics would keep samples of the rows, where no erasure reaches.
            for column in columns.keys() - ({"id"} if table != "timers" else set()):
                self.run(f"ALTER TABLE facespace_{table} ALTER {column} SET STATISTICS 0")
            # Encrypted bytes don't compress, and trying is slow.
            if "content" in columns:
                self.run(f"ALTER TABLE facespace_{table} ALTER content SET STORAGE EXTERNAL")
        self.run("CREATE TABLE IF NOT EXISTS facespace_format (version BIGINT NOT NULL)")
        self.run("DELETE FROM facespace_format")
        self.run("INSERT INTO facespace_format VALUES (?)", (FORMAT,))
        self.format, self.state = FORMAT, []

    def columns(self) -> dict[str, set[str]]:
        """The columns of those of a gallery's tables that the schema has."""
        query = """SELECT relname::text, attname::text
            FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
            WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
                AND relname = ANY(?) AND attnum > 0 AND NOT attisdropped"""
        found: dict[str, set[str]] = {}
        for table, column in self.run(query, [list(_COLUMNS)]):
            found.setdefault(table, set()).add(column)
        return found

    def _lock_alone(self, table: str) -> None:
        """Wait for whoever is reading a table, as pg_dump does, without holding others up."""
        deadline = time.monotonic() + database.PATIENCE
        ((usual,),) = self.run("SELECT current_setting('lock_timeout')")
        attempt = f"""SAVEPOINT attempt; SET LOCAL lock_timeout = {_SPELL_MILLISECONDS};
            LOCK facespace_{table}; SET LOCAL lock_timeout = '{usual}'; RELEASE attempt"""
        while True:
            try:
                self._client.execute(attempt)
            except LockNotAvailable:
                if time.monotonic() > deadline:
                    raise
                self._client.execute("ROLLBACK TO attempt; RELEASE attempt")
                time.sleep(_PAUSE_SECONDS)
            else:
                return
