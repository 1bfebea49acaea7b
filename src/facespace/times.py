"""Moments, as they are stored and shown."""

from datetime import UTC, datetime


def moment(seconds: float) -> datetime:
    """The moment that is so many seconds after the start of 1970."""
    return datetime.fromtimestamp(seconds, UTC)


def iso(time: datetime | None) -> str | None:
    """A moment in ISO 8601, to the second, by this machine's clock and with its offset."""
    return None if time is None else time.astimezone().isoformat(timespec="seconds")
