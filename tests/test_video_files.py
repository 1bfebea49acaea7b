"""Video files as cameras and editors make them, and whom a video is taken to show."""

import itertools
import os
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from serving import bearer, client_of, refusal, send

import facespace
from facespace import Gallery, Video, limits
from facespace.cli import cli
from facespace.errors import CrowdError, NoFaceError, VideoError
from facespace.images import decode

H264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"
UNLIT = "drawbox=c=black:t=fill:enable='eq(mod(n,2),{})'"


@pytest.fixture(scope="module")
def gallery(data, yunet, sface, tmp_path_factory):
    model = facespace.load_model("ready", detector=yunet, network=sface)
    with Gallery.create(tmp_path_factory.mktemp("files") / "g", model) as gallery:
        gallery.enroll("Ada", data / "london/001/neutral.jpg")
        gallery.enroll("Bo", data / "london/002/neutral.jpg")
        yield gallery


@pytest.fixture(scope="module")
def ffmpeg(data, tmp_path_factory):
    """Runs FFmpeg in a folder that has two seconds of Ada and of Bo. Returns the file it made."""
    if not shutil.which("ffmpeg"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no ffmpeg on PATH")
    folder = tmp_path_factory.mktemp("films")

    def ffmpeg(words):
        subprocess.run(["ffmpeg", "-v", "error", "-y", *words.split()], cwd=folder, check=True)
        return folder / words.split()[-1]

    for name, person in ("ada", "001"), ("bo", "002"):
        shutil.copy(data / f"london/{person}/smiling.jpg", folder / "photo.jpg")
        film = f"-loop 1 -r 5 -t 2 -i photo.jpg -vf scale=240:240,noise=alls=6:allf=t {H264}"
        ffmpeg(f"{film} -movflags faststart {name}.mp4")
    return ffmpeg


@pytest.mark.parametrize(
    "recipes",
    [
        ["-i ada.mp4 -c copy a.ts"],
        ["-i ada.mp4 -c copy a.flv"],
        ["-i ada.mp4 -c copy a.h264"],
        ["-i ada.mp4 -q:v 3 a.mjpeg"],
        ["-i ada.mp4 -c copy -f matroska nameless"],
        ["-i ada.mp4 -c copy -f mp4 misnamed.jpg"],
        ["-ss 1.4 -i ada.mp4 -c copy trimmed.mp4"],
        ["-i ada.mp4 -f lavfi -t 20 -i sine -c:v copy -c:a pcm_s16le sound.mkv"],
        ["-i ada.mp4 -c copy -output_ts_offset 500 late.mkv"],
        [f"-i ada.mp4 -vf scale=120:240,setsar=2 {H264} narrow.mp4"],
        [
            f"-i ada.mp4 -vf transpose=1,scale=120:240,setsar=2 {H264} lying.mp4",
            "-i lying.mp4 -c copy -metadata:s:v rotate=90 tagged.mp4",
        ],
        [f"-i ada.mp4 -vf hflip,vflip {H264} hanging.mp4"],
        [f"-i ada.mp4 -vf transpose=2 {H264} sideways.mp4"],
        [f"-i ada.mp4 -t 1 -vf fps=30,{UNLIT.format(0)} {H264} first-unlit.mp4"],
        [f"-i ada.mp4 -t 1 -vf fps=30,{UNLIT.format(1)} {H264} first-lit.mp4"],
    ],
    ids=lambda recipes: recipes[-1].split()[-1],
)
def test_any_file_that_a_player_shows_is_the_same_in_every_call(gallery, ffmpeg, recipes):
    *_, path = map(ffmpeg, recipes)
    assert gallery.verify("Ada", path)
    assert [visit.name for visit in gallery.watch(path)] == ["Ada"]
    video = Video(path)
    sizes = [picture.size for _, picture in video.frames(100, 1000)]
    assert set(sizes) == {(240, 240)} and len(sizes) >= 3 and video.seconds_read < 2
    assert facespace.video.video.is_video(path)


def test_a_photo_is_a_photo_whatever_its_name(gallery, data, tmp_path):
    shutil.copy(data / "london/001/smiling.jpg", tmp_path / "photo.mp4")
    as_photo = gallery.verify("Ada", data / "london/001/smiling.jpg")
    assert gallery.verify("Ada", tmp_path / "photo.mp4") == as_photo


def test_a_clock_that_starts_again_loses_nobody(gallery, ffmpeg, tmp_path):
    parts = [ffmpeg(f"-i {name}.mp4 -c copy {name}.ts").read_bytes() for name in ("ada", "bo")]
    (tmp_path / "both").write_bytes(b"".join(parts))
    visits = [(visit.name, round(visit.start, 1)) for visit in gallery.watch(tmp_path / "both")]
    assert visits == [("Ada", 0), ("Bo", 2)]


def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes(
    gallery, ffmpeg, yunet, sface, tmp_path
):
    whole = ffmpeg("-i ada.mp4 -c:v mjpeg -q:v 3 -movflags faststart whole.mov").read_bytes()
    (cut := tmp_path / "cut").write_bytes(whole[: len(whole) * 55 // 100])
    assert gallery.verify("Ada", cut)
    words = "watch", gallery.path, cut, "--detector", yunet, "--network", sface
    done = CliRunner().invoke(cli, list(map(str, words)))
    assert '"Ada"' in done.stdout and done.exit_code == 0
    assert 0.7 < float(done.stderr.split()[-2]) < 1.3


def test_a_playlist_opens_no_other_file(gallery, ffmpeg, monkeypatch):
    monkeypatch.chdir(ffmpeg("-i ada.mp4 -c copy listed.mp4").parent)
    with pytest.raises(VideoError, match="not a video"):
        gallery.verify("Ada", b"ffconcat version 1.0\nfile listed.mp4\n")


def test_the_owner_may_upload_a_video_and_a_program_may_not(gallery, ffmpeg):
    client, film = client_of(gallery), ffmpeg("-i bo.mp4 -c copy sent.flv").read_bytes()
    assert send(client, "verify", "Bo", film).json()["accepted"]
    assert send(client, "identify", None, film).json()["results"][0]["name"] == "Bo"
    assert send(client, "enroll", "Bo", film).json()["added"]
    program = bearer(gallery, "program")
    assert refusal(send(client, "verify", "Bo", film, headers=program)) == (422, "bad_image")


def hall(data, *people, seed=0):
    """A noisy frame with these of London's people, each given as (person, left edge, size)."""
    frame = np.full((400, 640, 3), 128, np.uint8)
    for person, left, side in people:
        photo = decode(data / f"london/{person}/smiling.jpg").colour
        frame[:side, left : left + side] = cv2.resize(
            photo, (side, side), None, 0, 0, cv2.INTER_AREA
        )
    noise = np.random.default_rng(seed).normal(0, 2, (400, 640, 1))
    return (frame + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("portrait", "visitor", "is_clear"),
    [
        ((460, 170), (0, 400), True),
        ((330, 300), (0, 300), False),
        ((0, 300), (0, 300), False),
        ((240, 400), (0, 170), False),
    ],
    ids=["small", "as large", "hidden by the visitor", "a poster"],
)
def test_a_portrait_never_stands_in_for_the_visitor(
    gallery, data, tmp_path, portrait, visitor, is_clear
):
    bo, (left, side) = ("002", *portrait), visitor
    frames = [hall(data, bo, seed=seed) for seed in range(5)]
    frames += [hall(data, bo, ("001", left + 5 * step, side), seed=step) for step in range(3)]
    with Gallery.create(tmp_path / "g", gallery.model) as other:
        if is_clear:
            assert [face.name for face in gallery.identify(frames)] == ["Ada"]
            other.enroll("Visitor", Video(frames))
            assert other.verify("Visitor", data / "london/001/neutral.jpg")
            assert not other.verify("Visitor", data / "london/002/neutral.jpg")
            return
        with pytest.raises(CrowdError, match="not clear who came"):
            gallery.verify("Bo", frames)
        with pytest.raises(CrowdError):
            other.enroll("Visitor", Video(frames))


def test_a_late_visitor_is_found_and_the_limit_is_named(gallery, data, monkeypatch):
    empty, ada = np.full((48, 64), 128, np.uint8), data / "london/001/smiling.jpg"
    assert gallery.verify("Ada", [empty] * 160 + [ada])
    monkeypatch.setattr(limits, "MAX_VIDEO_FRAMES", 6)
    with pytest.raises(NoFaceError, match="first 6 frames show no face"):
        gallery.verify("Ada", [empty] * 6 + [ada])
    with pytest.raises(CrowdError, match="never moves"):
        gallery.verify("Ada", itertools.repeat(ada))
