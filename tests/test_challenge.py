"""The challenge as people really answer it, in the library and over HTTP."""

from functools import partial

import numpy as np
import pytest
from heads import head, moved_print
from serving import TERMINAL, bearer, client_of, refusal
from visitors import Visitor, still

import facespace
from facespace import Challenge, Gallery
from facespace.images.geometry import box_centre
from facespace.service.throttle import FREE_FAILURES
from facespace.video import guide, liveness

STEPS = "up", "left", "right", "down"
POSES = [(30, 0), (0, -30), (0, 30), (-30, 0)]


@pytest.fixture(scope="module")
def model(yunet, sface):
    return facespace.load_model("ready", detector=yunet, network=sface)


@pytest.fixture
def door(data, model, tmp_path):
    with Gallery.create(tmp_path / "g", model) as gallery:
        gallery.enroll("Ada", head(data, 2, 2, (0, 0)))
        yield gallery


@pytest.fixture
def ada(data):
    return partial(still, data, 2, 1, 1)


def lead(door, visitor, picture_at, **options):
    with visitor.guided(STEPS, picture_at, **options) as (camera, challenge):
        return door.verify("Ada", camera, challenge=challenge)


@pytest.mark.parametrize(
    "habits",
    [
        {"start": -30j, "reaction": 0.9, "speed": 60, "fps": 3},
        {"start": 30, "reaction": 0.25, "speed": 200, "reach": 45, "dropped": 0.3},
        {"style": "swings", "rebound": 12},
    ],
    ids=["slow, looking down", "quick, looking aside", "swinging back"],
)
def test_the_challenge_waits_for_the_person(door, ada, habits):
    answer = lead(door, Visitor(**habits), ada)
    assert answer.accepted and answer.live, answer.liveness


@pytest.mark.parametrize(("fps", "start"), [(30, 0j), (3, -30j), (3, -30)])
def test_prompts_by_the_clock_work_at_any_rate_and_from_any_start(door, ada, fps, start):
    challenge = Challenge(STEPS)
    frames = Visitor(start=start, fps=fps, reaction=0.4).filmed(challenge.prompts, ada)
    answer = door.verify("Ada", frames, challenge=challenge)
    assert answer.accepted and answer.live, answer.liveness


def test_a_guide_ends_at_a_wrong_move_and_a_print_gets_no_further(door, ada):
    visitor = Visitor(fps=5)
    answer = lead(door, visitor, ada, obeys=("down", "left", "right", "up"))
    assert "went down, not up" in answer.liveness and not answer and visitor.time < 4
    face = door.model.finder.subject(ada((0, 0)))
    where = face.picture.colour, box_centre(face.box), face.side
    assert not lead(door, Visitor(fps=2), lambda pose: moved_print(*where, pose, 1 + 1j)).live


def test_a_turn_that_goes_too_far_is_asked_for_again(door, ada):
    visitor = Visitor(reach=60, speed=1000, fps=3)
    assert lead(door, visitor, ada).live
    assert "Not quite so far." in visitor.hints


def test_a_move_against_the_last_keeps_its_best_frame(door, data):
    """Until it has lasted, such a move may be a swing back. By then its best frame may be past."""
    leader = guide.Guide(("down", "up"))
    tilts = {0: 0, 2: 0, 3: -30, 4: 15, 4.2: 30, 4.5: 15, 5: 0}
    faces = {t: door.model.finder.subject(head(data, 1, 1, (t, 0))) for t in set(tilts.values())}
    for time, tilt in tilts.items():
        progress = leader.see(time, faces[tilt], tilt, faces[0] if leader.kept else None)
    assert progress.is_over and not progress.failure
    assert leader.kept[-2:] == [-30, 30]


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        ("pointing04/Person01/person01146+0+0.jpg", "did not move as a head does"),
        ("london/003/neutral.jpg", "changed too much"),
    ],
)
def test_a_curled_print_shows_too_little_or_distorts_the_face(door, data, photo, cause):
    face = door.model.finder.subject(data / photo)
    where = face.picture.colour, box_centre(face.box), face.side
    rest, *moves = (
        moved_print(*where, pose, 2 + 2j) for pose in [(0, 0), (0, -45), (-30, 0), (0, 45)]
    )
    frames = [rest, *(frame for move in moves for frame in (move, rest))]
    answer = door.verify("Ada", frames, challenge=Challenge(["left", "down", "right"]))
    assert cause in answer.liveness and not answer.live


def test_a_failure_names_its_cause(door, ada):
    def cause(frames):
        return door.verify("Ada", frames, challenge=Challenge(STEPS)).liveness

    frames = [ada((0, 0))] + [ada(pose) for move in POSES for pose in (move, (0, 0))]
    assert "passed" in cause(frames)
    assert "mirrors" in cause([np.fliplr(frame.colour) for frame in frames])
    assert "stopped after 2 of 4, and no turn to the right was seen" in cause(frames[:5])
    assert "turn to the left was too small" in cause([*frames[:3], ada((0, -15)), *frames[4:]])
    assert "nod up was too small" in liveness.mismatch(STEPS, STEPS[1:], furthest=0.4)


def test_a_portrait_behind_the_visitor_is_not_their_pose_at_rest(door, data, ada):
    portrait, visitor = still(data, 3, 1, 0.5, (0, 0)), Visitor(fps=5)
    assert lead(door, visitor, lambda pose: portrait if visitor.time < 2 else ada(pose))


class Terminal:
    """A door's program, which sends one frame at a time and keeps those that it is told to."""

    def __init__(self, client, data):
        self.client, self.data, self.sent, self.keep = client, data, [], []
        self.id = self.post("challenge").json()["id"]

    def post(self, call, **request):
        return self.client.post(f"/v1/{call}", headers=TERMINAL, **request)

    def show(self, pose):
        frame = head(self.data, 2, 1, pose).read_bytes()
        files = {"image": frame} | ({"rest": self.sent[self.keep[0]]} if self.keep else {})
        response = self.post("progress", data={"challenge": self.id}, files=files)
        if response.is_success:
            self.sent.append(frame)
            self.id, self.keep = response.json()["id"], response.json()["keep"]
        return response

    def verify(self, frames=None):
        files = [("image", frame) for frame in frames or [self.sent[n] for n in self.keep]]
        return self.post("verify", data={"name": "Ada", "challenge": self.id}, files=files)


@pytest.fixture
def start(door, data, monkeypatch):
    """Starts a challenge at a terminal, and gets as far as its first move."""
    for seconds in "_LOOK_SECONDS", "_STEADY_SECONDS", "_FINISH_SECONDS", "_SWING_SECONDS":
        monkeypatch.setattr(guide, seconds, 0)
    monkeypatch.setattr(liveness, "SERIES", [STEPS])

    def start():
        terminal = Terminal(client_of(door), data)
        assert [terminal.show((0, 0)).json()["step"] for _ in range(2)] == [None, "up"]
        return terminal

    return start


def test_a_door_is_told_each_move_and_then_one_verdict(start, door):
    door.history.keep("1d")
    start().show((-30, 0))
    terminal = start()
    answers = [terminal.show(pose).json() for pose in POSES]
    assert [answer["moves"] for answer in answers] == [1, 2, 3, 4] and answers[-1]["is_over"]
    told = {"prompt", "step", "hint", "moves", "is_over", "failure", "id", "keep"}
    assert answers[0].keys() == told
    assert terminal.verify().json() == {"accepted": True, "live": True}
    assert refusal(terminal.verify()) == (409, "stale_challenge")
    history = [(event.event, event.name, event.live) for event in door.history.events()]
    assert history == [("rejected", None, False), ("accepted", "Ada", True)]


def test_a_frame_that_was_shown_cannot_be_taken_back_or_swapped(start, data):
    terminal = start()
    before = terminal.id
    assert "went down, not up" in terminal.show((-30, 0)).json()["failure"]
    assert terminal.id is None
    terminal.id = before
    assert refusal(terminal.show((30, 0))) == (409, "stale_challenge")

    terminal = start()
    for pose in POSES:
        terminal.show(pose)
    others = [head(data, 2, 2, pose).read_bytes() for pose in [(0, 0), *POSES]]
    assert refusal(terminal.verify(others)) == (422, "bad_request")
    assert refusal(terminal.verify()) == (409, "stale_challenge")


def test_tries_that_are_given_up_count_and_the_wait_comes_first(start, door, monkeypatch):
    monkeypatch.setattr("facespace.service.throttle.FREE_FAILURES", 1)
    for _ in range(2):
        terminal = start()
        terminal.show(POSES[0])
    assert refusal(terminal.post("challenge")) == (429, "slow_down")


def test_people_who_walk_away_hold_nobody_up_and_draw_no_new_series(door, data):
    client = client_of(door)
    drawn = []
    for _ in range(30):
        drawn.append(tuple((terminal := Terminal(client, data)).id.split(".")[:-1]))
    # One more series may have been drawn as the ration grew back.
    assert len(set(drawn[2 * FREE_FAILURES :])) <= 2
    for _ in range(FREE_FAILURES + 1):
        terminal = Terminal(client, data)
        answer = terminal.verify([head(data, 2, 1, (0, 0)).read_bytes()])
        assert answer.json() == {"accepted": False, "live": False}


def test_a_name_that_must_wait_is_told_before_any_move(door, data):
    client, stranger = client_of(door), {"image": head(data, 3, 1, (0, 0)).read_bytes()}
    program = bearer(door, "program")
    for _ in range(FREE_FAILURES):
        client.post("/v1/verify", data={"name": "Ada"}, files=stranger, headers=program)
    for name, status in ("ada", 429), ("Bo", 200):
        response = client.post("/v1/challenge", json={"name": name}, headers=program)
        assert response.status_code == status
