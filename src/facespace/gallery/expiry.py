"""The time after which a visitor matches nothing."""

from collections.abc import Mapping
from datetime import datetime

from facespace.gallery.cache import Cache
from facespace.store.records import PersonRow, Records
from facespace.times import iso, moment

# For each name, the moment at which that person's time is up, or None for never.
type Ends = Mapping[str, datetime | None]


def set_ends(records: Records, ends: Ends) -> int:
    """Store the ends of those of these names that are enrolled, and return how many are."""
    people = records.named(ends)
    seconds = {}
    for name, person in people.items():
        seconds[person.id] = int(end.timestamp()) if (end := ends[name]) else None
    records.sealed.set_ends(seconds)
    return len(people)


def set_end(cache: Cache, name: str, end: datetime | None) -> None:
    """As `set_ends`, for one person who must be enrolled."""
    with cache.writing() as (records, _):
        set_ends(records, {records.person(name).name: end})


def expiry_warnings(records: Records, people: Mapping[str, PersonRow]) -> list[str]:
    """A sentence for each of these people whose time is up, since new photos do not renew it."""
    ends, expired = records.ends(), set(records.expired().tolist())
    return [
        f"{name} matches nothing, since their time ended at {iso(moment(ends[person.id]))}. "
        "To renew it, give `until`."
        for name, person in people.items()
        if person.id in expired
    ]
