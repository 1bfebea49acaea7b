"""What happens at a door, as it is printed, posted and kept in the history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from facespace.times import shown

Kind = Literal["arrived", "left", "accepted", "rejected"]


@dataclass(frozen=True)
class Event:
    """Somebody has arrived at a camera or left it, or a door has accepted or rejected them.

    `name` is None for somebody unknown. In a rejection, it is the name that was claimed, if that
    is enrolled. `time` is the clock's or, in a recording, the seconds from its start. `source` is
    the name of the camera, or of the door's token. `live` is None unless there was a challenge.
    """

    event: Kind
    name: str | None
    time: datetime | float
    source: str
    live: bool | None = None

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"time": shown(self.time)}


def event_table(events: Iterable[Event]) -> Iterator[Iterable[object]]:
    """The rows of a CSV file, with its header."""
    yield [column.name for column in fields(Event)]
    for event in events:
        yield event.to_dict().values()
