"""A gallery's database, and what a process remembers of it from one call to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache

from facespace.embedders import NetworkSource
from facespace.errors import DetectorError, ImageError, NetworkError, StorageError
from facespace.gallery.database import Database
from facespace.gallery.records import Records
from facespace.gallery.roll import Roll
from facespace.images import DetectorSource
from facespace.model.model import Model
from facespace.model.promise import PANEL_PEOPLE, PANEL_PHOTOS, Promise


@dataclass(eq=False)
class Held:
    """One version of the stored model, with all that has been worked out under it."""

    model: Model
    stamp: str
    fit: str
    roll: Roll = field(init=False)
    _promise: tuple[str, Callable[[], Promise]] | None = None

    def __post_init__(self) -> None:
        self.roll = Roll(self.model.chain.matcher)

    def promise(self, records: Records) -> Callable[[], Promise]:
        """What gives the thresholds as they stand in this transaction.

        They are checked again after any change. That is scoring, so call it after the transaction.
        """
        known = self._promise
        if known is None or known[0] != records.state.version:
            panel = records.panel(PANEL_PEOPLE, PANEL_PHOTOS)
            matcher, calibration = self.model.chain.matcher, self.model.calibration

            @cache
            def checked() -> Promise:
                return Promise.checked_on(panel.vectors, panel.people, matcher, calibration)

            self._promise = known = records.state.version, checked
        return known[1]


class _FitChangedError(Exception):
    """The embeddings at hand were made by a model that the gallery no longer has."""


class Store:
    """Threads may share one. `detector` and `network` are as in `Gallery.open`."""

    def __init__(
        self, database: Database, detector: DetectorSource = None, network: NetworkSource = None
    ) -> None:
        self.database, self.detector, self.network = database, detector, network
        self._is_closed = False
        try:
            with self.transaction() as records:
                self.held = self._loaded(records)
            if records.state.untidy:
                # A removal was cut short. A gallery that cannot be written must still open.
                with suppress(StorageError):
                    tidy(database)
        except BaseException:
            database.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Records]:
        if self._is_closed:
            raise StorageError(f"{self.database.label}: the gallery has been closed.")
        with self.database.transaction(write=write) as connection:
            yield Records(connection, self.database.label)

    @contextmanager
    def reading(self, used: Held | None = None) -> Iterator[tuple[Records, Held]]:
        """A transaction, and its model. Inside `following`, pass the model that has been `used`."""
        with self.transaction() as records:
            yield records, self._current(records, used)

    @contextmanager
    def writing(self, used: Held | None = None) -> Iterator[tuple[Records, Held]]:
        """As `reading`, for a change. Afterwards, the traces of what it erased are cleared."""
        with self.transaction(write=True) as records:
            was_untidy = records.state.untidy
            yield records, self._current(records, used)
        if records.state.untidy:
            try:
                tidy(self.database)
            except StorageError:
                if not was_untidy:
                    raise

    def refresh(self) -> Held:
        """The model as it is now."""
        with self.reading() as (_, held):
            return held

    def following[T](self, job: Callable[[Held], T]) -> T:
        """Do a job that embeds faces, and do it again if the gallery changes models meanwhile."""
        while True:
            used = self.held
            try:
                return job(used)
            except _FitChangedError:
                pass
            except ImageError, DetectorError, NetworkError:
                # A new model may take a photo that the old one could not.
                if self.refresh().fit == used.fit:
                    raise

    def close(self) -> None:
        self._is_closed = True
        self.database.close()

    def _current(self, records: Records, used: Held | None) -> Held:
        held = self.held
        if held.stamp != records.state.model:
            self.held = held = self._loaded(records)
        if used is not None and used.fit != held.fit:
            raise _FitChangedError
        return held

    def _loaded(self, records: Records) -> Held:
        model = Model.from_bytes(records.model(), self.database.label)
        return Held(
            model.using(self.detector, self.network), records.state.model, records.state.fit
        )


def tidy(database: Database) -> None:
    """Clear the traces of erased rows. If it is cut short, the next to open the gallery does."""
    try:
        database.compact()
        with database.transaction(write=True) as connection:
            Records(connection, database.label).change(untidy=0)
    except StorageError as error:
        raise StorageError(
            "The change is made, but traces of what it erased may remain until the gallery can be "
            f"rewritten, which is tried whenever it is opened. {error}"
        ) from error
