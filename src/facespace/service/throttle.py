"""Slowing repeated failed claims, since each try is a chance of a false acceptance."""

import hashlib
import math

from facespace.gallery.gallery import Gallery
from facespace.service.refusals import Refusal

FREE_FAILURES = 5
PAUSE_SECONDS = 30.0
# All terminals together may fail on one name this many times as often as one may, so that a single
# terminal cannot lock a person out of the others.
TERMINALS = 3
# One terminal may fail on all names together this many times as often as on one.
NAMES = 4


def settle(gallery: Gallery, name: str, terminal: str, *, failed: bool) -> None:
    """Count a claim that has been judged, or raise if its verdict must be withheld.

    Failures fill three leaky buckets: the name's at this terminal, the name's, and the terminal's.
    A bucket drains steadily, so it is enough to keep a timer of when it will be empty.

    This is called after the face has been compared, so that simultaneous claims are counted one
    by one. Once the allowance is used up, true and false claims get the same refusal.
    """
    # Each bucket's size is a multiple of the first one's.
    sizes = {
        timer_key("both", terminal, name): 1,
        timer_key("name", name): TERMINALS,
        timer_key("terminal", terminal): NAMES,
    }
    with gallery.timers(write=failed) as timers:
        left = timers.left(sizes)
        # This is how long the fullest bucket must drain before it has room for one more failure.
        full_for = max(left[key] - PAUSE_SECONDS * (FREE_FAILURES - 1 / sizes[key]) for key in left)
        if full_for > 0:
            wait = math.ceil(full_for)
            message = f"Too many failed tries. Try again in {wait} s."
            raise Refusal(429, "slow_down", message, {"Retry-After": str(wait)})
        if failed:
            timers.set({key: left[key] + PAUSE_SECONDS / sizes[key] for key in left})


def timer_key(*parts: str) -> int:
    """A number that stands for these texts, so that the gallery stores no name or address."""
    digest = hashlib.blake2b("\n".join(parts).encode(), digest_size=7).digest()
    return int.from_bytes(digest)
