"""An Iceberg REST catalog of many empty tables, which records the ones that are loaded."""

import json
import threading
import time
import uuid
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from harness.http_server import LoopbackServer, QuietHandler


class WideCatalog(LoopbackServer):
    """A table has the columns `id` and `NAME_note`. Tables named `broken` cannot be loaded."""

    def __init__(self, schemas: dict[str, list[str]]) -> None:
        self.schemas = schemas
        self.loads: list[str] = []
        self.load_seconds = 0.0
        self.most_at_once = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        super().__init__(Handler)

    def config(self, name: str) -> str:
        return f'[catalogs.{name}]\ntype = "iceberg-rest"\nuri = "{self.uri}"\n'

    def answer(self, path: list[str], query: str) -> tuple[int, Any]:
        match path:
            case ["config"]:
                return 200, {"defaults": {}, "overrides": {}}
            case ["namespaces"]:
                return 200, {"namespaces": [[s] for s in self.schemas if "parent=" not in query]}
            case ["namespaces", schema, "tables"] if schema in self.schemas:
                tables = [{"namespace": [schema], "name": name} for name in self.schemas[schema]]
                return 200, {"identifiers": tables}
            case ["namespaces", schema, "tables", name] if name in self.schemas.get(schema, []):
                return self._load(schema, name)
        return 404, {"error": {"message": "not found", "type": "NoSuchTableException", "code": 404}}

    def _load(self, schema: str, name: str) -> tuple[int, Any]:
        with self._lock:
            self.loads.append(f"{schema}.{name}")
            self._in_flight += 1
            self.most_at_once = max(self.most_at_once, self._in_flight)
        time.sleep(self.load_seconds)
        with self._lock:
            self._in_flight -= 1
        location = f"s3://warehouse/{schema}/{name}"
        body = {"format-version": 2} if name == "broken" else metadata(location, name)
        return 200, {"metadata-location": f"{location}/metadata/1.json", "metadata": body}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def metadata(location: str, name: str) -> dict[str, Any]:
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": True},
        {"id": 2, "name": f"{name}_note", "type": "string", "required": False, "doc": "A note."},
    ]
    return {
        "format-version": 2,
        "table-uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, location)),
        "location": location,
        "last-sequence-number": 0,
        "last-updated-ms": 0,
        "last-column-id": 2,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {"comment": f"About {name}."},
    }


class Handler(QuietHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: WideCatalog

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        status, answer = self.server.answer(list(map(unquote, url.path.split("/")[2:])), url.query)
        self.reply(status, json.dumps(answer).encode(), {"Content-Type": "application/json"})
