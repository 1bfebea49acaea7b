"""Slowing repeated failed claims, since each try is a chance of a false acceptance."""

import hashlib
import math

from facespace.names import folded
from facespace.service.refusals import Refusal
from facespace.store.database import Database
from facespace.store.timers import Timers

FREE_FAILURES = 5
PAUSE_SECONDS = 30.0
# All terminals together may fail on one name this many times as often as one may, so that a single
# terminal cannot lock a person out of the others.
TERMINALS = 3
# One terminal may fail on all names together this many times as often as on one.
NAMES = 4

# Failures are counted in leaky buckets. A bucket drains steadily, so all that is stored is a timer
# that runs out when it is empty. This maps each timer's key to the size of its bucket, as a
# multiple of FREE_FAILURES.
Buckets = dict[int, int]


def settle(database: Database, name: str | None, terminal: str, *, failed: bool) -> None:
    """Count a claim that has been judged, or raise if its verdict must be withheld.

    This is called after the face has been compared, so that simultaneous claims are counted one
    by one. Once the allowance is used up, true and false claims get the same refusal.
    """
    _count(database, claim_buckets(name, terminal), keep=failed)


def require_counting(database: Database) -> None:
    """Raise `StorageError` if a failure could not be counted now, as on a full disk."""
    _count(database, {timer_key("health"): 1}, keep=False)


def claim_buckets(name: str | None, terminal: str) -> Buckets:
    """The terminal's, the name's, and the name's at this terminal. A search has only the first."""
    buckets = {timer_key("terminal", terminal): NAMES}
    if name is not None:
        buckets[timer_key("name", folded(name))] = TERMINALS
        buckets[timer_key("both", terminal, folded(name))] = 1
    return buckets


def fill(timers: Timers, buckets: Buckets) -> None:
    """Add one failure to each bucket, or raise if any is full."""
    require_room(timers, buckets)
    left = timers.left(buckets)
    timers.set({key: left[key] + PAUSE_SECONDS / size for key, size in buckets.items()})


def refund(timers: Timers, buckets: Buckets) -> None:
    """Take one failure back."""
    left = timers.left(buckets)
    timers.set({key: left[key] - PAUSE_SECONDS / size for key, size in buckets.items()})


def wait_for_room(timers: Timers, buckets: Buckets) -> int:
    """The seconds until the fullest bucket has drained enough for one more failure, or 0."""
    left = timers.left(buckets)
    # Every bucket is full at the same time left, and a failure adds less to a larger one.
    full = PAUSE_SECONDS * FREE_FAILURES
    overflow = max(left[key] + PAUSE_SECONDS / size - full for key, size in buckets.items())
    return max(0, math.ceil(overflow))


def require_room(timers: Timers, buckets: Buckets) -> None:
    """Raise a 429 that says how long to wait, if any bucket is full."""
    if wait := wait_for_room(timers, buckets):
        message = f"Too many failed tries. Try again in {wait} s."
        raise Refusal(429, "slow_down", message, {"Retry-After": str(wait)})


def _count(database: Database, buckets: Buckets, *, keep: bool) -> None:
    """Write one failure, and unless it is to be kept, take it back in the same transaction.

    So a true claim needs the same write as a false one. Otherwise, on a full disk, false claims
    would fail uncounted and a guesser could go on until one was accepted.
    """
    with Timers.open(database, write=True) as timers:
        before = timers.left(buckets)
        fill(timers, buckets)
        if not keep:
            timers.set(before)


def timer_key(*parts: str) -> int:
    """A number that stands for these texts, so that the gallery stores no name or address."""
    digest = hashlib.blake2b("\n".join(parts).encode(), digest_size=7).digest()
    return int.from_bytes(digest)
