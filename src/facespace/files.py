"""Writing a file so that it is either whole or absent, even after a crash or a power cut."""

import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from facespace.errors import StorageError

if sys.platform != "win32":
    import fcntl

# `Path` makes one slash of the two in an address. A single letter before the colon is a drive.
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.draft(\.[^.]*)?")
# A draft is locked just after it is made. One that is still empty gets this long for that.
_LOCKING_SECONDS = 60


@contextmanager
def whole_file(path: Path, *, replace: bool = True, private: bool = False) -> Iterator[Path]:
    """Give a draft to write to, and put it at `path` only once the block has succeeded.

    A `private` file is readable by its owner only.
    """
    if is_address(str(path)):
        raise StorageError(f"{path}: is an address, and a file's path is needed here.")
    if not replace:
        refuse_existing(path)
    draft = path.with_name(f".{secrets.token_hex(6)}.draft{path.suffix}")
    try:
        new_folders = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_drafts(path.parent)
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        try:
            with _locked(draft):
                yield draft
                _sync(draft)
                if not replace:
                    _claim(path, draft)
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for named in path, *new_folders:
            # Windows, and some network file systems, cannot sync a folder.
            with suppress(OSError):
                _sync(named.parent)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror or error}.") from error


def require_writable(folder: Path) -> None:
    """Stop before work whose files could not be written to this folder, which need not exist."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise StorageError(f"{folder}: cannot be a folder, since {existing} is not one.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise StorageError(f"{folder}: cannot be written: check the permissions of {existing}.")


def clear_drafts(folder: Path) -> None:
    """Delete the drafts of writers that were killed, since they may hold templates."""
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):  # noqa: PTH208 (it is quicker)
            with suppress(OSError):
                stat = (folder / name).stat()
                # Windows has no such locks, so there a draft's age alone must tell.
                needs_age = not stat.st_size or sys.platform == "win32"
                if not needs_age or time.time() - stat.st_mtime > _LOCKING_SECONDS:
                    with _locked(folder / name):
                        (folder / name).unlink()


def is_address(text: str) -> bool:
    """Whether this starts like postgresql://host, and so is no path."""
    return bool(_ADDRESS.match(text))


def refuse_newer(found: int, known: int, name: str) -> None:
    """Refuse a file whose format version is later than the latest that is `known` here."""
    if found > known:
        raise StorageError(
            f"{name}: has format version {found}, and this facespace reads up to {known}. "
            "Upgrade facespace."
        )


def refuse_existing(path: Path) -> None:
    """Stop before work whose result could not be kept."""
    if path.exists():
        raise StorageError(
            f"{path}: exists already. Choose another name, or replace it with `replace=True`."
        )


@contextmanager
def _locked(draft: Path) -> Iterator[None]:
    """Hold a lock that ends with this process. If another has it, raise `BlockingIOError`."""
    if sys.platform == "win32":
        yield
        return
    with draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            # There, fsync leaves the data in the drive's cache. Not every file system can do more.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _claim(path: Path, draft: Path) -> None:
    """Take the name, or fail if another process has taken it meanwhile."""
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network file systems have no hard links
        path.touch(exist_ok=False)
