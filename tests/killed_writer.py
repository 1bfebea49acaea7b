"""Kill a process that enrolls, at random moments, and check the gallery after each kill.

Run as a script, so that it forks from a process without threads: GALLERY KILLS.
"""

import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

from synthetic import make_faces

from facespace import Gallery

path, kills = Path(sys.argv[1]), int(sys.argv[2])
photos, chance = make_faces(1, 3, seed=5)[0], random.Random(0)
acknowledged, interrupted = set(), 0
for turn in range(kills):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        with Gallery.open(path) as gallery:
            for number in itertools.count():
                gallery.enroll(f"{turn}-{number}", photos)
                os.write(writer, f"{turn}-{number}\n".encode())
    os.close(writer)
    with os.fdopen(reader) as names:
        acknowledged.add(names.readline().strip())
        time.sleep(chance.uniform(0, 0.02))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        acknowledged.update(names.read().split())
    interrupted += Path(f"{path}-journal").exists()
    with Gallery.open(path) as gallery:
        people = gallery.people()
        assert acknowledged <= {person.name for person in people}, "an enrolment was lost"
        assert {person.photos for person in people} == {3}, "an enrolment was half done"
        gallery.verify(people[-1].name, photos[0])
print(len(acknowledged), interrupted)
