"""From photos to stored templates. All the slow work comes before the one short transaction."""

from collections.abc import Mapping, Sequence

import numpy as np

from facespace.arrays import Array
from facespace.errors import MismatchError
from facespace.gallery import lookalikes
from facespace.gallery.advice import hard_to_tell, promise_of
from facespace.gallery.answers import Enrolment
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.expiry import Ends, expiry_warnings, set_ends
from facespace.gallery.kept_faces import KeptFace
from facespace.gallery.new_photos import NewPhotos
from facespace.gallery.review import Review
from facespace.gallery.search import Page
from facespace.store.records import PersonRow, Records

_PAGE = 8192


def face_keeper(cache: Cache, used: LoadedModel) -> KeptFace | None:
    """What cuts the faces to keep, if the gallery keeps any."""
    with cache.reading(used) as (records, _):
        return KeptFace.found_by(used.model.finder) if records.state.keeps_faces else None


def enroll(
    cache: Cache,
    used: LoadedModel,
    photos: NewPhotos,
    subjects: Sequence[str],
    ends: Ends,
    *,
    force: bool,
    skip: bool,
) -> Enrolment:
    """Review the photos for mistakes, and store each under its name in `subjects`.

    With `force`, photos that look like mistakes are enrolled all the same. With `skip`, a refused
    photo is left out. Otherwise it is an error, and no photo is stored. The `ends` are stored in
    the same transaction, so that no visitor is ever enrolled without theirs.
    """
    places, refusals = photos.places, dict(photos.refusals)
    if refusals and not (skip and places):
        raise refusals[min(refusals)]
    names = [subjects[place] for place in places]

    with cache.reading(used) as (records, loaded):
        pages, enrolled = loaded.index.pages(records), records.named(names)
        rule, state = loaded.rule(records), records.state
    matcher, reviewed_up_to = loaded.model.chain.matcher, state.last_id
    review = Review(names, photos.samples, rule(), state.photos + len(names))
    review.compare_with(pages, enrolled)
    review.compare_together(enrolled)

    with cache.writing(used) as (records, loaded):
        # Only what others have enrolled since is left to compare with.
        enrolled = records.named(names)
        if records.state.last_id != reviewed_up_to:
            since = records.pages(_PAGE, after=reviewed_up_to)
            review.compare_with([Page.of(templates, matcher) for templates in since], enrolled)
        is_new = _is_new(records, enrolled, names, photos.digests)
        warnings = []
        for row, mistake, is_sure in review.mistakes(records):
            label = photos.labels[places[row]]
            if is_new[row] and is_sure and not force:
                refusals[places[row]] = _refusal(label, mistake)
                if not skip:
                    raise refusals[places[row]]
                is_new[row] = False
            elif is_new[row]:
                advice = "It is enrolled all the same, so remove it if the name is wrong."
                warnings.append((row, f"{label} {mistake}. {advice}"))

        rows = np.flatnonzero(is_new).tolist()
        digests = [photos.digests[row] for row in rows]
        new = photos.samples.take(rows)
        new_names = [names[row] for row in rows]
        added = records.add(new_names, digests, new.degradations, new.templates)
        ids = np.zeros(len(names), np.int64)
        ids[rows] = added.people
        # A person's id is that of their first photo.
        newcomers = np.intersect1d(added.people, added.ids).tolist()
        lookalikes.store(records, review.lookalikes(ids), newcomers)
        if photos.kept and records.state.keeps_faces:
            records.keep_faces(added.ids, [photos.kept[row] for row in rows])
        people = records.named(subjects[place] for place in places if place not in refusals)
        set_ends(records, ends)
        expired, rule = expiry_warnings(records, people), loaded.rule(records)
    mistakes = [text for row, text in warnings if is_new[row]]
    return Enrolment(
        people=len(people),
        added=len(rows),
        photos=sum(person.photos for person in people.values()),
        warnings=(*mistakes, *hard_to_tell(loaded.model.rule, new_names, new), *expired),
        skipped=tuple(str(refusals[place]) for place in sorted(refusals)),
        promise=promise_of(rule()),
        faces=photos.faces,
    )


def _is_new(
    records: Records,
    enrolled: Mapping[str, PersonRow],
    names: Sequence[str],
    digests: Sequence[str],
) -> Array:
    """False for a photo that its person has already, or that came earlier in the same request."""
    stored = records.templates_of(*enrolled.values())
    name_of = {person.id: name for name, person in enrolled.items()}
    seen = set(zip(map(name_of.get, stored.people.tolist()), stored.digests, strict=True))
    is_new = np.empty(len(names), bool)
    for row, photo in enumerate(zip(names, digests, strict=True)):
        is_new[row] = photo not in seen
        seen.add(photo)
    return is_new


def _refusal(label: str, mistake: str) -> MismatchError:
    return MismatchError(
        f"{label}: was not enrolled: it {mistake}. If the name is right, insist with `force`."
    )
