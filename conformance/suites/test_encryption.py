"""A setting that asks for files to be protected is honoured or refused."""

import base64
import hashlib
import subprocess
from pathlib import Path

import pytest
from psycopg import errors

from harness.access import answer
from harness.gateway import binary
from harness.iceberg.stored import GCS, S3, StoredTable, storage
from harness.store import BUCKET
from harness.writing import EMBEDDED

#: Headers, less the start that they share.
AES, KMS, DSSE = {"": "AES256"}, {"": "aws:kms"}, {"": "aws:kms:dsse"}
KEY = {"-aws-kms-key-id": "alias/k"}
SECRET = base64.b64encode(bytes(32)).decode()
CUSTOM = {
    "-customer-algorithm": "AES256",
    "-customer-key": SECRET,
    "-customer-key-md5": base64.b64encode(hashlib.md5(bytes(32)).digest()).decode(),
}


def with_settings(store, settings):
    return storage(store).replace("[storage.gcs]", f"{settings}\n[storage.gcs]")


def asked(store, *kinds):
    """The suffixes of the objects that got such requests, and the headers that all of them had."""
    found = [(key, headers) for kind, key, headers in store.encryption if kind in kinds]
    assert all(headers == found[0][1] for _, headers in found), found
    return {Path(key).suffix for key, _ in found}, found[0][1]


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ("", {}),
        ('sse = "s3"', AES),
        ('sse = "aws:kms"', KMS),
        ('sse_kms_key_id = "alias/k"', KMS | KEY),
        (f'sse = "dsse-kms"\nbuckets.{BUCKET}.sse_kms_key_id = "alias/k"', DSSE | KEY),
        (f'sse = "kms"\nsse_kms_key_id = "other"\nbuckets.{BUCKET}.sse = "AES256"', AES),
    ],
)
def test_the_configuration_encrypts_every_kind_of_file(store, start_gateway, settings, headers):
    db = start_gateway(with_settings(store, settings) + EMBEDDED).connect()
    db.execute(f"CREATE TABLE t WITH (location = '{S3}/t') AS SELECT generate_series(1, 3) AS a")
    db.execute("DELETE FROM t WHERE a = 1")
    assert any(key.endswith("-deletes.parquet") for key in store.objects)
    assert asked(store, "PUT") == ({".parquet", ".avro", ".json"}, headers)
    assert asked(store, "GET")[1] == {}


def test_a_file_that_is_sent_in_parts_is_encrypted(store, start_gateway):
    db = start_gateway(with_settings(store, 'sse = "s3"') + EMBEDDED).connect()
    db.execute(f"""
        CREATE TABLE t WITH (location = '{S3}/t', "write.parquet.compression-codec" = 'none')
        AS SELECT repeat(md5(i::text), 100) FROM generate_series(1, 6000) i""")
    assert asked(store, "BEGIN") == ({".parquet"}, AES)


@pytest.mark.parametrize(
    "config",
    [
        'storage.s3.sse = "rot13"',
        'storage.s3 = { sse = "s3", sse_kms_key_id = "k" }',
        'catalogs.f = { type = "files", path = ".", s3 = { sse = "none", sse_kms_key_id = "k" } }',
    ],
)
def test_settings_that_mean_nothing_are_refused(tmp_path, config):
    (tmp_path / "bad.toml").write_text(config)
    command = [binary(), "check", "--config", "bad.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "dsse-kms" in done.stderr


@pytest.fixture
def through_catalog(store, rest_server, start_gateway):
    """Serves a table under a catalog's properties, and connects within a transaction."""

    def connect(root=S3, ours="", config=None, prefix=None, **server):
        table = rest_server.tables["public", "t"] = StoredTable(store, root)
        table.append([{"id": 1}, {"id": 2}])
        rest_server.config |= server
        grants = [{"prefix": table.location, "config": prefix}] if prefix else []
        rest_server.access = lambda: {"config": config, "storage-credentials": grants}
        gateway = start_gateway(with_settings(store, ours) + rest_server.section())
        return gateway.connect(autocommit=False)

    return connect


def sse(kind=None, key=None):
    return {name: it for name, it in {"s3.sse.type": kind, "s3.sse.key": key}.items() if it}


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"defaults": sse("s3")}, AES),
        ({"overrides": sse("KMS", "alias/k")}, KMS | KEY),
        ({"config": sse("dsse-kms")}, DSSE),
        ({"prefix": sse("s3")}, AES),
        ({"defaults": sse("kms"), "config": sse(key="alias/k")}, KMS | KEY),
        ({"defaults": sse("s3"), "ours": 'sse = "kms"'}, KMS),
        ({"config": sse("none"), "ours": 'sse = "kms"'}, KMS),
        ({"config": sse("s3"), "ours": f'buckets.{BUCKET}.sse = "none"'}, AES),
        ({"config": sse("custom", SECRET)}, CUSTOM),
        ({"config": {"gcs.kms-key-name": "for another store", "s3.acl": "private"}}, {}),
    ],
)
def test_a_catalog_chooses_the_encryption(store, through_catalog, settings, headers):
    db = through_catalog(**settings)
    db.execute("UPDATE t SET id = 5 WHERE id = 1")
    assert answer(db, "SELECT sum(id) FROM t") == [(7,)]
    assert asked(store, "PUT") == ({".parquet", ".avro"}, headers)
    assert asked(store, "GET")[1] == (CUSTOM if headers == CUSTOM else {})


@pytest.mark.parametrize(
    ("root", "place", "name", "value"),
    [
        (S3, "config", "s3.sse.type", "quantum"),
        (S3, "config", "s3.sse.type", "custom"),
        (S3, "defaults", "s3.sse.key", "alias/k"),
        (S3, "overrides", "s3.acl", "bucket-owner-full-control"),
        (S3, "prefix", "s3.acl", "bucket-owner-read"),
        (S3, "config", "encryption.key-id", "k"),
        (GCS, "defaults", "gcs.kms-key-name", "k"),
        (GCS, "config", "gcs.encryption-key", SECRET),
    ],
)
def test_what_a_catalog_demands_in_vain_bars_writing(
    store, through_catalog, root, place, name, value
):
    db = through_catalog(root, **{place: {name: value}})
    assert answer(db, "SELECT sum(id) FROM t") == [(3,)]
    with pytest.raises(errors.FeatureNotSupported, match=name) as refusal:
        db.execute("INSERT INTO t VALUES (3)")
    assert store.count("PUT") == 0 and SECRET not in str(refusal.value)
    # The exception would keep it open, and so hold up the gateway's stop.
    db.close()


def test_a_key_that_we_cannot_present_bars_reading(through_catalog):
    with pytest.raises(errors.FeatureNotSupported, match=r"gcs\.decryption-key"):
        through_catalog(GCS, config={"gcs.decryption-key": SECRET}).execute("TABLE t")


def test_table_properties_that_ask_for_protection_are_refused(start_gateway, subtests):
    db = start_gateway(EMBEDDED).connect()
    harmless = """"s3.sse.type" = 'none', "write.metadata.metrics.column.acl" = 'full'"""
    db.execute(f"CREATE TABLE t WITH ({harmless}) AS SELECT 1 AS acl")
    for name in [
        "s3.sse.type",
        "s3.sse.key",
        "s3.acl",
        "gcs.encryption-key",
        "gcs.kms-key-name",
        "encryption.key-id",
        "encryption.table.key.id",
        "write.parquet.encryption.footer-key",
        "parquet.encryption.column.keys",
    ]:
        for statement in ["CREATE TABLE u (a int) WITH", "ALTER TABLE t SET"]:
            with subtests.test(name), pytest.raises(errors.FeatureNotSupported, match=name):
                db.execute(f"""{statement} ("{name}" = 'kms')""")
