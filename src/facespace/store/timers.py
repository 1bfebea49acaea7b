"""Times that all who use a gallery share, and that outlast a restart.

A service keeps its counts of failed claims here. Each timer is a number and the time at which it
runs out, after which it is deleted. Backups leave them out.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from facespace.store.database import Connection, Database

# A timer that is further off than this was set by a clock that has since been put back.
_LONGEST_SECONDS = 3600


class Timers:
    """The timers, inside one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._now = connection.now()

    @classmethod
    @contextmanager
    def open(cls, database: Database, *, write: bool) -> Iterator[Self]:
        """One transaction on a gallery's timers."""
        with database.transaction(write=write) as connection:
            yield cls(connection)

    def left(self, keys: Iterable[int]) -> dict[int, float]:
        """The seconds that are left on each of these timers, or 0."""
        left = dict.fromkeys(keys, 0.0)
        query = f"SELECT id, until FROM facespace_timers WHERE id IN ({', '.join('?' * len(left))})"
        for key, until in self._connection.run(query, list(left)):
            if 0 < until - self._now <= _LONGEST_SECONDS:
                left[key] = until - self._now
        return left

    def set(self, seconds: Mapping[int, float]) -> None:
        """Let these timers run for so long from now. Zero deletes one."""
        upsert = """INSERT INTO facespace_timers VALUES (?, ?)
            ON CONFLICT (id) DO UPDATE SET until = excluded.until"""
        self._connection.run_many(upsert, [(key, self._now + seconds[key]) for key in seconds])
        self._connection.run("DELETE FROM facespace_timers WHERE until <= ?", (self._now,))
