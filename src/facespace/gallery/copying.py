"""Making a gallery: empty, or as a copy of another. Either end may be a file or a database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from facespace.errors import DamagedError, RequestError
from facespace.gallery.answers import Copy
from facespace.model.model import Model
from facespace.names import natural_key
from facespace.store.database import Database
from facespace.store.location import Location, database_at
from facespace.store.records import Records, tidy


@contextmanager
def rebuilding(database: Database, *, replace: bool) -> Iterator[Records]:
    """A transaction that gives a gallery new content. Its users see the old one, or the new."""
    with database.rebuilding(replace=replace) as connection:
        records = Records(connection, database.label)
        yield records
    if records.state.untidy:
        tidy(database)


def copy_gallery(
    source: Database, location: Location, *, replace: bool, any_file: bool = True
) -> Copy:
    """Put one moment of `source` at `location`, whole or not at all.

    Without `any_file`, a file that does not start like a gallery is not replaced.
    """
    with closing(database_at(location)) as target:
        with source.transaction() as connection:
            Model.from_bytes(Records(connection, source.label).model(), source.label)
        if source.is_same(target):
            raise RequestError(f"{target.label}: a gallery cannot be copied onto itself.")
        if not any_file and target.is_something_else():
            raise RequestError(
                f"{target.label}: does not look like a gallery. To replace it, use `force`."
            )

        with rebuilding(target, replace=replace) as copy, source.transaction() as connection:
            before = None
            with suppress(DamagedError):
                before = {person.name for person in copy.everyone()}
            copy.copy_from(Records(connection, source.label))
            after = {person.name for person in copy.everyone()}
    # Without a readable gallery before, nobody has come or gone.
    changes = ((), ()) if before is None else (after - before, before - after)
    in_order = (tuple(sorted(names, key=natural_key)) for names in changes)
    return Copy(len(after), copy.state.photos, *in_order)
