"""Writing a report's folder. It lists its own files, so that a rerun removes only those."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from facespace.datasets.folders import REPORT_LIST
from facespace.errors import StorageError
from facespace.files import whole_file

Writer = Callable[[Path], None]

# Only names of this form are ever removed, whatever the list says.
_REPORT_FILE = re.compile(r"(figures/|scores/)?[a-z0-9][a-z0-9-]*\.[a-z]+")


def file_stem(place: int, name: str) -> str:
    """A name that any file system takes. The number keeps methods with like names apart."""
    words = re.findall("[a-z0-9]+", name.lower()[:60])
    return "-".join([str(place), *words])


def holding(content: bytes | str) -> Writer:
    """A writer for a file that holds these bytes, or this text as UTF-8."""
    if isinstance(content, str):
        # A page quotes the names of image files, which need not be valid Unicode.
        content = content.encode(errors="backslashreplace")
    return partial(_write, content=content)


def replace_files(out: Path, files: Mapping[str, Writer]) -> None:
    """Remove an earlier report's files, and write these in their order.

    The list is written before the files, so it also covers a run that is cut short.
    """
    try:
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
