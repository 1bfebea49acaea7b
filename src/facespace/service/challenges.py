"""Challenges that the service issues. Each expires, and counts once among all its processes."""

import secrets

from facespace.gallery.gallery import Gallery
from facespace.service.refusals import Refusal
from facespace.service.throttle import fill, refund, timer_key
from facespace.store.timers import Timers
from facespace.video.liveness import Challenge

LIFE_SECONDS = 60
# A terminal may leave this many times as many challenges unpassed as it may fail claims on a name.
_ALLOWANCE = 2


def issue(gallery: Gallery, terminal: str) -> tuple[str, Challenge]:
    """A new challenge and its id.

    It counts against the terminal until it is passed. Otherwise whoever has a recording could ask
    again and again, until the challenge is the one that they have.
    """
    challenge = Challenge()
    # The id holds the steps. The timer, which only the service can set, vouches for them.
    identifier = ".".join([*challenge.steps, secrets.token_hex(16)])
    with Timers.open(gallery.database, write=True) as timers:
        fill(timers, _bucket(terminal))
        timers.set({timer_key("challenge", identifier): LIFE_SECONDS})
    return identifier, challenge


def redeem(gallery: Gallery, identifier: str) -> Challenge:
    """Use a challenge up, whatever comes of the attempt."""
    key = timer_key("challenge", identifier)
    with Timers.open(gallery.database, write=True) as timers:
        if not timers.left([key])[key]:
            message = "This challenge has expired, has been used, or was never issued. Get another."
            raise Refusal(409, "stale_challenge", message)
        timers.set({key: 0})
    return Challenge(identifier.split(".")[:-1])


def passed(gallery: Gallery, terminal: str) -> None:
    with Timers.open(gallery.database, write=True) as timers:
        refund(timers, _bucket(terminal))


def _bucket(terminal: str) -> dict[int, int]:
    return {timer_key("challenges", terminal): _ALLOWANCE}
