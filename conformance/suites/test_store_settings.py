"""How a store is addressed and paid for: regions, hosts, proxies, and settings that are refused."""

import os
import re

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from psycopg import errors

from harness.access import answer
from harness.iceberg.stored import AZURE, GCS, S3, storage
from harness.parquet import parquet
from harness.store import BUCKET, Reply, refusal
from harness.writing import EMBEDDED

#: Only a proxy reaches it.
NOWHERE = "http://localhost:9"


@pytest.fixture(autouse=True)
def table(store):
    store.objects["t.parquet"] = parquet(id=[1])


def files(root):
    return f'\n[catalogs.files]\ntype = "files"\npath = "{root}"\n'


def is_signed_for(region, method, target, headers):
    """Whether botocore comes to the same signature."""
    names, signature = re.search(r"Headers=(.+), Signature=(.+)", headers["authorization"]).groups()
    signed = {name: headers[name] for name in names.split(";")}
    request = AWSRequest(method, f"http://{headers['host']}{target}", signed)
    request.context["timestamp"] = headers["x-amz-date"]
    keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    auth = S3SigV4Auth(keys, "s3", region)
    text = auth.string_to_sign(request, auth.canonical_request(request))
    return auth.signature(text, request) == signature


@pytest.mark.parametrize(
    "reply",
    [
        Reply(301, headers={"x-amz-bucket-region": "north"}),
        Reply(
            400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>north</Region></Error>"
        ),
    ],
    ids=["header", "body"],
)
def test_a_buckets_region_is_followed_and_remembered(store, start_gateway, reply):
    store.intercept = lambda it: None if "/north/" in it.headers["authorization"] else reply
    db = start_gateway(f'[storage.s3]\nendpoint = "{store.endpoint}"\n' + EMBEDDED).connect()
    db.execute(f"CREATE TABLE w WITH (location = '{S3}/w') AS SELECT 1 AS a")
    db.execute("CALL system.flush_cache()")
    store.log.clear()
    store.requests.clear()
    db.execute("INSERT INTO w TABLE w")
    assert {"GET", "PUT"} <= {kind for kind, _, _ in store.log}
    assert len(store.requests) == len(store.log)
    for kind, target, _ in store.log:
        method = kind.replace("LIST", "GET")
        assert any(is_signed_for("north", method, target, it.headers) for it in store.requests)


@pytest.mark.parametrize("region", ["north", "a/b"])
def test_a_redirect_that_leads_nowhere_is_an_error(store, start_gateway, region):
    store.intercept = lambda _: Reply(301, headers={"x-amz-bucket-region": region})
    with pytest.raises(errors.IoError, match=f"the bucket is in {region}"):
        start_gateway(store.section()).connect().execute("TABLE t")


@pytest.mark.parametrize(
    ("setting", "variables", "host"),
    [
        ("", {}, "localhost:9"),
        ("virtual_hosted = true", {}, f"{BUCKET}.localhost:9"),
        ("", {"AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"}, f"{BUCKET}.localhost:9"),
        ("virtual_hosted = false", {"AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"}, "localhost:9"),
    ],
)
def test_virtual_hosts(store, start_gateway, setting, variables, host):
    config = f'[storage.s3]\nendpoint = "{NOWHERE}"\n{setting}' + files(S3)
    db = start_gateway(config, env=variables | {"AWS_PROXY_URL": store.endpoint}).connect()
    assert answer(db, "TABLE t") == [(1,)]
    assert {request.headers["host"] for request in store.requests} == {host}


def test_what_was_paid_for_or_signed_is_not_served_to_others(store, start_gateway):
    store.intercept = lambda it: (
        None
        if "x-amz-request-payer" in it.headers.get("authorization", "")
        else refusal(403, "AccessDenied")
    )
    config = store.section("pays") + "s3.requester_pays = true" + store.section("free")
    db = start_gateway(config + store.section("nobody") + "s3.anonymous = true").connect()
    found = [answer(db, f"TABLE {name}.public.t") for name in ["pays", "free", "nobody"]]
    assert found == [[(1,)], "42501", "42501"]


def test_an_anonymous_reader_shares_no_cache_with_keys(store, start_gateway):
    store.allows = lambda signer, _key: signer != ""
    config = store.section("ours") + store.section("nobody") + "s3.anonymous = true"
    db = start_gateway(config).connect()
    assert [answer(db, f"TABLE {it}.public.t") for it in ["ours", "nobody"]] == [[(1,)], "42501"]


@pytest.mark.parametrize(("root", "kind"), [(GCS, "gcs"), (AZURE, "azure")])
def test_options_for_connections_hold(store, start_gateway, root, kind):
    def connect(options):
        heading = f"[storage.{kind}]"
        config = storage(store).replace(store.endpoint, NOWHERE)
        return start_gateway(
            config.replace(heading, f"{heading}\n{options}") + files(root)
        ).connect()

    db = connect(f'proxy_url = "{store.endpoint}"\nuser_agent = "mine"')
    assert answer(db, "TABLE t") == [(1,)]
    assert {request.headers["user-agent"] for request in store.requests} == {"mine"}
    with pytest.raises(errors.IoError, match="allow_http is off"):
        connect("allow_http = false").execute("TABLE t")


@pytest.mark.parametrize(
    ("host", "settings", "cause"),
    [
        ("other.dfs.core.windows.net", 'account_name = "firm"', "the key in"),
        ("firm.dfs.localhost", "", "not one of Azure's"),
        (
            "firm.dfs.core.chinacloudapi.cn",
            'endpoint = "https://firm.blob.core.windows.net"',
            "domain",
        ),
        ("firm.dfs.core.windows.net", f'use_emulator = true\nendpoint = "{NOWHERE}"', "not both"),
    ],
)
def test_azures_settings_serve_only_what_they_are_for(store, start_gateway, host, settings, cause):
    section = f'[storage.azure]\naccess_key = "a2V5"\nproxy_url = "{store.endpoint}"\n{settings}'
    db = start_gateway(section + files(f"abfss://{BUCKET}@{host}")).connect()
    with pytest.raises((errors.IoError, errors.FeatureNotSupported), match=cause):
        db.execute("TABLE t")


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ('s3]\nanonymous = true\nprofile = "p"', "anonymous cannot be given with keys"),
        ("s3]\nanonymous = true\nrequester_pays = true", "requester_pays needs keys"),
        ('s3]\nvirtual_hosted = true\nendpoint = "http://127.0.0.1:9"', "not an IP address"),
        ('s3]\nsession_token = "t"', "session_token needs"),
        ('s3]\nretry_timeout = "1h"', "at most 10min"),
        ('gcs]\nretry_timeout = "soon"', "at most 10min"),
        ('azure]\ncontainer_name = "c"', "container_name"),
    ],
)
def test_a_setting_that_could_do_nothing_is_refused(start_gateway, section, cause):
    with pytest.raises(RuntimeError, match=cause):
        start_gateway(f"[storage.{section}")
