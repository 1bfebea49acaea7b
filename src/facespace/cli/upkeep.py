"""Commands that keep a gallery: list, correct, erase, back up and change its model."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import local_time, note, print_json, say
lazy from facespace.gallery.answers import Copy, Person


@click.command("list")
@options.gallery
@click.argument("name", required=False)
@options.as_json
def list_people(path: str, name: str | None, as_json: bool) -> None:
    """Show who is enrolled, or one person's photos.

    \b
    Examples:
      facespace list office.gallery
      facespace list office.gallery Ada
    """
    if name is not None:
        return _list_photos(path, name, as_json)
    with facespace.Gallery.open(path) as gallery:
        people = gallery.people()
    if as_json:
        print_json({"people": [person.to_dict() for person in people]})
    else:
        say("Photos  Name")
        say("\n".join(f"{person.photos:>6}  {person.name}{_ending(person)}" for person in people))


@click.command()
@options.gallery
@click.argument("old")
@click.argument("new")
@options.as_json
def rename(path: str, old: str, new: str, as_json: bool) -> None:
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
        say(f"{old} is now called {new}, and keeps all their photos.")


@click.command()
@options.gallery
@click.argument("name", required=False)
@click.option("--expired", is_flag=True, help="Instead, erase everybody whose time is up.")
@click.option("--photo", type=int, metavar="ID", help="Erase this photo alone; `list` has the ids.")
@options.as_json
def remove(path: str, name: str | None, expired: bool, photo: int | None, as_json: bool) -> None:
    """Erase a person, or one of their photos.

    \b
    Examples:
      facespace remove office.gallery Ada
      facespace remove office.gallery Ada --photo 3
      facespace remove office.gallery --expired
    """
    if expired == (name is not None) or (expired and photo is not None):
        raise click.UsageError("Give a NAME, or else --expired alone.")
    if name is None:
        return _remove_expired(path, as_json)
    with facespace.Gallery.open(path) as gallery:
        is_last = photo is not None and len(gallery.photos(name)) == 1
        removed = gallery.remove(name, photo=photo)
    if as_json:
        return print_json({"removed": name, "photos": removed, "note": removed.note})
    if photo is None or is_last:
        say(f"{name} is removed. Templates erased: {removed}.")
    else:
        say(f"Removed photo {photo} of {name}, whose other photos stay.")
    note([removed.note] if removed.note else [])


@click.command()
@options.gallery
@click.argument("copy")
@options.force
@options.as_json
def backup(path: str, copy: str, force: bool, as_json: bool) -> None:
    """Copy a gallery, even while it is in use.

    Either may be a file or a postgresql:// address.

    \b
    Example:
      facespace backup office.gallery monday.gallery
    """
    with facespace.Gallery.open(path) as gallery:
        done = gallery.backup(copy, replace=force)
    _show_copy(done, f"Copied to {copy}", as_json)


@click.command()
@click.argument("copy")
@options.gallery
@click.option(
    "--force", is_flag=True, help="Replace a file that is no gallery, or has another key."
)
@options.as_json
def restore(copy: str, path: str, force: bool, as_json: bool) -> None:
    """Put a backup in a gallery's place, even while it is in use.

    It says who is back, and who was enrolled after the backup and so is gone.

    \b
    Example:
      facespace restore monday.gallery office.gallery
    """
    _show_copy(facespace.Gallery.restore(copy, path, force=force), f"Restored {path}", as_json)


@click.command()
@options.gallery
@click.option("--model", required=True, metavar="MODEL", help="A model file, a gallery, or ready.")
@click.option(
    "--from",
    "photos",
    type=options.PATH,
    metavar="DATA",
    help="A folder or manifest with the enrolled photos, under any names.",
)
@click.option("--force", is_flag=True, help="Go on without the photos that cannot be moved.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@options.files
@options.as_json
def migrate(
    path: str,
    model: str,
    photos: Path | None,
    force: bool,
    dry_run: bool,
    as_json: bool,
    **files: Any,
) -> None:
    """Move everybody to another model, in one step.

    It needs the enrolled photos, unless the gallery was started with --keep-faces. If any photo
    would be lost, it names the people and changes nothing. The gallery keeps its FAR and FPIR.

    \b
    Example:
      facespace migrate office.gallery --model ready --from photos/
    """
    with facespace.Gallery.open(path, **files) as gallery:
        done = gallery.migrate(options.model_at(model), photos, force=force, dry_run=dry_run)
        rates = gallery.model.calibration
    if as_json:
        return print_json(vars(done))
    note(done.skipped)
    verb = "Would move" if dry_run else "Moved"
    say(f"{verb} to {model}. People: {done.people:,}. Photos: {done.photos:,}.")
    say(f"The gallery keeps its FAR of {rates.far:g} and its FPIR of {rates.fpir:g}.")
    _show_names("Would be lost" if dry_run else "Lost", done.lost)
    _show_names("Would lose some photos" if dry_run else "Lost some photos", done.reduced)


@click.command()
@options.gallery
@click.option(
    "--key-file",
    required=True,
    type=options.PATH,
    metavar="FILE",
    help="The key's file. If there is none, it is made.",
)
@options.as_json
def encrypt(path: str, key_file: Path, as_json: bool) -> None:
    """Encrypt a gallery, or change its key.

    Every later command needs FACESPACE_KEY_FILE to name the key's file. To change the key, let
    that name the old file, and give a new one here. A lost key is a lost gallery.

    \b
    Examples:
      facespace encrypt office.gallery --key-file office.key
      FACESPACE_KEY_FILE=office.key facespace encrypt office.gallery --key-file new.key
    """
    is_changed = facespace.Gallery.encrypt(path, key_file)
    if as_json:
        return print_json({"key_file": str(key_file), "changed": is_changed})
    if not is_changed:
        return say(f"{path} has the key in {key_file} already. To change it, name a new file.")
    quoted = shlex.quote(str(key_file.absolute()))
    say(f"Encrypted {path}. To use it, set FACESPACE_KEY_FILE={quoted}")
    say("Keep a copy of the key apart from the gallery and its backups: nothing else opens them.")
    note(["Earlier backups stay as they were, with their old key or with none."])


def _remove_expired(path: str, as_json: bool) -> None:
    with facespace.Gallery.open(path) as gallery:
        removals = gallery.remove_expired()
    photos, notes = sum(removals.values()), [each.note for each in removals.values() if each.note]
    if as_json:
        return print_json({"removed": list(removals), "photos": photos, "notes": notes})
    _show_names("Removed", tuple(removals))
    say(f"Templates erased: {photos}." if removals else "Nobody's time is up.")
    note(notes)


def _ending(person: Person) -> str:
    if person.until is None:
        return ""
    word = "until" if person.until > datetime.now(UTC) else "expired"
    return f"  ({word} {local_time(person.until)})"


def _list_photos(path: str, name: str, as_json: bool) -> None:
    with facespace.Gallery.open(path) as gallery:
        photos = gallery.photos(name)
    if as_json:
        return print_json({"name": name, "photos": [photo.to_dict() for photo in photos]})
    say(" Photo  Added")
    for photo in photos:
        added = local_time(photo.added) if photo.added else "not known"
        say(f"{photo.id:>6}  {added}")


def _show_copy(done: Copy, action: str, as_json: bool) -> None:
    if as_json:
        return print_json(vars(done))
    say(f"{action}. People: {done.people:,}. Photos: {done.photos:,}.")
    _show_names("Back from the copy (remove again anyone who had asked for that)", done.returned)
    _show_names("No longer enrolled", done.dropped)
    _show_names("Tokens that work again (revoke again any that you had)", done.returned_tokens)
    note([done.note] if done.note else [])


def _show_names(title: str, names: tuple[str, ...]) -> None:
    if names:
        say(f"{title}:\n" + "\n".join(f"  {name}" for name in names))
