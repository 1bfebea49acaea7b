"""Moments and durations, as people type them and as they are shown."""

import re
from datetime import UTC, date, datetime, timedelta

from facespace.errors import RequestError

_UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"([0-9]{1,9}) ?([wdhms])")
_LONGEST = timedelta(days=36500)
_LAST_YEAR = 9998

NEVER = "never"
# When somebody's time is up, as `end_of` takes it.
type Until = date | datetime | timedelta | str


def moment(seconds: float) -> datetime:
    """The moment that is so many seconds after the start of 1970."""
    return datetime.fromtimestamp(seconds, UTC)


def iso(time: datetime | None) -> str | None:
    """A moment in ISO 8601, to the second, by this machine's clock and with its offset."""
    return None if time is None else time.astimezone().isoformat(timespec="seconds")


def shown(time: datetime | float) -> str | float | None:
    """A clock's time, or the seconds into a recording, for JSON and CSV."""
    return iso(time) if isinstance(time, datetime) else round(time, 2)


def duration(given: timedelta | str) -> timedelta:
    """A length of time above zero, which may be written as in "30d"."""
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif found := _DURATION.fullmatch(str(given).strip()):
        seconds = int(found[1]) * _UNITS[found[2]]
    else:
        seconds = 0
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise RequestError(f"{given!r} is not a length of time, such as 4w, 30d, 12h or 90m.")
    return timedelta(seconds=seconds)


def in_words(length: timedelta) -> str:
    """A length of time in the largest unit that fits it, as in "30 days"."""
    seconds = round(length.total_seconds())
    unit = next(
        name for name in ("day", "hour", "minute", "second") if not seconds % _UNITS[name[0]]
    )
    count = seconds // _UNITS[unit[0]]
    return f"{count} {unit}" + "s" * (count != 1)


def start_of(since: datetime | timedelta | str) -> datetime:
    """A moment, the start of a day, or the moment that lies so long ago."""
    text = str(since).strip()
    if isinstance(since, timedelta) or _DURATION.fullmatch(text):
        return datetime.now(UTC) - duration(since if isinstance(since, timedelta) else text)
    return _from_iso(text)


def end_of(until: Until) -> datetime | None:
    """A moment, the end of a day, the moment after so long from now, or None for "never"."""
    text = str(until).strip()
    if text.lower() == NEVER:
        return None
    if isinstance(until, timedelta) or _DURATION.fullmatch(text):
        return datetime.now(UTC) + duration(until if isinstance(until, timedelta) else text)
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return _from_iso(text)
    # Lists write 9999-12-31 for no end, and no clock can show the day after it.
    return None if day.year > _LAST_YEAR else _from_iso(str(day + timedelta(days=1)))


def _from_iso(text: str) -> datetime:
    """A time without an offset is this machine's."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError, OverflowError, OSError:
        raise RequestError(
            f"{text[:40]!r} is not a date such as 2027-01-31, a time such as 2027-01-31T18:00, "
            "or a length of time such as 7d."
        ) from None
