"""The REST client, against a small server with the features that the lab's catalog lacks."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import psycopg
import pytest
from psycopg import errors

import catalogs
from harness.fronts import RestFront
from harness.iceberg.rest import ENDPOINTS_WITH_VIEWS, failure, foreign_view
from harness.iceberg.table import Table

#: Whatever such a gateway reads from S3, it reads with vended keys.
USELESS_KEYS = {"AWS_ACCESS_KEY_ID": "useless", "AWS_SECRET_ACCESS_KEY": "useless"}


@pytest.fixture
def table(rest_server, tmp_path):
    table = rest_server.tables["public", "t"] = Table(tmp_path, {"id": "int"})
    table.append([{"id": 1}])
    return table


@pytest.fixture
def connect(rest_server, start_gateway):
    connections = []

    def connect(extra="", env=None, **settings):
        gateway = start_gateway(rest_server.section(**settings) + extra, env=env)
        connections.append(gateway.connect(options="-c search_path=public"))
        return connections[-1]

    yield connect
    for connection in connections:
        connection.close()


def total(db, source="t"):
    return db.execute(f"SELECT sum(id) FROM {source}").fetchone()[0]


def listing(db):
    query = """SELECT schemaname, tablename FROM pg_tables
               WHERE schemaname NOT IN ('pg_catalog', 'information_schema', 'system')"""
    return sorted(db.execute(query))


def test_a_warm_query_makes_one_call_per_table(rest_server, table, connect):
    rest_server.tables["public", "u"] = table
    db = connect()
    total(db)
    rest_server.requests.clear()
    assert total(db, "t JOIN public.u USING (id) JOIN rest.public.t AS again USING (id)") == 1
    paths = sorted(request.path for request in rest_server.requests)
    assert paths == [f"/v1/namespaces/public/tables/{name}" for name in "tu"]


def test_staleness_is_the_callers_choice(rest_server, table, connect):
    db = connect()
    db.execute("SET search_path = absent, public")
    assert total(db) == 1
    table.append([{"id": 2}])
    db.execute("SET lakegate.max_staleness = '1h'")
    rest_server.requests.clear()
    assert (total(db), rest_server.requests) == (1, [])
    db.execute("RESET lakegate.max_staleness")
    assert total(db) == 3


@pytest.mark.parametrize(
    ("layer", "ours", "prefix"),
    [
        ("defaults", {}, "a/b"),
        ("defaults", {"prefix": "ours"}, "ours"),
        ("overrides", {"prefix": "ours"}, "a/b"),
    ],
)
def test_defaults_yield_to_our_settings_and_those_to_overrides(
    rest_server, table, connect, layer, ours, prefix
):
    rest_server.config[layer]["prefix"] = "a/b"
    rest_server.prefix = prefix
    assert total(connect('headers = { X-Realm = "r" }', warehouse="s3://w h", **ours)) == 1
    first = rest_server.requests[0]
    assert (first.path, first.query) == ("/v1/config", {"warehouse": "s3://w h"})
    assert {request.headers["X-Realm"] for request in rest_server.requests} == {"r"}


def test_only_listed_endpoints_are_called(rest_server, table, connect):
    route = "GET /v1/{prefix}/namespaces/{namespace}"
    rest_server.config["endpoints"] = [route + "/tables/{table}", route + "/views/{view}"]
    rest_server.views["public", "v"] = foreign_view("trino", "SELECT 1 id", id="int")
    db = connect()
    assert total(db) == 1
    with pytest.raises(errors.FeatureNotSupported, match=r'Iceberg view "public\.v"'):
        total(db, "v")
    with pytest.raises(errors.FeatureNotSupported, match="does not offer GET"):
        listing(db)
    assert not [r for r in rest_server.requests if r.path.endswith(("/namespaces", "/tables"))]


@pytest.mark.parametrize(
    ("separator", "setting"), [("\x1f", {}), ("|", {"namespace-separator": "%7C"})]
)
def test_nested_namespaces_odd_names_and_pages(rest_server, table, connect, separator, setting):
    names = [
        ("a", "b", "c", "t"),
        ("a", "t"),
        ("x.y", "t"),
        ("sp ace/%", "é?#&/+"),
        ("a", "u"),
        ("a", "v"),
    ]
    rest_server.tables = dict.fromkeys(names, table)
    rest_server.page_size, rest_server.separator = 2, separator
    rest_server.config["overrides"] |= setting
    db = connect()
    expected = sorted((".".join(name[:-1]), name[-1]) for name in names)
    for schema, name in expected:
        assert total(db, f'"{schema}"."{name}"') == 1
    assert listing(db) == expected
    assert any(request.query.get("pageToken") for request in rest_server.requests)


def test_a_listing_that_never_ends_is_an_error(rest_server, table, connect):
    page = {"namespaces": [["public"]], "next-page-token": "again"}
    rest_server.intercept = lambda r: (200, page) if r.path == "/v1/namespaces" else None
    with pytest.raises(psycopg.Error, match="repeats a page token"):
        listing(connect())


def test_listing_loads_no_table_and_a_broken_one_breaks_no_other(
    rest_server, table, connect, tmp_path
):
    broken = rest_server.tables["public", "broken"] = Table(tmp_path, {"id": "int"})
    broken.alter(add={"v": "hologram"})
    db = connect()
    assert listing(db) == [("public", "broken"), ("public", "t")]
    assert not [request for request in rest_server.requests if "/tables/" in request.path]
    query = """SELECT table_name, column_name FROM information_schema.columns
               WHERE table_schema = 'public'"""
    assert db.execute(query).fetchall() == [("t", "id")]


def test_etags_spare_the_metadata_but_hide_no_commit(rest_server, table, connect):
    rest_server.etags = True
    db = connect()
    assert (total(db), total(db), rest_server.requests[-1].status) == (1, 1, 304)
    table.append([{"id": 2}])
    assert total(db) == 3
    del rest_server.tables["public", "t"]
    with pytest.raises(errors.UndefinedTable):
        total(db)


def test_a_bearer_token(rest_server, table, connect):
    rest_server.tokens = {"right": time.time() + 3600}
    assert total(connect(token="right")) == 1
    with pytest.raises(psycopg.Error, match="Check its token") as refusal:
        total(connect(token="hunter2"))
    assert "hunter2" not in str(refusal.value)


def exchanges(server):
    return [request for request in server.requests if request.form]


@pytest.mark.parametrize("status", [401, 419])
def test_a_revoked_token_is_replaced(rest_server, table, connect, status):
    rest_server.tokens, rest_server.refusal = {}, status
    db = connect(
        credential="me:s3:cret", scope="all", oauth2_server_uri=rest_server.uri + "/idp/tokens"
    )
    assert total(db) == total(db) == 1
    (exchange,) = exchanges(rest_server)
    assert (exchange.path, exchange.form["scope"]) == ("/idp/tokens", "all")
    rest_server.tokens.clear()
    assert total(db) == 1
    assert len(exchanges(rest_server)) == 2


def test_a_token_is_renewed_once_before_it_expires(rest_server, table, start_gateway):
    rest_server.tokens, rest_server.token_lifetime = {}, 2
    gateway = start_gateway(rest_server.section(credential="me:s3:cret"))

    def query(_):
        with gateway.connect() as db:
            return total(db, "public.t")

    query(0)
    rest_server.token_lifetime = 3600
    time.sleep(2)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(query, range(8))) == [1] * 8
    assert {request.status for request in rest_server.requests} == {200}
    assert len(exchanges(rest_server)) == 2


def test_a_wrong_credential_is_named_but_not_shown(rest_server, table, connect):
    rest_server.tokens = {}
    with pytest.raises(psycopg.Error, match="gave no token: unknown client") as refusal:
        total(connect(credential="me:hunter2"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "secret", [{"token": "s3:cret"}, {"credential": "me:s3:cret"}, {"headers.X-Key": "cret"}]
)
def test_no_secret_follows_a_redirect_to_another_host(rest_server, table, connect, secret):
    with RestFront(rest_server.uri) as front:
        front.intercept = lambda call: (307, b"", {"Location": rest_server.uri + call.path})
        with pytest.raises(psycopg.Error, match=f"it redirects to {rest_server.uri}/v1/"):
            total(connect(uri=front.uri, **secret))
        assert rest_server.requests == []
        assert total(connect(uri=front.uri)) == 1


def test_a_view_goes_back_to_an_earlier_schema_and_version(rest_server, table, connect):
    rest_server.config["endpoints"] = ENDPOINTS_WITH_VIEWS
    db = connect()
    for value in (1, 2, 2, "1.5", 1):
        db.execute(f"CREATE OR REPLACE VIEW v AS SELECT {value} AS id")
        assert str(total(db, "v")) == str(value)
    view = rest_server.views["public", "v"]
    assert (len(view["schemas"]), len(view["versions"])) == (2, 3)

    rest_server.intercept = lambda request: None if request.method == "GET" else (200, {})
    for statement in ("CREATE OR REPLACE VIEW v AS SELECT 3 AS id", "DROP VIEW v"):
        with pytest.raises(errors.TransactionResolutionUnknown):
            db.execute(statement)


def test_a_catalog_that_is_down_fails_alone_and_recovers(rest_server, table, connect):
    rest_server.stop()
    db = connect('[catalogs.local]\ntype = "embedded"\n')
    for _ in range(2):
        with pytest.raises(errors.IoError, match='could not reach catalog "rest"'):
            total(db)
        with pytest.raises(errors.UndefinedTable):
            total(db, "local.public.t")
        rest_server.start()
        assert total(db) == 1
        rest_server.stop()
    rest_server.start()


def test_a_silent_catalog_times_out_and_a_busy_one_is_tried_again(rest_server, table, connect):
    db = connect(timeout="2s")
    rest_server.intercept = lambda _: time.sleep(3)
    with pytest.raises(errors.IoError, match="no answer in 2s"):
        total(db)
    refusals = [failure(503, "busy"), failure(429, "slow down")]
    rest_server.intercept = lambda _: refusals.pop() if refusals else None
    assert total(db) == 1


@pytest.mark.parametrize(
    ("reply", "state", "words"),
    [
        (failure(403, "not for you"), "42501", "not for you"),
        (failure(500, "disk on fire"), "58030", "disk on fire"),
        ((200, b"<html>"), "58030", "did not answer as an Iceberg REST catalog"),
        ((200, {"metadata": {"format-version": "two"}}), "XX001", 'table "public.t"'),
    ],
)
def test_a_failure_to_load_is_explained(rest_server, table, connect, reply, state, words):
    rest_server.intercept = lambda request: reply if request.path.endswith("/t") else None
    with pytest.raises(psycopg.Error, match=words) as raised:
        total(connect())
    assert raised.value.sqlstate == state


def test_a_demand_for_server_side_planning_is_refused(rest_server, table, connect):
    rest_server.access = lambda: {"config": {"scan-planning-mode": "server"}}
    with pytest.raises(errors.FeatureNotSupported, match="server-side"):
        total(connect())


@pytest.fixture
def s3_table(lab, rest_server):
    location = f"s3://warehouse/vended/{uuid.uuid4()}"
    table = rest_server.tables["public", "t"] = Table(location, {"id": "int"})
    table.append([{"id": 1}])
    yield table
    catalogs.delete_folder(location)


@pytest.fixture
def keys(lab):
    """Temporary keys, as the lab's S3 issues them."""
    sts = boto3.client("sts", endpoint_url=lab.s3_endpoint, region_name=os.environ["AWS_REGION"])
    issued = sts.assume_role(RoleArn="arn:aws:iam::0:role/reader", RoleSessionName="test")[
        "Credentials"
    ]
    return {
        "s3.access-key-id": issued["AccessKeyId"],
        "s3.secret-access-key": issued["SecretAccessKey"],
        "s3.session-token": issued["SessionToken"],
    }


WRONG_KEYS = {"s3.access-key-id": "wrong", "s3.secret-access-key": "wrong"}


def expiring(keys, seconds):
    return keys | {"s3.session-token-expires-at-ms": str(int((time.time() + seconds) * 1000))}


def test_the_longest_prefix_of_vended_keys_wins(rest_server, s3_table, keys, connect):
    grants = [
        {"prefix": f"{s3_table.location}/metadata", "config": keys},
        {"prefix": "s3://warehouse/", "config": WRONG_KEYS},
        {"prefix": f"{s3_table.location}/data", "config": keys},
        {"prefix": f"{s3_table.location}/data/other", "config": WRONG_KEYS},
    ]
    rest_server.access = lambda: {"config": WRONG_KEYS, "storage-credentials": grants}
    assert total(connect(env=USELESS_KEYS)) == 1
    assert rest_server.requests[-1].headers["X-Iceberg-Access-Delegation"] == "vended-credentials"


def test_a_table_may_name_its_own_endpoint(rest_server, s3_table, keys, proxy, connect):
    rest_server.access = lambda: {"config": keys | {"s3.endpoint": proxy.endpoint}}
    assert total(connect(env=USELESS_KEYS)) == 1
    assert proxy.stats()["GET"] >= 3


def test_vended_keys_are_renewed_although_the_table_is_not_modified(
    rest_server, s3_table, keys, connect
):
    rest_server.etags = True
    rest_server.access = lambda: {"config": expiring(WRONG_KEYS, 2)}
    db = connect(env=USELESS_KEYS)
    with pytest.raises(errors.InsufficientPrivilege):
        total(db)
    rest_server.access = lambda: {"config": expiring(keys, 3600)}
    time.sleep(2)
    assert total(db) == 1
    assert [request.status for request in rest_server.requests[-2:]] == [304, 200]


def test_vended_keys_are_renewed_in_mid_scan(rest_server, s3_table, keys, proxy, connect):
    # The manifest list outlasts the first keys, and only the second open the data file.
    first = [
        {"prefix": f"{s3_table.location}/metadata", "config": keys},
        {"prefix": f"{s3_table.location}/data", "config": WRONG_KEYS},
    ]
    answers = [[{"prefix": "s3", "config": keys}], first]

    def access():
        grants = [grant | {"config": expiring(grant["config"], 2)} for grant in answers[-1]]
        del answers[1:]
        return {"config": {"s3.endpoint": proxy.endpoint}, "storage-credentials": grants}

    rest_server.access = access
    proxy.faults(latency_ms=1500, match="snap-")
    assert total(connect(env=USELESS_KEYS)) == 1
