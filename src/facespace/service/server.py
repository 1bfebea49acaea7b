"""Running the service. It listens on loopback by default, and needs TLS for any other address."""

import asyncio
import errno
import ipaddress
import logging
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from facespace.errors import RequestError
from facespace.service.access import host_of

_GRACE_SECONDS = 1
_EVERY_INTERFACE = "0.0.0.0", "::", ""


@dataclass(frozen=True, kw_only=True)
class Address:
    """Where to listen. `proxy` is the address of a proxy that provides TLS; port 0 is any port.

    `aliases` are further host names by which callers reach the service.
    """

    port: int
    host: str = "127.0.0.1"
    aliases: tuple[str, ...] = ()
    certificate: Path | None = None
    key: Path | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise RequestError("--tls-key needs its --tls-cert.")
        if not (self.is_loopback or self.certificate or self.proxy):
            raise RequestError(
                f"Serving on {self.host!r} would send faces and tokens over the network in the "
                "clear. Give --tls-cert and --tls-key, or --behind-proxy if a proxy provides TLS."
            )
        if self.proxy:
            try:
                ipaddress.ip_network(self.proxy)
            except ValueError as error:
                raise RequestError(f"--behind-proxy takes the proxy's address: {error}.") from error

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def names(self) -> list[str]:
        """The host names that callers may use. `host` is none if it stands for every interface."""
        return [*self.aliases, *([] if self.host in _EVERY_INTERFACE else [self.host])]

    @property
    def link_host(self) -> str:
        """The host name to show in links. With TLS, it must be one that the certificate has."""
        if self.certificate and self.aliases:
            return host_of(self.aliases[0])
        return "localhost" if self.host in _EVERY_INTERFACE else self.host


def run(app: FastAPI, address: Address, *, ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `ready` is given the URL once connections are accepted."""
    if address.proxy or not address.is_loopback:
        app.state.tokens.require_long()
    config = uvicorn.Config(
        app,
        http="h11",  # httptools is quicker, but takes headers of any size from anyone
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=bool(address.proxy),
        forwarded_allow_ips=address.proxy,
        ssl_certfile=address.certificate,
        ssl_keyfile=address.key,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    try:
        config.load()
    except OSError as error:
        cause = "not a matching pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise RequestError(f"--tls-cert and --tls-key cannot be used: {cause}.") from error
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    with _listen(address) as listener:
        host = address.link_host
        authority = f"[{host}]" if ":" in host else host
        scheme = "https" if address.certificate else "http"
        ready(f"{scheme}://{authority}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A request that Ctrl-C cuts off needs no traceback."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise RequestError(
                f"Port {address.port} is taken by another program. Choose another with --port."
            ) from error
        raise RequestError(f"Cannot listen on {address.host}: {error.strerror}.") from error
    # Headers and body are written separately. With Nagle's algorithm on, the body would wait
    # 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
