"""Slowing failed claims on a name, since each is another draw at the false acceptance rate."""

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
# All terminals together get this many times what one does, so no one of them can use a name up.
TERMINALS = 3

_SLOTS = 1 << 18


class Throttle:
    """Leaky buckets of failures: one for a name at a terminal, and a larger one for the name.

    A bucket is the time at which it will be empty. Buckets lie in a table of fixed size under a
    secret hash, so a flood of names neither takes memory nor pushes anyone's failures out.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._secret = secrets.token_bytes(16)
        self._empty_at = array("d", [-math.inf]) * (2 * _SLOTS)
        self._lock = threading.Lock()

    def settle(self, name: str, terminal: str, *, failed: bool) -> None:
        """Count a claim that has been judged, or raise if its verdict must be withheld.

        Judging comes first so that claims made at once are settled one by one: past the allowance,
        a true claim and a false one get the same refusal.
        """
        buckets = (
            (self._slot(f"{terminal}\n{name}"), 1),
            (self._slot(name) + _SLOTS, TERMINALS),
        )
        with self._lock:
            now = self._clock()
            full_for = max(
                self._empty_at[slot] - now - PAUSE_SECONDS * (FREE_FAILURES - 1 / share)
                for slot, share in buckets
            )
            if full_for > 0:
                wait = math.ceil(full_for)
                message = f"Too many failed tries on this name. Try again in {wait} s."
                raise Refusal(429, "slow_down", message, {"Retry-After": str(wait)})
            if failed:
                for slot, share in buckets:
                    self._empty_at[slot] = max(self._empty_at[slot], now) + PAUSE_SECONDS / share

    def _slot(self, key: str) -> int:
        digest = hashlib.blake2b(key.encode(), key=self._secret, digest_size=4).digest()
        return int.from_bytes(digest) % _SLOTS
