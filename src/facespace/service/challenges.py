"""Challenges that the service issues. Each expires, and counts once among all its processes."""

import secrets

from facespace.service.refusals import Refusal
from facespace.service.throttle import fill, refund, timer_key
from facespace.store.database import Database
from facespace.store.timers import Timers
from facespace.video.liveness import Challenge

LIFE_SECONDS = 60
# The size of a terminal's bucket for challenges that it did not pass. See `throttle.Buckets`.
_ALLOWANCE = 2


def issue(database: Database, terminal: str) -> tuple[str, Challenge]:
    """A new challenge and its id.

    It counts against the terminal until it is passed. Otherwise whoever has a recording could ask
    again and again, until the challenge is the one that they have.
    """
    challenge = Challenge()
    # The id spells out the steps. A client cannot alter them, since no timer has the altered id.
    identifier = ".".join([*challenge.steps, secrets.token_hex(16)])
    with Timers.open(database, write=True) as timers:
        fill(timers, _bucket(terminal))
        timers.set({timer_key("challenge", identifier): LIFE_SECONDS})
    return identifier, challenge


def redeem(database: Database, identifier: str) -> Challenge:
    """Use a challenge up, whatever comes of the attempt."""
    key = timer_key("challenge", identifier)
    with Timers.open(database, write=True) as timers:
        if not timers.left([key])[key]:
            message = "This challenge has expired, has been used, or was never issued. Get another."
            raise Refusal(409, "stale_challenge", message)
        timers.set({key: 0})
    return Challenge(identifier.split(".")[:-1])


def passed(database: Database, terminal: str) -> None:
    with Timers.open(database, write=True) as timers:
        refund(timers, _bucket(terminal))


def _bucket(terminal: str) -> dict[int, int]:
    return {timer_key("challenges", terminal): _ALLOWANCE}
