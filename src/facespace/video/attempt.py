"""The verdict on a challenge: the asked moves, made by a solid head, of one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from facespace.decision.rule import Rule
from facespace.errors import RequestError
from facespace.images import FoundFace
from facespace.model.model import Model, Probe, samples_of
from facespace.parallel import parallel_map
from facespace.video.liveness import Challenge, mismatch, moves_made
from facespace.video.moves import (
    AT_REST,
    Move,
    extend,
    find_rest,
    move_in,
    pose_of,
    size_towards,
    without_swings,
)
from facespace.video.selection import MOST_FRAMES, spread
lazy from facespace.video.parallax import Parallax

# Each limit lies midway between the real heads and the prints on which it was chosen. Those are
# Pointing's first three people, NUAA's first two, and curled prints of them and of some of MUCT's.
#
# A solid head shows new sides of itself, so a moved frame correlates less with the frame at rest
# than a print's does. The mean over the moves is at most 0.82 for heads. The moves of NUAA's
# prints give about 0.95 or more.
_MOST_MEAN_CORRELATION = 0.89
# A curled print can read as a very large move and still show little that is new. So in each move,
# the correlation must fall by this much for each 30 degrees. It falls by 0.09 or more for heads,
# and by at most 0.05 for the prints that pass the next limit.
_LEAST_FALL = 0.07
# A print that is curled far enough shows much that is new, but only by distorting the face. Under a
# network, the moved frames must on average score this share of the way from the threshold to a
# perfect match. Heads reach 0.4, and the prints that pass the last limit at most 0.3.
_LEAST_LIKENESS = 0.35


@dataclass(frozen=True)
class Attempt:
    """The frames at rest, by which to tell who it was, and why the challenge failed, if it did."""

    probes: list[Probe]
    failure: str | None


def can_challenge(model: Model) -> bool:
    """Whether the model finds faces with the landmarks that show a turn."""
    return model.finder.mode != "none" and model.finder.detector().kind == "yunet"


def require_landmarks(model: Model) -> None:
    if not can_challenge(model):
        raise RequestError(
            "A challenge needs a model that finds faces in whole photos with YuNet, as the ready "
            "model does. This one takes crops, or uses the Haar detector."
        )


def attempt_of(
    faces: Sequence[FoundFace], challenge: Challenge, model: Model, rule: Rule
) -> Attempt:
    """Check whether the faces of a video make the moves of a challenge, and show one person."""
    rest = faces[0] if challenge.was_guided else find_rest(faces)
    poses = list(parallel_map(partial(pose_of, rest=rest), faces))
    # Until the head first comes to rest, the person is still turning to the camera.
    start = next(place for place, pose in enumerate(poses) if abs(pose) < AT_REST)
    seen = list(zip(faces, poses, strict=True))[start:]
    moves: list[Move[FoundFace]] = []
    for face, pose in seen:
        if move := move_in(pose, face):
            extend(moves, move)
    moves = without_swings(moves, len(challenge.steps))
    steps, moved = [move.step for move in moves], [move.frame for move in moves]
    challenge.moves_seen = len(moves)
    resting = [face for face, pose in seen if abs(pose) < AT_REST]
    chosen = spread(resting, MOST_FRAMES)
    probes = model.probes(chosen)

    furthest = _furthest_try(challenge.steps, moves, seen)
    if failure := mismatch(challenge.steps, steps, furthest):
        return Attempt(probes, failure)
    if not _is_solid(rest, moves):
        return Attempt(probes, "the face did not move as a head does. Turn it further.")
    later = [face for face in dict.fromkeys([*moved, faces[-1]]) if face not in chosen]
    probe_of = dict(zip(chosen + later, probes + model.probes(later), strict=True))
    at_rest, throughout = probes[0].sample, samples_of(list(probe_of.values())[1:])
    if not rule.same_person(throughout, at_rest).accepted.all():
        return Attempt(probes, "the face was not the same throughout.")
    if model.method.uses_network:
        in_moves = samples_of([probe_of[face] for face in moved])
        found = rule.same_person(in_moves, at_rest, _LEAST_LIKENESS)
        if np.mean(found.scores - found.thresholds) < 0:
            return Attempt(probes, "the face changed too much as it moved. Move more slowly.")
    return Attempt(probes, None)


def _furthest_try(
    asked: Sequence[str], moves: list[Move[FoundFace]], seen: list[tuple[FoundFace, complex]]
) -> float:
    """How far the head went towards the first step that is missing, where that was due."""
    made = moves_made(asked, [move.step for move in moves])
    if made == len(asked):
        return 0.0
    faces = [face for face, _ in seen]
    bounds = [0, *(faces.index(move.frame) for move in moves), len(faces)]
    between = seen[bounds[made] : bounds[made + 1]]
    return max((size_towards(asked[made], pose) for _, pose in between), default=0.0)


def _is_solid(rest: FoundFace, moves: Sequence[Move[FoundFace]]) -> bool:
    """Whether the moves show as much that is new as those of a solid head do."""
    correlations = np.array([Parallax.between(rest, move.frame).correlation for move in moves])
    sizes = np.array([move.size for move in moves])
    highest_allowed = 1 - _LEAST_FALL * sizes
    is_low_on_average = correlations.mean() <= _MOST_MEAN_CORRELATION
    return bool(is_low_on_average and (correlations <= highest_allowed).all())
