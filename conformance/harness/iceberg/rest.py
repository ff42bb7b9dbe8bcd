"""A small REST catalog, with the parts of the protocol that the lab's catalog lacks."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import uuid4

from pyiceberg.view.metadata import ViewMetadata

from harness.http_server import LoopbackServer, QuietHandler
from harness.iceberg.table import Table
from harness.process import LOOPBACK
from harness.sections import toml_section

Reply = tuple[int, Any]
#: A catalog that lists no endpoints is taken to have no views.
ENDPOINTS_WITH_VIEWS = [
    f"{method} /v1/{{prefix}}/namespaces{route}"
    for route, methods in {
        "": ["GET"],
        "/{namespace}/tables": ["GET"],
        "/{namespace}/tables/{table}": ["GET"],
        "/{namespace}/views": ["GET", "POST"],
        "/{namespace}/views/{view}": ["GET", "POST", "DELETE"],
    }.items()
    for method in methods
]


@dataclass
class Request:
    path: str
    query: dict[str, str]
    headers: Message
    method: str
    body: bytes
    status: int = 0

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))


def failure(status: int, message: str) -> Reply:
    return status, {"error": {"message": message, "type": "Failure", "code": status}}


def new_view(schema: Any, version: Any) -> dict[str, Any]:
    return {
        "view-uuid": str(uuid4()),
        "format-version": 1,
        "location": "s3://warehouse/views",
        "schemas": [schema],
        "versions": [version],
        "current-version-id": version["version-id"],
        "version-log": [],
    }


def foreign_view(dialect: str, sql: str, **columns: str) -> dict[str, Any]:
    """The metadata of a view that another engine made in `public`."""
    fields = [
        {"id": id, "name": name, "type": kind, "required": False}
        for id, (name, kind) in enumerate(columns.items(), 1)
    ]
    version = {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 0,
        "summary": {},
        "representations": [{"type": "sql", "sql": sql, "dialect": dialect}],
        "default-namespace": ["public"],
    }
    return new_view({"type": "struct", "schema-id": 0, "fields": fields}, version)


def update_view(view: dict[str, Any], updates: Any) -> None:
    """An id of -1 means the last that was added. As in Java, nothing is added twice."""
    added = {}

    def add(kind: str, item: dict[str, Any], ignored: set[str]) -> None:
        items, key = view[f"{kind}s"], f"{kind}-id"
        compared = item.keys() - ignored - {key}
        if not any(all(other.get(name) == item[name] for name in compared) for other in items):
            added[kind] = max(other[key] for other in items) + 1
            items.append(item | {key: added[kind]})

    def resolve(kind: str, id: int) -> int:
        return added[kind] if id == -1 else id

    for update in updates:
        match update:
            case {"action": "add-schema", "schema": schema}:
                add("schema", schema, set())
            case {"action": "add-view-version", "view-version": version}:
                version["schema-id"] = resolve("schema", version["schema-id"])
                add("version", version, {"timestamp-ms"})
            case {"action": "set-current-view-version", "view-version-id": id}:
                view["current-version-id"] = resolve("version", id)
            case _:
                raise ValueError(f"unknown update: {update}")


class RestServer:
    """Set its attributes to choose its behaviour."""

    def __init__(self) -> None:
        #: By the levels of their namespace, then their name.
        self.tables: dict[tuple[str, ...], Table] = {}
        #: Their metadata, by the same keys.
        self.views: dict[tuple[str, ...], dict[str, Any]] = {}
        self.config: dict[str, Any] = {"defaults": {}, "overrides": {}}
        self.prefix = ""
        self.separator = "\x1f"
        self.page_size = 1000
        self.etags = False
        #: The tokens that pass, with the time until which they do. None lets everyone in.
        self.tokens: dict[str, float] | None = None
        self.token_lifetime = 3600
        self.refusal = 401
        #: What a loaded table carries besides its metadata.
        self.access: Callable[[], dict[str, Any]] = dict
        #: May answer a request instead.
        self.intercept: Callable[[Request], Reply | None] = lambda _: None
        self.requests: list[Request] = []
        self.port = 0
        self.start()

    @property
    def uri(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def section(self, name: str = "rest", **settings: Any) -> str:
        """The part of Lakegate's configuration that names it."""
        keys = {"type": "iceberg-rest", "uri": self.uri, **settings}
        return toml_section(f"catalogs.{name}", keys)

    def start(self) -> None:
        """After `stop`, on the same port."""
        catalog = self

        class Handler(QuietHandler):
            def do_GET(self) -> None:
                catalog._serve(self)

            do_POST = do_DELETE = do_GET

        self._server = LoopbackServer(Handler, self.port)
        self.port = self._server.server_port

    def stop(self) -> None:
        self._server.stop()

    def _serve(self, http: QuietHandler) -> None:
        url = urlsplit(http.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(url.path, query, http.headers, http.command, http.read_body())
        self.requests.append(request)
        status, answer = self.intercept(request) or self._answer(request)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        etag = None
        if self.etags and "metadata" in answer:
            etag = f'"{hashlib.sha256(json.dumps(answer["metadata"]).encode()).hexdigest()}"'
            if http.headers["If-None-Match"] == etag:
                status, body = 304, b""
        request.status = status
        http.reply(status, body, {"ETag": etag} if etag else None)

    def _answer(self, request: Request) -> Reply:
        if request.path.endswith("/tokens"):
            return self._token(request.form)
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if self.tokens is not None and self.tokens.get(token, 0) < time.time():
            return failure(self.refusal, "the token is unknown or has expired")
        if request.path == "/v1/config":
            return 200, self.config
        start = "/".join(filter(None, ["/v1", self.prefix, "namespaces"]))
        if not request.path.startswith(start):
            return failure(400, "no such route")
        match [unquote(part) for part in request.path.removeprefix(start).split("/")[1:]]:
            case []:
                parent = self._levels(request.query.get("parent", ""))
                below = {
                    name[: len(parent) + 1] for name in self.tables if len(name) > len(parent) + 1
                }
                return self._page(
                    request, "namespaces", sorted(n for n in below if n[:-1] == parent)
                )
            case [namespace, "tables"]:
                names = sorted(name for name in self.tables if name[:-1] == self._levels(namespace))
                tables = [{"namespace": name[:-1], "name": name[-1]} for name in names]
                return self._page(request, "identifiers", tables)
            case [namespace, "tables", name] if table := self.tables.get(
                (*self._levels(namespace), name)
            ):
                location = f"{table.location}/metadata/reused.metadata.json"
                return 200, {
                    "metadata-location": location,
                    "metadata": table.metadata,
                } | self.access()
            case [namespace, "views"] if request.method == "GET":
                names = sorted(name for name in self.views if name[:-1] == self._levels(namespace))
                views = [{"namespace": name[:-1], "name": name[-1]} for name in names]
                return self._page(request, "identifiers", views)
            case [namespace, "views"]:
                return self._create_view(self._levels(namespace), json.loads(request.body))
            case [namespace, "views", name] if (*self._levels(namespace), name) in self.views:
                return self._use_view((*self._levels(namespace), name), request)
        return failure(404, "not found")

    def _create_view(self, namespace: tuple[str, ...], body: Any) -> Reply:
        name = (*namespace, body["name"])
        if all(table[:-1] != namespace for table in self.tables):
            return failure(404, "no such namespace")
        if name in self.views or name in self.tables:
            return failure(409, "the name is taken")
        self.views[name] = new_view(body["schema"], body["view-version"])
        return self._view(name)

    def _use_view(self, name: tuple[str, ...], request: Request) -> Reply:
        if request.method == "DELETE":
            del self.views[name]
            return 204, b""
        if request.method == "POST":
            body, view = json.loads(request.body), self.views[name]
            if any(needed["uuid"] != view["view-uuid"] for needed in body["requirements"]):
                return failure(409, "it is another view")
            update_view(view, body["updates"])
        return self._view(name)

    def _view(self, name: tuple[str, ...]) -> Reply:
        ViewMetadata.model_validate(self.views[name])
        return 200, {"metadata-location": "unused", "metadata": self.views[name]}

    def _levels(self, namespace: str) -> tuple[str, ...]:
        return tuple(namespace.split(self.separator)) if namespace else ()

    def _page(self, request: Request, key: str, items: list[Any]) -> Reply:
        if "pageToken" not in request.query:
            return 200, {key: items}
        start = int(request.query["pageToken"].removeprefix("a+b&") or 0)
        end = start + self.page_size
        return 200, {
            key: items[start:end],
            "next-page-token": f"a+b&{end}" if items[end:] else None,
        }

    def _token(self, form: dict[str, str]) -> Reply:
        if self.tokens is None or (form.get("client_id"), form["client_secret"]) != (
            "me",
            "s3:cret",
        ):
            return 401, {"error": "invalid_client", "error_description": "unknown client"}
        token = f"token{len(self.requests)}"
        self.tokens[token] = time.time() + self.token_lifetime
        return 200, {
            "access_token": token,
            "token_type": "bearer",
            "expires_in": self.token_lifetime,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
