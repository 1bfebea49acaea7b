"""The rows of the history. They hold people's ids and no names, so a renaming changes none."""

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from facespace.arrays import spans
from facespace.store.tables import SealedTables, Tables

_ROWS_AT_ONCE = 1024


class EventRow(NamedTuple):
    """`time` is in seconds since 1970, and `person` is None for somebody unknown."""

    event: str
    person: int | None
    time: float
    source: str
    live: bool | None


def kept_seconds(tables: Tables) -> int:
    """For how long events are kept, or 0 if there is no history."""
    return int(tables.header.get("history_seconds", 0))


def keep_for(tables: SealedTables, seconds: int) -> None:
    tables.header["history_seconds"] = seconds


def append_event(tables: SealedTables, event: EventRow) -> None:
    tables.put("history", {tables.last_id("history") + 1: json.dumps(event._asdict()).encode()})


def event_pages(tables: Tables, *, newest_first: bool = False) -> Iterator[dict[int, EventRow]]:
    """All the events by their ids, some at a time. Ids rise in the order of writing."""
    ids = tables.ids("history")[:: -1 if newest_first else 1]
    for span in spans(len(ids), _ROWS_AT_ONCE):
        contents = tables.get("history", ids[span].tolist())
        yield {row: EventRow(**json.loads(content)) for row, content in contents.items()}


def events_before(tables: Tables, time: float) -> list[int]:
    """The ids of the older events. The search ends at the first page that has none."""
    found: list[int] = []
    for page in event_pages(tables):
        older = [row for row, event in page.items() if event.time < time]
        if not older:
            break
        found += older
    return found


def erase_events_of(tables: SealedTables, people: Collection[int]) -> None:
    for page in event_pages(tables):
        tables.erase("history", [row for row, event in page.items() if event.person in people])
