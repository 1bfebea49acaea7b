"""Writing a report's folder. It lists its own files, so that a rerun removes only those."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

from facespace.datasets.folders import REPORT_LIST
from facespace.errors import StorageError
from facespace.evaluation.display import file_words
from facespace.files import whole_file

Writer = Callable[[Path], None]

# Only names of this form are ever removed, whatever the list says.
_REPORT_FILE = re.compile(r"([0-9][a-z0-9-]*/)?(figures/|scores/)?[a-z0-9][a-z0-9-]*\.[a-z]+")
# The command that wrote a report is that of the first of these files which the report has.
_WRITTEN_BY = {
    "table.csv": "reproduce havran",
    "claims.csv": "reproduce liu-wechsler",
    "cells.csv": "sweep",
    "results.json": "evaluate",
}


def file_stem(place: int, name: str) -> str:
    """A name that any file system takes. The number keeps methods with like names apart."""
    return "-".join([str(place), *file_words(name)])


def holding(content: bytes | str) -> Writer:
    """A writer for a file that holds these bytes, or this text as UTF-8."""
    if isinstance(content, str):
        # A page quotes the names of image files, which need not be valid Unicode.
        content = content.encode(errors="backslashreplace")
    return partial(_write, content=content)


def require_replaceable(out: Path, command: str) -> None:
    """Refuse a folder that holds the report of another command, whose results would be lost."""
    earlier = [name for name in _listed(out / REPORT_LIST) if (out / name).exists()]
    if earlier and (other := _command_of(earlier)) != command:
        raise StorageError(
            f"{out}: holds a report of {other}, which one of {command} would erase. "
            "Delete that report, or choose another folder for `out`."
        )


def _command_of(names: Collection[str]) -> str:
    return next((command for name, command in _WRITTEN_BY.items() if name in names), "explore")


def replace_files(out: Path, files: Mapping[str, Writer]) -> None:
    """Remove the files of an earlier report of the same kind, and write these in their order.

    The list is written before the files, so it also covers a run that is cut short.
    """
    try:
        require_replaceable(out, _command_of(files))
        earlier = _listed(out / REPORT_LIST)
        for name in files:
            if name not in earlier and (out / name).exists():
                raise StorageError(
                    f"{out / name}: exists, and is no part of an earlier report. "
                    "Move it, or choose another folder for `out`."
                )
        # The page was written last and is removed first, so it never outlives its files.
        for name in reversed(earlier):
            (out / name).unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{error.filename}: cannot be replaced: {error.strerror}.") from error
    _write(out / REPORT_LIST, json.dumps(list(files), indent=0).encode())
    for name, write in files.items():
        write(out / name)


def _listed(path: Path) -> list[str]:
    """The names of the files that an earlier report listed at `path`, if there was one."""
    if not path.is_file():
        return []
    try:
        return [name for name in json.loads(path.read_bytes()) if _REPORT_FILE.fullmatch(name)]
    except ValueError, TypeError:
        raise StorageError(
            f"{path}: is not a list of a report's files. Choose another folder for `out`."
        ) from None


def _write(path: Path, content: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(content)
