"""A schema of its own to write in, with PostgreSQL as its twin and other engines as its readers."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Self
from urllib.request import urlopen
from uuid import UUID, uuid4

import psycopg
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import CommitTableRequest, Table
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import AssertCreate, update_table_metadata

import clients
from harness.fronts import Reply, RestCall, RestFront
from harness.gateway import Gateway
from harness.java import JavaTable
from harness.lab import Lab
from harness.process import wait_for

CATALOGS = ("lake", "iceberg_rest", "java_rest", "hive")
EMBEDDED = '[catalogs.lake]\ntype = "embedded"\n'


@cache
def duckdb() -> Any:
    db = clients.duckdb_connection()
    db.execute("SET arrow_lossless_conversion = true")
    return db


def configuration(lab: Lab) -> str:
    """Each of `CATALOGS`, and the union `all`."""
    java = f'[catalogs.java_rest]\ntype = "iceberg-rest"\nuri = "{lab.java_uri}"\n'
    return f'{lab.config()}\n{java}\n{EMBEDDED}\n[catalogs.all]\ntype = "union"\nof = ["lake"]\n'


def bag(rows: Iterable[Iterable[Any]]) -> Counter[str]:
    """Rows in a form that is equal whichever client fetched them, and in whichever order."""

    def plain(value: Any) -> Any:
        if isinstance(value, UUID):
            return value.bytes
        if getattr(value, "tzinfo", None):
            return value.timestamp()
        return value

    return Counter(repr([plain(value) for value in row]) for row in rows)


def outcome(db: psycopg.Connection[Any], statement: str, parameters: Any = None) -> Any:
    """A statement's command tag, or its SQLSTATE."""
    try:
        return db.execute(statement, parameters).statusmessage
    except psycopg.Error as error:
        if error.sqlstate in (None, "XX000"):
            raise
        return error.sqlstate


class Schema:
    """The same new schema in one of Lakegate's catalogs and in PostgreSQL."""

    def __init__(self, gateway: Gateway, catalog: str, oracle: str) -> None:
        self.gateway, self.catalog, self.name = gateway, catalog, f"w{uuid4().hex[:12]}"
        self.db = self.connect()
        # Even temporary tables leave schemas behind, so they stay out of the fixture's database.
        self.oracle = psycopg.connect(oracle, dbname="postgres", autocommit=True)
        self.db.execute(f"CREATE SCHEMA {self.name}")
        self.oracle.execute("SET search_path = pg_temp")

    def _options(self) -> str:
        return f"-c search_path={self.name} -c timezone=UTC"

    def connect(self, gateway: Gateway | None = None) -> psycopg.Connection[Any]:
        return (gateway or self.gateway).connect(self.catalog, options=self._options())

    def create(self, table: str, columns: str, options: str = "") -> None:
        self.oracle.execute(f"CREATE TABLE {table} ({columns})")
        self.db.execute(f"CREATE TABLE {table} ({columns}) {options and f'WITH ({options})'}")

    def both(self, statement: str, parameters: Any = None) -> Any:
        """Runs a statement on both servers, which must give the same tag or SQLSTATE."""
        expected = outcome(self.oracle, statement, parameters)
        actual = outcome(self.db, statement, parameters)
        assert actual == expected, f"{statement}: {actual}, not {expected}"
        return expected

    def rows(self, query: str) -> list[Any]:
        return self.db.execute(query).fetchall()

    def execute(self, procedure: str) -> dict[str, str]:
        """Runs a procedure on `t`, and gives its report."""
        return dict(self.rows(f"ALTER TABLE t EXECUTE {procedure}"))

    def notices(self) -> list[str]:
        """Fills with the notices from now on."""
        seen: list[str] = []
        self.db.add_notice_handler(lambda notice: seen.append(notice.message_primary or ""))
        return seen

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def agree(self, table: str, condition: str = "true") -> None:
        query = f"SELECT * FROM {table} WHERE {condition}"
        assert bag(self.rows(query)) == bag(self.oracle.execute(query)), query

    def java_agrees(self, table: str, *conditions: str) -> None:
        """Lakegate and Java read PostgreSQL's rows: under each condition, or else all."""
        java = self.java(table)
        for condition in conditions or ["true"]:
            self.agree(table, condition)
            expected = bag(self.oracle.execute(f"SELECT * FROM {table} WHERE {condition}"))
            assert bag(java.rows(condition)) == expected, f"Java: {condition}"

    def others_agree(self, table: str, condition: str = "true") -> None:
        """Lakegate, Java, PyIceberg and DuckDB all read PostgreSQL's rows."""
        self.java_agrees(table, condition)
        expected = bag(self.oracle.execute(f"SELECT * FROM {table} WHERE {condition}"))
        loaded = self.pyiceberg(table)
        scanned = loaded.scan(row_filter=condition).to_arrow().to_pylist()
        assert bag(row.values() for row in scanned) == expected, f"PyIceberg: {condition}"
        source = f"iceberg_scan('{loaded.metadata_location}')"
        if self.catalog == "iceberg_rest":
            source = f"iceberg_rest.{self.name}.{table}"
        scanned = duckdb().sql(f"FROM {source} WHERE {condition}").to_arrow_table().to_pylist()
        assert bag(row.values() for row in scanned) == expected, f"DuckDB: {condition}"

    def pyiceberg_catalog(self) -> Catalog:
        if self.catalog == "lake":
            folder = self.gateway.data_dir / "catalogs/lake"
            lab = clients.iceberg("iceberg_hms").properties
            store = {key: value for key, value in lab.items() if key.startswith("s3.")}
            uri = f"sqlite:///{folder}/catalog.db"
            return SqlCatalog("lake", uri=uri, warehouse=str(folder), **store)
        return clients.iceberg("iceberg_hms" if self.catalog == "hive" else self.catalog)

    def pyiceberg(self, table: str) -> Table:
        return self.pyiceberg_catalog().load_table((self.name, table))

    def java(self, table: str) -> JavaTable:
        return JavaTable(self.pyiceberg(table))

    def local_files(self) -> set[Path]:
        folder = self.gateway.data_dir / "catalogs/lake/tables" / self.name
        return {path for path in folder.rglob("*") if path.is_file()}

    @contextmanager
    def leaving_no_file(self) -> Iterator[None]:
        before = self.local_files()
        yield
        wait_for(lambda: self.local_files() == before, "the new files to be deleted", 20)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.oracle.close()
        self.db.close()
        with self.connect() as db:
            views = "SELECT viewname FROM pg_views WHERE schemaname = %s"
            for (view,) in db.execute(views, [self.name]).fetchall():
                db.execute(f'DROP VIEW "{view}"')
            for identifier in self.pyiceberg_catalog().list_tables(self.name):
                db.execute(f'DROP TABLE "{identifier[-1]}"')
            db.execute(f"DROP SCHEMA {self.name}")


Forward = Callable[[], int]


def acknowledgement(table: str, commit: bytes) -> bytes:
    """What the catalog would answer, were it to apply a commit to the table at that address."""
    request = CommitTableRequest.model_validate_json(commit)
    if request.requirements == (AssertCreate(),):
        return b"{}"
    with urlopen(table) as answer:
        base = TableMetadataUtil.parse_obj(json.load(answer)["metadata"])
    metadata = update_table_metadata(base, request.updates).model_dump_json()
    return f'{{"metadata": {metadata}}}'.encode()


class CommitProxy(RestFront):
    """Stands before a REST catalog. `on_commit` decides the status that the next commit gets.

    It forwards one change at a time, since the lab's catalog may lose one of two that overlap.
    """

    def __init__(self, upstream: str) -> None:
        super().__init__(upstream)
        self.on_commit: Callable[[Forward], int] | None = None
        self._changing = Lock()
        self.intercept = self._answer

    def _forward(self, call: RestCall) -> Reply:
        with nullcontext() if call.method == "GET" else self._changing:
            return call.forward()

    def _answer(self, call: RestCall) -> Reply:
        fault = self.on_commit if "updates" in call.json else None
        if not fault:
            return self._forward(call)
        self.on_commit = None
        body = acknowledgement(call.upstream + call.path, call.body)

        def forward() -> int:
            nonlocal body
            reply = self._forward(call)
            body = reply[1]
            return reply[0]

        status = fault(forward)
        return status, body
