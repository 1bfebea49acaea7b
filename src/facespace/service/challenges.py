"""Challenges that the service issues. Each expires, and counts once among all its processes.

A challenge's id spells out all that is known of it, and a timer under that id is what makes it
valid. So a client can neither alter an id nor use one twice, and any process can take it up.
"""

import base64
import hashlib
import secrets
from dataclasses import dataclass

from pydantic import TypeAdapter

from facespace.errors import RequestError
from facespace.images import FaceFinder, Upload, decode
from facespace.images.second_look import Mounting
from facespace.service import throttle
from facespace.service.refusals import Refusal
from facespace.service.throttle import timer_key
from facespace.store.database import Database
from facespace.store.timers import Timers
from facespace.video import liveness
from facespace.video.guide import Guide, face_or_error
from facespace.video.liveness import Challenge, Progress

LIFE_SECONDS = 60
# A terminal has one bucket for the series that it draws, and one for the challenges in which it
# shows a move. Each holds this many times `throttle.FREE_FAILURES`. A pass is taken out of both.
_ALLOWANCE = 2


@dataclass
class _Guided:
    """A challenge whose frames come one by one. Each is known by its number and its digest."""

    guide: Guide[tuple[int, str]]
    frames: int = 0


_GUIDED = TypeAdapter(_Guided)


def issue(database: Database, terminal: str, name: str | None) -> tuple[str, Challenge]:
    """A challenge and its id. If the terminal, or the name at it, must wait, this says so now.

    Whoever has a recording could ask again and again, until the series is the one that they have.
    So new series are rationed. Past the ration, the last one is set again if nobody has tried it,
    and people who walk away hold nobody up.
    """
    with Timers.open(database, write=True) as timers:
        throttle.require_room(timers, throttle.claim_buckets(name, terminal) | _tries(terminal))
        keys = {_untried_key(terminal, steps): steps for steps in liveness.SERIES}
        untried = [key for key, left in timers.left(keys).items() if left]
        if untried and throttle.wait_for_room(timers, _draws(terminal)):
            challenge = Challenge(keys[untried[0]])
        else:
            throttle.fill(timers, _draws(terminal))
            challenge = Challenge()
        identifier = ".".join([*challenge.steps, secrets.token_hex(16)])
        running = _key(identifier), _untried_key(terminal, challenge.steps)
        timers.set(dict.fromkeys(untried, 0) | dict.fromkeys(running, LIFE_SECONDS))
    return identifier, challenge


def advance(
    database: Database,
    terminal: str,
    identifier: str,
    finder: FaceFinder,
    frame: Upload,
    rest: Upload | None,
) -> tuple[Progress, str | None, list[int]]:
    """Take in the next frame. `rest` is the first frame that the client was last told to keep.

    Returns the progress, the challenge's new id unless it has failed, and the numbers of the frames
    to keep. The old id is used up, so a frame that has been shown cannot be taken back.
    """
    with Timers.open(database, write=False) as timers:
        elapsed = LIFE_SECONDS - _seconds_left(timers, identifier)
    steps, state = _parsed(identifier)
    state = state or _Guided(Guide(steps))
    guide = state.guide
    if guide.is_over:
        raise RequestError("All the moves have been made. Send the kept frames for the verdict.")
    _require_frames([rest] if rest else [], guide.resting[:1], "`rest` must be the first frame")
    had_moved = bool(guide.moves)
    finder = finder.at_camera(Mounting())
    at_rest = finder.subject(rest) if rest else None
    face = face_or_error(finder, decode(frame))
    progress = guide.see(elapsed, face, (state.frames, _digest(frame)), at_rest)
    state.frames += 1

    first_part = identifier.partition("~")[0]
    following = f"{first_part}~{base64.urlsafe_b64encode(_GUIDED.dump_json(state)).decode()}"
    with Timers.open(database, write=True) as timers:
        left = _seconds_left(timers, identifier)
        if guide.moves and not had_moved:
            _count_try(timers, terminal, steps)
        timers.set({_key(identifier): 0, _key(following): 0 if progress.failure else left})
    return progress, None if progress.failure else following, [number for number, _ in guide.kept]


def redeem(database: Database, identifier: str, frames: list[Upload]) -> Challenge:
    """Use a challenge up, whatever comes of the attempt."""
    with Timers.open(database, write=True) as timers:
        _seconds_left(timers, identifier)
        timers.set({_key(identifier): 0})
    steps, state = _parsed(identifier)
    challenge = Challenge(steps)
    if state:
        _require_frames(frames, state.guide.kept, "The images must be all the frames, in order,")
        challenge.was_guided = True
    return challenge


def settle(database: Database, terminal: str, challenge: Challenge, *, passed: bool) -> None:
    """Count a challenge that has been judged, or raise if its verdict must be withheld."""
    with Timers.open(database, write=True) as timers:
        # One that was guided has been counted at its first move.
        if challenge.moves_seen and not challenge.was_guided:
            _count_try(timers, terminal, challenge.steps)
        if passed:
            throttle.refund(timers, _tries(terminal) | _draws(terminal))


def _count_try(timers: Timers, terminal: str, steps: tuple[str, ...]) -> None:
    """Count a challenge in which a move was shown. Its series is then not set again."""
    throttle.fill(timers, _tries(terminal))
    timers.set({_untried_key(terminal, steps): 0})


def _seconds_left(timers: Timers, identifier: str) -> float:
    (left,) = timers.left([_key(identifier)]).values()
    if not left:
        message = "This challenge has expired, has been used, or was never issued. Get another."
        raise Refusal(409, "stale_challenge", message)
    return left


def _parsed(identifier: str) -> tuple[tuple[str, ...], _Guided | None]:
    """The steps in a valid id, and how far the person has been guided, if they have.

    An id is the steps and a random part, joined by dots. Any `_Guided` follows a tilde, in base64.
    """
    first_part, _, state = identifier.partition("~")
    steps = tuple(first_part.split(".")[:-1])
    return steps, _GUIDED.validate_json(base64.urlsafe_b64decode(state)) if state else None


def _require_frames(given: list[Upload], kept: list[tuple[int, str]], what: str) -> None:
    if [_digest(frame) for frame in given] != [digest for _, digest in kept]:
        raise RequestError(f"{what} that the last answer's `keep` listed, byte for byte.")


def _digest(frame: Upload) -> str:
    return hashlib.blake2b(frame.data, digest_size=16).hexdigest()


def _key(identifier: str) -> int:
    return timer_key("challenge", identifier)


def _untried_key(terminal: str, steps: tuple[str, ...]) -> int:
    return timer_key("untried", terminal, *steps)


def _draws(terminal: str) -> throttle.Buckets:
    return {timer_key("draws", terminal): _ALLOWANCE}


def _tries(terminal: str) -> throttle.Buckets:
    return {timer_key("challenges", terminal): _ALLOWANCE}
