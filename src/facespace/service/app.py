"""The application: the API, the page and the health check behind one guard."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from importlib import resources
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from facespace.gallery.gallery import Gallery
from facespace.parallel import single_threaded_blas
from facespace.service.access import Hosts, Tokens
from facespace.service.api import Api
from facespace.service.forms import silence_parser
from facespace.service.guard import Guard
from facespace.service.refusals import error_response
from facespace.service.schemas import Failure, Health

if TYPE_CHECKING:
    from facespace.datasets import Face

# Not `mimetypes`, which on Windows asks a registry that often has scripts as plain text.
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def create_app(
    gallery: Gallery,
    *,
    token: str | None = None,
    verify_token: str | None = None,
    hosts: Iterable[str] = (),
    samples: Sequence["Face"] = (),
) -> FastAPI:
    """An ASGI application over an open gallery, which stays the caller's to close.

    A token that is not given comes from FACESPACE_TOKEN or FACESPACE_VERIFY_TOKEN, or is made at
    random; both are in `app.state.tokens`. `hosts` are the names that it answers to besides
    loopback's. The page offers `samples` as photos to try.
    """
    tokens, named = Tokens.choose(token, verify_token), Hosts(hosts)
    if gallery.model.finder.mode != "none":
        gallery.model.finder.detector()  # if it is missing, say so now and not at the door
    silence_parser()
    app = FastAPI(
        title="facespace",
        summary="Enroll, verify and identify faces.",
        version="1",
        docs_url=None,  # both documentation pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_lifespan,
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
        responses={"default": {"model": Failure, "description": "Any failure."}},
    )
    app.state.tokens = tokens
    app.add_middleware(Guard, tokens=tokens, hosts=named)
    Api(gallery, samples).add_to(app)
    app.add_api_route("/health", health, operation_id="health")
    for file in resources.files("facespace.service").joinpath("page").iterdir():
        if media_type := _MEDIA.get(file.name.rpartition(".")[2]):
            _add_file(app, file.name.replace("index.html", ""), file.read_bytes(), media_type)
    # The guard checks the token, so FastAPI knows nothing of it. It keeps the document it returns.
    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


async def health() -> Health:
    """Whether the service is up. Needs no token."""
    return Health(status="ok")


def _add_file(app: FastAPI, name: str, content: bytes, media_type: str) -> None:
    async def send(request: Request) -> Response:
        return Response(content, media_type=media_type)

    app.add_route(f"/{name}", send, include_in_schema=False)


async def _refuse(request: Request, error: Exception) -> Response:
    return error_response(error)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with single_threaded_blas():  # the workers use every core already
        yield
