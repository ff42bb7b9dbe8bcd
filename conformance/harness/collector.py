"""An OpenTelemetry collector, which decodes OTLP over HTTP with that project's own messages."""

from collections.abc import Iterable
from email.message import Message
from typing import Any, Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.http_server import LoopbackServer, QuietHandler


def attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector:
    def __init__(self) -> None:
        #: What it answers. It keeps spans only if this is 200.
        self.status = 200
        self.requests: list[tuple[str, Message]] = []
        self.resource: dict[str, Any] = {}
        self.spans: list[Any] = []
        collector = self

        class Handler(QuietHandler):
            def do_POST(self) -> None:
                body, status = self.read_body(), collector.status
                if status == 200:
                    collector._keep(body)
                collector.requests.append((self.path, self.headers))
                self.reply(status)

        self._server = LoopbackServer(Handler)
        self.endpoint = self._server.uri

    def _keep(self, body: bytes) -> None:
        for sent in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.resource = attributes(sent.resource.attributes)
            self.spans += [span for scope in sent.scope_spans for span in scope.spans]

    def stop(self) -> None:
        self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
