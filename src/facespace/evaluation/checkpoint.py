"""A sweep's finished work, kept in a file so that an interrupted sweep can resume."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.errors import StorageError
from facespace.evaluation.grid import Series
from facespace.evaluation.split_scores import Role, SplitLabels
from facespace.version import __version__


class Checkpoint:
    """Rates under keys that name the work. Each is a line of JSON in the file, if there is one."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.rates: dict[str, Any] = {}
        if path is not None and path.is_file():
            for line in path.read_bytes().splitlines():
                # An interruption may have cut a line short.
                with suppress(ValueError, TypeError):
                    self.rates.update(json.loads(line))

    @staticmethod
    def key(data: bytes, series: list[Series]) -> str:
        """The name of the work on these series, with the data that has this fingerprint."""
        return hashlib.sha256(data + repr(series).encode()).hexdigest()

    def add(self, key: str, rates: Any) -> None:
        """Note that a piece of work is done."""
        self.rates[key] = rates
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps({key: rates}))
        except OSError as error:
            raise StorageError(f"{self._path}: cannot be written: {error.strerror}.") from error


def fingerprint(crops: Array, labels: SplitLabels, role: Role) -> bytes:
    """A hash of everything, besides the method, that a cell's rates depend on."""
    split = labels.split
    digest = hashlib.sha256(f"{__version__} {split.cross_claims}".encode())
    for part in (
        crops,
        labels.subjects,
        labels.owner,
        split.train,
        split.enroll,
        labels.probes(role),
    ):
        digest.update(str(part.shape).encode())
        digest.update(np.ascontiguousarray(part).data)
    return digest.digest()
