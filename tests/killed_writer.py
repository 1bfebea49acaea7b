"""Kill a process that changes a gallery, at random moments, and check the gallery after each kill.

Run as a script, so that it forks from a process without threads: CHANGE GALLERY KILLS.
It prints how many changes were acknowledged, and how many kills fell inside a transaction.
"""

import itertools
import os
import random
import shutil
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from examiner import Examiner, sql
from synthetic import make_faces

from facespace import Faces, Gallery
from facespace.errors import EncryptionError
from facespace.store.timers import Timers

change, path, kills = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
photos = make_faces(1, 3, seed=5)[0]
first = path.with_name("first")


def people_in(gallery):
    return {person.name: person.photos for person in gallery.people()}


def key_file(number):
    return path.with_name(f"{number}.key") if number else None


def opened():
    """The gallery, by whichever key it has now. The newest key may not have been taken up yet."""
    newest = len(list(path.parent.glob("[0-9]*.key")))
    try:
        return Gallery.open(path, key_file=key_file(newest))
    except EncryptionError:
        return Gallery.open(path, key_file=key_file(newest - 1))


with Gallery.open(path) as start:
    if change == "encrypt":
        start.enroll("own", photos, force=True)
    at_first, model = people_in(start), start.model
    scores = {name: start.verify(name, photos[0]).score for name in at_first}
    if change in ("restore", "migrate"):
        # The other model's embeddings are the negatives, so a mixture of the two would show.
        projection = replace(model.chain.projection, transform=-model.chain.projection.transform)
        models = replace(model, chain=replace(model.chain, projection=projection)), model
        start.enroll("own", photos, force=True)
        start.backup(path.with_name("0"))
        start.enroll("later", photos, force=True)
        start.migrate(models[0], Faces.from_images(photos, ["own"] * 3))
        start.backup(path.with_name("1"))
shutil.copyfile(path, first)


def write(turn):
    """Make changes for ever, and yield a word for each once it is acknowledged."""
    with Gallery.open(path) as gallery:
        if change in ("upgrade", "encrypt"):
            yield f"opened-{turn}"
        for number in itertools.count():
            name = f"Secret-{turn}-{number}"
            if change == "restore":
                Gallery.restore(path.with_name(str(number % 2)), path)
            elif change == "migrate":
                gallery.migrate(models[number % 2], Faces.from_images(photos, ["own"] * 3))
            elif change == "encrypt":
                Gallery.encrypt(path, key_file(number + 1), old_key_file=key_file(number))
            elif change == "upgrade":
                gallery.rename("first", "first")
            else:
                gallery.enroll(name, photos, force=True)
                if change == "remove":
                    gallery.remove(name)
            yield name


def check(gallery, acknowledged):
    people = people_in(gallery)
    if gallery.summary()["format"] > 1:
        assert sql(path, "SELECT count(*) FROM facespace_photos") == [(sum(people.values()),)]
    if change in ("upgrade", "encrypt"):
        assert people == at_first, "somebody was lost"
        assert {name: gallery.verify(name, photos[0]).score for name in people} == scores
        return
    assert set(people.values()) <= {3}, "a change was half done"
    if change == "enroll":
        assert acknowledged <= people.keys(), "an enrolment was lost"
    elif change == "remove":
        assert not acknowledged & people.keys(), "a removed person is back"
        readable = examiner.readable()
        assert readable.count(b'"name": "Secret') == len(people), "a removal left a trace"
    else:
        assert people.keys() - {"later"} == {"own"} and (change == "restore" or len(people) == 2)
    for name in list(people)[-2:]:
        assert gallery.verify(name, photos[0]).score > -0.01, "the templates are not the model's"
        if change == "remove":
            gallery.remove(name)


examiner = Examiner(path)
chance, acknowledged, interrupted = random.Random(0), set(), 0
for turn in range(kills):
    if change in ("upgrade", "encrypt"):
        shutil.copyfile(first, path)
        for key in path.parent.glob("[0-9]*.key"):
            key.unlink()
    reader, writer = os.pipe()
    if not (child := os.fork()):
        for word in write(turn):
            os.write(writer, f"{word}\n".encode())
    os.close(writer)
    with os.fdopen(reader) as words:
        word = words.readline().strip()
        assert word, "the writer failed"
        time.sleep(chance.uniform(0, 0.03))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        acknowledged.update([word, *words.read().split()])
    interrupted += Path(f"{path}-journal").exists()
    with opened() as gallery:
        check(gallery, acknowledged)
    # SQLite leaves a journal that holds no change yet to the next writer.
    with opened() as gallery, Timers.open(gallery.database, write=True):
        pass
print(len(acknowledged), interrupted)
