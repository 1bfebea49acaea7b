"""The command that puts a gallery on HTTP."""

import os
import sys
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from facespace.cli import options
from facespace.cli.opening import open_gallery, start_gallery
from facespace.cli.output import say
from facespace.errors import RequestError
lazy from facespace.datasets import Face
lazy from facespace.gallery.gallery import Gallery
lazy from facespace.service import create_app
lazy from facespace.service.access import StartUpTokens
lazy from facespace.service.server import Address, run
lazy from facespace.video.attempt import can_challenge

port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="The port to serve on; 0 takes any free one.",
)


@click.command()
@options.gallery
@port_option
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Beyond loopback, give --tls-cert or --behind-proxy too.",
)
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="A host name by which callers reach the service. Repeatable.",
)
@click.option("--tls-cert", type=options.PATH, metavar="FILE", help="The certificate chain (PEM).")
@click.option("--tls-key", type=options.PATH, metavar="FILE", help="Its private key (PEM).")
@click.option(
    "--behind-proxy",
    "proxy",
    metavar="ADDRESS",
    help="State that a proxy at this IP address or network provides TLS.",
)
@options.webhook
@options.new_gallery
@options.files
def serve(
    path: str,
    port: int,
    host: str,
    names: tuple[str, ...],
    tls_cert: Path | None,
    tls_key: Path | None,
    proxy: str | None,
    webhook: str | None,
    model: str | None,
    keep_faces: bool,
    **files: Any,
) -> None:
    """Serve a gallery as a web page and a JSON API.

    A gallery that does not exist yet starts empty.

    Calls need a bearer token. `facespace token add` makes one for each door. Three more last while
    the service runs: an owner's in FACESPACE_TOKEN, a door's in FACESPACE_VERIFY_TOKEN and a
    kiosk's in FACESPACE_KIOSK_TOKEN. One that is not set is made at random and shown.

    \b
    Examples:
      facespace serve office.gallery
      facespace serve office.gallery --behind-proxy 127.0.0.1 --allow-host door.example.org
    """
    require_service()

    address = Address(
        host=host, aliases=names, port=port, certificate=tls_cert, key=tls_key, proxy=proxy
    )
    with options.webhook_at(webhook) as hook:
        start_gallery(path, model, keep_faces, files, fill=lambda _: None)
        # It is never closed: that would keep Ctrl-C waiting on a worker, and every write is atomic.
        gallery = open_gallery(path, model, keep_faces, files)
        app = create_app(gallery, hosts=address.names, webhook=hook)
        run(
            app,
            address,
            ready=lambda url: _announce(gallery, str(gallery.path), url, app.state.tokens),
        )


def serve_samples(gallery: Gallery, samples: Sequence[Face], port: int) -> None:
    """Serve the demo's gallery on loopback, and open its page if someone is at a terminal."""
    app = create_app(gallery, samples=samples)

    def ready(url: str) -> None:
        _announce(gallery, "the sample gallery", url, app.state.tokens)
        if sys.stdout.isatty():  # on a thread, since a browser's launcher may wait for it to close
            link = _signed_in(url, app.state.tokens.full)
            threading.Thread(target=click.launch, args=[link], daemon=True).start()

    run(app, Address(port=port), ready=ready)


def require_service() -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "python_multipart", "uvicorn"))):
        raise RequestError('The service needs the extra "serve": pip install ".[serve]".')


def _announce(gallery: Gallery, what: str, url: str, tokens: StartUpTokens) -> None:
    """A token from the environment is not shown, since this output often goes to a log."""
    say(f"Serving {what} at {url}")
    links = []
    for label, variable, token, page in (
        ("Token", "FACESPACE_TOKEN", tokens.full, "Open the page signed in"),
        ("Verify-only token", "FACESPACE_VERIFY_TOKEN", tokens.verify, "A door that asks the name"),
        ("Kiosk token", "FACESPACE_KIOSK_TOKEN", tokens.kiosk, "A door that finds the name"),
    ):
        is_set = os.environ.get(variable)
        say(f"{label}: {f'from {variable}' if is_set else token}")
        link = f"{url}#token= and then {variable}" if is_set else _signed_in(url, token)
        links.append(f"{page}: {link}")
    if not can_challenge(gallery.model):
        links[1:] = ["This model cannot check liveness, so a door's token lets nobody in."]
    say("\n".join([*links, "Press Ctrl-C to stop."]))


def _signed_in(url: str, token: str) -> str:
    """Browsers never send a fragment, so it reaches no log."""
    return f"{url}#token={quote(token, safe='')}"
