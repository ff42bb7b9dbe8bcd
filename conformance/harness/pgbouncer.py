"""Debian's PgBouncer in transaction mode, in front of a test's PostgreSQL."""

import os
import subprocess
from pathlib import Path
from typing import Self

from harness.postgres import Postgres, section
from harness.process import LOOPBACK, free_port, is_listening, stop, wait_for


class PgBouncer:
    """All its clients share so many `connections` to the database `postgres`."""

    def __init__(self, server: Postgres, folder: Path, connections: int) -> None:
        self.port = free_port()
        settings = [
            "[databases]",
            f"postgres = host={LOOPBACK} port={server.port} user=postgres",
            "[pgbouncer]",
            f"listen_addr = {LOOPBACK}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            f"default_pool_size = {connections}",
            "server_round_robin = 1",
        ]
        (folder / "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        command = ["/usr/sbin/pgbouncer", "--quiet", *user, str(folder / "pgbouncer.ini")]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            wait_for(lambda: is_listening(self.port), "PgBouncer to listen", 20)
        except BaseException:
            stop(self.process)
            raise

    def section(self, name: str) -> str:
        """The configuration of a catalog that is reached through it."""
        return section(name, f"postgresql://postgres@{LOOPBACK}:{self.port}/postgres")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.process)
