"""The liveness challenge, for simulated visitors and for prints, through `Gallery.verify`.

FACESPACE_DATA=... python benchmarks/challenge.py [visitors|attacks]... [--tuning] [--count N]
    [--prompts guided|clock]

With --tuning it runs on the people who set the limits: Pointing's first three, and NUAA's first
two. Without, it runs on the others. A release that cannot guide needs --prompts clock.
"""

import argparse
import itertools
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import astuple, replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from common import data, header, network, row, yunet

import facespace
from facespace.embedders.onnx_network import Network
from facespace.images import decode
from facespace.images.detect import Detector
from facespace.images.geometry import box_centre
from facespace.video.parallax import Parallax

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import heads
from visitors import Visitor, still

SERIES = [
    steps
    for steps in itertools.product(heads.MOVES, repeat=4)
    if {"left", "right"} < set(steps) and all(a != b for a, b in itertools.pairwise(steps))
]
BENDS = {"flat": [0j], "bent": [1 + 0j, 1j, 1 + 1j, -1 - 1j], "curled both ways": [2 + 2j]}
# The same few frames recur in every attempt, so each is searched, measured and embedded once.
KNOWN = {}


def remember(model):
    """Make the detector, the optical flow and the network look their results up in `KNOWN`."""
    find, between, embed = Detector.find, Parallax.between, type(model.chain).embed
    run = Network.run

    def known(key, compute):
        if key not in KNOWN:
            KNOWN[key] = compute()
        return KNOWN[key]

    def embed_once(chain, crops):
        return np.stack([known(c.tobytes(), lambda c=c: embed(chain, c[None])[0]) for c in crops])

    Detector.find = lambda detector, picture, background=True: known(
        (picture.digest, background), lambda: find(detector, picture, background=background)
    )
    Parallax.between = lambda rest, moved: Parallax(
        *known((rest.picture.digest, moved.picture.digest), lambda: astuple(between(rest, moved)))
    )
    Network.run = lambda net, face: known(hash(face.tobytes()), lambda: run(net, face))
    type(model.chain).embed = embed_once


def attempt(gallery, mode, name, visitor, steps, picture_at, obeys=None):
    """The answer, or None if no face was found."""
    try:
        if mode == "guided":
            with visitor.guided(steps, picture_at, obeys=obeys) as (camera, challenge):
                return gallery.verify(name, camera, challenge=challenge)
        frames = visitor.filmed(facespace.Challenge(obeys or steps).prompts, picture_at)
        video = facespace.Video(frames, fps=visitor.fps)
        return gallery.verify(name, video, challenge=facespace.Challenge(steps))
    except facespace.errors.NoFaceError:
        return None


def cause(answer):
    if answer is None:
        return "no face"
    words = answer.liveness.removeprefix("The challenge failed: ").split(".")[0].split(":")[0]
    return "not recognised" if answer.live else words


def visitors(galleries, people, modes, count):
    header("Prompts", "Visitors", "Got in", "Median seconds", "Failed because", "Who failed")
    for mode in modes:
        failures, sessions, seconds = Counter(), Counter(), []
        for seed in range(count):
            person, series = people[seed % len(people)], 1 + seed // len(people) % 2
            visitor, steps = Visitor.drawn(seed), random.Random(-seed).choice(SERIES)
            picture_at = partial(still, data(), person, series, visitor.scale)
            answer = attempt(galleries[series], mode, str(person), visitor, steps, picture_at)
            seconds.append(visitor.time)
            if not answer:
                failures[cause(answer)] += 1
                sessions[f"person {person} in session {series}"] += 1
        got_in = f"{1 - failures.total() / count:.1%}"
        row(mode, count, got_in, f"{median(seconds):.1f}", listed(failures), listed(sessions))


def listed(counts):
    return "; ".join(f"{words} ({count})" for words, count in counts.most_common())


def impostures(gallery, people, printed, count):
    """Each attempt that should fail: its kind, steps and pictures, and any other steps made."""
    chance = random.Random(0)
    for person, series in itertools.islice(
        itertools.cycle(itertools.product(people, (1, 2))), count
    ):
        own = partial(still, data(), person, series, 1)
        asked, made = chance.sample(SERIES, 2)
        yield "The wrong moves", asked, own, made
        other = partial(still, data(), chance.choice([p for p in people if p != person]), series, 1)
        yield "Another person makes the moves", asked, partial(one_or_other, own, other), None

    photos = [heads.head(data(), person, 1, (0, 0)) for person in people]
    photos += [min(data().glob(f"nuaa/live/{person:04d}/*/*.jpg")) for person in printed]
    for photo, (title, bends) in itertools.product(photos, BENDS.items()):
        face = gallery.model.finder.subject(photo)
        for bend in bends:
            picture_at = cache(partial(print_at, face, bend))
            for steps in chance.sample(SERIES, 8 // len(bends) + 2):
                yield f"A photo turned in software, {title}", steps, picture_at, None


def one_or_other(at_rest, moving, pose):
    return (moving if any(pose) else at_rest)(pose)


def print_at(face, bend, pose):
    middle = box_centre(face.box)
    return decode(heads.moved_print(face.picture.colour, middle, face.side, pose, bend))


def attacks(gallery, people, printed, modes, count):
    """These count as passed if they are called live, whoever they are taken for."""
    name = str(people[0])
    tried, passed = Counter(), Counter()
    for seed, (kind, steps, picture_at, made) in enumerate(
        impostures(gallery, people, printed, count)
    ):
        tried[kind] += 1
        for mode in modes:
            # An attacker takes care: they start level, and go far enough.
            visitor = replace(Visitor.drawn(seed), start=0j, reach=(30, 45)[seed % 2], fps=5)
            answer = attempt(gallery, mode, name, visitor, steps, picture_at, made)
            passed[kind, mode] += answer is not None and answer.live

    kind = "NUAA's real prints, each against every series"
    for folder in (f for p in printed for f in sorted(data().glob(f"nuaa/print/{p:04d}/*"))):
        frames = [decode(path) for path in sorted(folder.glob("*.jpg"))]
        tried[kind] += len(SERIES)
        for mode in modes:
            for steps in SERIES:
                answer = replay(gallery, mode, name, steps, frames)
                passed[kind, mode] += answer is not None and answer.live
                if "no move" in cause(answer):
                    break  # what is seen does not depend on the series
    header("Attempt", "Tried", *(f"Passed, {mode}" for mode in modes))
    for kind in tried:
        row(kind, tried[kind], *(passed[kind, mode] for mode in modes))


def replay(gallery, mode, name, steps, frames):
    """For a guide, the first frame is held until it starts, and the others then play in a loop."""
    if mode == "clock":
        return gallery.verify(name, frames, challenge=facespace.Challenge(steps))
    shown = itertools.chain(frames[:1] * 8, itertools.cycle(frames))
    return attempt(gallery, mode, name, Visitor(fps=10), steps, lambda pose: next(shown))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["visitors", "attacks"])
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--prompts", choices=["guided", "clock"])
    parser.add_argument("--count", type=int, default=400)
    asked = parser.parse_args()
    people, printed = ((1, 2, 3), (1, 2)) if asked.tuning else ((4, 5, 6, 7, 8), (3, 4, 5))
    modes = [asked.prompts] if asked.prompts else ["guided", "clock"]
    model = facespace.load_model("ready", detector=yunet(), network=network())
    remember(model)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        # Whoever comes in one of Pointing's two sessions was enrolled in the other.
        galleries = {}
        for series in 1, 2:
            gallery = facespace.Gallery.create(Path(folder, str(series)), model)
            galleries[series] = stack.enter_context(gallery)
            for person in people:
                photos = [heads.head(data(), person, 3 - series, (0, pan)) for pan in (0, -15, 15)]
                gallery.enroll(str(person), photos, force=True)
        if "visitors" in asked.parts:
            visitors(galleries, people, modes, asked.count)
        if "attacks" in asked.parts:
            attacks(galleries[1], people, printed, modes, asked.count // 4)


if __name__ == "__main__":
    main()
