"""Writing a file so that it is either whole or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facespace.errors import StorageError


@contextmanager
def whole_file(path: Path, *, replace: bool = True, private: bool = False) -> Iterator[Path]:
    """Give a draft to write to, and put it at `path` only once the block has succeeded.

    A `private` file is readable by its owner only.
    """
    if not replace:
        refuse_existing(path)
    draft = path.with_name(f".{secrets.token_hex(6)}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if not replace:
                _claim(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror or error}.") from error


def refuse_existing(path: Path) -> None:
    """Stop before work whose result could not be kept."""
    if path.exists():
        raise StorageError(
            f"{path}: exists already. Choose another name, or replace it with `replace=True`."
        )


def _claim(path: Path, draft: Path) -> None:
    """Take the name, or fail if another process has taken it meanwhile."""
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network file systems have no hard links
        path.touch(exist_ok=False)
