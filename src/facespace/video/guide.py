"""Leading a person through a challenge at their own pace.

A guide reads the moves as the verdict will, and keeps the few frames on which the verdict rests.
It is never told who the person is or whether their head is solid, so it can give neither away.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import monotonic

from facespace.errors import CrowdError, NoFaceError
from facespace.images import FaceFinder, FoundFace, Picture
from facespace.images.detect import RIVAL_SIZE
from facespace.video.liveness import LOOK, PROMPTS, TRIED, Progress, mismatch, moves_made
from facespace.video.moves import (
    AT_REST,
    Move,
    extend,
    is_facing,
    move_in,
    pose_of,
    size_across,
    size_towards,
)

# The first prompt stays at least this long, so that a slow person has begun to look up.
_LOOK_SECONDS = 1.3
# The first move is asked for once the head has faced the camera and kept still for this long.
_STEADY_SECONDS = 0.3
# After a prompt has stood for this long, advice is added to it.
_HINT_SECONDS = 2.0
# A small move against the last one may be the head swinging back. It counts only if it is still
# there, or is made again, this much later.
_SWING_SECONDS = 0.4
# The last move gets this long to reach its full size.
_FINISH_SECONDS = 0.4
# The challenge fails if one prompt stands for this long.
_PATIENCE_SECONDS = 10.0
# A face that is turned further than this may no longer match itself at rest. It lies midway between
# the usual turns of 45 and of 60 degrees, among Pointing's first three people.
_MOST_TURN = 1.87
# So many frames at rest are kept, by which to tell who it is.
_RESTING_FRAMES = 3

_NO_FACE = "No face is seen. Move closer, into good light."
_CROWD = "One at a time, please."
_TOO_FAR = "Not quite so far."


@dataclass
class Guide[T]:
    """One person's way through a challenge. Times are seconds from its start.

    The caller gives each frame a label of type T. All else is plain numbers and text, so that a
    guide can be stored between two frames.
    """

    steps: tuple[str, ...]
    moves: list[Move[T]] = field(default_factory=list)
    # These frames show the head at rest. Poses are measured from the first.
    resting: list[T] = field(default_factory=list)
    has_started: bool = False
    # This is when the prompt last changed or, before the start, when the head last moved.
    since: float = 0.0
    # The head has gone this far towards the step that is asked for, as a share of 30 degrees.
    furthest: float = 0.0
    # The head may have gone past the middle after the last move, from this time on. If that turns
    # out to be a move, its best frame may be an early one, so it is kept meanwhile.
    swing: Move[T] | None = None
    swing_at: float = 0.0
    is_over: bool = False

    @property
    def seen(self) -> list[str]:
        """The steps that have been seen."""
        return [move.step for move in self.moves]

    @property
    def kept(self) -> list[T]:
        """The frames on which the verdict may rest, the first of them at rest."""
        undecided = [self.swing.frame] if self.swing and not self.is_over else []
        return [*self.resting, *(move.frame for move in self.moves), *undecided]

    def see(
        self, time: float, face: FoundFace | NoFaceError, label: T, rest: FoundFace | None
    ) -> Progress:
        """Take in the next frame, and say what to show the person.

        `face` is the frame's subject, or the reason why it has none. `label` stands for the frame
        in `kept`. `rest` is the face of the first frame in `kept`, if there is one yet.
        """
        if isinstance(face, NoFaceError):
            return self._progress(time, _CROWD if isinstance(face, CrowdError) else _NO_FACE)
        if rest and face.side < RIVAL_SIZE * rest.side and self.has_started:
            # The person has left, and what remains is a face in the background.
            return self._progress(time, _NO_FACE)
        if rest and rest.side < RIVAL_SIZE * face.side and not self.moves:
            # The face at rest was in the background, and the person has only now stepped up.
            self.has_started, rest = False, None
        if self.has_started and rest:
            return self._progress(time, self._follow(time, pose_of(face, rest), label))
        return self._progress(time, self._await_rest(time, face, label, rest))

    def _await_rest(self, time: float, face: FoundFace, label: T, rest: FoundFace | None) -> str:
        """Start once the head has faced the camera and kept still. Returns any hint."""
        if not is_facing(face):
            self.resting = []
            return "Face it squarely." if time >= _HINT_SECONDS else ""
        if rest is None or abs(pose_of(face, rest)) >= AT_REST:
            self.resting, self.since = [label], time
        elif time >= max(_LOOK_SECONDS, self.since + _STEADY_SECONDS):
            self.resting, self.since, self.has_started = [label], time, True
        return "Hold still." if time >= 2 * _HINT_SECONDS and not self.has_started else ""

    def _follow(self, time: float, pose: complex, label: T) -> str:
        """Note any move that this pose shows. Returns any hint."""
        if abs(pose.real) > _MOST_TURN:
            # A turn that was seen on its way there is enough, and needs no advice.
            is_seen = bool(self.moves) and size_towards(self.moves[-1].step, pose) > _MOST_TURN
            return "" if is_seen else _TOO_FAR
        count, move = len(self.moves), move_in(pose, label)
        if move and self.moves and move.may_swing_back_from(self.moves[-1]):
            move = self._unless_a_swing(time, move)
        if move:
            extend(self.moves, move)
        if len(self.moves) > count:
            self.since, self.furthest, self.swing = time, 0.0, None
            return ""
        if abs(pose) < AT_REST and len(self.resting) < _RESTING_FRAMES:
            self.resting.append(label)
        if count >= len(self.steps):
            return ""
        size = size_towards(self.steps[count], pose)
        self.furthest = max(self.furthest, size)
        if time - self.since < _HINT_SECONDS:
            return ""
        if size_across(self.steps[count], pose) > 2 * AT_REST:
            return "Come back to the middle first."
        return "A little further." if size >= TRIED else "Move your whole head, and further."

    def _unless_a_swing(self, time: float, move: Move[T]) -> Move[T] | None:
        """A small move against the last one, once it has lasted too long to be a swing back."""
        if self.swing:
            self.swing = self.swing.joined_with(move)
        else:
            self.swing, self.swing_at = move, time
        return self.swing if time - self.swing_at >= _SWING_SECONDS else None

    def _progress(self, time: float, hint: str) -> Progress:
        """End after the last move, at a wrong one or when patience runs out. Or else prompt."""
        seen = self.seen
        made = moves_made(self.steps, seen)
        waited = time - self.since if self.has_started else time
        if made == len(self.steps) == len(seen):
            self.is_over = self.moves[-1].peak >= 1 or waited >= _FINISH_SECONDS
        else:
            self.is_over = made < len(seen) or waited >= _PATIENCE_SECONDS
        if self.is_over:
            return Progress(LOOK, moves=made, is_over=True, failure=self._failure(hint))
        if not self.has_started:
            return Progress(LOOK, hint=hint)
        step = self.steps[min(made, len(self.steps) - 1)]
        return Progress(PROMPTS[step], step, hint, made)

    def _failure(self, hint: str) -> str | None:
        """Why the challenge that has just ended failed, or None. `hint` is the last frame's."""
        is_wrong = moves_made(self.steps, self.seen) < len(self.seen)
        failure = mismatch(self.steps, self.seen, 0.0 if is_wrong else self.furthest)
        if failure and hint == _NO_FACE:
            return "no face was in view. Stay close to the camera, in good light."
        if failure and hint == _CROWD:
            return "several faces were in view. Step up one at a time."
        if failure and hint == _TOO_FAR:
            return "the head was turned too far. Keep both eyes in the camera's view."
        if not self.has_started:
            return "the person did not face the camera and hold still."
        if is_wrong and self.seen in (["up"], ["down"]):
            # They may only now have looked up from a button.
            return f"{failure} Look at the camera from the start."
        return failure


def face_or_error(finder: FaceFinder, picture: Picture) -> FoundFace | NoFaceError:
    """The subject of a frame, or else why it has none."""
    try:
        return finder.subject(picture)
    except NoFaceError as error:
        return error.with_traceback(None)


def guide_through(
    steps: tuple[str, ...],
    show: Callable[[Progress], object],
    pictures: Iterable[Picture],
    finder: FaceFinder,
    name: str,
) -> tuple[list[FoundFace], str | None]:
    """Lead the person at the live camera of this `name` through the steps.

    `show` is called whenever the progress changes. Returns the faces on which the verdict rests,
    and why the challenge failed, if it did. It is an error if no frame shows a face.
    """
    guide: Guide[FoundFace | NoFaceError] = Guide(steps)
    show(shown := Progress(LOOK))
    start, last_face = None, None
    kept: list[FoundFace] = []
    last_error = NoFaceError(f"{name}: there is not one frame.")
    # Frames are not searched ahead on other threads, since the prompts would then lag.
    for picture in pictures:
        # A caller's images have no true times of their own, so the clock is read here.
        now = monotonic()
        start = now if start is None else start
        face = face_or_error(finder, picture)
        if isinstance(face, FoundFace):
            last_face = face
        else:
            last_error = face
        progress = guide.see(now - start, face, face, kept[0] if kept else None)
        kept = [label for label in guide.kept if isinstance(label, FoundFace)]
        if progress != shown:
            show(shown := progress)
        if progress.is_over:
            break
    if last_face is None:
        raise last_error
    return kept or [last_face], shown.failure
