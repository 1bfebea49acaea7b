"""Removing a photo or a person, from the gallery's rows and from its copy of the model."""

import shlex
from collections.abc import Sequence

from facespace.errors import UnknownPhotoError
from facespace.gallery.answers import Removal
from facespace.gallery.cache import Cache, LoadedModel
from facespace.model.forgetting import cohort_file, stored_apart, without_person
from facespace.model.model import Model
from facespace.names import natural_key
from facespace.store.records import PersonRow, Records


def remove(cache: Cache, name: str, photo: int | None) -> Removal:
    """Erase one photo, or all. Whoever loses their last photo is erased as a person."""
    with cache.writing() as (records, loaded):
        person = records.person(name)
        if photo is not None and photo not in records.templates_of(person).ids.tolist():
            raise UnknownPhotoError(f"{name!r} has no photo with the id {photo!r}.")
        if photo is not None and person.photos > 1:
            records.remove([person], [int(photo)])
            return Removal(1)
        removals, now_loaded = _erase_people(records, loaded, [person])
    # The model that this process holds must forget them too.
    cache.loaded = now_loaded
    return removals[person.name]


def remove_expired(cache: Cache) -> dict[str, Removal]:
    """Erase everybody whose time is up, in one transaction."""
    with cache.writing() as (records, loaded):
        expired = records.numbered(records.expired()).values()
        if not expired:
            return {}
        in_order = sorted(expired, key=lambda person: natural_key(person.name))
        removals, now_loaded = _erase_people(records, loaded, in_order)
    cache.loaded = now_loaded
    return removals


def _erase_people(
    records: Records, loaded: LoadedModel, people: Sequence[PersonRow]
) -> tuple[dict[str, Removal], LoadedModel]:
    """Each name's removal, and the model as it is without them."""
    model, removals, photos = loaded.model, {}, []
    for person in people:
        own, before = records.templates_of(person), model
        photos += own.ids.tolist()
        model = without_person(model, own.vectors[:, : model.dimensions], own.digests)
        may_owe_more = model is not before or model.method.features in ("pixels", "gabor")
        note = _how_to_finish(person.name, records.label) if may_owe_more else None
        removals[person.name] = Removal(person.photos, note)
    records.remove(people, photos)
    if model is loaded.model:
        return removals, loaded
    _store_cohort(records, model)
    return removals, LoadedModel(model, records.state.model, records.state.fit)


def _store_cohort(records: Records, model: Model) -> None:
    if records.cohort():
        records.replace_cohort(cohort_file(model))
    else:
        # An upgraded gallery has its old cohort inside the model's file, until now.
        records.replace_model(*stored_apart(model))


def _how_to_finish(name: str, gallery: str) -> str:
    return (
        f"If the model was trained on {name}, its axes still owe something to their face, and "
        "cannot forget it. To finish, delete their photos and the old model's file, and run: "
        "facespace train PHOTOS --out new.model && "
        f"facespace migrate {shlex.quote(gallery)} --model new.model --from PHOTOS"
    )
