"""`facespace watch` on four 1080p RTSP cameras, with people coming and going.

    FACESPACE_DATA=... python benchmarks/cameras.py [--seconds 600] [--cameras 4]

It needs `mediamtx` and `ffmpeg` on the path. They and the webhook's receiver share the cores with
`watch`. An arrival's delay runs from the moment at which the camera sends the first frame that is
fit to be enrolled, to the moment at which the receiver has the signed event with the right name.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import header, network, row, yunet
from face_sets import photos_of

import facespace
from facespace.errors import NoFaceError
from facespace.images import decode

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from network_cameras import RtspServer
from receiver import SECRET, Receiver

WIDTH, HEIGHT, FPS = 1920, 1080, 15
KEY_FRAMES_APART = 2 * FPS
# Somebody is in view for three of every eight seconds. The last of each round is a stranger.
IN_VIEW, PERIOD, VISITORS = 3 * FPS, 8 * FPS, 4
ENROLLED = 50
# The cameras are open, and the network is loaded, after so many seconds.
WARM_UP = 8
# This starts each frame of the coded stream.
DELIMITER = b"\x00\x00\x00\x01\x09"


def scene(photos, number, background):
    """A frame of the film. A visitor walks in from the edge, and comes nearer as they cross it."""
    visitor, step = divmod(number, PERIOD)
    frame = background.copy()
    if step < IN_VIEW:
        scale = 1.3 + 0.5 * step / IN_VIEW
        photo = cv2.resize(photos[visitor][step * 3 // IN_VIEW], None, fx=scale, fy=scale)
        right, (height, width) = 25 * (step + 1), photo.shape[:2]
        frame[250 : 250 + height, max(0, right - width) : right] = photo[:, -right:]
    return frame


def film(photos, model, folder):
    """The coded frames of one round, and the number of each visitor's first usable frame."""
    rng = np.random.default_rng(0)
    walls = cv2.resize(rng.integers(70, 170, (18, 32, 3), np.uint8), (WIDTH, HEIGHT))
    # The sensor's noise differs from frame to frame.
    backgrounds = [walls + rng.integers(0, 7, (HEIGHT, WIDTH, 1), np.uint8) for _ in range(3)]
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -"
    coding = f"-preset superfast -pix_fmt yuv420p -b:v 4M -bf 0 -g {KEY_FRAMES_APART} -aud 1"
    command = f"ffmpeg -v error {source} {coding} -sc_threshold 0 round.h264".split()
    usable = {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder) as coder:
        for number in range(VISITORS * PERIOD):
            frame = scene(photos, number, backgrounds[number % 3])
            coder.stdin.write(frame.data)
            if number // PERIOD not in usable and is_usable(frame, model):
                usable[number // PERIOD] = number
    _, *coded = (folder / "round.h264").read_bytes().split(DELIMITER)
    # The next frame's delimiter goes with each, so that FFmpeg knows at once that it is whole.
    return [frame + DELIMITER for frame in coded], {usable[visitor]: visitor for visitor in usable}


def is_usable(frame, model):
    try:
        return model.qualities(model.finder.everyone(frame))[0].fault is None
    except NoFaceError:
        return False


def send(coded, usable, publishers, seconds, process):
    """Play the cameras. Gives each visit's camera, visitor and time, and each second's figures."""
    # Each camera is at another place in the round, and some have their visitors at the same time.
    starts = [
        PERIOD * camera + KEY_FRAMES_APART * (camera // 2) for camera in range(len(publishers))
    ]
    visits, samples, begun = [], [], time.monotonic()
    for publisher in publishers:
        publisher.stdin.write(DELIMITER)
    for tick in range((WARM_UP + seconds) * FPS):
        time.sleep(max(0, begun + tick / FPS - time.monotonic()))
        for camera, publisher in enumerate(publishers):
            number = (starts[camera] + tick) % len(coded)
            if number in usable and WARM_UP * FPS <= tick < (WARM_UP + seconds) * FPS - IN_VIEW:
                visits.append((str(camera), usable[number], time.time()))
            publisher.stdin.write(coded[number])
            publisher.stdin.flush()
        if tick >= WARM_UP * FPS and tick % FPS == 0:
            samples.append((process.memory_info().rss / 1e6, sum(process.cpu_times()[:2])))
    return visits, np.array(samples)


def report(visits, posts, samples, cameras, seconds):
    arrivals = [post for post in posts if post.event["event"] == "arrived" and post.is_signed]
    delays, wrong, unknown = [], 0, 0
    for camera, visitor, sent in visits:
        own = [p for p in arrivals if p.event["source"] == camera and -1 < p.received - sent < 6]
        right = [post for post in own if post.event["name"] == str(visitor)]
        delays += [post.received - sent for post in right[:1]]
        wrong += sum(post.event["name"] not in (None, str(visitor)) for post in own)
        unknown += visitor < VISITORS - 1 and any(post.event["name"] is None for post in own)
    enrolled = sum(visitor < VISITORS - 1 for _, visitor, _ in visits)
    fifths = [f"{np.median(part):.0f}" for part in np.array_split(samples[:, 0], 5)]
    header(
        *("Cameras", "Seconds", "Enrolled visitors named", "Also told as unknown", "Wrong names"),
        *("Delay: median, longest", "Cores used", "MB in each fifth of the run"),
    )
    row(
        *(cameras, seconds, f"{len(delays)} of {enrolled}", unknown, wrong),
        f"{np.median(delays):.2f} s, {max(delays):.2f} s" if delays else "none",
        f"{np.diff(samples[:, 1]).mean():.2f}",
        ", ".join(fifths),
    )


def main(folder, cameras, seconds):
    model = facespace.load_model("ready", detector=yunet(), network=network())
    people = photos_of("muct")
    numbers = [*range(VISITORS - 1), ENROLLED]
    photos = [[decode(path).colour for path in people[number][-3:]] for number in numbers]
    with facespace.Gallery.create(folder / "gallery", model) as gallery:
        own = [(str(number), path) for number in range(ENROLLED) for path in people[number][:3]]
        names, paths = zip(*own, strict=True)
        gallery.enroll_all(facespace.Faces.from_images(paths, names))
        gallery.history.keep("1d")
    coded, usable = film(photos, model, folder)

    with RtspServer(folder) as server, Receiver() as receiver:
        raw = f"-f h264 -framerate {FPS} -probesize 32 -fpsprobesize 0 -i -".split()
        publishers = [server.publish(n, *raw, stdin=subprocess.PIPE) for n in range(cameras)]
        command = [sys.executable, "-m", "facespace", "watch", folder / "gallery"]
        command += [f"{camera}={server.url(camera)}" for camera in range(cameras)]
        command += ["--webhook", receiver.url, "--detector", yunet(), "--network", network()]
        environment = os.environ | {"FACESPACE_WEBHOOK_SECRET": SECRET}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as watch:
            try:
                visits, samples = send(
                    coded, usable, publishers, seconds, psutil.Process(watch.pid)
                )
            finally:
                watch.terminate()
    report(visits, list(receiver.posts.queue), samples, cameras, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=int, default=600, help="How long to measure.")
    parser.add_argument("--cameras", type=int, default=4)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
