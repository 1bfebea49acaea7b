"""Turning a gallery of an earlier format into one of today's, inside a writer's transaction."""

from collections.abc import Iterable

from facespace.store import format_1, format_2
from facespace.store.database import Connection
from facespace.store.format_2 import ClearTables
from facespace.store.keyring import Keyring
from facespace.store.records import Records
from facespace.store.tables import SealedTables

_OLD = "facespace_old_"


def upgrade(keyring: Keyring) -> Records:
    """Move everything into sealed tables that belong to this new keyring."""
    connection, old_format = keyring.connection, keyring.connection.format
    _set_aside(connection)
    old = Records(connection, _MovingTables(connection, keyring.label, _OLD))
    connection.create_tables()
    new = Records(connection, SealedTables(keyring))
    new.copy_from(old)
    # The model is the same, so whatever has been worked out under it still holds.
    new.change(fit=old.state.fit, model=old.state.model)
    _drop_set_aside(connection, old_format)
    return new


def discard(connection: Connection) -> None:
    """Put empty tables in place of the old ones."""
    old_format = connection.format
    _set_aside(connection)
    _drop_set_aside(connection, old_format)
    connection.create_tables()


class _MovingTables(ClearTables):
    """Deletes the large rows once they have been read, so that a file does not double in size."""

    def get(self, table: str, ids: Iterable[int]) -> dict[int, bytes]:
        contents = super().get(table, ids)
        if contents and table in ("photos", "faces", "model") and self._connection.reuses_space:
            in_format_1 = "templates" if table == "photos" else table
            name = in_format_1 if self.format == 1 else _OLD + table
            clause = "" if table == "model" else f"WHERE id <= {max(contents)}"
            self._connection.run(f"DELETE FROM {name} {clause}")
        return contents


def _set_aside(connection: Connection) -> None:
    """Free the names that today's tables need. The timers of format 2 stay as they are."""
    connection.exclude_readers()
    if connection.format == 1:
        for view, definition in connection.run("SELECT name, sql FROM sqlite_temp_master"):
            connection.run(f"DROP VIEW {view}")
            query = definition.partition(" AS ")[2]
            connection.run(f"CREATE TEMP VIEW {view.replace('facespace_', _OLD)} AS {query}")
    else:
        for table in format_2.TABLES:
            connection.run(f"ALTER TABLE facespace_{table} RENAME TO {_OLD}{table}")


def _drop_set_aside(connection: Connection, old_format: int) -> None:
    """SQLite overwrites a dropped table's pages, and PostgreSQL deletes its files."""
    in_format_2 = [_OLD + table for table in format_2.TABLES]
    for table in format_1.TABLES if old_format == 1 else in_format_2:
        connection.run(f"DROP TABLE IF EXISTS {table}")
