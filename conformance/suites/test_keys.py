"""Whose keys read a file: in the caches, on workers, and when a catalog vends them."""

import itertools
import json
import time
from urllib.parse import unquote

import pytest
from psycopg import errors

from harness.access import RELOADED, answer, reload
from harness.activity import last_query
from harness.cluster import section
from harness.iceberg.rest import failure
from harness.iceberg.stored import AZURE, GCS, S3, StoredTable, storage
from harness.parquet import parquet
from harness.relay import Relay
from harness.store import BUCKET

DISK = '[cache]\ndisk = "64MiB"\n'
HOST = "firm.dfs.core.windows.net"
#: For each store, the properties that vend a signer's keys, and the one that says when they end.
VENDING = {
    S3: (
        lambda signer: {"s3.access-key-id": signer, "s3.secret-access-key": "hush-vended"},
        "s3.session-token-expires-at-ms",
    ),
    GCS: (lambda signer: {"gcs.oauth2.token": signer}, "gcs.oauth2.token-expires-at"),
    AZURE: (
        lambda signer: {f"adls.sas-token.{HOST}": f"sv=1&sig={signer}"},
        f"adls.sas-token-expires-at-ms.{HOST}",
    ),
}
in_each_store = pytest.mark.parametrize("root", VENDING, ids=["s3", "gcs", "azure"])


def vended(signer, root=S3, seconds=3600):
    keys, expiry = VENDING[root]
    return keys(signer) | {expiry: str(int((time.time() + seconds) * 1000))}


def own(signer):
    """The line that gives a catalog keys of its own."""
    return f's3 = {{ access_key_id = "{signer}", secret_access_key = "hush-{signer}" }}\n'


def files(name, signer=None):
    keys = own(signer) if signer else ""
    return f'[catalogs.{name}]\ntype = "files"\npath = "{S3}"\n{keys}'


def total(db, table="t"):
    return answer(db, f"SELECT sum(id) FROM {table}")


def signers(store):
    return {signer for kind, _, signer in store.log if kind != "LIST"}


@pytest.fixture
def serve(store, rest_server):
    """Serves the rows 1 and 2 as `t`, which the signer `weak` may not read."""

    def serve(root=S3):
        table = rest_server.tables["public", "t"] = StoredTable(store, root)
        (file,) = table.append([{"id": 1}, {"id": 2}, {"id": 4}])
        table.commit(table.position_deletes((file, [2])))
        store.allows = lambda signer, _: signer != "weak"
        return table

    return serve


@pytest.mark.parametrize("refused", ["t/metadata/snap-", "-m0.avro", "t/data/", "t/deletes/"])
def test_no_cache_serves_what_a_catalogs_own_keys_cannot_read(
    store, rest_server, serve, start_gateway, refused
):
    serve()
    store.allows = lambda signer, key: signer != "weak" or refused not in key
    config = storage(store) + DISK + rest_server.section() + rest_server.section("low")
    gateway = start_gateway(config + own("weak"))
    for _ in range(2):
        with gateway.connect() as db:
            for query in ["SELECT sum(id) FROM t", "TABLE t ORDER BY id"]:
                assert answer(db, query) in ([(3,)], [(1,), (2,)])
                assert answer(db, query.replace(" t", " low.public.t")) == "42501"
        gateway.stop()
        gateway.start()


def test_a_bucket_that_names_no_keys_has_those_of_its_catalog(store, start_gateway):
    store.objects["t.parquet"] = parquet(id=[1])
    bucket = f'[storage.s3.buckets.{BUCKET}]\nregion = "eu-west-1"\n'
    assert total(start_gateway(storage(store) + bucket + files("f", "its")).connect()) == [(1,)]
    assert signers(store) == {"its"}


@pytest.mark.parametrize(("old", "new"), [('"strong"', '"weak"'), ("hush-strong", "mistyped")])
def test_a_reload_that_changes_keys_leaves_the_caches_behind(store, start_gateway, old, new):
    store.objects["t.parquet"] = parquet(id=[1])
    config = storage(store) + DISK + files("f", "strong")
    gateway = start_gateway(config)
    db = gateway.connect()
    assert total(db) == [(1,)]
    store.allows = lambda *_: False
    assert (reload(gateway), total(db)) == (RELOADED, [(1,)])
    assert (reload(gateway, config.replace(old, new)), total(db)) == (RELOADED, "42501")


@in_each_store
def test_keys_vended_for_one_table_open_no_cache_to_another(
    store, rest_server, serve, start_gateway, root
):
    rest_server.tables["public", "twin"] = serve(root)

    def access():
        is_twin = rest_server.requests[-1].path.endswith("twin")
        return {"config": vended("weak" if is_twin else "strong", root)}

    rest_server.access = access
    db = start_gateway(storage(store) + rest_server.section()).connect()
    assert (total(db), total(db, "twin")) == ([(3,)], "42501")
    assert signers(store) == {"strong", "weak"}


@in_each_store
def test_new_vended_keys_and_a_restart_lose_no_hit(store, rest_server, serve, start_gateway, root):
    serve(root)
    numbers = itertools.count()
    rest_server.access = lambda: {"config": vended(f"hush{next(numbers)}", root)}
    gateway = start_gateway(storage(store) + DISK + rest_server.section(token="hush-token"))
    assert total(gateway.connect()) == [(3,)]
    store.log.clear()
    assert total(gateway.connect()) == [(3,)]
    gateway.stop()
    assert not any(b"hush" in it.read_bytes() for it in gateway.data_dir.glob("cache/*/*"))
    gateway.start()
    assert (total(gateway.connect()), store.log) == ([(3,)], [])


@in_each_store
def test_vended_keys_are_renewed_and_never_give_way_to_ours(
    store, rest_server, serve, start_gateway, root
):
    serve(root)
    rest_server.etags = True
    grant = {"prefix": f"{root}/t", "config": vended("weak", root, seconds=-1)}
    rest_server.access = lambda: {"storage-credentials": [grant]}
    bucket = f'[storage.s3.buckets.{BUCKET}]\naccess_key_id = "b"\nsecret_access_key = "s"\n'
    db = start_gateway(storage(store) + bucket + rest_server.section()).connect()
    assert total(db) == "42501"
    rest_server.access = dict
    with pytest.raises(errors.InsufficientPrivilege, match="vends them no more"):
        db.execute("TABLE t")
    rest_server.access = lambda: {"config": vended("second", root)}
    assert (total(db), signers(store)) == ([(3,)], {"weak", "second"})


@pytest.mark.parametrize(
    ("root", "config", "signer"),
    [
        (AZURE, {"adls.sas-token.firm": "?sig=a%2Bb%3D"}, "a+b="),
        (AZURE, {"adls.sas-token": "sig=plain", "adls.account-name": "firm"}, "plain"),
        (AZURE, {"adls.sas-token.firm": "sig=its", "adls.sas-token.other": "sig=no"}, "its"),
        (AZURE, {"adls.token": "bearer"}, "bearer"),
        (AZURE, {"adls.sas-token.firm": "no pairs"}, None),
        (GCS, {"gcs.oauth2.token": "line\nbreak"}, None),
        (S3, vended("line\nbreak"), None),
    ],
)
def test_forms_of_vended_keys(store, rest_server, serve, start_gateway, root, config, signer):
    serve(root)
    rest_server.access = lambda: {"config": config}
    found = total(start_gateway(storage(store) + rest_server.section()).connect())
    assert (found, signers(store)) == (([(3,)], {signer}) if signer else ("42501", set()))


def test_an_offer_of_remote_signing_matters_only_if_our_keys_are_refused(
    store, rest_server, serve, start_gateway
):
    serve()
    rest_server.access = lambda: {"config": {"s3.remote-signing-enabled": "true"}}
    config = storage(store) + rest_server.section() + rest_server.section("low") + own("weak")
    db = start_gateway(config).connect()
    assert total(db) == [(3,)]
    with pytest.raises(errors.FeatureNotSupported, match=r"access is denied.*remote signing"):
        db.execute("TABLE low.public.t")


@pytest.mark.parametrize("way", ["staging", "credentials"])
def test_a_table_that_is_not_yet_committed_gets_new_keys(
    store, rest_server, serve, start_gateway, way
):
    serve()
    staged, stagings = StoredTable(store, folder="new"), []
    tables = "/v1/{prefix}/namespaces/{namespace}/tables"
    endpoints = ["GET /v1/{prefix}/namespaces", f"POST {tables}", f"GET {tables}/{{table}}"]
    if way == "credentials":
        rest_server.config["endpoints"] = [*endpoints, f"GET {tables}/{{table}}/credentials"]

    def intercept(request):
        if request.path.endswith("/new/credentials"):
            grant = {"prefix": staged.location, "config": vended("credentials")}
            return 200, {"storage-credentials": [grant]}
        if request.method == "POST":
            stagings.append(json.loads(request.body))
            keys = vended("staging") if stagings[1:] else vended("weak", seconds=-1)
            return 200, {"metadata": staged.metadata, "config": keys}
        return failure(404, "no such table") if request.path.endswith("/new") else None

    rest_server.intercept = intercept
    db = start_gateway(storage(store) + rest_server.section()).connect()
    db.execute("BEGIN")
    db.execute("CREATE TABLE new AS SELECT 7 AS id")
    assert (total(db, "new"), signers(store)) == ([(7,)], {way})
    again = [(it["stage-create"], it["location"]) for it in stagings[1:]]
    assert again == ([(True, staged.location)] if way == "staging" else [])


@pytest.fixture
def with_worker(start_gateway):
    """A worker, and a connection to a gateway whose link to it breaks if a secret key crosses."""
    relays = []

    def start(gateway_config, worker_config):
        worker = start_gateway(worker_config + section(), command=["worker"])
        relays.append(Relay(worker.port))
        relays[-1].hang_up_on(b"hush-gateway")
        gateway = start_gateway(gateway_config + section([relays[-1].port]))
        return worker, gateway.connect(options="-c lakegate.result_cache=off")

    yield start
    for relay in relays:
        relay.refuse()


def on_worker(db, store, table="t"):
    """Who signed for the data files, and how many workers had a part."""
    store.log.clear()
    assert total(db, table) == [(3,)]
    data = {signer for _, target, signer in store.log if "/data/" in unquote(target)}
    return data, last_query(db)["workers"]


def test_workers_use_their_own_keys_for_each_catalog_and_bucket(
    store, rest_server, serve, with_worker
):
    serve()

    def config(side):
        keys = f'access_key_id = "{side}-bucket"\nsecret_access_key = "hush-{side}"\n'
        catalogs = [rest_server.section(name) for name in ["shared", "catalog", "bucket"]]
        catalogs[1] += own(f"{side}-catalog")
        catalogs[2] += f"[catalogs.bucket.s3.buckets.{BUCKET}]\n{keys}"
        return storage(store, f"{side}-shared") + "".join(catalogs)

    _, db = with_worker(config("gateway"), config("worker"))
    for name in ["shared", "catalog", "bucket"]:
        assert on_worker(db, store, f"{name}.public.t") == ({f"worker-{name}"}, 1)


def test_a_workers_caches_keep_catalogs_apart(store, rest_server, serve, with_worker):
    serve()
    store.allows = lambda signer, key: signer != "weak" or "/data/" not in key
    config = storage(store) + rest_server.section() + rest_server.section("low") + own("weak")
    _, db = with_worker(config, config)
    assert on_worker(db, store) == ({"own"}, 1)
    assert total(db, "low.public.t") == "42501"


def test_a_worker_lends_its_shared_keys_to_no_catalog_that_has_its_own(
    store, rest_server, serve, with_worker
):
    serve()
    shared, catalog = storage(store, "worker"), rest_server.section("lake")
    worker, db = with_worker(storage(store) + catalog + own("gateway"), shared)
    assert on_worker(db, store)[0] == {"gateway"}
    assert reload(worker, shared + catalog + own("given") + section()) == RELOADED
    assert on_worker(db, store) == ({"given"}, 1)


def test_a_worker_signs_nothing_that_the_gateway_does_not(store, rest_server, serve, with_worker):
    serve()
    catalog = rest_server.section() + "s3.anonymous = true\n"
    _, db = with_worker(storage(store, "gateway") + catalog, storage(store, "worker"))
    assert on_worker(db, store) == ({""}, 1)


def test_a_worker_pays_if_the_gateway_does(store, rest_server, serve, with_worker):
    serve()
    catalog = rest_server.section() + 's3 = { requester_pays = true, retry_timeout = "1min" }\n'
    _, db = with_worker(storage(store, "gateway") + catalog, storage(store, "worker"))
    assert on_worker(db, store) == ({"worker"}, 1)
    assert {it.headers["x-amz-request-payer"] for it in store.requests} == {"requester"}


def test_vended_keys_are_used_where_we_would_be_anonymous(store, rest_server, serve, start_gateway):
    serve()
    rest_server.access = lambda: {"config": vended("vended")}
    db = start_gateway(storage(store) + rest_server.section() + "s3.anonymous = true").connect()
    assert (total(db), signers(store)) == ([(3,)], {"vended"})


def test_a_catalog_may_ask_for_virtual_hosts(store, rest_server, serve, start_gateway):
    serve()
    settings = {"s3.endpoint": "http://localhost:9", "s3.path-style-access": "false"}
    rest_server.access = lambda: {"config": settings}
    env = {"AWS_PROXY_URL": store.endpoint}
    assert total(start_gateway(storage(store) + rest_server.section(), env=env).connect()) == [(3,)]
    assert {it.headers["host"] for it in store.requests} == {f"{BUCKET}.localhost:9"}


@in_each_store
def test_vended_keys_travel(store, rest_server, serve, with_worker, root):
    serve(root)
    rest_server.access = lambda: {"config": vended("vended", root)}
    _, db = with_worker(storage(store, "gateway") + rest_server.section(), storage(store))
    assert on_worker(db, store) == ({"vended"}, 1)
