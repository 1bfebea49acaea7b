"""Copying a gallery, to back it up or to restore it. Either end may be a file or a database."""

from collections.abc import Iterable
from contextlib import closing, suppress

from facespace.errors import DamagedError, EncryptionError, RequestError
from facespace.gallery.answers import Copy
from facespace.model.model import Model
from facespace.names import natural_key
from facespace.store.database import Database
from facespace.store.location import Location, database_at
from facespace.store.transactions import names_in, open_records, rebuilding

_NOT_COMPARED = (
    "The gallery was missing or unreadable, so nobody can be listed as back or gone. Anyone who "
    "was removed after the backup was made is back, and must be removed again. So is any token "
    "that was revoked since."
)


def back_up(source: Database, location: Location, *, replace: bool) -> Copy:
    """Put one moment of `source` at `location`, whole or not at all, under the same key."""
    with closing(database_at(location, source.key_file)) as target:
        _require_copyable(source, target)
        return _copy(source, target, replace=replace, if_not_compared=None)


def restore(source: Database, location: Location, *, force: bool) -> Copy:
    """As `back_up`. Without `force`, only a gallery is replaced, and none under another key."""
    with closing(database_at(location, source.key_file)) as target:
        _require_copyable(source, target)
        if not force:
            _require_replaceable(target)
        return _copy(source, target, replace=True, if_not_compared=_NOT_COMPARED)


def _require_copyable(source: Database, target: Database) -> None:
    with open_records(source, may_be_clear=True) as records:
        Model.from_bytes(records.model(), source.label)
    if source.is_same(target):
        raise RequestError(f"{target.label}: a gallery cannot be copied onto itself.")


def _require_replaceable(target: Database) -> None:
    if target.is_something_else():
        raise RequestError(
            f"{target.label}: does not look like a gallery. To replace it, use `force`."
        )
    try:
        # Otherwise an old backup would quietly undo the encryption, or bring an old key back.
        if target.exists():
            with suppress(DamagedError), open_records(target, may_be_clear=True):
                pass
    except EncryptionError as error:
        raise EncryptionError(f"{error} To replace it all the same, use `force`.") from error


def _copy(
    source: Database, target: Database, *, replace: bool, if_not_compared: str | None
) -> Copy:
    with (
        rebuilding(target, replace=replace) as (copy, before),
        open_records(source, may_be_clear=True) as original,
    ):
        copy.copy_from(original)
        after = names_in(copy)
    people, photos = len(after.people), copy.state.photos
    if before is None:
        return Copy(people, photos, (), (), if_not_compared)
    returned = _in_order(after.people - before.people)
    dropped = _in_order(before.people - after.people)
    tokens = _in_order(name for key, name in after.tokens.items() if key not in before.tokens)
    return Copy(people, photos, returned, dropped, returned_tokens=tokens)


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=natural_key))
