"""An Iceberg table in the mock store."""

from harness.iceberg.table import Table
from harness.store import BUCKET, Store

S3, GCS, AZURE = f"s3://{BUCKET}", f"gs://{BUCKET}", f"abfss://{BUCKET}@firm.dfs.core.windows.net"


def storage(store: Store, key: str = "own") -> str:
    """A `[storage]` section that leads every kind of location to the mock, with `key` as signer."""
    return f"""
        [storage.s3]
        endpoint = "{store.endpoint}"
        access_key_id = "{key}"
        secret_access_key = "hush-{key}"
        [storage.gcs]
        base_url = "{store.endpoint}"
        skip_signature = true
        [storage.azure]
        endpoint = "{store.endpoint}"
        sas_key = "sig={key}"
    """


class StoredTable(Table):
    """It has one column, `id`. `root` is the bucket, as one kind of store spells it."""

    def __init__(self, store: Store, root: str = S3, folder: str = "t") -> None:
        self._store, self._folder = store, folder
        super().__init__(f"{root}/{folder}", {"id": "int"})

    def write(self, name: str, content: bytes) -> str:
        self._store.objects[f"{self._folder}/{name}"] = content
        return f"{self.location}/{name}"
