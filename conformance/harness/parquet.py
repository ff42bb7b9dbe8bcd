"""Small Parquet and ORC files."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet


def parquet(row_group_size: int | None = None, **columns: Any) -> bytes:
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file, row_group_size=row_group_size)
    return file.getvalue()


def with_footer(content: bytes, old: bytes, new: bytes) -> bytes:
    """A Parquet file in whose footer `new` stands for the last `old`."""
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    before, found, after = content[start:-8].rpartition(old)
    assert found, old
    footer = before + new + after
    return content[:start] + footer + len(footer).to_bytes(4, "little") + content[-4:]


def as_if_by(writer: str, content: bytes) -> bytes:
    """A Parquet file that names another library as its writer."""
    ours = pyarrow.parquet.read_metadata(io.BytesIO(content)).created_by
    old, new = (bytes([len(name)]) + name.encode() for name in (ours, writer))
    return with_footer(content, old, new)


def orc(**columns: Any) -> bytes:
    file = io.BytesIO()
    pyarrow.orc.write_table(pa.table(columns), file)
    return file.getvalue()
