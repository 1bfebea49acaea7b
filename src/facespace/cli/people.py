"""Commands that enroll people and recognise them."""

from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.camera import camera_option, challenged, filmed, liveness_option
from facespace.cli.opening import open_gallery, start_gallery
from facespace.cli.output import complain, local_time, note, print_json, say
from facespace.cli.results import evidence, identity, verdict
from facespace.cli.unused import refuse_idle
from facespace.errors import (
    EXIT_ERROR,
    EXIT_REJECTED,
    ImageError,
    LimitError,
    UnknownPersonError,
)
from facespace.times import NEVER, end_of, iso
lazy from facespace.datasets.faces import counted
lazy from facespace.datasets.members import load_members
lazy from facespace.gallery.answers import Enrolment, Identification
lazy from facespace.gallery.gallery import Gallery
lazy from facespace.parallel import parallel_map

_frames = click.option("--frames", is_flag=True, help="Take the images as the frames of one video.")


@click.command()
@options.gallery
@click.argument("name", required=False)
@click.argument("images", nargs=-1, type=options.PATH, metavar="[IMAGE|VIDEO]...")
@camera_option
@_frames
@click.option(
    "--from",
    "data",
    type=options.PATH,
    metavar="DATA",
    help="Enroll a folder, or a members' list in CSV.",
)
@click.option(
    "--until",
    metavar="DATE",
    help="Their last day, as in 2027-01-31; or a time, 7d, or never. After it they match nothing.",
)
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
    camera: int | None,
    frames: bool,
    data: Path | None,
    until: str | None,
    force: bool,
    model: str | None,
    keep_faces: bool,
    pattern: str | None,
    as_json: bool,
    **files: Any,
) -> None:
    """Add a person, more photos of one, or a data set.

    A photo that would let strangers in, or that looks like a mistake, is refused with advice.
    Those of a data set are skipped. Of a video or a camera, a few good and varied frames are taken.
    Without any photo, --until changes the date of somebody who is enrolled.

    \b
    Examples:
      facespace enroll home.gallery Ada ada1.jpg ada2.jpg
      facespace enroll home.gallery Ada --camera 0 --until 2027-01-31
      facespace enroll club.gallery --from members.csv
      facespace enroll office.gallery --from photos/ --model office.model
    """
    sources = [bool(images), camera is not None, data is not None]
    if not images:
        refuse_idle("--frames", "without an IMAGE")
    if data is None:
        refuse_idle("--pattern", "without --from")
    # A date is checked before any filming, and before a gallery is started.
    end = None if until is None else end_of(until) or NEVER
    if name is not None and end and not any(sources):
        refuse_idle("--force --model --keep-faces --detector --network", "without a photo")
        return _set_until(path, name, end, as_json)
    if sum(sources) != 1 or (data is None) == (name is None):
        raise click.UsageError("Give a NAME with at least one IMAGE or --camera N, or --from DATA.")
    given = facespace.Video(images) if frames else images
    faces = None if data is None else load_members(data, pattern=pattern, until=end)

    def enroll_in(gallery: Gallery) -> Enrolment:
        if faces is not None:
            return gallery.enroll_all(faces, force=force)
        source = given if camera is None else filmed(camera)
        return gallery.enroll(name or "", source, force=force, until=end)

    done = start_gallery(path, model, keep_faces, files, enroll_in)
    if done is None:
        with open_gallery(path, model, keep_faces, files) as gallery:
            done = enroll_in(gallery)
    note([*(() if faces is None else faces.notes), *done.skipped, *done.warnings])
    if as_json:
        print_json(done.to_dict())
    else:
        who = name if faces is None else counted(done.people, "person")
        skipped = f", {len(done.skipped):,} skipped" if done.skipped else ""
        say(f"Enrolled {who}. Photos: {done.added:,} added{skipped}, {done.photos:,} in all.")
        say(done.promise)


@click.command()
@options.gallery
@click.argument("name")
@click.argument("images", nargs=-1, type=options.PATH, metavar="[IMAGE|VIDEO]...")
@camera_option
@liveness_option
@options.files
@options.as_json
def verify(
    path: str,
    name: str,
    images: tuple[Path, ...],
    camera: int | None,
    no_liveness: bool,
    as_json: bool,
    **files: Any,
) -> None:
    """Check that a photo, a video or a camera shows the person it claims to.

    Several images are taken as frames, and make one decision together. At a camera, the person is
    asked to turn their head, which a printed photo cannot.

    Exit status: 0 accepted, 1 rejected, 2 could not decide.

    \b
    Examples:
      facespace verify office.gallery Ada door.jpg
      facespace verify office.gallery Ada --camera 0
    """
    _require_one_source(images, camera)
    given, challenge = (images, None) if camera is None else challenged(camera, no_liveness)
    with facespace.Gallery.open(path, **files) as gallery:
        if camera is not None:
            _require_enrolled(gallery, name)
        answer = gallery.verify(name, given, challenge=challenge)
    if as_json:
        print_json(answer.to_dict())
    else:
        say(verdict(answer))
        say(answer.liveness)
    if not answer.accepted:
        click.get_current_context().exit(EXIT_REJECTED)


@click.command()
@options.gallery
@click.argument("images", nargs=-1, type=options.PATH, metavar="[IMAGE|VIDEO]...")
@camera_option
@liveness_option
@_frames
@click.option("--top", type=click.IntRange(1), help="List so many nearest people; in JSON, 5.")
@options.files
@options.as_json
def identify(
    path: str,
    images: tuple[Path, ...],
    camera: int | None,
    no_liveness: bool,
    frames: bool,
    top: int | None,
    as_json: bool,
    **files: Any,
) -> None:
    """Name each face in photos, or say that it is unknown.

    A video or a camera gives one answer, for its one subject; `watch` follows several. At a camera,
    the person is asked to turn their head. The exit status is 2 if any photo gave no face.

    \b
    Example:
      facespace identify office.gallery door.jpg
    """
    _require_one_source(images, camera)
    sources: list[Any] = [facespace.Video(images)] if frames else list(images)
    challenge = None
    if camera is not None:
        video, challenge = challenged(camera, no_liveness)
        sources = [video]
    rows: list[dict[str, Any]] = []
    failures = []
    with facespace.Gallery.open(path, **files) as gallery:

        def search(image: Any) -> list[Identification] | str:
            try:
                return gallery.identify(image, top=top or 5, challenge=challenge)
            except (ImageError, LimitError) as error:
                return str(error)

        for source, faces in zip(sources, parallel_map(search, sources), strict=True):
            image = source if isinstance(source, Path) else source.name
            if isinstance(faces, str):
                complain(faces)
                failures.append({"image": str(image), "error": faces})
                continue
            for face in faces:
                rows.append({"image": str(image)} | face.to_dict())
                place = f" at ({face.box[0]:.0f}, {face.box[1]:.0f})" if len(faces) > 1 else ""
                if not as_json:
                    say(f"{image}{place}: {identity(face)}")
                    for candidate in face.candidates if top else ():
                        say(f"  {candidate.name}: score {candidate.score:.4g}")
                    if challenge:
                        say(face.liveness)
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


def _set_until(path: str, name: str, end: datetime | str, as_json: bool) -> None:
    with facespace.Gallery.open(path) as gallery:
        gallery.set_until(name, end)
    moment = end if isinstance(end, datetime) else None
    if as_json:
        print_json({"name": name, "until": iso(moment)})
    else:
        say(f"{name} is enrolled {f'until {local_time(moment)}' if moment else 'with no end'}.")


def _require_enrolled(gallery: Gallery, name: str) -> None:
    """A mistyped name is pointed out before the person is asked to make any move."""
    try:
        gallery.photos(name)
    except UnknownPersonError as error:
        names = [person.name for person in gallery.people()]
        nearest = gallery.spelled_like(name) or get_close_matches(name, names, n=1)
        if not nearest:
            raise
        raise UnknownPersonError(f"{error} Did you mean {nearest[0]!r}?") from error


def _require_one_source(images: tuple[Path, ...], camera: int | None) -> None:
    if bool(images) == (camera is not None):
        raise click.UsageError("Give an IMAGE or a VIDEO, or else --camera N.")
    if camera is not None:
        refuse_idle("--frames", "with --camera")
