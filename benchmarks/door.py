"""`watch` on a video of enrolled people and strangers, and the error rates of its arrivals.

FACESPACE_DATA=... python benchmarks/door.py [watch|arrivals]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import header, network, row, yunet
from face_sets import labelled, photos_of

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


def arrivals(folder):
    """Each visit shows up to six different photos of one person, a second each.

    Every name that is told during a stranger's visit counts, even if the visit breaks into several.
    """
    header("Set", "Enrolled", "Strangers named", "Enrolled people missed", "Named wrongly")
    for name, enrolled, photos_each in ("muct", 40, 2), ("lfw", 60, 1):
        people = [own for own in photos_of(name) if len(own) >= photos_each + 2]
        with facespace.Gallery.create(folder / name, ready()) as gallery:
            gallery.enroll_all(labelled([own[:photos_each] for own in people[:enrolled]]))
            members = [int(person.name) for person in gallery.people()]
            told = {str(n): names_told(gallery, people[n][photos_each:][:6]) for n in members}
            strangers = [names_told(gallery, own[:6]) for own in people[enrolled:]]
        missed = sum(member not in names for member, names in told.items())
        wrong = sum(bool(names - {member}) for member, names in told.items())
        named = sum(map(bool, strangers))
        row(name, len(told), f"{named} of {len(strangers)}", f"{missed} of {len(told)}", wrong)


def names_told(gallery, photos):
    events = []
    list(gallery.watch(facespace.Video(photos, fps=1), on_event=events.append))
    return {event.name for event in events if event.event == "arrived"} - {None}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ["watch", "arrivals"]:
            {"watch": watch, "arrivals": arrivals}[name](Path(scratch))
