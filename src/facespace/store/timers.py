"""Times that all who use a gallery share, and that outlast a restart.

A service keeps its counts of failed claims here. Each timer is a number and the time at which it
runs out, after which it is deleted. Backups leave them out.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from facespace.store import rows
from facespace.store.database import Connection, Database
from facespace.store.encryption import keyed_hash
from facespace.store.transactions import open_records

# A timer that is further off than this was set by a clock that has since been put back.
_LONGEST_SECONDS = 3600


class Timers:
    """The timers, inside one transaction."""

    def __init__(self, connection: Connection, owners_key: bytes | None = None) -> None:
        self._connection, self._owners_key = connection, owners_key
        self._now = connection.now()

    @classmethod
    @contextmanager
    def open(cls, database: Database, *, write: bool) -> Iterator[Self]:
        """One transaction on a gallery's timers."""
        owners_key = database.key_file.key if database.key_file else None
        with database.transaction(write=write) as connection:
            if not (write and connection.format == 1):
                yield cls(connection, owners_key)
                return
        # Format 1 has no table for timers, and a writer's transaction upgrades it.
        with open_records(database, write=True) as records:
            yield cls(records.connection, owners_key)

    def left(self, keys: Iterable[int]) -> dict[int, float]:
        """The seconds that are left on each of these timers, or 0."""
        key_of = {self._stored_id(key): key for key in keys}
        left = dict.fromkeys(key_of.values(), 0.0)
        query = "SELECT id, until FROM facespace_timers WHERE id IN"
        for stored, until in rows.select(self._connection, query, key_of):
            if 0 < until - self._now <= _LONGEST_SECONDS:
                left[key_of[stored]] = until - self._now
        return left

    def set(self, seconds: Mapping[int, float]) -> None:
        """Let these timers run for so long from now. Zero deletes one."""
        upsert = """INSERT INTO facespace_timers VALUES (?, ?)
            ON CONFLICT (id) DO UPDATE SET until = excluded.until"""
        for key in seconds:
            self._connection.run(upsert, (self._stored_id(key), self._now + seconds[key]))
        self._connection.run("DELETE FROM facespace_timers WHERE until <= ?", (self._now,))

    def _stored_id(self, key: int) -> int:
        """A key may be a plain hash of a name, which an encrypted gallery must not show."""
        return key if self._owners_key is None else keyed_hash(self._owners_key, f"timer {key}")
