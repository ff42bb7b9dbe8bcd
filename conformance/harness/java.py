"""Iceberg's Java library, which the lab serves, as the judge of what a table means."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen
from uuid import UUID

from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.expressions import parser
from pyiceberg.table import CommitTableRequest, Table

Row = Mapping[str, Any]

#: For the types that Iceberg's JSON spells as text.
PARSERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "double": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "uuid": UUID,
    "binary": bytes.fromhex,
    "fixed": bytes.fromhex,
}


class JavaError(AssertionError):
    """Java cannot load, plan or read a table."""


def decode(kind: Any, value: Any) -> Any:
    """A value in the specification's JSON form, as PyArrow would give it."""
    if value is None:
        return None
    match kind:
        case {"type": "struct", "fields": fields}:
            return {it["name"]: decode(it["type"], value.get(str(it["id"]))) for it in fields}
        case {"type": "list", "element": element}:
            return [decode(element, item) for item in value]
        case {"type": "map"}:
            pairs = zip(value["keys"], value["values"], strict=True)
            return [(decode(kind["key"], key), decode(kind["value"], item)) for key, item in pairs]
    parse = PARSERS.get(kind.partition("(")[0].partition("[")[0])
    return parse(value) if parse else value


class JavaTable:
    """A table of any catalog, as it is now. Conditions are in PyIceberg's subset of SQL."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._source = {"metadata-location": table.metadata_location}
        if isinstance(table.catalog, RestCatalog):
            # SeaweedFS does not put its metadata files where it says.
            namespace, name = (quote(part, safe="") for part in table.name())
            with urlopen(f"{table.catalog.uri}/v1/namespaces/{namespace}/tables/{name}") as answer:
                self._source = json.load(answer)

    def _call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        body = json.dumps({**self._source, **arguments}, default=str).encode()
        try:
            with urlopen(f"{os.environ['LAB_JAVA_URI']}/oracle/{name}", body) as answer:
                return json.load(answer)
        except HTTPError as failure:
            error = json.load(failure)["error"]
            raise JavaError(f"{error['type']}: {error['message']}") from None

    def _scan(self, name: str, condition: str, snapshot: int | None) -> Any:
        expression = json.loads(parser.parse(condition).model_dump_json())
        return self._call(name, {"filter": expression, "snapshot-id": snapshot})

    def files(self, condition: str = "true", snapshot: int | None = None) -> list[str]:
        """The data files that a scan would read."""
        return sorted(self._scan("plan", condition, snapshot))

    def rows(self, condition: str = "true", snapshot: int | None = None) -> list[tuple[Any, ...]]:
        """The rows that are not deleted. Only Parquet can be read."""
        read = self._scan("read", condition, snapshot)
        return [tuple(decode(read["schema"], row).values()) for row in read["rows"]]

    def upsert(
        self, key: Sequence[str], rows: Sequence[Row] = (), deleted: Sequence[Row] = ()
    ) -> None:
        """Commits `rows`, with equality deletes for their keys and `deleted`'s, as Flink does.

        Each delete applies within its row's partition. Java writes the files and the snapshot, and
        PyIceberg commits that, or raises `CommitFailedException` if the table has moved on.
        """
        changes = self._call("upsert", {"key": key, "rows": rows, "deleted": deleted})
        *namespace, name = self._table.name()
        identifier = {"namespace": namespace, "name": name}
        request = CommitTableRequest.model_validate({**changes, "identifier": identifier})
        self._table.catalog.commit_table(self._table, request.requirements, request.updates)
