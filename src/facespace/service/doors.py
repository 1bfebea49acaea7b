"""The calls by which the owner manages the doors."""

from fastapi import FastAPI

from facespace.gallery.gallery import Gallery
from facespace.names import door_name
from facespace.service import schemas
from facespace.service.routes import Call, Json, add_calls


class DoorsApi:
    """The methods' docstrings are the descriptions in /openapi.json."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery

    def add_to(self, app: FastAPI) -> None:
        calls: list[Call] = [
            ("GET", self.tokens, schemas.Tokens, {}),
            ("POST", self.grant, schemas.Granted, {}),
            ("POST", self.revoke, schemas.Named, {}),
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
