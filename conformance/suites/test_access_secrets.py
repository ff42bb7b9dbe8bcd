"""Secrets appear in no log, plan, error or system table. Each one here holds the word `hush`."""

import subprocess

import pytest
from psycopg import OperationalError

from harness.access import RELOADED, everything_said, log_in, reload, system_relations, user
from harness.certificates import Authority, verifier
from harness.gateway import Gateway, binary
from harness.iceberg.rest import RestServer
from harness.iceberg.table import Table
from harness.parquet import parquet
from harness.postgres import section
from harness.process import LOOPBACK, free_port
from harness.store import BUCKET, Store

VERIFIER = verifier("hush-login")
KEYS = 'access_key_id = "key", secret_access_key = "hush-s3", session_token = "hush-session"'
READABLE = ["files", "rest", "oauth", "remote"]
BROKEN = ["files_down", "azure_down", "rest_refused", "oauth_refused", "rest_down", "remote_down"]


def assert_silent(text):
    for secret in ["hush", "s3:cret", "s3%3Acret", *VERIFIER.split("$")[-1].split(":")]:
        at = text.find(secret)
        assert at < 0, text[max(at - 300, 0) : at + 100]


@pytest.fixture(scope="module")
def gateway(oracle, tmp_path_factory):
    """Has a catalog of each kind that works and one that fails, and logs all that it can."""
    folder, down = tmp_path_factory.mktemp("secrets"), f"{LOOPBACK}:{free_port()}"
    with RestServer() as rest, Store() as store:
        store.objects["customers.parquet"] = parquet(id=[1])
        table = rest.tables["public", "customers"] = Table(folder / "table", {"id": "int"})
        table.append([{"id": 1}])
        rest.tokens = {"hush-token": float("inf")}
        vended = {"s3.access-key-id": "key", "s3.secret-access-key": "hush-vended"}
        rest.access = lambda: {"config": vended | {"s3.session-token": "hush-vended-session"}}
        config = f"""
            local_roots = ["{folder}/table"]
            log.queries = "{folder}/queries"
            cluster = {{ secret = "hush-cluster", workers = ["{down}"] }}
            [storage.azure]
            account_name = "account"
            sas_key = "sig=hush-signature"
            endpoint = "http://{down}"
            allow_http = true
            [catalogs.files]
            type = "files"
            path = "s3://{BUCKET}"
            s3 = {{ endpoint = "{store.endpoint}", {KEYS} }}
            [catalogs.files_down]
            type = "files"
            path = "s3://{BUCKET}"
            s3 = {{ endpoint = "http://{down}", {KEYS} }}
            [catalogs.azure_down]
            type = "files"
            path = "az://{BUCKET}"
        """
        config += rest.section("rest", token="hush-token") + 'headers.X-Key = "hush-header"\n'
        config += rest.section("oauth", credential="me:s3:cret")
        config += rest.section("rest_refused", token="hush-wrong")
        config += rest.section("oauth_refused", credential="me:hush-wrong")
        config += rest.section("rest_down", uri=f"http://{down}", token="hush-token")
        config += section("remote", oracle, 'password = "hush-postgres"')
        config += section("remote_down", f"postgresql://me:hush-postgres@{down}/lake")
        config += user("root", password=VERIFIER, read=["*"], admin=True)
        with Gateway(folder, config, env={"LAKEGATE_LOG": "trace,datafusion=off"}) as started:
            yield started


def connect(gateway, database="postgres"):
    return log_in(gateway, "root", database, password="hush-login")


@pytest.mark.parametrize("catalog", READABLE)
def test_plans(gateway, catalog):
    with connect(gateway, catalog) as db:
        for options in ["VERBOSE", "ANALYZE, VERBOSE", "ANALYZE, FORMAT JSON"]:
            said = everything_said(db, f"EXPLAIN ({options}) SELECT * FROM customers WHERE id > 0")
            assert said.startswith("[[b"), said
            assert_silent(said)
    assert_silent(gateway.log())


@pytest.mark.parametrize("catalog", BROKEN)
def test_errors(gateway, catalog):
    with connect(gateway) as db:
        said = everything_said(db, f"TABLE {catalog}.public.customers")
    assert "refused" in said or "gave no token" in said
    assert_silent(said)
    assert_silent(gateway.log())


def test_system_tables(gateway):
    with connect(gateway, "rest") as db:
        for relation in [*system_relations(db), '"customers$files"', '"customers$snapshots"']:
            assert_silent(everything_said(db, f"TABLE {relation}"))
    assert_silent(gateway.log_file.with_name("queries").read_text())


def test_logins_and_reloads(gateway):
    with pytest.raises(OperationalError, match="password authentication failed"):
        log_in(gateway, "root", password="hush-mistyped")
    assert reload(gateway) == RELOADED
    assert_silent(gateway.log())


def check(folder, config):
    """What `lakegate check` says of a file, which it must refuse."""
    (folder / "bad.toml").write_text(config)
    command = [binary(), "check", "--config", "bad.toml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "config",
    [
        'users.ann.password = "hush"',
        "users.ann.password = hush",
        'users.ann.password = "hush',
        'users.ann = "hush"',
        'cluster = "hush"',
        'cluster.secret = ["hush"]',
        "storage.s3.secret_access_key = 31337",
        'storage.s3 = "hush"',
        'traces = { endpoint = "", headers = "Authorization: hush" }',
        'catalogs.c = { type = "iceberg-rest", uri = "", token = 31337 }',
        'catalogs.c = { type = "iceberg-rest", uri = "", headers = "hush" }',
        f'catalogs.c = {{ type = "iceberg-rest", uri = "http://me:hush@{LOOPBACK}:1" }}',
        f'catalogs.c = {{ type = "postgres", uri = "postgresql://me:hush/@{LOOPBACK}:1" }}',
        'catalogs.c = "postgresql://me:hush@host"',
    ],
)
def test_complaints_about_the_file(tmp_path, config):
    said = check(tmp_path, config)
    assert "line 1" in said or "uri must look like" in said
    assert "31337" not in said
    assert_silent(said)


def test_a_key_in_the_place_of_its_path(tmp_path):
    certificate, key = Authority(tmp_path).issue("server")
    said = check(tmp_path, f'[tls]\ncertificate = "{certificate}"\nkey = """{key.read_text()}"""')
    assert "paths of files" in said
    assert key.read_text().splitlines()[1] not in said
