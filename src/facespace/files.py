"""Writing a file so that it is either whole or absent, even after a crash or a power cut."""

import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from facespace.errors import StorageError, without_passwords

if sys.platform != "win32":
    import fcntl

# `Path` makes one slash of the two in an address. A single letter before the colon is a drive.
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)
# libpq's other form of address: settings such as "host=db dbname=faces".
_CONNECTION_STRING = re.compile(r"\s*(\w+\s*=.*\s)?(host|hostaddr|dbname|service|password)\s*=")
_DRAFT_OR_LOCK = re.compile(r"(\.[0-9a-f]{12})\.(?:draft(?:\.[^.]*)?|lock)")
# Where no lock can tell, a writer is taken for dead once its files have lain untouched for so long.
_ABANDONED_SECONDS = 600


@contextmanager
def whole_file(path: Path, *, replace: bool = True, private: bool = False) -> Iterator[Path]:
    """Give a draft to write to, and put it at `path` only once the block has succeeded.

    A `private` file is readable by its owner only.
    """
    if is_address(str(path)):
        raise StorageError(f"{path}: is an address, and a file's path is needed here.")
    if not replace:
        refuse_existing(path)
    try:
        new_folders = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_in(path.parent, path.suffix) as draft:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            yield draft
            _sync(draft)
            if not replace:
                _claim(path, draft)
            draft.replace(path)
        for named in path, *new_folders:
            # Windows, and some network file systems, cannot sync a folder.
            with suppress(OSError):
                _sync(named.parent)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror or error}.") from error


@contextmanager
def draft_in(folder: Path, suffix: str) -> Iterator[Path]:
    """The hidden name of a file that is deleted after the block or, after a kill, by the next."""
    stem = f".{secrets.token_hex(6)}"
    # The lock is on a file of its own, since on SMB a locked file refuses even our own writes.
    draft, lock = folder / f"{stem}.draft{suffix}", folder / f"{stem}.lock"
    clear_drafts(folder)
    try:
        with lock.open("xb") as held:
            _try_to_lock(held)
            yield draft
    finally:
        draft.unlink(missing_ok=True)
        lock.unlink(missing_ok=True)


def require_writable(folder: Path) -> Path:
    """Stop before work whose files could not be written to this folder, which need not exist.

    Returns the folder or, if that is still to be made, the nearest one above it.
    """
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise StorageError(f"{folder}: cannot be a folder, since {existing} is not one.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise StorageError(f"{folder}: cannot be written: check the permissions of {existing}.")
    return existing


def clear_drafts(folder: Path) -> None:
    """Delete the drafts of writers that were killed, since they may hold templates."""
    with suppress(OSError):
        files: dict[str, list[Path]] = {}
        for name in sorted(os.listdir(folder)):  # noqa: PTH208 (it is quicker)
            if found := _DRAFT_OR_LOCK.fullmatch(name):
                files.setdefault(found[1], []).append(folder / name)
        for stem, own in files.items():
            with suppress(OSError):
                if _is_abandoned(folder / f"{stem}.lock", own):
                    for file in own:
                        file.unlink()


def is_address(text: str) -> bool:
    """Whether this is the address of a database or a camera, or holds a password, so is no path."""
    has_password = without_passwords(text) != text
    return bool(_ADDRESS.match(text.lstrip())) or is_connection_string(text) or has_password


def is_connection_string(text: str) -> bool:
    """Whether this is an address of the form "host=db dbname=faces"."""
    return bool(_CONNECTION_STRING.match(text))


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


def _is_abandoned(lock: Path, files: list[Path]) -> bool:
    """Whether the writer of these files is dead. It locks its lock before it makes its draft."""
    try:
        with lock.open("r+b") as held:
            if files != [lock] and _try_to_lock(held):
                return True
    except FileNotFoundError:
        return True
    return time.time() - max(file.stat().st_mtime for file in files) > _ABANDONED_SECONDS


def _try_to_lock(file: IO[bytes]) -> bool:
    """Take a lock that ends with this process, or say False where the file system has none.

    If another process has the lock, raise `BlockingIOError`.
    """
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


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
