"""Commands that enroll people and recognise them."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import complain, note, print_json, say
from facespace.cli.results import evidence, identity, verdict
from facespace.errors import (
    EXIT_ERROR,
    EXIT_REJECTED,
    FacespaceError,
    ImageError,
    LimitError,
    RequestError,
    StorageError,
)

if TYPE_CHECKING:
    from facespace.gallery.answers import Identification
    from facespace.gallery.gallery import Gallery


@click.command()
@options.gallery
@click.argument("name", required=False)
@click.argument("images", nargs=-1, type=options.PATH, metavar="[IMAGE]...")
@click.option("--from", "data", type=options.PATH, metavar="DATA", help="Enroll a whole data set.")
@click.option(
    "--force", is_flag=True, help="Enroll photos that match someone else, or not their own person."
)
@options.new_gallery
@options.pattern
@options.files
@options.as_json
def enroll(
    path: str,
    name: str | None,
    images: tuple[Path, ...],
    data: Path | None,
    force: bool,
    model: str | None,
    keep_faces: bool,
    pattern: str | None,
    as_json: bool,
    **files: Any,
) -> None:
    """Add a person, more photos of one, or a data set.

    A photo that would let strangers in, or that looks like a mistake, is refused with advice.
    Those of a data set are skipped.

    \b
    Examples:
      facespace enroll home.gallery Ada ada1.jpg ada2.jpg
      facespace enroll office.gallery --from photos/ --model office.model
    """
    if (data is None) == (name is None) or (name is not None and not images):
        raise click.UsageError("Give a NAME and at least one IMAGE, or else --from DATA.")
    faces = None if data is None else facespace.load_faces(data, pattern=pattern)
    with open_or_start(path, model, keep_faces, files) as gallery:
        if faces is None:
            done = gallery.enroll(name or "", images, force=force)
        else:
            done = gallery.enroll_all(faces, force=force)
    note([*(() if faces is None else faces.notes), *done.skipped, *done.warnings])
    if as_json:
        print_json(done.to_dict())
    else:
        who = name if faces is None else f"{done.people:,} people"
        skipped = f", {len(done.skipped):,} skipped" if done.skipped else ""
        say(f"Enrolled {who}. Photos: {done.added:,} added{skipped}, {done.photos:,} in all.")
        say(done.promise)


@click.command()
@options.gallery
@click.argument("name")
@click.argument("image", type=options.PATH)
@options.files
@options.as_json
def verify(path: str, name: str, image: Path, as_json: bool, **files: Any) -> None:
    """Check that a photo shows the person it claims to.

    Exit status: 0 accepted, 1 rejected, 2 could not decide.

    \b
    Example:
      facespace verify office.gallery Ada door.jpg
    """
    with facespace.Gallery.open(path, **files) as gallery:
        answer = gallery.verify(name, image)
    if as_json:
        print_json(answer.to_dict())
    else:
        say(verdict(answer))
    if not answer.accepted:
        click.get_current_context().exit(EXIT_REJECTED)


@click.command()
@options.gallery
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE...")
@click.option("--top", default=5, type=click.IntRange(1), help="Candidates a face, in JSON.")
@options.files
@options.as_json
def identify(path: str, images: tuple[Path, ...], top: int, as_json: bool, **files: Any) -> None:
    """Name each face in photos, or say that it is unknown.

    The exit status is 2 if any photo gave no face.

    \b
    Example:
      facespace identify office.gallery door.jpg
    """
    from facespace.parallel import parallel_map

    rows: list[dict[str, Any]] = []
    failures = []
    with facespace.Gallery.open(path, **files) as gallery:

        def search(image: Path) -> list[Identification] | str:
            try:
                return gallery.identify(image, top=top)
            except (ImageError, LimitError) as error:
                return str(error)

        for image, faces in zip(images, parallel_map(search, images), strict=True):
            if isinstance(faces, str):
                complain(faces)
                failures.append({"image": str(image), "error": faces})
                continue
            for face in faces:
                rows.append({"image": str(image)} | face.to_dict())
                place = f" at ({face.box[0]:.0f}, {face.box[1]:.0f})" if len(faces) > 1 else ""
                if not as_json:
                    say(f"{image}{place}: {identity(face)}")
    if as_json:
        print_json({"results": rows, "failures": failures})
    if failures:
        click.get_current_context().exit(EXIT_ERROR)


@click.command()
@click.argument("first", type=options.PATH, metavar="IMAGE")
@click.argument("second", type=options.PATH, metavar="IMAGE")
@click.option(
    "--model", default="ready", metavar="MODEL", help="A model file, a gallery, or ready."
)
@options.files
@options.as_json
def compare(first: Path, second: Path, model: str, as_json: bool, **files: Any) -> None:
    """Say whether two photos show one person.

    Exit status: 0 the same person, 1 different people, 2 could not decide.

    \b
    Example:
      facespace compare passport.jpg selfie.jpg
    """
    answer = facespace.compare(first, second, options.model_at(model), **files)
    if as_json:
        print_json(answer.to_dict())
    else:
        say(
            f"{'The same person' if answer.accepted else 'Not the same person'}: {evidence(answer)}"
        )
    if not answer.accepted:
        click.get_current_context().exit(EXIT_REJECTED)


def open_or_start(
    path: str, model_name: str | None, keep_faces: bool, files: dict[str, Any]
) -> Gallery:
    """The gallery at `path`. If there is none, it starts on the named model, or the ready one."""
    from facespace.gallery.database import database_at

    with closing(database_at(path)) as database:
        is_new = not database.exists()
        model = options.model_at(model_name or "ready") if model_name or is_new else None
        if model and is_new:
            try:
                checked = model.using(None, files["network"])
                facespace.Gallery.create(path, checked, keep_faces=keep_faces).close()
                note(
                    [f"Started the gallery {database.label}, on the model {model_name or 'ready'}."]
                )
            except StorageError:
                if not database.exists():  # else another enrolment has just made it
                    raise
    gallery = facespace.Gallery.open(path, **files)
    try:
        if model:
            gallery.require_same_fit(model)
        if keep_faces and not gallery.summary()["keeps_faces"]:
            raise RequestError(f"{gallery.path}: keeps no faces. Only a new gallery can start to.")
    except FacespaceError:
        gallery.close()
        raise
    if model and model.calibration != gallery.model.calibration:
        note([f"{gallery.path} keeps its own thresholds. `facespace calibrate` changes them."])
    return gallery
