"""Makes tables and files look older than they are, and commits as a foreign writer would."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

from harness.writing import Schema

DAY_MS = 86_400_000


def local(location: str) -> Path:
    return Path(location.removeprefix("file://"))


def folder_of(schema: Schema, table: str = "t") -> Path:
    return local(schema.pyiceberg(table).location())


def files_in(folder: Path, pattern: str = "*") -> set[Path]:
    return {path for path in folder.rglob(pattern) if path.is_file()}


def put(path: Path, content: str = "unused") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def age(*folders: Path) -> None:
    for folder in folders:
        for path in folder.rglob("*"):
            os.utime(path, (0, 0), follow_symlinks=False)


def edit(schema: Schema, change: Callable[[dict[str, Any]], object]) -> None:
    """Commits a change to the metadata of the embedded table `t`."""
    location = schema.pyiceberg("t").metadata_location
    old = local(location)
    metadata = json.loads(old.read_text())
    entry = {"metadata-file": location, "timestamp-ms": metadata["last-updated-ms"]}
    metadata.setdefault("metadata-log", []).append(entry)
    change(metadata)
    new = old.with_name(f"{int(old.name[:5]) + 1:05}-{uuid4()}.metadata.json")
    new.write_text(json.dumps(metadata))
    move = "UPDATE iceberg_tables SET metadata_location = ? WHERE metadata_location = ?"
    path = schema.gateway.data_dir / "catalogs/lake/catalog.db"
    with closing(sqlite3.connect(path)) as catalog, catalog:
        catalog.execute(move, [f"file://{new}", location])


def backdate(schema: Schema, days: int) -> None:
    """Makes all snapshots of `t` so much older."""

    def change(metadata: dict[str, Any]) -> None:
        for entry in metadata["snapshots"] + metadata["snapshot-log"]:
            entry["timestamp-ms"] -= days * DAY_MS

    edit(schema, change)
