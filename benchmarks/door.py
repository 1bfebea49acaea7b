"""The liveness challenge's rates, and `watch` on a video of enrolled people and strangers.

FACESPACE_DATA=... python benchmarks/door.py [liveness|tuning|watch]...

`tuning` is `liveness` on the people who set the limits: Pointing's first three, and NUAA's first
two. `liveness` is on the others.
"""

import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from common import data, header, network, row, yunet
from face_sets import faces_in, photos_of

import facespace
from facespace.images import decode
from facespace.images.geometry import box_centre
from facespace.video import liveness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import heads

BENDS = {"flat": [0j], "bent": [1 + 0j, 1j, 1 + 1j, -1 - 1j], "curled both ways": [2 + 2j]}


def ready():
    return facespace.load_model("ready", detector=yunet(), network=network())


@cache
def head(person, series, pose):
    return faces_in([heads.head(data(), person, series, pose)])[0]


@cache
def still_face(path):
    return faces_in([path])[0]


@cache
def print_of(path, bend, pose):
    face = still_face(path)
    moved = heads.moved_print(face.picture.colour, box_centre(face.box), face.side, pose, bend)
    return faces_in([moved])[0]


def cases(people, printed):
    """Each kind of attempt, as lists of a challenge with its faces."""
    chance = random.Random(0)

    def drawn():
        return facespace.Challenge(chance.choice(liveness._SERIES))

    def following(face_at, count, furthest=30):
        for challenge in (drawn() for _ in range(count)):
            yield challenge, [face_at(pose) for pose in heads.poses(challenge.steps, furthest)]

    sessions = list(itertools.product(people, (1, 2)))
    for furthest in 30, 15:
        yield (
            f"A head that moves {furthest} degrees",
            [
                case
                for who in sessions
                for case in following(lambda p, w=who: head(*w, p), 10, furthest)
            ],
        )
    wrong, changed = [], []
    for who in sessions:
        for made, faces in following(lambda pose, who=who: head(*who, pose), 10):
            asked = next(c for c in iter(drawn, None) if c.steps != made.steps)
            wrong.append((asked, faces))
            other, cut = chance.choice([p for p in people if p != who[0]]), chance.randrange(2, 21)
            rest = [head(other, who[1], pose) for pose in heads.poses(made.steps)[cut:]]
            changed.append((made, faces[:cut] + rest))
    yield "The wrong moves", wrong
    yield "Another person from some frame on", changed

    stills = [heads.head(data(), person, 1, (0, 0)) for person in people]
    stills += [own[0] for own in photos_of("muct", tuning=people[0] == 1)[:5]]
    for title, bends in BENDS.items():
        attempts = []
        for still, bend, furthest in itertools.product(stills, bends, (30, 45)):
            attempts += following(lambda p, s=still, b=bend: print_of(s, b, p), 2, furthest)
        yield f"A print that makes the right moves, {title}", attempts
    folders = [
        f for person in printed for f in sorted((data() / f"nuaa/print/{person:04d}").iterdir())
    ]
    sequences = [faces_in(sorted(folder.glob("*.jpg"))) for folder in folders]
    yield "NUAA's prints, each against every series", [(None, faces) for faces in sequences]


def rates(folder, people, printed):
    model = ready()
    with facespace.Gallery.create(folder / "door", model, replace=True) as gallery:
        gallery.enroll("one", heads.head(data(), people[0], 1, (0, 0)))
        rule = gallery._cache.rule()
    # The same few faces recur in every attempt, so each is measured and embedded once.
    liveness._move_in = cache(liveness._move_in)
    liveness.Parallax.between = cache(liveness.Parallax.between)
    probe_of = cache(lambda face: facespace.Model.probes(model, [face])[0])
    object.__setattr__(model, "probes", lambda faces: [probe_of(face) for face in faces])

    header("Attempt", "Tried", "Passed", "Failed because")
    for title, attempts in cases(people, printed):
        failures = Counter()
        for asked, faces in attempts:
            for challenge in [asked] if asked else map(facespace.Challenge, liveness._SERIES):
                found = [face for face in faces if face]
                failures[liveness.attempt_of(found, challenge, model, rule).failure] += 1
        tried, passed = failures.total(), failures.pop(None, 0)
        causes = "; ".join(f"{cause.split('.')[0]} ({n})" for cause, n in failures.most_common())
        row(title, tried, f"{100 * passed / tried:.1f}%", causes)


def watch(folder):
    """Each of 50 people of MUCT is in view for a second. Every other one follows with no pause."""
    people = photos_of("muct")[:50]
    order = np.random.default_rng(0).permutation(50)

    def frames():
        for turn, person in enumerate(order):
            photos = [decode(path).colour for path in people[person][-3:]]
            yield from (heads.in_a_room(photos[step // 5], step) for step in range(15))
            yield from [np.full((480, 640, 3), 120, np.uint8)] * (5 * (turn % 2))

    video, count = heads.write_video(folder / "lobby.avi", frames(), fps=15), 50 * 15 + 25 * 5
    with facespace.Gallery.create(folder / "lobby", ready()) as gallery:
        for person in range(25):
            gallery.enroll(str(person), people[person][:3])
        start, visits, megabytes = time.perf_counter(), [], []
        for visit in gallery.watch(video):
            visits.append(visit)
            megabytes.append(psutil.Process().memory_info().rss / 1e6)
        seconds = time.perf_counter() - start
    starts = np.cumsum([0, *(15 + 5 * (turn % 2) for turn in range(49))]) / 15
    truth = [str(order[starts.searchsorted((v.start + v.end) / 2) - 1]) for v in visits]
    named = {visit.name for visit, who in zip(visits, truth, strict=True) if visit.name == who}
    wrong = sum(visit.name not in (None, who) for visit, who in zip(visits, truth, strict=True))
    header(
        "Visits", "Named, of 25", "Named wrongly", "Frames a second", "MB at 10 visits, and last"
    )
    row(
        len(visits),
        len(named),
        wrong,
        f"{count / seconds:.0f}",
        f"{megabytes[9]:.0f}, {megabytes[-1]:.0f}",
    )


if __name__ == "__main__":
    parts = {
        "liveness": lambda folder: rates(folder, (4, 5, 6, 7, 8), (3, 4, 5)),
        "tuning": lambda folder: rates(folder, (1, 2, 3), (1, 2)),
        "watch": watch,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["liveness", "watch"]:
            parts[part](Path(scratch))
