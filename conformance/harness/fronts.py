"""Stand-ins that pass calls on to the lab's catalogs, and let a test answer some otherwise."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any, Self

from hive_metastore import ThriftHiveMetastore
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TException
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TFramedTransport, TTransportException

import clients
from harness.http_server import LoopbackServer, QuietHandler
from harness.process import LOOPBACK

#: A status, a body that is JSON or bytes, and perhaps headers.
Reply = tuple[int, Any] | tuple[int, Any, dict[str, str]]


@dataclass
class RestCall:
    upstream: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes = field(repr=False)

    @property
    def json(self) -> Any:
        return json.loads(self.body or "{}")

    def forward(self) -> Reply:
        with closing(HTTPConnection(self.upstream.removeprefix("http://"))) as server:
            server.request(self.method, self.path, self.body)
            response = server.getresponse()
            return response.status, response.read()


class RestFront:
    """Stands before a REST catalog. A call that `intercept` does not answer is forwarded."""

    def __init__(self, upstream: str) -> None:
        self.intercept: Callable[[RestCall], Reply | None] = lambda _: None
        self.calls: list[RestCall] = []
        front = self

        class Handler(QuietHandler):
            def answer(self) -> None:
                headers = dict(self.headers.items())
                call = RestCall(upstream, self.command, self.path, headers, self.read_body())
                front.calls.append(call)
                status, body, *more = front.intercept(call) or call.forward()
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.reply(status, content, more[0] if more else None)

            do_GET = do_POST = do_DELETE = answer

        self._server = LoopbackServer(Handler)
        self.uri = self._server.uri

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()


def hang_up(*_: Any) -> None:
    """Closes the connection of the metastore call that is being answered."""
    raise TTransportException


class MetastoreFront:
    """Stands before the lab's metastore, and speaks Hive 4's Thrift.

    `hooks` answer calls by their name. Each is given the real call, and then its arguments.
    """

    def __init__(self, *, framed: bool = False) -> None:
        self.hooks: dict[str, Callable[..., Any]] = {}
        self._transport = TFramedTransport if framed else TBufferedTransport
        self._listener = socket.create_server((LOOPBACK, 0))
        self.uri = f"thrift://{LOOPBACK}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def once(self, name: str, hook: Callable[..., Any]) -> None:
        def first(*arguments: Any) -> Any:
            del self.hooks[name]
            return hook(*arguments)

        self.hooks[name] = first

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def real(*arguments: Any) -> Any:
            # Thrift's exceptions are immutable, so they cannot pass through a context manager.
            with clients.metastore() as metastore:
                try:
                    return getattr(metastore, name)(*arguments)
                except TException as raised:
                    refusal = raised
            raise refusal

        hook = self.hooks.get(name)
        return (lambda *arguments: hook(real, *arguments)) if hook else real

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        transport = TSocket()
        transport.setHandle(client)
        protocol = TBinaryProtocol(self._transport(transport))
        processor = ThriftHiveMetastore.Processor(self)
        with client, suppress(TTransportException):
            while True:
                processor.process(protocol, protocol)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
