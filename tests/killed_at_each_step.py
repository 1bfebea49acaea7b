"""Kill a process before each few of its statements, and after its commit, and check the gallery.

Run as a script, so that it forks from a process without threads: CHANGE FORMAT GALLERY FOLDER.
It prints how many kills left the gallery as it was, before one left it changed.
"""

import itertools
import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from examiner import Examiner, among, stored_bytes, traces_of
from released import CLIENT, PEOPLE, put_released

from facespace import Gallery
from facespace.errors import EncryptionError
from facespace.store.location import database_at

change, version, place, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
place = place if place.startswith("postgresql:") else Path(place)
old_key, new_key = folder / "old.key" if change == "rekey" else None, folder / "new.key"


def reset():
    new_key.unlink(missing_ok=True)
    put_released(place, min(version, 2))
    if old_key:
        Gallery.encrypt(place, old_key)
    elif version == 3:
        with Gallery.open(place) as gallery:
            gallery.rename("first", "first")


def make_change(steps):
    """Die after so many statements, or else as soon as the change is committed."""
    kind = type(database_at(place))
    transaction, statements = kind.transaction, itertools.count()

    @contextmanager
    def deadly(database, *, write=False):
        with transaction(database, write=write) as connection:
            run = connection.run

            def counted(*statement):
                if write and next(statements) == steps:
                    os.kill(os.getpid(), signal.SIGKILL)
                return run(*statement)

            connection.run = counted
            yield connection
        if write:
            os.kill(os.getpid(), signal.SIGKILL)

    kind.transaction = deadly
    if change == "remove":
        Gallery.open(place).remove("zwëite")
    else:
        Gallery.encrypt(place, new_key, old_key_file=old_key)


def opened():
    """The gallery and its key. Exactly one of the two keys opens it."""
    found = []
    for key in old_key, new_key:
        with suppress(EncryptionError):
            found.append((Gallery.open(place, key_file=key), key))
    assert len(found) == 1
    return found[0]


reset()
with Gallery.open(place, key_file=old_key) as gallery:
    score, traces = gallery.verify("first", CLIENT).score, traces_of(gallery, "zwëite")
    # Its stored form differs between the formats.
    traces += [b"zw\\u00ebite"]
examiner = Examiner(place)
if version == 3:
    examiner.look()

# The gallery is never reset, so each try also meets whatever the earlier kills have left.
for kills, steps in enumerate(itertools.count(0, 1 if version == 3 else 4)):
    if not (child := os.fork()):
        try:
            make_change(steps)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    gallery, key = opened()
    with gallery:
        people = {person.name: person.photos for person in gallery.people()}
        # Removal may replace some of the cohort, which moves scores a little.
        assert gallery.verify("first", CLIENT).score == score or people != PEOPLE
        stored_format = gallery.summary()["format"]
    if people == PEOPLE and key == old_key:
        assert stored_format == version
        continue
    assert stored_format == 3 and people == ({"first": 2} if change == "remove" else PEOPLE)
    assert not among(traces, stored_bytes(place))
    assert not among(
        traces, examiner.readable(bytes.fromhex(old_key.read_text()) if old_key else bytes(32))
    )
    print(kills)
    break
