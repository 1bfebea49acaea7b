"""`watch` at network cameras that die, stall and come back."""

import base64
import itertools
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from network_cameras import PASSWORD, USER, MjpegCamera, RtspServer, mediamtx
from postgres import free_port
from serving import ADA, BOB, client_of, encoded, refusal, run, send

from facespace import FacespaceError, Video
from facespace.gallery.history import History
from facespace.images import FaceFinder, decode
from facespace.images.second_look import Mounting
from facespace.video import cameras
from facespace.video.motion import MotionFilter

# Time passes faster in the watching process.
HURRIED = """
from facespace.cli import main
from facespace.gallery import watching
from facespace.video import cameras, tracks
cameras._STALL_SECONDS, cameras._FIRST_PAUSE_SECONDS, cameras._LONGEST_PAUSE_SECONDS = 1.5, 0.1, 0.1
tracks.GAP_SECONDS, watching._ALLOWANCE_SECONDS, watching._TICK_SECONDS = 1.2, 0.1, 0.1
main()
"""


def jpeg(face):
    return encoded(np.kron(face, np.ones((2, 2), np.uint8)), "JPEG", quality=95)


@pytest.mark.skipif(not (mediamtx() and shutil.which("ffmpeg")), reason="needs MediaMTX and FFmpeg")
def test_cameras_are_followed_together_and_opened_again_for_ever(with_ada, tmp_path):
    with_ada.enroll("Bob", BOB[:3])
    with_ada.history.keep("1d")
    (tmp_path / "ada.jpg").write_bytes(jpeg(ADA[3]))
    film = "ffmpeg -v error -loop 1 -r 10 -t 1 -i ada.jpg -pix_fmt yuv420p -g 2 -bf 0 ada.mp4"
    subprocess.run(film.split(), cwd=tmp_path, check=True)
    looped = "-re", "-stream_loop", "-1", "-i", tmp_path / "ada.mp4"
    with RtspServer(tmp_path) as rtsp, MjpegCamera(jpeg(BOB[3])) as mjpeg:
        rtsp.publish("door", *looped)
        absent = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{free_port()}/absent"
        sources = absent, f"Front door={rtsp.url('door')}", mjpeg.url
        command = [sys.executable, "-c", HURRIED, "watch", with_ada.path, *sources, "--events"]
        events = []
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as watch:
            (watchdog := threading.Timer(90, watch.kill)).start()

            def both(kind):
                """Wait until this is the last news of both. A busy machine may break a visit."""
                last = {}
                while last != {"Ada": kind, "Bob": kind}:
                    events.append(json.loads(watch.stdout.readline()))
                    last[events[-1]["name"]] = events[-1]["event"]

            try:
                both("arrived")
                rtsp.kill(), mjpeg.kill()
                both("left")
                rtsp.start(), rtsp.publish("door", *looped), mjpeg.start()
                both("arrived")
                rtsp.signal(signal.SIGSTOP), mjpeg.is_flowing.clear()
                asked = len(mjpeg.requests)
                both("left")
                while len(mjpeg.requests) == asked and watch.poll() is None:
                    time.sleep(0.05)
                rtsp.signal(signal.SIGCONT), mjpeg.is_flowing.set()
                both("arrived")
                watch.terminate()
                both("left")
                complaints = watch.communicate()[1]
            finally:
                watchdog.cancel(), watch.kill()
    assert watch.returncode == 130 and "/absent cannot be opened" in complaints
    assert complaints.count("/absent") == 1 and "Traceback" not in complaints
    assert {event["source"] for event in events if event["name"] == "Ada"} == {"Front door"}
    assert datetime.now(UTC) - datetime.fromisoformat(events[0]["time"]) < timedelta(minutes=3)
    assert len(with_ada.history.events()) >= len(events)
    assert "sesame" not in f"{events} {complaints} {with_ada.history.events()}"
    assert f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}" in mjpeg.requests


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_comes_twice_loses_no_event(with_ada, monkeypatch, request, number):
    """`timeout` signals the command, and then its whole group."""
    record, before = History.record, signal.signal(number, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(number, before))

    def signalled(history, event):
        signal.raise_signal(number)
        record(history, event)

    monkeypatch.setattr(History, "record", signalled)
    with_ada.history.keep("1d")
    with MjpegCamera(jpeg(ADA[3])) as camera:
        run("watch", with_ada.path, camera.url, status=130)
    assert [event.event for event in with_ada.history.events()] == ["arrived", "left"]


def test_a_stopped_watch_reports_whoever_is_in_view(with_ada):
    stop, frames = threading.Event(), itertools.repeat(ADA[3])
    visits = with_ada.watch(frames, on_event=lambda _: stop.set(), stop=stop)
    assert [visit.name for visit in visits] == ["Ada"]


def test_frames_that_have_waited_in_a_buffer_are_dropped(monkeypatch):
    # Each frame's timestamp and its time of arrival: a stall, a burst, a slow clock, a long gap.
    timed = [(0, 0), (1, 1), (2, 5), (3, 5), (5, 5), *((s, 1.005 * s) for s in range(6, 900))]
    frames, now = iter([*timed, (950, 955), (951, 956)]), SimpleNamespace(stamp=0, clock=0)

    def read():
        now.stamp, now.clock = next(frames)
        return True, now.stamp

    monkeypatch.setattr(cameras, "time", SimpleNamespace(monotonic=lambda: now.clock))
    capture = SimpleNamespace(read=read, get=lambda _: 1000 * now.stamp)
    kept = [stamp for _, stamp in cameras._fresh(capture, True, threading.Event())]
    assert kept == [0, 1, *range(5, 900)]


@pytest.mark.parametrize("quarters", [0, 1])
def test_a_small_face_is_found_where_the_scene_has_changed(data, yunet, quarters):
    def frame(photo=None):
        pixels = np.random.default_rng(next(seeds)).integers(118, 124, (720, 1280), np.uint8)
        if photo is not None:
            pixels[500:580, 1100:1160] = photo
        return decode(np.rot90(pixels, quarters))

    seeds, motion = itertools.count(), MotionFilter()
    finder = FaceFinder("detect", detector=yunet).at_camera(Mounting())
    far = decode(data / "muct-photos/i000qa-fn.jpg").pixels.reshape(80, 8, 60, 8).mean(axis=(1, 3))
    assert motion.to_search(0, frame()) and not motion.to_search(0.2, frame())
    changed = motion.to_search(0.4, frame(far))
    assert changed.changes.mean() < 0.05
    ((x, y, *_),) = [face.box for face in finder.everyone(changed)]
    assert 1100 < x < 1160 and 500 < y < 580
    motion.has_seen_face = True
    assert not motion.to_search(0.6, frame(far))
    assert motion.to_search(0.8, frame(far)).changes is None


def test_only_a_video_or_a_watch_opens_an_address(with_ada):
    with MjpegCamera(jpeg(ADA[3])) as camera:
        client, url = client_of(with_ada), camera.url
        playlists = (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
            f"ffconcat version 1.0\nfile '{url}'\n",
        )
        for text, call in itertools.product([url, *playlists], ["verify", "enroll", "identify"]):
            response = send(client, call, None if call == "identify" else "Ada", text.encode())
            assert refusal(response) == (422, "bad_image")
        with pytest.raises(FacespaceError) as refused:
            with_ada.verify("Ada", url)
        assert not camera.requests and "sesame" not in str(refused.value)
        assert with_ada.verify("Ada", Video(url, seconds=0.3))
        (visit,) = with_ada.watch(Video(url, name="Porch", seconds=0.3))
    assert (visit.name, visit.source) == ("Ada", "Porch") and abs(visit.end - time.time()) < 60


@pytest.mark.parametrize(
    "address",
    [
        "rtps://me:sesame@127.0.0.1/",
        "rtsp:/me:sesame@127.0.0.1/",
        "rtsp://me:sesame/1@127.0.0.1/",
        "rtsp://me:12#sesame@127.0.0.1/",
        "Door=ftp://me:sesame@127.0.0.1/",
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(with_ada, address):
    output = run("watch", with_ada.path, address, status=2).output
    assert "rtsp://" in output and "sesame" not in output


@pytest.mark.parametrize(
    "rest",
    [
        "me:open sesame@127.0.0.1/a",
        "127.0.0.1/a?usr=me&pwd=sesame",
        "127.0.0.1/a?loginuse=me&loginpas=sesame",
        "127.0.0.1/a?token=sesame",
        "127.0.0.1/user=me_password=sesame_channel=1.sdp",
    ],
)
def test_a_cameras_name_holds_no_password(rest):
    assert "sesame" not in Video(f"RTSP://{rest}").name
