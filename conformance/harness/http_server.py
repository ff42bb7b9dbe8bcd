"""An HTTP server on a thread of the test's own process, which each mock service is built on."""

import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness.process import LOOPBACK


class QuietHandler(BaseHTTPRequestHandler):
    def read_body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(
        self, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> None:
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class LoopbackServer(ThreadingHTTPServer):
    """Serves from when it is made until `stop`, on a free port unless it is given one."""

    # Lakegate opens many connections at once.
    request_queue_size = 256

    def __init__(self, handler: type[QuietHandler], port: int = 0) -> None:
        super().__init__((LOOPBACK, port), handler)
        self.uri = f"http://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
