"""Microsoft's emulator of Azure Blob Storage, which checks signatures as Azure does."""

import base64
import hmac
import os
import shutil
import subprocess
from email.utils import formatdate
from pathlib import Path
from typing import Self
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

from harness import process
from harness.process import LOOPBACK

ACCOUNT = "firm"
KEY = base64.b64encode(b"throw-away").decode()
VERSION = "2021-08-06"


def sign(*lines: str) -> str:
    digest = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
    return base64.b64encode(digest).decode()


def shared_access_signature(permissions: str) -> str:
    """One for the whole account."""
    terms = {"sp": permissions, "ss": "b", "srt": "sco", "se": "2099-01-01T00:00:00Z"}
    signed = [ACCOUNT, permissions, "b", "sco", "", terms["se"], "", "", VERSION, "", ""]
    return urlencode(terms | {"sv": VERSION, "sig": sign(*signed)})


class Azurite:
    """Installs itself in `folder`, and keeps one account in memory."""

    def __init__(self, folder: Path) -> None:
        for name in ["package.json", "package-lock.json"]:
            shutil.copy(Path(__file__).with_name(name), folder)
        quietly = ["--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"]
        subprocess.run(["npm", "ci", "--ignore-scripts", *quietly], cwd=folder, check=True)
        port = process.free_port()
        self.endpoint = f"http://{LOOPBACK}:{port}/{ACCOUNT}"
        command = ["node", "node_modules/.bin/azurite-blob", "--silent", "--disableTelemetry"]
        command += ["--inMemoryPersistence", "--blobHost", LOOPBACK, "--blobPort", str(port)]
        env = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        self._process = subprocess.Popen(command, cwd=folder, env=env)
        try:
            process.wait_for(lambda: process.is_listening(port), "azurite")
        except BaseException:
            process.stop(self._process)
            raise

    def create_container(self, name: str) -> None:
        self._call("PUT", name, "restype=container")

    def put(self, path: str, content: bytes) -> None:
        self._call("PUT", path, content=content)

    def listing(self, container: str) -> str:
        return self._call("GET", container, "restype=container&comp=list").decode()

    def _call(self, method: str, path: str, query: str = "", content: bytes | None = None) -> bytes:
        url = f"{self.endpoint}/{quote(path)}?{shared_access_signature('rwlc')}&{query}"
        headers = {"x-ms-blob-type": "BlockBlob", "x-ms-date": formatdate(usegmt=True)}
        headers["Content-Type"] = "application/octet-stream"
        with build_opener(ProxyHandler({})).open(
            Request(url, content, headers, method=method)
        ) as it:
            body: bytes = it.read()
            return body

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        process.stop(self._process)
