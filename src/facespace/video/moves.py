"""Reading moves of the head from its poses. The asked steps have no say in what is read.

So one series of frames always reads as one series of moves, and a recording fits one challenge.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from facespace.images import FoundFace
from facespace.parallel import parallel_map
from facespace.video.parallax import Parallax, nose_aside, nose_in_box
from facespace.video.selection import spread

# A pose is a complex number, with 0 at rest. These are the poses of moves of 30 degrees.
# A camera faces the person, so their own left is its right.
DIRECTIONS = {"left": 1 + 0j, "right": -1 + 0j, "up": -1j, "down": 1j}
OPPOSITE = {"left": "right", "right": "left", "up": "down", "down": "up"}

# The limits below were chosen on Pointing's first three people, and on NUAA's first two.
# A turn and a nod of 30 degrees measure about this much. Poses are given as shares of these.
_FULL_TURN, _FULL_NOD = 0.2, 0.04
# A smaller pose than this is no move. A nod up measures a quarter less than the same nod down.
_LEAST = {"left": 0.6, "right": 0.6, "up": 0.35, "down": 0.45}
# A pose on the diagonal is no move. One part of it must be this many times the other.
_DOMINANCE = 1.5
# No nod is measured past a turn of this size, which saves the optical flow.
_PLAIN_TURN = 1.25
# A pose nearer to 0 than this is at rest.
AT_REST = 0.3
# A face is turned to the camera if its nose is within this many eye distances of its middle.
_FACING = 0.15
# A head that comes back from a move often swings past the middle. Such a swing stays under 30
# degrees, and is brief: its `Move.weight` is less than this share of the move's.
_SWING_WEIGHT = 0.6
# The frame at rest is sought among so many.
_CANDIDATES = 21


def is_facing(face: FoundFace) -> bool:
    """Whether a face is turned to neither side. One frame cannot tell whether it is level."""
    return abs(nose_aside(face)) <= _FACING


def pose_of(face: FoundFace, rest: FoundFace) -> complex:
    """How far the head has turned (the real part) and nodded (the imaginary part) from `rest`."""
    if face is rest:
        return 0j
    turn = (nose_aside(face) - nose_aside(rest)) / _FULL_TURN
    nod = Parallax.between(rest, face).nod / _FULL_NOD if abs(turn) < _PLAIN_TURN else 0
    return complex(turn, nod)


def size_towards(step: str, pose: complex) -> float:
    """How far a pose goes in the direction of a step, as a share of 30 degrees."""
    return (pose / DIRECTIONS[step]).real


def size_across(step: str, pose: complex) -> float:
    """How far a pose lies to either side of the direction of a step, as a share of 30 degrees."""
    return abs((pose / DIRECTIONS[step]).imag)


@dataclass
class Move[T]:
    """A move, with the frame that shows it best and its size in that frame."""

    step: str
    frame: T
    size: float
    peak: float  # its largest size in any frame
    weight: float  # the sum of its sizes in all its frames

    def may_swing_back_from(self, earlier: Move[T]) -> bool:
        """Whether this is small, and goes against the move before it."""
        return self.step == OPPOSITE[earlier.step] and self.peak < 1

    def joined_with(self, later: Move[T]) -> Move[T]:
        """One move out of this and a later part of it, with the better of their frames."""
        best = min(self, later, key=lambda part: _rank(part.size))
        return replace(best, peak=max(self.peak, later.peak), weight=self.weight + later.weight)


def move_in[T](pose: complex, frame: T) -> Move[T] | None:
    """The move that one frame shows, if any."""
    step = max(DIRECTIONS, key=lambda step: size_towards(step, pose))
    size = size_towards(step, pose)
    is_plain = size >= max(_LEAST[step], _DOMINANCE * size_across(step, pose))
    return Move(step, frame, size, size, size) if is_plain else None


def extend[T](moves: list[Move[T]], move: Move[T]) -> None:
    """Add a move to a series, or join it to the last one if it goes the same way."""
    if moves and moves[-1].step == move.step:
        moves[-1] = moves[-1].joined_with(move)
    else:
        moves.append(move)


def without_swings[T](moves: list[Move[T]], count: int) -> list[Move[T]]:
    """Drop swings past the middle, the slightest first, until only `count` moves are left."""
    while len(moves) > count:
        swings = [
            move
            for earlier, move in itertools.pairwise(moves)
            if move.may_swing_back_from(earlier) and move.weight < _SWING_WEIGHT * earlier.weight
        ]
        if not swings:
            break
        slightest = min(swings, key=lambda move: move.weight)
        remaining = [move for move in moves if move is not slightest]
        # The moves on both sides of the swing may go the same way, and then become one.
        moves = []
        for move in remaining:
            extend(moves, move)
    return moves


def find_rest(faces: Sequence[FoundFace]) -> FoundFace:
    """The frame of a recording in which the person faces the camera.

    It need not be the first, in which they may still look down at a button. Faces and cameras
    differ too much for one frame to show what is level. But the head goes to all sides of its rest,
    and comes back after each move, so the rest is the median pose.
    """
    middle = np.median([nose_aside(face) for face in faces])
    ahead = [face for face in faces if abs(nose_aside(face) - middle) < AT_REST * _FULL_TURN]
    # The landmarks give a rough nod, which is good enough to choose what to measure from.
    reference = sorted(ahead or faces[:1], key=nose_in_box)[len(ahead) // 2]
    candidates = spread(faces, _CANDIDATES)
    poses = np.array(list(parallel_map(partial(pose_of, rest=reference), candidates)))
    median = complex(np.median(poses.real), np.median(poses.imag))
    return candidates[int(np.abs(poses - median).argmin())]


def _rank(size: float) -> tuple[bool, float]:
    """Frames sort by this, the best first: the least turned of those past 30 degrees.

    A smaller move shows too little depth, and after a much larger one the face is hard to match.
    """
    return size < 1, abs(size - 1)
