"""Moving a gallery to another model, by embedding every enrolled photo again."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.datasets import Face, Faces, load_faces
from facespace.datasets.faces import counted
from facespace.datasets.folders import images_among, list_folder
from facespace.decision.rates import with_rates
from facespace.errors import DataError
from facespace.gallery.answers import Migration
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.kept_faces import decode_face
from facespace.images import acquire
from facespace.model.forgetting import stored_apart
from facespace.model.model import Model
from facespace.names import natural_key
from facespace.store.records import Records, Templates

Originals = Faces | str | os.PathLike[str] | None
# A photo is known by its id and its digest, since a restored gallery may use an id again.
_Key = tuple[int, str]

_PAGE = 512
# A message names at most so many people.
_NAMED = 100
# The face that the new model finds must match the old template as few strangers' would.
_SAME_FACE_RATE = 0.01


def originals_by_digest(originals: Originals) -> dict[str, Face]:
    """Each readable photo under the hash of its pixels. A folder may have any layout."""
    if originals is None:
        return {}
    faces = originals if isinstance(originals, Faces) else _faces_in(Path(originals))
    digests = acquire(faces, {}, align="detect", skip_unreadable=True).digests
    return dict(zip(digests, faces, strict=True))


def _faces_in(path: Path) -> Faces:
    if not path.is_dir():
        return load_faces(path)
    listing = list_folder(path)
    listed = []
    if any(name.lower().endswith((".csv", ".tsv")) for name in listing.files):
        # A manifest may give the eyes.
        with suppress(DataError):
            listed = list(load_faces(path))
    names, _ = images_among(path, listing)
    known = {face.source for face in listed}
    return Faces([*(Face(path / n, "", n) for n in names if path / n not in known), *listed])


def migrate(
    cache: Cache,
    used: LoadedModel,
    model: Model,
    originals: dict[str, Face],
    force: bool,
    dry_run: bool,
) -> Migration:
    """Embed outside any transaction, and then change the model and every template in one."""
    work = _Work(used.model, model, originals)
    after = 0
    while True:
        with cache.reading(used) as (records, _):
            page = next(records.pages(_PAGE, after), None)
            if page is None:
                break
            kept = records.faces(page.ids.tolist())
        work.convert(page, kept)
        after = int(page.ids[-1])

    with (cache.reading if dry_run else cache.writing)(used) as (records, loaded):
        templates, outcome = work.finish(records)
        if dry_run:
            return outcome
        if outcome.skipped and not force:
            raise DataError(
                f"{records.label}: nothing was changed, because {_losses(outcome)}. "
                "Name the folder of their photos with `photos`, "
                "list every cause with `dry_run`, or go on without them with `force`."
            )
        content, cohort = stored_apart(_with_rates_of(loaded.model, model))
        records.replace_fit(content, templates, cohort)
    return outcome


def _with_rates_of(old: Model, new: Model) -> Model:
    """The new model, promising the FAR and FPIR that the gallery's owner has chosen."""
    far, fpir = old.calibration.far, old.calibration.fpir
    return replace(new, calibration=with_rates(new.calibration, far=far, fpir=fpir))


def _losses(outcome: Migration) -> str:
    """Who would be lost, and who would lose photos."""
    losses = []
    for names, fate in (outcome.lost, "be lost"), (outcome.reduced, "lose some photos"):
        if names:
            listed = ", ".join(names[:_NAMED]) + " and more" * (len(names) > _NAMED)
            losses.append(f"{counted(len(names), 'person')} would {fate}: {listed}")
    return "; and ".join(losses)


@dataclass
class _Work:
    """The photos that have been dealt with so far."""

    old: Model
    new: Model
    originals: dict[str, Face]
    made: dict[_Key, tuple[Array, float]] = field(default_factory=dict)  # template and degradation
    failed: dict[_Key, str] = field(default_factory=dict)  # why there is none

    def convert(self, page: Templates, kept: dict[int, bytes]) -> None:
        keys, faces, rows = _keys(page), [], []
        for row, key in enumerate(keys):
            photo, digest = key
            if key in self.made or key in self.failed:
                continue
            if digest in self.originals:
                faces.append(self.originals[digest])
            elif photo in kept:
                pixels, eyes = decode_face(kept[photo])
                faces.append(Face(pixels, "", "its kept face", eyes=eyes))
            else:
                self.failed[key] = "its original was not found."
                continue
            rows.append(row)
        if faces:
            self._embed(Faces(faces), [keys[row] for row in rows], page.vectors[rows])

    def finish(self, records: Records) -> tuple[Templates, Migration]:
        """The new templates of all who are enrolled by now, and who has none."""
        people = {person.id: person.name for person in records.everyone()}
        rows, vectors, skipped, losers = [], [], [], set()
        for page in records.pages(_PAGE):
            new = [key[0] for key in _keys(page) if key not in self.made]
            self.convert(page, records.faces(new))
            for key, person, added in zip(
                _keys(page), page.people.tolist(), page.added, strict=True
            ):
                if key in self.made:
                    vector, degradation = self.made[key]
                    rows.append((key[0], person, key[1], added, degradation))
                    vectors.append(vector)
                else:
                    skipped.append(f"Photo {key[0]} of {people[person]!r}: {self.failed[key]}")
                    losers.add(person)
        templates = Templates.of(rows, np.array(vectors))
        moved = set(templates.people.tolist())
        lost, reduced = (
            tuple(sorted((people[person] for person in group), key=natural_key))
            for group in (losers - moved, losers & moved)
        )
        return templates, Migration(len(moved), len(rows), lost, tuple(skipped), reduced)

    def _embed(self, faces: Faces, keys: Sequence[_Key], old_templates: Array) -> None:
        # A photo may show several people, and the new model may find another than the old one did.
        is_checked = "none" not in (self.old.finder.mode, self.new.finder.mode)
        cutters = {"old": self.old.chain.embedder} if is_checked else {}
        labels = [face.name for face in faces]
        acquired = self.new.acquire(faces, cutters, skip_unreadable=True)
        acquired, samples = self.new.assess(acquired, labels)
        self.failed |= {keys[row]: str(error) for row, error in acquired.failures.items()}
        rows = np.flatnonzero(acquired.found)
        if not len(rows):
            return
        is_same = np.ones(len(rows), bool)
        if is_checked:
            matcher = self.old.chain.matcher
            references = matcher.references(
                old_templates[rows, : matcher.dimensions], np.arange(len(rows))
            )
            scores = matcher.scores(self.old.chain.embed(acquired.crops["old"][rows]), references)
            is_same = scores.diagonal() >= self.old.calibration.threshold(_SAME_FACE_RATE)
        made = zip(samples.templates, samples.degradations.tolist(), strict=True)
        for row, template, same in zip(rows.tolist(), made, is_same, strict=True):
            if same:
                self.made[keys[row]] = template
            else:
                self.failed[keys[row]] = f"{labels[row]}: the face found is not the enrolled one."


def _keys(page: Templates) -> list[_Key]:
    return list(zip(page.ids.tolist(), page.digests, strict=True))
