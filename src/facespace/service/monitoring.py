"""What /metrics tells Prometheus. Every label comes from a fixed list, so none holds a name."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from facespace.errors import StorageError
from facespace.events import Event
from facespace.store.database import Database
from facespace.store.transactions import open_records
lazy from facespace.webhook import Webhook

_LIVENESS = {True: "passed", False: "failed", None: "unchecked"}


class Monitor(Collector):
    """One process's counts since it started, and its gallery's size."""

    def __init__(self, database: Database, webhook: Webhook | None) -> None:
        self._database, self._webhook = database, webhook
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "facespace_requests", "Requests answered.", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "facespace_request_seconds", "The time to answer.", ["path"], registry=registry
        )
        self._verdicts = Counter(
            "facespace_verdicts", "Verdicts given.", ["outcome", "liveness"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, scope: Scope, status: int, seconds: float) -> None:
        # The path as it was sent is anybody's text, so only a matched route's is used.
        path = getattr(scope.get("route"), "path", "other")
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def count_verdict(self, event: Event) -> None:
        self._verdicts.labels(event.event, _LIVENESS[event.live]).inc()

    def metrics(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=media_type)

    def collect(self) -> Iterator[Metric]:
        """The figures that are read when they are asked for."""
        sizes = {}
        # The other figures matter most while the gallery is out of reach.
        with suppress(StorageError), open_records(self._database) as records:
            sizes = {"people": len(records.tables.ids("people")), "photos": records.state.photos}
        yield GaugeMetricFamily("facespace_gallery_up", "1 if it can be read.", int(bool(sizes)))
        for what, count in sizes.items():
            yield GaugeMetricFamily(f"facespace_{what}", f"Enrolled {what}.", count)
        if self._webhook:
            posts = CounterMetricFamily("facespace_webhook_events", "Events.", labels=["result"])
            for result, count in self._webhook.counts.items():
                posts.add_metric([result], count)
            yield posts
