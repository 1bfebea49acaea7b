"""A simulated visitor, who reads prompts and moves their head with human delays and faults."""

import random
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from unittest import mock

import cv2
from heads import MOVES, head

import facespace
from facespace.images import decode

# A pose is pan + i * tilt, in degrees. Most people start out looking at the Start button.
STARTS = [0j, 0j, -15j, -30j, 15 - 15j, -15 - 15j, 15 - 30j, -15 - 30j, 30, -30]
# Pointing has these poses, 15 degrees apart.
STILLS = [
    complex(pan, tilt)
    for tilt in range(-30, 31, 15)
    for pan in range(-60, 61, 15)
    if abs(tilt) < 30 or abs(pan) <= 30
]


@dataclass
class Visitor:
    start: complex = 0j
    reaction: float = 0.5  # in seconds; each one varies by up to 30%
    speed: float = 120  # in degrees a second
    reach: float = 30  # how far they turn; a nod goes to 30 degrees at most
    style: str = "holds"  # "holds" a move, "recentres" between two, or "swings" back unasked
    rebound: float = 0  # how far past the middle they go when they come back
    fps: float = 10
    dropped: float = 0  # the share of frames that are lost
    latency: float = 0.1  # from a frame to its answer on the screen; frames meanwhile are lost
    scale: float = 1  # the size of the face, which is 100 to 150 pixels at 1
    seed: int = 0

    @classmethod
    def drawn(cls, seed):
        chance = random.Random(seed)
        return cls(
            start=chance.choice(STARTS),
            reaction=chance.uniform(0.25, 0.9),
            speed=chance.uniform(60, 200),
            reach=chance.choice([15, 30, 30, 30, 30, 30, 45, 45, 45, 60]),
            style=chance.choice(["holds", "recentres", "swings"]),
            rebound=chance.uniform(0, 12),
            fps=chance.choice([5, 10, 15, 30]),
            dropped=chance.uniform(0, 0.3),
            latency=chance.uniform(0.05, 0.2),
            scale=chance.choice([0.6, 1, 1.5]),
            seed=seed,
        )

    def __post_init__(self):
        self.time, self._pose, self._reach = 0.0, complex(self.start), self.reach
        self._chance = random.Random(self.seed)
        self._noticed = []  # each new plan, with the time at which they act on it
        self._plan = []  # poses to go through, each with the seconds to stay there
        self._told, self.hints = None, set()

    def tell(self, prompt, hint=""):
        """Show them a prompt. If advice comes with it, they try again and follow that."""
        if (prompt, hint) == self._told or (self._told and prompt == self._told[0] and not hint):
            return
        self._told = prompt, hint
        self.hints.add(hint)
        if hint and "further" in hint:
            self._reach = min(60, self._reach + 15)
        if "so far" in hint:
            self._reach = max(30, self._reach - 15)
        step = next((step for step in MOVES if prompt.endswith(step)), None)
        plan = [(0j, 0)]
        if step:
            tilt, pan = MOVES[step]
            way = complex(pan, tilt)
            plan = [(0j, 0)] if self.style != "holds" or "middle" in hint else []
            plan.append((way * min(self._reach, 60 if pan else 30), 0.4))
            if self.style == "swings":
                plan += [(-self.rebound * way, 0.1), (0j, 0)]
        elif abs(self._pose) and self.time > 1:
            plan.insert(0, (-self.rebound * self._pose / abs(self._pose), 0.1))
        delay = self.reaction * self._chance.uniform(0.7, 1.3)
        self._noticed.append((self.time + delay, plan))

    def wait(self, seconds):
        """Let time pass, in steps of a hundredth of a second."""
        for _ in range(round(100 * seconds)):
            self.time += 0.01
            while self._noticed and self._noticed[0][0] <= self.time:
                self._plan = self._noticed.pop(0)[1]
            if not self._plan:
                continue
            goal, stay = self._plan[0]
            gap = goal - self._pose
            if abs(gap) > self.speed / 100:
                self._pose += gap / abs(gap) * self.speed / 100
            else:
                self._pose = goal
                self._plan[:1] = [(goal, stay - 0.01)] if stay > 0 else []

    def next_pose(self):
        """Wait for the next frame that is not lost. Returns the nearest still's (tilt, pan)."""
        self.wait(1 / self.fps)
        while self._chance.random() < self.dropped:
            self.wait(1 / self.fps)
        nearest = min(STILLS, key=lambda still: abs(still - self._pose))
        return int(nearest.imag), int(nearest.real)

    def filmed(self, prompts, picture_at):
        """The frames of them following prompts that are shown by the clock."""
        frames, until = [], 0
        for text, seconds in prompts:
            self.tell(text)
            until += seconds
            while self.time < until:
                frames.append(picture_at(self.next_pose()))
        return frames

    @contextmanager
    def guided(self, steps, picture_at, *, obeys=None):
        """Gives a live camera with them in front, and a challenge whose prompts they see.

        The challenge's clock is theirs. If they `obeys` other steps, they make those in its place.
        """

        def camera():
            while True:
                picture = picture_at(self.next_pose())
                self.wait(self.latency)
                yield picture

        def show(progress):
            prompt = obeys[progress.moves] if obeys and progress.step else progress.prompt
            self.tell(prompt, progress.hint)

        with mock.patch("facespace.video.guide.monotonic", lambda: self.time):
            yield camera(), facespace.Challenge(steps, show=show)


@cache
def still(data, person, series, scale, pose):
    """One of Pointing's photos, as from a camera that is nearer or further."""
    pixels = decode(head(data, person, series, pose)).colour
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return decode(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=how))
