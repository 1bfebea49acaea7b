"""Removing a photo or a person, from the gallery's rows and from its copy of the model."""

import shlex

from facespace.errors import UnknownPhotoError
from facespace.gallery.answers import Removal
from facespace.gallery.cache import Cache
from facespace.model.forgetting import without_person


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
        if len(gone) == person.photos:
            forgetful = without_person(loaded.model, own.vectors, own.digests)
            if forgetful is not loaded.model:
                records.replace_model(forgetful.to_bytes())
            if forgetful is not loaded.model or loaded.model.method.features in ("pixels", "gabor"):
                note = _how_to_finish(name, records.label)
    # The model that this process holds must forget them too.
    cache.refresh()
    return Removal(len(gone), note)


def _how_to_finish(name: str, gallery: str) -> str:
    return (
        f"If the model was trained on {name}, its axes still owe something to their face, and "
        "cannot forget it. To finish, delete their photos and the old model's file, and run: "
        "facespace train PHOTOS --out new.model && "
        f"facespace migrate {shlex.quote(gallery)} --model new.model --from PHOTOS"
    )
