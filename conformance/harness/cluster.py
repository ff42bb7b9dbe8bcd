"""A gateway and its workers, each a process on a port of its own."""

import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from harness.gateway import Gateway
from harness.process import LOOPBACK, wait_for
from harness.sections import toml_section

SECRET = "known to all of the cluster"


def section(ports: Sequence[int] = (), host: str = LOOPBACK, **keys: Any) -> str:
    """The part of a configuration that names workers. However little a query reads, it is sent."""
    workers = [f"{host}:{port}" for port in ports]
    keys = {"workers": workers, "secret": SECRET, "min_scan_bytes": 0, **keys}
    return "\n" + toml_section("cluster", keys)


class Cluster:
    """There is a worker for each of `cores`, which is pinned to it unless it is None."""

    def __init__(
        self,
        folder: Path,
        config: str,
        *,
        cores: Sequence[int | None] = (None, None),
        env: Mapping[str, str | None] | None = None,
    ) -> None:
        with ExitStack() as stack:

            def start(name: str, cluster: str, **options: Any) -> Gateway:
                (folder / name).mkdir()
                process = Gateway(folder / name, config + cluster, env=env, **options)
                stack.callback(process.process.wait)
                # A drain would take seconds, and a frozen process would never begin it.
                stack.callback(process.process.send_signal, signal.SIGKILL)
                return process

            self.workers = [
                start(f"worker{number}", section(), command=("worker",), core=core)
                for number, core in enumerate(cores)
            ]
            self.gateway = start("gateway", section([worker.port for worker in self.workers]))
            self.wait_until(*["up"] * len(cores))
            self._processes = stack.pop_all()

    def column(self, name: str) -> list[Any]:
        """A column of `system.workers`, in the order of `workers`."""
        with self.gateway.connect() as db:
            values = dict(db.execute(f"SELECT address, {name} FROM system.workers").fetchall())
        return [values.get(f"{LOOPBACK}:{worker.port}") for worker in self.workers]

    def wait_until(self, *states: str) -> None:
        wait_for(lambda: self.column("state") == list(states), f"the workers to be {states}")

    def wait_until_idle(self) -> None:
        wait_for(lambda: not any(self.column("running_tasks")), "the tasks to end")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._processes.close()
