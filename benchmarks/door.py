"""`watch` on a video of enrolled people and strangers.

FACESPACE_DATA=... python benchmarks/door.py
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import header, network, row, yunet
from face_sets import photos_of

import facespace
from facespace.images import decode

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import heads


def ready():
    return facespace.load_model("ready", detector=yunet(), network=network())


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
    with tempfile.TemporaryDirectory() as scratch:
        watch(Path(scratch))
