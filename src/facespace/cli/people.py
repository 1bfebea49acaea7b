"""Commands on a gallery."""

from __future__ import annotations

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
    StorageError,
)

if TYPE_CHECKING:
    from facespace.gallery.answers import Identification
    from facespace.gallery.gallery import Gallery

_gallery = click.argument("path", type=options.PATH, metavar="GALLERY")
new_model = click.option(
    "--model",
    metavar="MODEL",
    help="What a new gallery starts on: a model file, another gallery, or ready (the default).",
)


@click.command()
@_gallery
@click.argument("name", required=False)
@click.argument("images", nargs=-1, type=options.PATH, metavar="[IMAGE]...")
@click.option("--from", "data", type=options.PATH, metavar="DATA", help="Enroll a whole data set.")
@new_model
@options.pattern
@options.files
@options.as_json
def enroll(
    path: Path,
    name: str | None,
    images: tuple[Path, ...],
    data: Path | None,
    model: str | None,
    pattern: str | None,
    as_json: bool,
    **files: Any,
) -> None:
    """Add a person, more photos of one, or a data set.

    A photo that would let strangers in is refused, with advice. A data set's are skipped.

    \b
    Examples:
      facespace enroll home.gallery Ada ada1.jpg ada2.jpg
      facespace enroll office.gallery --from photos/ --model office.model
    """
    if (data is None) == (name is None) or (name is not None and not images):
        raise click.UsageError("Give a NAME and at least one IMAGE, or else --from DATA.")
    faces = None if data is None else facespace.load_faces(data, pattern=pattern)
    with open_or_start(path, model, files) as gallery:
        done = gallery.enroll(name or "", images) if faces is None else gallery.enroll_all(faces)
    note([*(() if faces is None else faces.notes), *done.skipped, *done.warnings])
    if as_json:
        print_json(done.to_dict())
    else:
        who = name if faces is None else f"{done.people:,} people"
        skipped = f", {len(done.skipped):,} skipped" if done.skipped else ""
        say(f"Enrolled {who}. Photos: {done.added:,} added{skipped}, {done.photos:,} in all.")
        say(done.promise)


@click.command()
@_gallery
@click.argument("name")
@click.argument("image", type=options.PATH)
@options.files
@options.as_json
def verify(path: Path, name: str, image: Path, as_json: bool, **files: Any) -> None:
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
@_gallery
@click.argument("images", nargs=-1, required=True, type=options.PATH, metavar="IMAGE...")
@click.option("--top", default=5, type=click.IntRange(1), help="Candidates a face, in JSON.")
@options.files
@options.as_json
def identify(path: Path, images: tuple[Path, ...], top: int, as_json: bool, **files: Any) -> None:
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


@click.command("list")
@_gallery
@options.as_json
def list_people(path: Path, as_json: bool) -> None:
    """Show who is enrolled.

    \b
    Example:
      facespace list office.gallery
    """
    with facespace.Gallery.open(path) as gallery:
        people = gallery.people()
    if as_json:
        print_json({"people": [vars(person) for person in people]})
    else:
        say("Photos  Name")
        say("\n".join(f"{person.photos:>6}  {person.name}" for person in people))


@click.command()
@_gallery
@click.argument("old")
@click.argument("new")
@options.as_json
def rename(path: Path, old: str, new: str, as_json: bool) -> None:
    """Change a person's name.

    \b
    Example:
      facespace rename office.gallery Ada "Ada L."
    """
    with facespace.Gallery.open(path) as gallery:
        gallery.rename(old, new)
    if as_json:
        print_json({"renamed": old, "name": new})
    else:
        say(f"Renamed {old} to {new}.")


@click.command()
@_gallery
@click.argument("name")
@options.as_json
def remove(path: Path, name: str, as_json: bool) -> None:
    """Erase a person's name and templates.

    \b
    Example:
      facespace remove office.gallery Ada
    """
    with facespace.Gallery.open(path) as gallery:
        photos = gallery.remove(name)
    if as_json:
        print_json({"removed": name, "photos": photos})
    else:
        say(f"Removed {name}. Templates erased: {photos}.")


def open_or_start(path: Path, model_name: str | None, files: dict[str, Any]) -> Gallery:
    """The gallery at `path`. If there is none, it starts on the named model, or the ready one."""
    is_new = not path.exists()
    if model_name is None and not is_new:
        return facespace.Gallery.open(path, **files)
    model = options.model_at(model_name or "ready")
    if is_new:
        try:
            facespace.Gallery.create(path, model.using(None, files["network"])).close()
            note([f"Started the gallery {path}, on the model {model_name or 'ready'}."])
        except StorageError:
            if not path.is_file():  # else another enrolment has just made it
                raise
    gallery = facespace.Gallery.open(path, **files)
    try:
        gallery.require_same_fit(model)
    except FacespaceError:
        gallery.close()
        raise
    if model.calibration != gallery.model.calibration:
        note([f"{path} keeps its own thresholds. `facespace calibrate` changes them."])
    return gallery
