"""An object store and AWS's credential services, for what the lab's MinIO cannot do."""

import hashlib
import json
import random
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.message import Message
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from harness.http_server import LoopbackServer, QuietHandler

BUCKET = "bucket"
MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
SSE = "x-amz-server-side-encryption"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    #: `LIST`, or else the method.
    kind: str
    query: dict[str, str]
    headers: Message


def refusal(status: int, code: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())


def etag(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


def signer(headers: Message, query: dict[str, str]) -> str:
    """S3's access key, a bearer token, or Azure's shared access signature."""
    found = re.search(r"(?:Credential=|Bearer )([^/]+)", headers.get("authorization", ""))
    return found[1] if found else query.get("sig", "")


class Store:
    """One bucket, which answers to S3's, Google's and Azure's reads, and to S3's writes.

    It lists in no order, and all of its objects are old.
    """

    def __init__(self) -> None:
        self.objects: dict[str, bytes] = {}
        self.archived: set[str] = set()
        #: What each write asked for.
        self.storage_classes: dict[str, str | None] = {}
        #: Whether a signer may read or write a key. Everybody may list.
        self.allows: Callable[[str, str], bool] = lambda _signer, _key: True
        #: The kind, the key and the encryption headers of each request for an object.
        self.encryption: list[tuple[str, str, dict[str, str]]] = []
        self._parts: dict[str, dict[int, bytes]] = {}
        self.page_size = 1000
        #: How long the keys that it issues last.
        self.key_lifetime = timedelta(hours=1)
        self.issued: list[str] = []
        #: The kind, the target and the signer of each request for the bucket.
        self.log: list[tuple[str, str, str]] = []
        self.requests: list[Request] = []
        #: May answer any request in the store's place.
        self.intercept: Callable[[Request], Reply | None] = lambda _: None
        store = self

        class Handler(QuietHandler):
            def do_GET(self) -> None:
                answer = store._answer(self, self.read_body())
                # A request that another has overtaken is abandoned.
                with suppress(ConnectionError):
                    self.reply(answer.status, answer.body, answer.headers)

            do_PUT = do_POST = do_GET

        self._server = LoopbackServer(Handler)
        self.endpoint = self._server.uri

    def section(self, name: str = "files") -> str:
        """A files catalog of the bucket, with a store of its own."""
        return f"""
            [catalogs.{name}]
            type = "files"
            path = "s3://{BUCKET}"
            s3.endpoint = "{self.endpoint}"
        """

    def fail(self, reply: Reply, kind: str, times: int = 1) -> list[Reply]:
        """Gives this reply to the next requests of a kind. Returns the replies that are left."""
        left = [reply] * times
        self.intercept = lambda request: left.pop() if left and request.kind == kind else None
        return left

    def count(self, kind: str) -> int:
        return sum(logged == kind for logged, _, _ in self.log)

    def _answer(self, http: QuietHandler, body: bytes) -> Reply:
        url = urlsplit(http.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query, keep_blank_values=True))
        # As a proxy, it is sent whole addresses, which may name the bucket in the host.
        if url.netloc.startswith(f"{BUCKET}."):
            path = f"/{BUCKET}{path}"
        is_list, who = "list-type" in query or "comp" in query, signer(http.headers, query)
        request = Request("LIST" if is_list else http.command, query, http.headers)
        self.requests.append(request)
        if reply := self.intercept(request):
            return reply
        if not path.startswith(f"/{BUCKET}"):
            return self._credentials(path, http.headers.get("authorization"), body)
        self.log.append((request.kind, http.path, who))
        if is_list:
            return self._list(query)
        key = path.removeprefix(f"/{BUCKET}/")
        if not self.allows(who, key):
            return refusal(403, "AccessDenied")
        kind = "BEGIN" if "uploads" in query else "PART" if "partNumber" in query else http.command
        asked = {name.lower(): value for name, value in http.headers.items()}
        asked = {name.removeprefix(SSE): value for name, value in asked.items() if SSE in name}
        self.encryption.append((kind, key, asked))
        if "uploads" in query or "uploadId" in query:
            return self._upload(kind, key, query, body)
        if http.command == "PUT":
            self.objects[key] = body
            self.storage_classes[key] = http.headers.get("x-amz-storage-class")
            return Reply(200, headers={"ETag": etag(body)})
        if key not in self.objects:
            return refusal(404, "NoSuchKey")
        if key in self.archived:
            return refusal(403, "InvalidObjectState")
        content = self.objects[key]
        headers = {"ETag": etag(content), "Last-Modified": MODIFIED}
        if http.headers.get("if-match", etag(content)) != etag(content):
            return refusal(412, "PreconditionFailed")
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", http.headers.get("range", ""))
        if not wanted:
            return Reply(200, content, headers)
        first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Reply(206, content[first : last + 1], headers)

    def _upload(self, kind: str, key: str, query: dict[str, str], body: bytes) -> Reply:
        """The steps of a multipart upload."""
        if kind == "BEGIN":
            self._parts[key] = {}
            return Reply(200, b"<Result><UploadId>1</UploadId></Result>")
        if kind == "PART":
            self._parts[key][int(query["partNumber"])] = body
            return Reply(200, headers={"ETag": etag(body)})
        self.objects[key] = b"".join(part for _, part in sorted(self._parts.pop(key).items()))
        return Reply(200, f"<Result><ETag>{etag(self.objects[key])}</ETag></Result>".encode())

    def _list(self, query: dict[str, str]) -> Reply:
        prefix, names = query.get("prefix", ""), set()
        for key in (key for key in self.objects if key.startswith(prefix)):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            names.add(
                (prefix + folder + slash, True) if slash and "delimiter" in query else (key, False)
            )
        listed = random.Random(0).sample(sorted(names), len(names))
        if "comp" in query:
            blobs = "".join(self._blob(name, is_folder) for name, is_folder in listed)
            xml = f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>"
            return Reply(200, xml.encode())
        start = int(query.get("continuation-token", 0))
        end = start + self.page_size
        xml = "".join(
            self._entry(name, is_folder)
            for name, is_folder in sorted(listed[start:end], key=lambda n: n[1])
        )
        if end < len(listed):
            xml += f"<NextContinuationToken>{end}</NextContinuationToken>"
        return Reply(200, f"<ListBucketResult>{xml}</ListBucketResult>".encode())

    def _entry(self, name: str, is_folder: bool) -> str:
        if is_folder:
            return f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
        content = self.objects[name]
        return (
            f"<Contents><Key>{escape(name)}</Key><Size>{len(content)}</Size>"
            f"<ETag>{etag(content)}</ETag><LastModified>2024-01-01T00:00:00Z</LastModified>"
            "</Contents>"
        )

    def _blob(self, name: str, is_folder: bool) -> str:
        if is_folder:
            return f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
        content = self.objects[name]
        return (
            f"<Blob><Name>{escape(name)}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>"
            f"<Etag>{etag(content)}</Etag><Content-Length>{len(content)}</Content-Length>"
            "<Content-Type>binary</Content-Type></Properties></Blob>"
        )

    def _credentials(self, path: str, authorization: str | None, body: bytes) -> Reply:
        """The instance metadata service, a container's agent at /container, and STS at /sts."""
        if path == "/latest/api/token" or path.endswith("/security-credentials/"):
            return Reply(200, b"word")
        sources = {
            "instance": path.endswith("/security-credentials/word"),
            "container": path == "/container" and authorization == "secret",
            "web": path.startswith("/sts") and b"WebIdentityToken=secret" in body,
        }
        source = next((name for name, is_asked in sources.items() if is_asked), None)
        if source is None:
            return refusal(403, "AccessDenied")
        self.issued.append(f"{source}-{len(self.issued)}")
        expiration = (datetime.now(UTC) + self.key_lifetime).strftime("%Y-%m-%dT%H:%M:%SZ")
        keys = {"AccessKeyId": self.issued[-1], "SecretAccessKey": "s", "Expiration": expiration}
        if source != "web":
            return Reply(200, json.dumps(keys | {"Code": "Success", "Token": "t"}).encode())
        xml = "".join(f"<{k}>{v}</{k}>" for k, v in (keys | {"SessionToken": "t"}).items())
        for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "Response"):
            xml = f"<{tag}>{xml}</{tag}>"
        return Reply(200, xml.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
