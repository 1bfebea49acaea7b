"""Enrolling a data set or a members' list, while skipping whatever cannot be used."""

from dataclasses import replace

import numpy as np

from facespace.datasets.members import Members
from facespace.errors import DataError, FacespaceError
from facespace.gallery import enrolment
from facespace.gallery.advice import promise_of
from facespace.gallery.answers import Enrolment
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.expiry import set_ends
from facespace.gallery.new_photos import NewPhotos
from facespace.names import natural_key


def enroll_all(cache: Cache, used: LoadedModel, members: Members, *, force: bool) -> Enrolment:
    """Store the usable photos and the stated ends, in one transaction."""
    if not members:
        return _ends_alone(cache, members, [])
    keeper, labels = enrolment.face_keeper(cache, used), [face.name for face in members]
    photos = NewPhotos.of_images(used.model, keeper, members, labels, skip_unreadable=True)
    refusals = {}
    for place, error in photos.refusals.items():
        # A message names the file by its path, where the label also says which row it is from.
        cause = str(error).removeprefix(f"{members[place].source}: ")
        is_labelled = cause.startswith(f"{labels[place]}: ")
        refusals[place] = error if is_labelled else type(error)(f"{labels[place]}: {cause}")
    if not photos.places:
        return _ends_alone(cache, members, list(refusals.values()))
    photos = replace(photos, refusals=refusals)
    done = enrolment.enroll(
        cache, used, photos, members.subjects, members.until, force=force, skip=True
    )
    return replace(done, skipped=_in_order([*members.skipped, *done.skipped], members))


def _ends_alone(cache: Cache, members: Members, refusals: list[FacespaceError]) -> Enrolment:
    """Without any usable photo, a list may still end or renew the time of enrolled people."""
    skipped = _in_order([*members.skipped, *map(str, refusals)], members)
    with cache.writing() as (records, loaded):
        if not set_ends(records, members.until):
            raise refusals[0] if refusals else DataError(" ".join(["Nobody to enroll.", *skipped]))
        rule = loaded.rule(records)
    return Enrolment(0, 0, 0, (), skipped, promise_of(rule()), np.empty((0, 0, 0), np.uint8))


def _in_order(skipped: list[str], members: Members) -> tuple[str, ...]:
    """Messages about a list start with their row's number."""
    return tuple(sorted(skipped, key=natural_key) if members.skipped else skipped)
