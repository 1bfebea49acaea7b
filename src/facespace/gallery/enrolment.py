"""From photos to stored templates. All the slow work comes before the one short transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.errors import FacespaceError, MismatchError
from facespace.gallery.answers import Enrolment
from facespace.gallery.kept_faces import KeptFace, encode_face
from facespace.gallery.records import Member, Records
from facespace.gallery.review import Review
from facespace.gallery.roll import Page
from facespace.gallery.store import Held, Store
from facespace.images import Acquired, Eyes, Images
from facespace.parallel import parallel_map

_PAGE = 8192


@dataclass(frozen=True)
class Request:
    """Photos to enroll, each with its person's name, and the label that messages call it by."""

    images: Images
    eyes: Sequence[Eyes | None] | None
    names: Sequence[str]
    labels: Sequence[str]
    force: bool  # whether photos that look like mistakes are enrolled all the same
    skip: bool  # whether a refused photo is left out, and does not refuse the rest with it


def enroll(store: Store, used: Held, request: Request) -> Enrolment:
    """Judge, embed, review and store the photos."""
    model = used.model
    with store.reading(used) as (records, _):
        kept = {"kept": KeptFace.found_by(model.finder)} if records.state.keeps_faces else {}
    acquired = model.acquire(request.images, kept, eyes=request.eyes)
    acquired, doubts = model.judged(acquired, request.labels)
    if not (request.skip and acquired.found.any()):
        acquired.require_all()
    places = np.flatnonzero(acquired.found)
    usable = acquired.take(places)
    names = [request.names[place] for place in places.tolist()]
    vectors = model.chain.embed(usable.crops["face"])
    faces = list(parallel_map(encode_face, list(usable.crops["kept"]))) if kept else []

    with store.reading(used) as (records, held):
        pages, enrolled = held.roll.pages(records), records.named(names)
        promise, reviewed_up_to = held.promise(records), records.state.last_id
    matcher = held.model.chain.matcher
    review = Review(names, vectors, matcher)
    review.compare_with(pages, enrolled)
    review.compare_together(promise(), enrolled)

    with store.writing(used) as (records, held):
        # Only what others have enrolled since is left to compare with.
        enrolled = records.named(names)
        if records.state.last_id != reviewed_up_to:
            since = records.pages(_PAGE, after=reviewed_up_to)
            review.compare_with([Page.of(templates, matcher) for templates in since], enrolled)
        is_new = _is_new(records, enrolled, names, usable)
        failures, warnings = dict(acquired.failures), []
        for row, text, is_sure in review.mistakes(records, promise()):
            label = request.labels[int(places[row])]
            if is_new[row] and is_sure and not request.force:
                failures[int(places[row])] = _refusal(label, text, request)
                is_new[row] = False
            elif is_new[row]:
                warnings.append((row, f"{label} {text}."))

        rows = np.flatnonzero(is_new).tolist()
        digests = [usable.digests[row] for row in rows]
        added = records.add(
            [names[row] for row in rows], digests, doubts[places[rows]], vectors[rows]
        )
        if faces and records.state.keeps_faces:
            records.keep_faces(added.ids, [faces[row] for row in rows])
        people = records.named(n for n, p in zip(names, places, strict=True) if p not in failures)
        promise = held.promise(records)
    return Enrolment(
        people=len(people),
        added=len(rows),
        photos=sum(person.photos for person in people.values()),
        warnings=tuple(text for row, text in warnings if is_new[row]),
        skipped=tuple(str(failures[place]) for place in sorted(failures)),
        promise=promise().explain(),
        faces=usable.crops["judge"]["pixels"],
    )


def _is_new(
    records: Records, enrolled: Mapping[str, Member], names: Sequence[str], usable: Acquired
) -> Array:
    """False for a photo that its person has already, or that came earlier in the same request."""
    stored = records.templates_of(*enrolled.values())
    name_of = {person.id: name for name, person in enrolled.items()}
    seen = set(zip(map(name_of.get, stored.people.tolist()), stored.digests, strict=True))
    is_new = np.empty(len(names), bool)
    for row, photo in enumerate(zip(names, usable.digests, strict=True)):
        is_new[row] = photo not in seen
        seen.add(photo)
    return is_new


def _refusal(label: str, mistake: str, request: Request) -> FacespaceError:
    """The error for a photo that looks like a mistake. It is raised unless those are skipped."""
    error = MismatchError(
        f"{label}: was not enrolled: it {mistake}. If the name is right, insist with `force`."
    )
    if not request.skip:
        raise error
    return error
