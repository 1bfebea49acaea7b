"""Videos, cameras, visits and challenges, on real faces with the ready model."""

import csv
import io
import itertools
import json
import re
import subprocess
import sys
import time
from collections import Counter

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from heads import head, in_a_room, moved_print, poses, write_video
from serving import ADA, EVE, TERMINAL, bearer, client_of, encoded, quick_model, refusal
from visitors import Visitor, still

import facespace
from facespace import Challenge, Gallery, Video
from facespace.cli import cli
from facespace.errors import CameraError, CrowdError, NoFaceError, RequestError, VideoError
from facespace.images import decode
from facespace.images.geometry import box_centre
from facespace.service import challenges
from facespace.video import cameras, liveness

STEPS = "left", "up", "right", "down"
EMPTY = np.full((480, 640, 3), 120, np.uint8)
KIOSK = "the-token-for-the-kiosk"


@pytest.fixture(scope="module")
def muct(data):
    """A few people's photos, from three cameras."""
    return [[decode(p).colour for p in sorted(data.glob(f"muct/i00{n}*"))] for n in range(4)]


@pytest.fixture(scope="module")
def door(data, muct, yunet, sface, tmp_path_factory):
    model = facespace.load_model("ready", detector=yunet, network=sface)
    with Gallery.create(tmp_path_factory.mktemp("door") / "g", model) as gallery:
        gallery.enroll("Ada", head(data, 4, 2, (0, 0)))
        gallery.enroll("=Bo", muct[0][:3])
        gallery.enroll("Cy", muct[1][:3])
        yield gallery


@pytest.fixture
def run(door, yunet, sface):
    def run(command, *arguments, status=0):
        words = command, door.path, *arguments, "--detector", yunet, "--network", sface
        done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture
def plug_in(monkeypatch):
    """Makes camera 0 show a video file, at so many frames a second."""
    real = cv2.VideoCapture

    def plug_in(*paths, fps):
        """Each time that the camera is opened, it shows the next file. Then it is gone."""
        waiting = list(paths)

        class Camera:
            def __init__(self, source, *how):
                self.file = real(str(waiting.pop(0)) if source == 0 and waiting else "")
                self.isOpened, self.set = self.file.isOpened, self.file.set
                self.release = self.file.release

            def read(self):
                time.sleep(1 / fps)
                return self.file.read()

        monkeypatch.setattr(cv2, "VideoCapture", Camera)

    return plug_in


def moves(data, steps=STEPS, person=4):
    """The least that shows each move: one frame at 30 degrees, and one at rest."""
    return [head(data, person, 1, pose) for pose in poses(steps) if 15 not in np.abs(pose)]


def test_challenges_are_drawn_evenly_from_sixty_series():
    drawn = Counter(Challenge().steps for _ in range(6000))
    assert len(drawn) == 60 and max(drawn.values()) < 6000 / 30
    with pytest.raises(RequestError):
        Challenge(["left", "left"])


def test_a_head_that_makes_the_moves_passes_and_a_still_says_that_it_was_not_checked(door, data):
    frames = [head(data, 4, 1, pose) for pose in poses(STEPS)]
    answer = door.verify("Ada", frames, challenge=Challenge(STEPS))
    assert (answer.accepted, answer.live) == (True, True)
    other = door.verify("Cy", moves(data), challenge=Challenge(STEPS))
    assert (other.accepted, other.live) == (False, True)
    photo = door.verify("Ada", frames[0])
    assert (photo.accepted, photo.live, photo.liveness) == (True, None, "Liveness was not checked.")


@pytest.mark.parametrize(
    ("attack", "cause"),
    [
        ("a still", "no move"),
        ("a real print", "no move|not those|too small"),
        ("a bent print", "not move as a head|not those|too small"),
        ("other moves", "not those"),
        ("more moves", "not those"),
        ("a stranger's moves", "not the same"),
    ],
)
def test_what_is_no_live_head_of_one_person_fails(door, data, attack, cause):
    frames = moves(data)
    if attack == "a still":
        frames = frames[0]
    elif attack == "a real print":
        frames = sorted(data.glob("nuaa/print/0003/*03/*.jpg"))[:40:4]
    elif attack == "a bent print":
        face = door.model.finder.subject(frames[0])
        where = face.picture.colour, box_centre(face.box), face.side
        turns = [pose for pose in poses(STEPS, 45) if np.abs(pose).max() in (0, 45)]
        frames = [moved_print(*where, pose, 1 + 1j) for pose in turns]
    elif attack == "a stranger's moves":
        frames[2] = head(data, 8, 1, (0, -30))
    else:
        frames = moves(data, STEPS[::-1] if attack == "other moves" else (*STEPS, "left"))
    (found,) = door.identify(frames, challenge=Challenge(STEPS))
    assert (found.name, found.live) == (None, False)
    assert re.search(cause, found.liveness)


def test_many_frames_are_one_draw(tmp_path):
    with Gallery.create(tmp_path / "g", quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
        assert gallery.verify("Ada", [ADA[3], EVE[0], 0 * EVE[0], ADA[4]])
        for frames in [EVE[0], ADA[3]], [*EVE, ADA[3], ADA[4]], iter([ADA[3], *EVE]):
            assert not gallery.verify("Ada", frames)
        assert [face.name for face in gallery.identify(ADA[3:])] == ["Ada"]
        with pytest.raises(NoFaceError, match="no frame shows a face"):
            gallery.verify("Ada", 0 * ADA)
        with pytest.raises(RequestError, match="takes crops"):
            gallery.verify("Ada", ADA, challenge=Challenge())


def test_enrolment_takes_a_few_varied_frames_of_the_one_person(door, muct, tmp_path):
    own = [in_a_room(photo) for photo in muct[2][:4] for _ in range(2)]
    rest = [EMPTY, cv2.GaussianBlur(own[0], (0, 0), 5), in_a_room(muct[3][0])]
    with Gallery.create(tmp_path / "g", door.model) as gallery:
        assert gallery.enroll("Di", write_video(tmp_path / "di.avi", rest + own)).added == 4
        assert gallery.verify("Di", muct[2][-1]) and not gallery.verify("Di", muct[3][0])
        with pytest.raises(CrowdError, match="several people"):
            gallery.enroll("Ed", Video(muct[3][:3] + muct[0][:3]))


@pytest.mark.parametrize("call", ["enroll", "verify", "challenge"])
def test_no_frame_is_detected_checked_or_embedded_twice(door, data, call, tmp_path, monkeypatch):
    # Noise makes each frame unique, so that equal pixels can only be the same frame.
    paths = [path for path, _ in itertools.groupby(moves(data))]
    frames = [in_a_room(decode(path).colour, step) for step, path in enumerate(paths)]
    assert len(frames) == 9
    model, seen = door.model, {"detect": [], "check": [], "embed": []}

    def spy(owner, method, stage, inputs):
        real = getattr(type(owner), method)

        def counted(self, given, *more, **options):
            seen[stage] += [item.tobytes() for item in inputs(given)]
            return real(self, given, *more, **options)

        monkeypatch.setattr(type(owner), method, counted)

    spy(model.finder.detector(), "find", "detect", lambda picture: [picture.pixels])
    spy(model.quality, "assess", "check", list)
    spy(model.chain, "embed", "embed", list)
    if call == "enroll":
        with Gallery.create(tmp_path / "g", model) as gallery:
            assert gallery.enroll("Ada", Video(frames)).added
    else:
        assert door.verify("Ada", frames, challenge=Challenge(STEPS) if call != "verify" else None)
    for stage, inputs in seen.items():
        assert 0 < len(inputs) == len(set(inputs)) <= len(frames), stage


@pytest.fixture(scope="module")
def lobby(muct, tmp_path_factory):
    """Bo, a stranger in the very same place, a pause, and then Cy beside Bo."""
    pair = np.hstack([muct[1][-1], muct[0][-2]])
    scenes = [muct[0][-1]] * 5 + [muct[3][0]] * 5 + [None] * 12 + [pair] * 2 + [None] + [pair] * 2
    frames = [EMPTY if s is None else in_a_room(s, step) for step, s in enumerate(scenes)]
    return write_video(tmp_path_factory.mktemp("lobby") / "lobby.avi", frames)


def test_each_visit_is_reported_once_as_json_or_csv(run, lobby):
    visits = [json.loads(line) for line in run("watch", lobby).stdout.splitlines()]
    found = [(visit["name"], visit["start"], visit["end"], visit["frames"]) for visit in visits]
    assert found[:2] == [("=Bo", 0, 0.8, 5), (None, 1, 1.8, 5)]
    assert sorted(found[2:]) == [("=Bo", 4.4, 5.2, 4), ("Cy", 4.4, 5.2, 4)]
    rows = list(csv.DictReader(io.StringIO(run("watch", lobby, "--csv").stdout)))
    assert [row["name"] for row in rows[:2]] == ["'=Bo", ""] and len(rows) == 4


def test_a_visits_picture_shows_its_own_face_alone_and_can_be_enrolled(door, muct, tmp_path):
    pair = np.hstack([muct[2][0][:, :200], muct[3][0][:, 40:]])
    frames = [in_a_room(pair, step) for step in range(3)]
    with Gallery.create(tmp_path / "g", door.model) as gallery:
        visits = sorted(gallery.watch(frames), key=lambda visit: visit.box[0])
        for name, visit, photos in zip(("Di", "Ed"), visits, muct[2:], strict=True):
            gallery.enroll(name, visit.picture)
            assert gallery.verify(name, photos[-1])
        boxes = {face.name: face.box for face in gallery.identify(frames[0])}
        assert visits[1].box == pytest.approx(boxes["Ed"], abs=10)


def test_a_watch_yields_before_its_stream_ends(door, muct):
    endless = itertools.chain([muct[1][-1]] * 2, itertools.repeat(EMPTY[::4, ::4]))
    assert next(door.watch(endless)).name == "Cy"


def test_a_slow_watcher_drops_frames_and_a_lost_camera_is_opened_again(
    muct, plug_in, run, tmp_path, monkeypatch
):
    cy = write_video(tmp_path / "cy.avi", [muct[1][-1]] * 40)
    plug_in(cy, fps=40)
    times = []
    with pytest.raises(CameraError, match="Camera 0 stopped"):
        for seconds, _ in Video(0).frames(rate=100, longest_side=100):
            times.append(seconds)
            time.sleep(0.25)
    assert 2 <= len(times) < 20 and times[1] - times[0] > 0.1
    monkeypatch.setattr(cameras, "_STALL_SECONDS", 1)
    plug_in(cy, write_video(tmp_path / "bo.avi", [muct[0][-1]] * 40), fps=40)
    done = run("watch", "--camera", 0, status=2)
    assert [json.loads(line)["name"] for line in done.stdout.splitlines()] == ["Cy", "=Bo"]
    assert "Camera 0 stopped" in done.stderr
    assert "Camera 1 cannot be opened" in run("verify", "Cy", "--camera", 1, status=2).stderr
    plug_in(cy, fps=40)
    assert "Camera 0 stopped" in run("verify", "Cy", "--camera", 0, status=2).stderr


def test_verify_at_a_camera_leads_the_person_through_a_challenge_unless_told_not_to(
    data, run, monkeypatch
):
    visitor = Visitor(start=-30j)

    def camera(number, name, rate):
        while True:
            yield visitor.time, still(data, 4, 1, 1, visitor.next_pose()).colour[:, :, ::-1]

    def read_aloud(text, err):
        said.append(text)
        if text.startswith(("Look", "Turn", "Tip")):
            visitor.tell(text.removesuffix("."))

    said = []
    monkeypatch.setattr(liveness, "SERIES", [STEPS])
    monkeypatch.setattr("facespace.video.video.camera_frames", camera)
    monkeypatch.setattr("facespace.video.guide.monotonic", lambda: visitor.time)
    monkeypatch.setattr("facespace.cli.camera.say", read_aloud)
    assert "Did you mean 'Ada'?" in run("verify", "Adda", "--camera", 0, status=2).stderr
    assert not said
    assert "challenge was passed" in run("verify", "Ada", "--camera", 0).stdout
    assert said[1:4] == ["Turn your head to your left.", "Seen: 1 of 4.", "Tip your head up."]
    visitor = Visitor(reaction=100, fps=2)
    assert "no move of the head" in run("verify", "Ada", "--camera", 0, status=1).stdout
    assert "was not checked" in run("verify", "Ada", "--camera", 0, "--no-liveness").stdout


def test_a_bad_video_is_named(door, tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    for name, cause in ("text.mp4", "not a video"), ("no.mp4", "No such"):
        with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
            door.verify("Ada", Video(tmp_path / name))
    command = [sys.executable, "-m", "facespace", "verify", door.path, "Ada", tmp_path / "text.mp4"]
    assert subprocess.run(command, capture_output=True, text=True).stderr.count("\n") == 1


def test_a_challenge_is_issued_expires_and_counts_once_among_services(
    door, data, place, monkeypatch
):
    door.backup(place)
    files = {"detector": door.model.named_detector}
    monkeypatch.setattr(liveness, "SERIES", [STEPS])
    kiosk = {"Authorization": f"Bearer {KIOSK}"}
    frames = [("image", ("frame", path.read_bytes())) for path in moves(data)]
    with Gallery.open(place, **files) as one, Gallery.open(place, **files) as other:
        first, second = (client_of(gallery, kiosk_token=KIOSK) for gallery in (one, other))

        def issued():
            return first.post("/v1/challenge", headers=kiosk)

        def answer(identifier, frames=frames):
            fields = {"challenge": identifier}
            return second.post("/v1/identify", data=fields, files=frames, headers=kiosk)

        identifier = issued().json()["id"]
        assert refusal(answer(identifier.replace("up", "down"))) == (409, "stale_challenge")
        assert answer(identifier).json() == {"name": "Ada", "live": True}
        assert refusal(answer(identifier)) == (409, "stale_challenge")
        assert answer(issued().json()["id"], frames[:1]).json() == {"name": None, "live": False}
        monkeypatch.setattr(challenges, "LIFE_SECONDS", 0)
        assert refusal(answer(issued().json()["id"])) == (409, "stale_challenge")


def test_a_door_learns_nothing_of_a_name_from_liveness_and_minds_no_spelling(door, data):
    client = client_of(door)

    def claim(name):
        fields = {
            "name": name,
            "challenge": client.post("/v1/challenge", headers=TERMINAL).json()["id"],
        }
        files = {"image": encoded(decode(head(data, 4, 1, (0, 0))).colour)}
        return client.post("/v1/verify", data=fields, files=files, headers=TERMINAL).json()

    assert claim("Ada") == claim("Nobody") == {"accepted": False, "live": False}
    photo = {"image": head(data, 4, 1, (0, 0)).read_bytes()}
    program = bearer(door, "program")
    for typed in True, False:
        sent = client.post(
            f"/v1/verify?typed={typed}", data={"name": "aDA"}, files=photo, headers=program
        )
        assert sent.json() == {"accepted": typed, "live": None}


def test_frames_that_each_match_another_enrolled_photo_are_accepted(tmp_path):
    with facespace.Gallery.create(tmp_path / "g", quick_model()) as gallery:
        gallery.enroll("Ada", [ADA[0], ADA[1]])
        alone = [gallery.verify("Ada", face).score for face in ADA[:2]]
        assert gallery.verify("Ada", [ADA[0], ADA[1]]).score == pytest.approx(min(alone), abs=1e-5)
