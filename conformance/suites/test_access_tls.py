"""TLS: real clients with `sslmode=verify-full` and a password, and new certificates at SIGHUP."""

import os
import shutil
import socket
import struct
import subprocess

import pytest
from psycopg import OperationalError, errors

import oracle as pgdiff_oracle
from harness import CONFORMANCE
from harness.access import RELOADED, answer, log_in, password, reload, user
from harness.activity import SLEEPER, Background
from harness.certificates import Authority
from harness.gateway import Gateway
from harness.process import LOOPBACK, wait_for

WHO = "SELECT current_user, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
SSL_REQUEST = struct.pack("!ii", 8, 80877103)


def configuration(certificate, key, required):
    keys = f'certificate = "{certificate}"\nkey = "{key}"\nrequired = {str(required).lower()}\n'
    return f"[tls]\n{keys}{user('ann')}"


def verifying(authority):
    return {"sslmode": "verify-full", "sslrootcert": str(authority.certificate)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"), "stranger")


@pytest.fixture(scope="module")
def gateway(root, tmp_path_factory):
    config = configuration(*root.issue("server"), required=True)
    with Gateway(tmp_path_factory.mktemp("tls"), config) as started:
        yield started


def test_psycopg(gateway, root, stranger):
    with log_in(gateway, "ann", require_auth="scram-sha-256", **verifying(root)) as db:
        assert answer(db, WHO) == [("ann", True)]
        assert answer(db, "SHOW ssl") == [("on",)]
        # Both ways, more than the buffers hold.
        text = "x" * 3_000_000
        assert (
            db.execute("SELECT %s FROM generate_series(1, 3)", [text]).fetchall() == [(text,)] * 3
        )
    with pytest.raises(OperationalError, match="certificate verify failed"):
        log_in(gateway, "ann", **verifying(stranger))
    with pytest.raises(OperationalError, match="password authentication failed"):
        log_in(gateway, "ann", password="wrong", **verifying(root))


@pytest.mark.parametrize(
    ("version", "more"), [("system", ""), ("17", ""), ("17", "&sslnegotiation=direct")]
)
def test_psql(gateway, root, version, more):
    program = "psql" if version == "system" else pgdiff_oracle.bin_dir() / "psql"
    dsn = f"{gateway.dsn(user='ann')}?sslmode=verify-full&sslrootcert={root.certificate}{more}"
    variables = os.environ | {"PGPASSWORD": password("ann")}
    done = subprocess.run([program, "-XwAtc", WHO, dsn], env=variables, capture_output=True)
    assert (done.stdout, done.stderr) == (b"ann|t\n", b"")


def test_pgjdbc(gateway, root):
    url = f"jdbc:postgresql://{LOOPBACK}:{gateway.port}/lake?user=ann&password={password('ann')}"
    url += f"&sslmode=verify-full&sslrootcert={root.certificate}"
    java = ["java", "-cp", "/usr/share/java/postgresql.jar", CONFORMANCE / "clients/Jdbc.java"]
    assert subprocess.check_output([*java, url, "identify"], text=True) == "[ann, true]\n--\n"


def test_versions(gateway, root):
    version = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    for newest in ["TLSv1.2", "TLSv1.3"]:
        with log_in(gateway, "ann", ssl_max_protocol_version=newest, **verifying(root)) as db:
            assert answer(db, version) == [(newest,)]


def test_required_tls_is_asked_for_before_the_password(gateway):
    with pytest.raises(OperationalError, match="the server requires TLS"):
        gateway.connect(user="ann", sslmode="disable")


def test_a_message_sent_before_the_handshake_is_not_obeyed(gateway):
    startup = struct.pack("!i", 3 << 16) + b"user\0ann\0\0"
    with socket.create_connection((LOOPBACK, gateway.port), timeout=60) as client:
        client.sendall(SSL_REQUEST + struct.pack("!i", len(startup) + 4) + startup)
        with client.makefile("rb") as reader:
            assert reader.read(2) == b"S\x15", "a TLS alert"


def test_a_query_is_cancelled_over_tls(gateway, root):
    options = {"user": "ann", "password": password("ann"), **verifying(root)}
    with Background(gateway, SLEEPER, **options) as running, gateway.connect(**options) as db:
        query = f"SELECT 1 FROM system.queries WHERE pid = {running.pid} AND state = 'running'"
        wait_for(lambda: answer(db, query), "it to run")
        running.connection.cancel_safe()
        assert running.outcome() == errors.QueryCanceled.sqlstate


def test_tls_is_turned_on_renewed_and_required_without_a_restart(
    start_gateway, root, stranger, tmp_path
):
    gateway, files = start_gateway(user("ann")), (tmp_path / "tls.crt", tmp_path / "tls.key")

    def install(*sources):
        for source, file in zip(sources, files, strict=True):
            shutil.copy(source, file)

    def is_encrypted(**options):
        with log_in(gateway, "ann", **options) as db:
            return answer(db, WHO)[0][1]

    assert not is_encrypted(sslmode="prefer")
    with pytest.raises(OperationalError, match="does not support SSL"):
        is_encrypted(sslmode="require")

    first, second = root.issue("first"), stranger.issue("second")
    install(*first)
    assert reload(gateway, configuration(*files, required=False)) == RELOADED
    assert not is_encrypted(sslmode="disable")
    with log_in(gateway, "ann", **verifying(root)) as earlier:
        for halfway in [(second[0], first[1]), (second[1], second[1]), (second[0], second[0])]:
            install(*halfway)
            assert "for TLS" in reload(gateway)
            assert is_encrypted(**verifying(root))

        install(*second)
        assert reload(gateway, configuration(*files, required=True)) == RELOADED
        assert is_encrypted(**verifying(stranger))
        for options in [verifying(root), {"sslmode": "disable"}]:
            with pytest.raises(OperationalError, match=r"verify failed|requires TLS"):
                is_encrypted(**options)
        assert answer(earlier, WHO) == [("ann", True)]


@pytest.mark.parametrize("top", ["", "allow_plaintext = true"])
def test_tls_is_required_by_default_and_ends_clear_connections(start_gateway, root, top):
    certificate, key = root.issue("default")
    config = f'{top}\n[tls]\ncertificate = "{certificate}"\nkey = "{key}"\n{user("ann")}'
    gateway = start_gateway(user("ann"))
    with log_in(gateway, "ann", sslmode="disable") as clear:
        assert reload(gateway, config) == RELOADED
        with pytest.raises(OperationalError):
            clear.execute("SELECT 1")
    with pytest.raises(OperationalError, match="the server requires TLS"):
        log_in(gateway, "ann", sslmode="disable")
    with log_in(gateway, "ann", **verifying(root)) as db:
        assert answer(db, WHO) == [("ann", True)]
