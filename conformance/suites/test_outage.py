"""A metastore or store that is down, hangs or is misconfigured."""

import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from harness.activity import Background
from harness.gateway import binary
from harness.process import free_port
from harness.relay import Relay

HIVE = "SELECT sum(nationkey) FROM hive.zoo.snappy_parquet"
ICEBERG = "SELECT sum(n_nationkey) FROM iceberg_rest.tpch_sf0_01.nation"
FRESH = {"options": "-c lakegate.max_staleness=0 -c lakegate.result_cache=off"}


def thrift(port):
    return f"thrift://127.0.0.1:{port}"


@pytest.fixture
def metastore(lab):
    with Relay(int(os.environ["LAB_HMS_PORT"])) as relay:
        yield relay


@pytest.fixture
def store(lab):
    with Relay(int(os.environ["LAB_S3_PORT"])) as relay:
        yield relay


@pytest.mark.parametrize(
    ("fault", "words"), [(Relay.refuse, "connection refused"), (Relay.hang, "no answer in 3s")]
)
def test_a_dead_metastore_fails_only_its_own_queries(lab, metastore, start_gateway, fault, words):
    config = lab.config(hive_timeout="3s").replace(lab.hms_uri, thrift(metastore.port))
    gateway = start_gateway(config)
    db = gateway.connect(**FRESH)
    assert db.execute(HIVE).fetchone() == (300,)
    fault(metastore)
    with ThreadPoolExecutor() as pool:
        failing = pool.submit(db.execute, HIVE)
        assert gateway.connect().execute(ICEBERG).fetchone() == (300,)
        with pytest.raises(psycopg.errors.IoError, match=f"{thrift(metastore.port)}: {words}"):
            failing.result()
    metastore.restore()
    assert db.execute(HIVE).fetchone() == (300,)


def test_a_restarted_metastore_fails_no_query(lab, metastore, start_gateway):
    config = lab.config().replace(lab.hms_uri, thrift(metastore.port))
    db = start_gateway(config).connect(**FRESH)
    for _ in range(3):
        assert db.execute("SELECT count(*) FROM hive.zoo.part_multi").fetchone() == (7,)
        metastore.restore()


def test_a_partition_that_the_metastore_cannot_send_spares_others(lab, metastore, start_gateway):
    db = start_gateway(lab.config().replace(lab.hms_uri, thrift(metastore.port))).connect()
    query = "SELECT sum(id) FROM hive.partitions_2000.events WHERE day = '2020-01-01' AND shard = "
    metastore.hang_up_on(b"day=2020-01-01/shard=1")
    assert db.execute(query + "0").fetchone() == (45,)
    with pytest.raises(psycopg.errors.IoError, match="it closed the connection"):
        db.execute(query + "1")


def test_a_slow_metastore_is_not_flooded_with_connections(start_gateway):
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as stack:
        uri = thrift(silent.getsockname()[1])
        gateway = start_gateway(f"""
            limits.max_running = 100
            catalogs.hive = {{ type = "hive", uri = "{uri}", timeout = "5min" }}
        """)
        for n in range(80):
            stack.enter_context(Background(gateway, f"SELECT * FROM hive.zoo.t{n}"))
        silent.settimeout(60)
        for _ in range(64):
            stack.enter_context(silent.accept()[0])
        silent.settimeout(1)
        with pytest.raises(TimeoutError):
            silent.accept()


def test_the_next_uri_takes_over(lab, metastore, start_gateway):
    uris = f"{thrift(free_port())}, {thrift(metastore.port)}, {lab.hms_uri}"
    config = lab.config(hive_timeout="3s").replace(lab.hms_uri, uris)
    db = start_gateway(config).connect(**FRESH)
    assert db.execute(HIVE).fetchone() == (300,)
    metastore.hang()
    assert db.execute(HIVE).fetchone() == (300,)


def test_framed_transport(lab, start_gateway):
    with Relay(int(os.environ["LAB_HMS_PORT"]), framed=True) as relay:
        config = lab.config().replace(lab.hms_uri, thrift(relay.port)) + 'transport = "framed"'
        db = start_gateway(config).connect()
        assert db.execute("SELECT sum(id) FROM hive.zoo.part_multi").fetchone() == (28,)


@pytest.mark.parametrize(
    ("fault", "words"), [(Relay.refuse, "could not connect"), (Relay.hang, "did not answer")]
)
def test_a_dead_store_fails_only_its_own_queries(
    lab, store, start_gateway, fixture_dir, fault, words
):
    endpoint = f"http://127.0.0.1:{store.port}"
    local = f'[catalogs.local]\ntype = "files"\npath = "{fixture_dir}"'
    gateway = start_gateway(lab.config(endpoint) + local)
    db = gateway.connect(**FRESH)
    assert db.execute(HIVE).fetchone() == (300,)
    fault(store)
    with ThreadPoolExecutor() as pool:
        failing = pool.submit(db.execute, HIVE)
        assert gateway.connect("local").execute("SELECT * FROM customers").fetchall()
        with pytest.raises(psycopg.errors.IoError, match=f"snappy_parquet.*{endpoint}.*{words}"):
            failing.result()
    store.restore()
    assert db.execute(HIVE).fetchone() == (300,)


@pytest.mark.parametrize("faults", [{"slowdown": 0.3}, {"cut": 0.2}])
def test_passing_faults_change_no_answer(lab, proxy, start_gateway, faults):
    proxy.faults(seed=1, **faults)
    db = start_gateway(lab.config(proxy.endpoint)).connect()
    query = "SELECT sum(id) FROM hive.partitions_2000.events WHERE day < '2020-01-11'"
    assert db.execute(query).fetchone() == (sum(range(1000)),)
    assert proxy.stats()["GET"] > 100


def check(tmp_path, config, **variables):
    (tmp_path / "lakegate.toml").write_text(config)
    command = [binary(), "check", "--config", "lakegate.toml"]
    environment = os.environ | variables
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


def hive(uri):
    return f'[catalogs.c]\ntype = "hive"\nuri = "{uri}"\n'


def files(path):
    return f'[catalogs.c]\ntype = "files"\npath = "{path}"\n'


def test_check_names_what_is_wrong(lab, tmp_path, subtests):
    closed, secret = free_port(), "not-the-secret"
    for config, variables, words in [
        (hive(thrift(closed)), {}, f"{thrift(closed)}: connection refused"),
        (hive(thrift(os.environ["LAB_S3_PORT"])) + 'timeout = "1s"', {}, "could not reach"),
        (hive("127.0.0.1:9083"), {}, "must look like thrift://host:9083"),
        (hive(lab.hms_uri) + "url = 1", {}, "unknown key `url`"),
        (hive(lab.hms_uri), {"AWS_ACCESS_KEY_ID": "nobody"}, "does not know the access key"),
        (hive(lab.hms_uri), {"AWS_SECRET_ACCESS_KEY": secret}, "secret access key is wrong"),
        (files("s3://no-such-bucket/data"), {}, "the bucket does not exist"),
        (files("no-such-folder"), {}, 'could not open folder "no-such-folder"'),
        (files("hdfs://127.0.0.1/data"), {}, "only S3, GCS, Azure and local files"),
        (lab.config(f"http://127.0.0.1:{closed}"), {}, f"127.0.0.1:{closed}: could not connect"),
        (lab.config(f"127.0.0.1:{closed}"), {}, "must look like http://host:port"),
        ('[catalogs.c]\ntype = "union"\nof = ["d"]', {}, 'there is no catalog "d"'),
        ('[catalogs.c]\ntype = "union"\nof = ["c"]', {}, "is a member of itself"),
    ]:
        with subtests.test(words):
            status, output = check(tmp_path, config, **variables)
            assert status != 0
            assert words in output
            assert secret not in output
    assert check(tmp_path, lab.config())[0] == 0


@pytest.fixture
def refusing_store():
    """Starts a server that answers every request with one of S3's errors."""
    servers = []

    def start(status, body):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(f"<Error>{body}</Error>".encode())

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f'[storage.s3]\nendpoint = "http://127.0.0.1:{servers[-1].server_port}"\n'

    yield start
    for server in servers:
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (403, "<Code>InvalidObjectState</Code>", "it is archived"),
        (400, "<Code>ExpiredToken</Code><Token-0>echoed</Token-0>", "the keys have expired"),
        (400, "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region>", "eu-west-1"),
    ],
)
def test_errors_that_minio_does_not_give(tmp_path, refusing_store, status, body, words):
    _, output = check(tmp_path, refusing_store(status, body) + files("s3://bucket/data"))
    assert words in output
    assert "echoed" not in output
