"""Removing a photo or a person, from the gallery's rows and from its copy of the model."""

import shlex

from facespace.errors import UnknownPhotoError
from facespace.gallery.answers import Removal
from facespace.gallery.cache import Cache, LoadedModel
from facespace.model.forgetting import cohort_file, stored_apart, without_person
from facespace.model.model import Model
from facespace.store.records import Records


def remove(cache: Cache, name: str, photo: int | None) -> Removal:
    """Erase one photo, or all. Whoever loses their last photo is erased as a person."""
    note = None
    with cache.writing() as (records, loaded):
        person = records.person(name)
        own = records.templates_of(person)
        if photo is not None and photo not in own.ids.tolist():
            raise UnknownPhotoError(f"{name!r} has no photo with the id {photo!r}.")
        gone = own.ids.tolist() if photo is None else [int(photo)]
        records.remove(person, gone)
        model = loaded.model
        if len(gone) == person.photos:
            model = without_person(model, own.vectors[:, : model.dimensions], own.digests)
            if model is not loaded.model:
                _store_cohort(records, model)
            if model is not loaded.model or model.method.features in ("pixels", "gabor"):
                note = _how_to_finish(name, records.label)
    if model is not loaded.model:
        # The model that this process holds must forget them too.
        cache.loaded = LoadedModel(model, records.state.model, records.state.fit)
    return Removal(len(gone), note)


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
