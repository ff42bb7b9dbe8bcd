"""The lab's servers and data sets."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import CONFORMANCE

SCRIPT = str(CONFORMANCE / "lab" / "lab")
SERVICES = ("s3", "rest", "java", "hms")
SEEDS = (["zoo"], ["tpch", "--scale", "0.01"], ["partitions"])


def export_environment() -> None:
    """Gives this process and its children static keys and loopback endpoints. Starts nothing."""
    for line in subprocess.check_output([SCRIPT, "env"], text=True).splitlines():
        verb, *words = shlex.split(line)
        for word in words:
            name, _, value = word.partition("=")
            if verb == "export":
                os.environ[name] = value
            else:
                os.environ.pop(name, None)


class Lab:
    """Where the running lab is."""

    def __init__(self) -> None:
        self.s3_endpoint = os.environ["LAB_S3_ENDPOINT"]
        self.rest_uri = os.environ["LAB_REST_URI"]
        self.java_uri = os.environ["LAB_JAVA_URI"]
        self.hms_uri = os.environ["LAB_HMS_URI"]

    def config(self, s3_endpoint: str | None = None, *, hive_timeout: str = "60s") -> str:
        """The catalogs `iceberg_rest` and `hive`, whose first calls are slow on a busy machine."""
        return f"""
            [storage.s3]
            endpoint = "{s3_endpoint or self.s3_endpoint}"
            region = "{os.environ["AWS_REGION"]}"
            retry_timeout = "6s"

            [catalogs.iceberg_rest]
            type = "iceberg-rest"
            uri = "{self.rest_uri}"

            [catalogs.hive]
            type = "hive"
            uri = "{self.hms_uri}"
            timeout = "{hive_timeout}"
        """

    def expected(self, table: str) -> Any:
        """What Trino reads from the zoo's CATALOG.SCHEMA.TABLE."""
        return json.loads((Path(os.environ["LAB_EXPECTED"]) / f"{table}.json").read_text())


@contextmanager
def running() -> Iterator[Lab]:
    """Starts and seeds what is missing, and afterwards stops only what it started."""
    down = [
        service
        for service in SERVICES
        if subprocess.run([SCRIPT, "status", service], capture_output=True).returncode != 0
    ]
    try:
        subprocess.run([SCRIPT, "up", *SERVICES], check=True)
        for seed in SEEDS:
            subprocess.run([SCRIPT, "seed", *seed], check=True)
        yield Lab()
    finally:
        if down:
            subprocess.run([SCRIPT, "down", *down], check=True)


if __name__ == "__main__":
    export_environment()
    with running():
        pass
