"""A gallery's database, and what a process remembers of it from one call to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

from facespace.decision.rule import Rule
from facespace.embedders import NetworkSource
from facespace.errors import DetectorError, ImageError, NetworkError, StorageError
from facespace.gallery.search import TemplateIndex
from facespace.images import DetectorSource
from facespace.model.forgetting import joined
from facespace.model.model import Model
from facespace.store.database import Database
from facespace.store.records import Records
from facespace.store.transactions import open_records


@dataclass(eq=False)
class LoadedModel:
    """One version of the stored model, with all that has been worked out under it."""

    model: Model
    stamp: str
    fit: str
    index: TemplateIndex = field(init=False)
    _rule: tuple[str, Callable[[], Rule]] | None = None  # and the version that it is for

    def __post_init__(self) -> None:
        self.index = TemplateIndex(self.model.chain.matcher)

    def rule(self, records: Records) -> Callable[[], Rule]:
        """A function that gives the rule of the gallery as this transaction sees it.

        The thresholds are checked again after any change. That takes a moment, so call the
        function after the transaction, where it keeps nobody waiting.
        """
        known = self._rule
        if known is None or known[0] != records.state.version:
            sample = records.sample()
            templates = self.model.rule.samples(sample.vectors, sample.degradations)
            check = partial(self.model.rule.checked_on, templates, sample.people)
            self._rule = known = records.state.version, cache(check)
        return known[1]


class _FitChangedError(Exception):
    """The embeddings at hand were made by a model that the gallery no longer has."""


class Cache:
    """Threads may share one. `detector` and `network` are as in `Gallery.open`."""

    def __init__(
        self, database: Database, detector: DetectorSource = None, network: NetworkSource = None
    ) -> None:
        self.database, self.detector, self.network = database, detector, network
        self._is_closed = False
        try:
            with self.transaction() as records:
                self.loaded = self._loaded(records)
        except BaseException:
            database.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Records]:
        if self._is_closed:
            raise StorageError(f"{self.database.label}: the gallery has been closed.")
        with open_records(self.database, write=write) as records:
            yield records

    @contextmanager
    def reading(self, used: LoadedModel | None = None) -> Iterator[tuple[Records, LoadedModel]]:
        """A transaction, and its model. Inside `following`, pass the model that has been `used`."""
        with self.transaction() as records:
            yield records, self._current(records, used)

    @contextmanager
    def writing(self, used: LoadedModel | None = None) -> Iterator[tuple[Records, LoadedModel]]:
        """As `reading`, for a change."""
        with self.transaction(write=True) as records:
            yield records, self._current(records, used)

    def refresh(self) -> LoadedModel:
        """The model as it is now."""
        with self.reading() as (_, loaded):
            return loaded

    def rule(self, used: LoadedModel | None = None) -> Rule:
        """The rule as it is now."""
        with self.reading(used) as (records, loaded):
            rule = loaded.rule(records)
        return rule()

    def following[T](self, job: Callable[[LoadedModel], T]) -> T:
        """Do a job that embeds faces, and do it again if the gallery changes models meanwhile."""
        while True:
            used = self.loaded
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

    def _current(self, records: Records, used: LoadedModel | None) -> LoadedModel:
        loaded = self.loaded
        if loaded.stamp != records.state.model:
            self.loaded = loaded = self._loaded(records)
        if used is not None and used.fit != loaded.fit:
            raise _FitChangedError
        return loaded

    def _loaded(self, records: Records) -> LoadedModel:
        model = joined(records.model(), records.cohort(), records.label)
        return LoadedModel(
            model.using(self.detector, self.network), records.state.model, records.state.fit
        )
