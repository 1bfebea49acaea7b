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

    A failure fills three buckets: the terminal's, the name's, and the name's at this terminal.
    A search has no name, and fills only the first.

    This is called after the face has been compared, so that simultaneous claims are counted one
    by one. Once the allowance is used up, true and false claims get the same refusal.
    """
    buckets = {timer_key("terminal", terminal): NAMES}
    if name is not None:
        buckets[timer_key("name", folded(name))] = TERMINALS
        buckets[timer_key("both", terminal, folded(name))] = 1
    with Timers.open(database, write=failed) as timers:
        if failed:
            fill(timers, buckets)
        else:
            _require_room(timers.left(buckets), buckets)


def fill(timers: Timers, buckets: Buckets) -> None:
    """Add one failure to each bucket, or raise if any is full."""
    left = timers.left(buckets)
    _require_room(left, buckets)
    timers.set({key: left[key] + PAUSE_SECONDS / size for key, size in buckets.items()})


def refund(timers: Timers, buckets: Buckets) -> None:
    """Take one failure back."""
    left = timers.left(buckets)
    timers.set({key: left[key] - PAUSE_SECONDS / size for key, size in buckets.items()})


def _require_room(left: dict[int, float], buckets: Buckets) -> None:
    # This is how long the fullest bucket must drain before it has room for one more failure.
    full_for = max(left[key] - PAUSE_SECONDS * (FREE_FAILURES - 1 / buckets[key]) for key in left)
    if full_for > 0:
        wait = math.ceil(full_for)
        message = f"Too many failed tries. Try again in {wait} s."
        raise Refusal(429, "slow_down", message, {"Retry-After": str(wait)})


def timer_key(*parts: str) -> int:
    """A number that stands for these texts, so that the gallery stores no name or address."""
    digest = hashlib.blake2b("\n".join(parts).encode(), digest_size=7).digest()
    return int.from_bytes(digest)
