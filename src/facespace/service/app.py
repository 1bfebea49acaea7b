"""The application: the API, the page and the health check behind one guard."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib import resources

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from facespace.embedders import with_network
from facespace.gallery.gallery import Gallery
from facespace.gallery.history import PRUNING_SECONDS, History
from facespace.parallel import single_threaded_blas
from facespace.service.access import Hosts, StartUpTokens, authenticate
from facespace.service.api import Api
from facespace.service.doors import DoorsApi
from facespace.service.forms import silence_parser
from facespace.service.guard import Guard
from facespace.service.monitoring import Monitor
from facespace.service.refusals import error_response
from facespace.service.schemas import Failure
lazy from facespace.datasets import Face
lazy from facespace.webhook import Webhook

# `mimetypes` won't do: on Windows it asks the registry, which often lists scripts as plain text.
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def create_app(
    gallery: Gallery,
    *,
    token: str | None = None,
    verify_token: str | None = None,
    kiosk_token: str | None = None,
    hosts: Iterable[str] = (),
    samples: Sequence[Face] = (),
    webhook: Webhook | None = None,
) -> FastAPI:
    """Build the HTTP service and its web page, as an ASGI application.

    Parameters
    ----------
    gallery : Gallery
        An open gallery, whose named tokens work beside the three below. It is never closed here.
    token : str, optional
        The bearer token that may make every call. By default it is FACESPACE_TOKEN, or else made
        at random. The token in use is `app.state.tokens.full`.
    verify_token : str, optional
        The bearer token that may only verify, and needs a challenge for that. By default it is
        FACESPACE_VERIFY_TOKEN, or else made at random. The one in use is `app.state.tokens.verify`.
    kiosk_token : str, optional
        The bearer token that may also identify whoever walks up. By default it is
        FACESPACE_KIOSK_TOKEN, or else made at random. The one in use is `app.state.tokens.kiosk`.
    hosts : iterable of str, optional
        The host names that the service answers to, besides localhost and the loopback addresses.
    samples : sequence of Face, optional
        Photos that the page offers its visitors to try.
    webhook : facespace.Webhook, optional
        Where each verdict is posted, as an event.

    Returns
    -------
    fastapi.FastAPI
        Any number of processes may run one on the same gallery. It provides no TLS.

    Examples
    --------
    >>> with facespace.Gallery.open("office.gallery") as gallery:  # doctest: +SKIP
    ...     app = create_app(gallery, hosts=["door.example.org"])
    ...     print(app.state.tokens.full)
    ...     uvicorn.run(app, access_log=False)
    """
    tokens = StartUpTokens.choose(token, verify_token, kiosk_token)
    allowed_hosts = Hosts(hosts)
    if gallery.model.finder.mode != "none":
        gallery.model.finder.detector()  # report a missing detector now, not at the first call
    with_network(gallery.model.method, None)  # and likewise a missing network
    silence_parser()
    app = FastAPI(
        title="facespace",
        summary="Enroll, verify and identify faces.",
        version="1",
        docs_url=None,  # both documentation pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI would report each call to any OpenTelemetry exporter that the process has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=partial(_lifespan, gallery.history),
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
        responses={"default": {"model": Failure, "description": "Any failure."}},
    )
    app.state.tokens = tokens
    monitor = Monitor(gallery.database, webhook)
    listeners = [monitor.count_verdict, *([webhook.post] if webhook else [])]
    by_any_token = partial(authenticate, start_up=tokens, named=gallery.tokens)
    app.add_middleware(Guard, authenticate=by_any_token, hosts=allowed_hosts, monitor=monitor)
    Api(gallery, samples, listeners).add_to(app)
    DoorsApi(gallery).add_to(app)
    app.add_api_route("/metrics", monitor.metrics, include_in_schema=False)
    for file in resources.files("facespace.service").joinpath("page").iterdir():
        suffix = file.name.rpartition(".")[2]
        if suffix in _MEDIA:
            route = "" if file.name == "index.html" else file.name
            _add_file(app, route, file.read_bytes(), _MEDIA[suffix])
    # FastAPI doesn't know of the token, because the guard checks it. It caches the OpenAPI
    # document that it returns, so adding the scheme here changes what /openapi.json serves.
    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _add_file(app: FastAPI, name: str, content: bytes, media_type: str) -> None:
    async def send(request: Request) -> Response:
        return Response(content, media_type=media_type)

    app.add_route(f"/{name}", send, include_in_schema=False)


async def _refuse(request: Request, error: Exception) -> Response:
    return error_response(error)


@asynccontextmanager
async def _lifespan(history: History, app: FastAPI) -> AsyncIterator[None]:
    pruning = asyncio.create_task(_keep_pruning(history))
    try:
        with single_threaded_blas():  # the workers use every core already
            yield
    finally:
        pruning.cancel()


async def _keep_pruning(history: History) -> None:
    while True:
        await asyncio.to_thread(history.prune)
        await asyncio.sleep(PRUNING_SECONDS)
