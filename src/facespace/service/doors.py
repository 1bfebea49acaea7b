"""The calls by which the owner manages the doors, and sees who came to them."""

import io
from typing import Annotated

from fastapi import FastAPI, Query, Response

from facespace.events import event_table
from facespace.gallery.gallery import Gallery
from facespace.names import door_name
from facespace.service import schemas
from facespace.service.routes import Call, Json, add_calls
from facespace.tables import write_rows
from facespace.times import in_words

_Since = Annotated[str | None, Query(description="How long ago, as in 7d, or a date.")]
_Last = Annotated[int | None, Query(ge=1, description="At most so many events, the newest.")]
_CSV: Json = {"responses": {"200": {"content": {"text/csv": {}}}}}


class DoorsApi:
    """The methods' docstrings are the descriptions in /openapi.json."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery

    def add_to(self, app: FastAPI) -> None:
        calls: list[Call] = [
            ("GET", self.tokens, schemas.Tokens, {}),
            ("POST", self.grant, schemas.Granted, {}),
            ("POST", self.revoke, schemas.Named, {}),
            ("GET", self.history, schemas.History, {}),
            ("GET", self.export, None, _CSV),
        ]
        add_calls(app, calls)

    def tokens(self) -> Json:
        """The named tokens, in natural order."""
        return {"tokens": self._gallery.tokens.list()}

    def grant(self, asked: schemas.Grant) -> Json:
        """Make a named token. It is given only this once."""
        token = self._gallery.tokens.add(asked.name, asked.role)
        return {"name": door_name(asked.name), "role": asked.role, "token": token}

    def revoke(self, token: schemas.Named) -> Json:
        """Erase a named token. Every service refuses it from then on."""
        self._gallery.tokens.revoke(token.name)
        return {"name": door_name(token.name)}

    def history(self, since: _Since = None, last: _Last = None) -> Json:
        """The kept events, the oldest first."""
        history = self._gallery.history
        events, length = history.events(since, last=last), history.kept_for
        kept_for = in_words(length) if length else None
        return {"kept_for": kept_for, "events": [event.to_dict() for event in events]}

    def export(self, since: _Since = None) -> Response:
        """The same events as a CSV file."""
        text = io.StringIO()
        write_rows(text, event_table(self._gallery.history.events(since)))
        # Without the byte order mark, Excel garbles names with accents.
        return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv")
