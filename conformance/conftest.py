"""Fixtures for every suite. A server starts when a test first needs it."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psycopg
import pytest

import fixture as pgdiff_fixture
import oracle as pgdiff_oracle
from harness.gateway import Gateway
from harness.iceberg.lake import Lake
from harness.iceberg.rest import RestServer
from harness.lab import Lab, export_environment, running
from harness.process import is_listening
from harness.proxy import Proxy
from harness.store import Store
from harness.writing import CATALOGS, Schema, configuration

export_environment()


@contextmanager
def running_oracle() -> Iterator[str]:
    """One that already runs is used and left."""
    port = int(os.environ.get("ORACLE_PORT", "18432"))
    with ExitStack() as stack:
        if not is_listening(port):
            stack.callback(pgdiff_oracle.stop, port)
            pgdiff_oracle.start(port)
        yield pgdiff_oracle.dsn(port)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    """Parallel workers share the servers, so none of them may be the one to start or stop them."""
    with ExitStack() as stack:
        if session.config.pluginmanager.has_plugin("dsession"):
            stack.enter_context(running())
            stack.enter_context(running_oracle())
        return (yield)


@pytest.fixture
def start_gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Gateway]]:
    """Starts gateways, with the arguments of `Gateway` after the folder, for one test."""
    with ExitStack() as stack:

        def start(config: str = "", **options: Any) -> Gateway:
            folder = tmp_path_factory.mktemp("gateway")
            return stack.enter_context(Gateway(folder, config, **options))

        yield start


@pytest.fixture(scope="session")
def lab() -> Iterator[Lab]:
    """S3, the REST catalogs and the metastore, seeded with zoo, tpch_sf0_01 and partitions_2000."""
    with running() as started:
        yield started


@pytest.fixture(scope="session")
def lab_gateway(lab: Lab, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    """Serves the lab as the databases `iceberg_rest` and `hive`."""
    with Gateway(tmp_path_factory.mktemp("lab"), lab.config()) as gateway:
        yield gateway


@pytest.fixture
def lab_db(lab_gateway: Gateway) -> Iterator[psycopg.Connection[Any]]:
    with lab_gateway.connect("iceberg_rest") as connection:
        yield connection


@pytest.fixture
def proxy(lab: Lab) -> Iterator[Proxy]:
    """Use it through `start_gateway(lab.config(proxy.endpoint))`."""
    with Proxy() as started:
        yield started


@pytest.fixture(scope="session")
def fixture_dir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """pgdiff's tables, as Parquet."""
    folder = tmp_path_factory.mktemp("fixture")
    pgdiff_fixture.write_parquet(folder)
    return folder


@pytest.fixture(scope="session")
def fixture_gateway(
    fixture_dir: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Gateway]:
    """Serves pgdiff's tables as the database `lake`, which is also the oracle's name for them."""
    config = f'[catalogs.lake]\ntype = "files"\npath = "{fixture_dir}"\n'
    with Gateway(tmp_path_factory.mktemp("files"), config) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def target(fixture_gateway: Gateway) -> str:
    """The DSN of pgdiff's tables in Lakegate."""
    return fixture_gateway.dsn("lake")


@pytest.fixture(scope="session")
def oracle() -> Iterator[str]:
    """The DSN of pgdiff's tables in PostgreSQL 17."""
    with running_oracle() as dsn:
        yield dsn


@pytest.fixture
def db(target: str) -> Iterator[psycopg.Connection[Any]]:
    with psycopg.connect(target, autocommit=True) as connection:
        yield connection


@pytest.fixture
def oracle_db(oracle: str) -> Iterator[psycopg.Connection[Any]]:
    with psycopg.connect(oracle, autocommit=True) as connection:
        yield connection


@pytest.fixture
def same(oracle: str, target: str) -> Callable[[Callable[[str], Any]], Any]:
    """Does some work with each DSN, asserts that the results are equal, and returns them."""

    def compare(work: Callable[[str], Any]) -> Any:
        expected = work(oracle)
        assert work(target) == expected
        return expected

    return compare


@pytest.fixture
def store() -> Iterator[Store]:
    with Store() as started:
        yield started


@pytest.fixture
def rest_server() -> Iterator[RestServer]:
    with RestServer() as server:
        yield server


@pytest.fixture(scope="session")
def iceberg_gateway(
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[tuple[RestServer, Gateway]]:
    folder = tmp_path_factory.mktemp("iceberg")
    with RestServer() as server, Gateway(folder, server.section()) as gateway:
        yield server, gateway


@pytest.fixture
def iceberg(iceberg_gateway: tuple[RestServer, Gateway], tmp_path: Path) -> Iterator[Lake]:
    """Builds Iceberg tables in a folder, and queries them. Needs no lab."""
    server, gateway = iceberg_gateway
    with gateway.connect() as connection:
        yield Lake(server, connection, tmp_path)


@pytest.fixture(scope="session")
def writing_gateway(lab: Lab, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    with Gateway(tmp_path_factory.mktemp("writing"), configuration(lab)) as gateway:
        yield gateway


@pytest.fixture
def embedded(writing_gateway: Gateway, oracle: str) -> Iterator[Schema]:
    """A new schema to write in, in an embedded catalog."""
    with Schema(writing_gateway, "lake", oracle) as schema:
        yield schema


@pytest.fixture(params=CATALOGS)
def anywhere(request: Any, writing_gateway: Gateway, oracle: str) -> Iterator[Schema]:
    """A new schema to write in, in each kind of catalog."""
    with Schema(writing_gateway, request.param, oracle) as schema:
        yield schema
