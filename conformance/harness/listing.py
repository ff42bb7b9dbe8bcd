"""The files in a table's location, in the lab's store or on this machine."""

from pathlib import Path

import clients


def files_under(location: str) -> list[str]:
    """Their paths within it."""
    scheme, _, folder = location.rpartition("://")
    if scheme in ("", "file"):
        paths = (path for path in Path(folder).rglob("*") if path.is_file())
        return sorted(str(path.relative_to(folder)) for path in paths)
    bucket, _, prefix = f"{folder}/".partition("/")
    listed = clients.s3().list_objects_v2(Bucket=bucket, Prefix=prefix)
    return [file["Key"].removeprefix(prefix) for file in listed.get("Contents", [])]
