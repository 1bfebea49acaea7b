"""Who came to which door, and when. It holds no picture, and is off until it is asked for."""

import logging
import math
from datetime import datetime, timedelta
from typing import cast

from facespace.errors import StorageError
from facespace.events import Event, Kind
from facespace.gallery.cache import Cache
from facespace.store import history_rows
from facespace.store.history_rows import EventRow
from facespace.store.records import Records
from facespace.times import duration, moment, start_of

# A service or a watch erases the events that are past their time once in so many seconds.
PRUNING_SECONDS = 3600

_log = logging.getLogger("facespace.gallery")


class History:
    """A gallery's history, as `Gallery.history`. Services and watched cameras add to it."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @property
    def kept_for(self) -> timedelta | None:
        """For how long events are kept, or None while the history is off."""
        with self._cache.transaction() as records:
            return timedelta(seconds=history_rows.kept_seconds(records.tables)) or None

    def keep(self, time: timedelta | str | None) -> None:
        """Keep events for so long, and erase the older ones now.

        Parameters
        ----------
        time
            A `timedelta`, or text such as "30d" or "12h". None or "off" ends the history, and
            erases all of it.

        Examples
        --------
        >>> gallery.history.keep("30d")
        >>> gallery.history.kept_for.days
        30
        """
        seconds = 0 if time is None or time == "off" else math.ceil(duration(time).total_seconds())
        with self._cache.transaction(write=True) as records:
            # Events that are past the old time must not come back under a longer one.
            overdue = _overdue(records)
            history_rows.keep_for(records.sealed, seconds)
            records.sealed.erase("history", {*overdue, *_overdue(records)})

    def events(
        self, since: datetime | timedelta | str | None = None, *, last: int | None = None
    ) -> list[Event]:
        """The kept events, the oldest first, with `event`, `name`, `time`, `source` and `live`.

        Parameters
        ----------
        since
            The earliest time: a moment, or how long ago, as in "2027-01-31" or "7d".
        last
            At most so many, the newest.

        Examples
        --------
        >>> gallery.history.events("7d")
        []
        """
        asked = -math.inf if since is None else start_of(since).timestamp()
        self.prune()
        rows: list[EventRow] = []
        with self._cache.transaction() as records:
            earliest = max(asked, _start(records))
            for page in history_rows.event_pages(records.tables, newest_first=True):
                rows[:0] = [row for row in page.values() if row.time >= earliest]
                if last and len(rows) >= last:
                    break
            people = records.numbered({row.person for row in rows if row.person})
        events = []
        # Within a second, the order of recording holds. A brief visit's arrival and departure may
        # have the time of one frame, which two readings of the clock give in either order.
        for row in sorted(rows, key=lambda row: int(row.time))[-(last or 0) :]:
            name = people[row.person].name if row.person else None
            events.append(
                Event(cast(Kind, row.event), name, moment(row.time), row.source, row.live)
            )
        return events

    def record(self, event: Event) -> None:
        """Add an event, if the history is on. A recording's event has no clock time, so is not."""
        if not isinstance(event.time, datetime) or not self.kept_for:
            return
        with self._cache.transaction(write=True) as records:
            # Whoever has been removed since the decision must leave no new trace.
            person = records.named([event.name]).get(event.name) if event.name else None
            time, who = event.time.timestamp(), person.id if person else None
            row = EventRow(event.event, who, time, event.source, event.live)
            if history_rows.kept_seconds(records.tables):
                history_rows.append_event(records.sealed, row)

    def prune(self) -> None:
        """Erase the events that are past their time. A failure is logged, and stops nothing."""
        try:
            with self._cache.transaction() as records:
                is_due = bool(_overdue(records))
            if is_due:
                with self._cache.transaction(write=True) as records:
                    records.sealed.erase("history", _overdue(records))
        except StorageError as error:
            _log.warning("Old events could not be erased from the history. %s", error)


def _start(records: Records) -> float:
    """The time before which no event is kept."""
    seconds = history_rows.kept_seconds(records.tables)
    return records.connection.now() - seconds if seconds else math.inf


def _overdue(records: Records) -> list[int]:
    return history_rows.events_before(records.tables, _start(records))
