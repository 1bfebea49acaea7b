"""Slowing repeated failed claims on a name, since each try is a chance of a false acceptance."""

import hashlib
import math
import secrets
import threading
import time
from array import array
from collections.abc import Callable

from facespace.service.refusals import Refusal

FREE_FAILURES = 5
PAUSE_SECONDS = 30.0
# All terminals together may fail this many times as often as one may, so that a single terminal
# cannot lock a person out of the others.
TERMINALS = 3

_SLOTS = 1 << 18


class Throttle:
    """Leaky buckets of failures: one for a name at a terminal, and a larger one for the name.

    Each failure adds to a bucket, which drains steadily, so it is enough to store the time at
    which it will be empty. The buckets are in a table of fixed size, indexed by a secret hash. A
    flood of names therefore neither takes memory nor pushes anyone's failures out.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._secret = secrets.token_bytes(16)
        self._empty_at = array("d", [-math.inf]) * (2 * _SLOTS)
        self._lock = threading.Lock()

    def settle(self, name: str, terminal: str, *, failed: bool) -> None:
        """Count a claim that has been judged, or raise if its verdict must be withheld.

        This is called after the face has been compared, so that simultaneous claims are counted
        one by one. Once the allowance is used up, true and false claims get the same refusal.
        """
        # Each bucket has a slot in the table, and a size as a multiple of one terminal's.
        buckets = (
            (self._slot(f"{terminal}\n{name}"), 1),
            (self._slot(name) + _SLOTS, TERMINALS),
        )
        with self._lock:
            now = self._clock()
            # This is how long the fuller bucket must drain before it has room for one more failure.
            full_for = max(
                self._empty_at[slot] - now - PAUSE_SECONDS * (FREE_FAILURES - 1 / size)
                for slot, size in buckets
            )
            if full_for > 0:
                wait = math.ceil(full_for)
                message = f"Too many failed tries on this name. Try again in {wait} s."
                raise Refusal(429, "slow_down", message, {"Retry-After": str(wait)})
            if failed:
                for slot, size in buckets:
                    self._empty_at[slot] = max(self._empty_at[slot], now) + PAUSE_SECONDS / size

    def _slot(self, key: str) -> int:
        digest = hashlib.blake2b(key.encode(), key=self._secret, digest_size=4).digest()
        return int.from_bytes(digest) % _SLOTS
