"""Azure Blob Storage, against Microsoft's emulator."""

import uuid

import pytest
from psycopg import errors

from harness.azurite import ACCOUNT, KEY, Azurite, shared_access_signature
from harness.parquet import parquet
from harness.writing import EMBEDDED

HOST = f"{ACCOUNT}.dfs.core.windows.net"
SHARED_KEY = f'access_key = "{KEY}"'


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azurite")) as running:
        yield running


@pytest.fixture
def container(azurite):
    name = uuid.uuid4().hex
    azurite.create_container(name)
    for n, folder in enumerate(["a b", "é+", "100%25"]):
        azurite.put(f"{name}/t/p={folder}/{n}.parquet", parquet(id=[n]))
    return name


@pytest.fixture
def connect(azurite, start_gateway):
    def start(catalog, keys=SHARED_KEY):
        section = f'[storage.azure]\nendpoint = "{azurite.endpoint}"\n{keys}\n'
        return start_gateway(section + catalog).connect()

    return start


def files(location):
    return f'[catalogs.files]\ntype = "files"\npath = "{location}"'


@pytest.mark.parametrize(
    ("location", "keys"),
    [
        ("abfss://{}@" + HOST, SHARED_KEY),
        (
            "wasbs://{}@" + HOST.replace("dfs", "blob"),
            f'sas_key = "{shared_access_signature("rl")}"',
        ),
        ("az://{}", f'{SHARED_KEY}\naccount_name = "{ACCOUNT}"'),
    ],
    ids=["abfss", "wasbs", "az"],
)
def test_reading(connect, container, location, keys):
    db = connect(files(location.format(container)), keys)
    rows = db.execute("SELECT id, p FROM t ORDER BY id").fetchall()
    assert rows == [(0, "a b"), (1, "é+"), (2, "100%")]


def test_writing_and_deleting(azurite, connect, container):
    db = connect(EMBEDDED)
    options = f"location = 'abfss://{container}@{HOST}/w'"
    options += ", \"write.parquet.compression-codec\" = 'uncompressed'"
    rows = "SELECT n, repeat(md5(n::text), 100) AS s FROM generate_series(1, 6000) n"
    db.execute(f"CREATE TABLE w WITH ({options}) AS {rows}")
    db.execute("DELETE FROM w WHERE n > 5000")
    db.execute("CALL system.flush_cache()")
    intact = "SELECT count(*) FROM w WHERE s = repeat(md5(n::text), 100)"
    assert db.execute(intact).fetchone() == (5000,)
    assert "<Name>w/data/" in azurite.listing(container)
    db.execute("DROP TABLE w")
    assert "<Name>w/data/" not in azurite.listing(container)


def test_a_wrong_key_is_refused(connect, container):
    db = connect(files(f"abfss://{container}@{HOST}"), 'access_key = "a2V5"')
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute("TABLE t")


def test_a_missing_container_is_not_empty(connect):
    with pytest.raises(errors.IoError, match="ContainerNotFound"):
        connect(files(f"abfss://missing@{HOST}")).execute("TABLE t")


def test_an_endpoint_serves_only_its_own_account(connect, container):
    db = connect(files(f"abfss://{container}@staging.dfs.core.windows.net"))
    with pytest.raises(errors.IoError, match=f'account "staging".*is for "{ACCOUNT}"'):
        db.execute("TABLE t")
