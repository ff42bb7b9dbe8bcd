"""What stores do to readers: odd keys, changed and archived objects, and the sources of keys."""

import json
import time
from datetime import timedelta

import psycopg
import pytest

from harness.parquet import parquet
from harness.store import BUCKET, Store, refusal


def ids(db, table="t"):
    return sorted(row[0] for row in db.execute(f"SELECT id FROM {table}"))


@pytest.fixture
def db(store, start_gateway):
    store.objects |= {f"t/{n}.parquet": parquet(id=[n]) for n in range(3)}
    return start_gateway(store.section()).connect()


def test_pages_come_in_any_order(store, db):
    store.page_size = 7
    store.objects |= {f"t/{n}.parquet": parquet(id=[n]) for n in range(30)}
    assert ids(db) == list(range(30))
    assert store.count("GET") == 30


def test_a_key_with_an_empty_segment_fails_only_a_query_that_needs_it(store, db):
    store.objects |= {"t//": b"", "t/_temporary//0/./a": b"x", "other//a.txt": b"x"}
    assert ids(db) == [0, 1, 2]
    store.objects["t/a//3.parquet"] = parquet(id=[3])
    db.execute("CALL system.flush_cache('files.public.t')")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="t/a//3"):
        ids(db)


def test_an_object_is_known_by_its_etag(store, db):
    assert ids(db) == [0, 1, 2]
    assert len(parquet(id=[7])) == len(store.objects["t/1.parquet"])
    store.objects["t/1.parquet"] = parquet(id=[7])
    db.execute("SET lakegate.max_staleness = 0")
    assert ids(db) == [0, 2, 7]


def two_large_files(store, db):
    """Lists the table and reads its footers, but no rows."""
    store.objects = {f"t/{n}.parquet": parquet(id=range(n, 600_000, 2)) for n in range(2)}
    db.execute("SELECT id FROM t LIMIT 0")


@pytest.mark.parametrize("change", ["vanishes", "is overwritten"])
def test_a_file_that_changed_since_the_listing_causes_one_retry(store, db, change):
    two_large_files(store, db)
    del store.objects["t/1.parquet"]
    store.objects["t/new.parquet" if change == "vanishes" else "t/1.parquet"] = parquet(id=[-1])
    assert db.execute("SELECT min(id), sum(id % 2) FROM t").fetchone() == (-1, -1)


def test_a_file_that_goes_before_its_columns_are_read_causes_one_retry(store, db, monkeypatch):
    listing = store._list

    def list_and_rename(query):
        reply = listing(query)
        if "delimiter" not in query and "t/1.parquet" in store.objects:
            store.objects["t/new.parquet"] = store.objects.pop("t/1.parquet")
        return reply

    monkeypatch.setattr(store, "_list", list_and_rename)
    assert ids(db) == [0, 1, 2]


def test_a_transaction_that_has_read_a_table_keeps_to_that_version(store, db):
    two_large_files(store, db)
    db.execute("BEGIN")
    assert db.execute("SELECT count(*) FROM t").fetchone() == (600_000,)
    del store.objects["t/1.parquet"]
    with pytest.raises(psycopg.errors.UndefinedFile, match="t/1"):
        db.execute("SELECT sum(id) FROM t")
    db.execute("ROLLBACK")
    assert db.execute("SELECT count(*) FROM t").fetchone() == (300_000,)


def test_archived_objects_fail_or_are_skipped_with_a_warning(store, db):
    two_large_files(store, db)
    store.archived.add("t/1.parquet")
    query = "SELECT sum(id % 2) FROM t"
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=r"t/1.*archived"):
        db.execute(query)

    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("SET lakegate.skip_archived = on")
    assert db.execute(query).fetchone() == (0,)
    assert warnings == [f'skipping "s3://{BUCKET}/t/1.parquet", which is archived']

    store.archived.clear()
    assert db.execute(query).fetchone() == (300_000,)
    assert len(warnings) == 1


def test_a_new_archived_file_can_be_skipped(store, db):
    store.archived.add("t/1.parquet")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="archived"):
        ids(db)
    db.execute("SET lakegate.skip_archived = on")
    assert ids(db) == [0, 2]


def test_catalogs_and_buckets_have_stores_of_their_own(store, start_gateway):
    with Store() as other:
        store.objects["t.parquet"], other.objects["t.parquet"] = parquet(id=[1]), parquet(id=[2])
        db = start_gateway(store.section("one") + other.section("two")).connect()
        assert (ids(db, "one.public.t"), ids(db, "two.public.t")) == ([1], [2])

        config = f"""
            [storage.s3.buckets.{BUCKET}]
            endpoint = "{other.endpoint}"
            access_key_id = "own"
            secret_access_key = "secret"
        """
        db = start_gateway(config, command=["serve", f"s3://{BUCKET}"]).connect("files")
        assert ids(db) == [2]
        assert other.log[-1][2] == "own"


@pytest.mark.parametrize(
    ("location", "section"),
    [
        (f"gs://{BUCKET}", '[storage.gcs]\nskip_signature = true\nbase_url = "{}"'),
        (
            f"abfss://{BUCKET}@firm.dfs.core.windows.net",
            '[storage.azure]\naccess_key = "a2V5"\nendpoint = "{}"',
        ),
    ],
)
def test_other_clouds(store, start_gateway, location, section):
    store.objects |= {f"t/{n}.parquet": parquet(id=[n]) for n in range(3)}
    gateway = start_gateway(section.format(store.endpoint), command=["serve", location])
    assert ids(gateway.connect("files")) == [0, 1, 2]


def without_keys(store, folder, profiles="", **variables):
    """An environment in which every source of keys leads to `store` or to `folder`."""
    (folder / "config").write_text(profiles)
    (folder / "token").write_text("secret")
    store.objects["t.parquet"] = parquet(id=[1])
    return {
        "AWS_ACCESS_KEY_ID": None,
        "AWS_SECRET_ACCESS_KEY": None,
        "AWS_EC2_METADATA_DISABLED": None,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": store.endpoint,
        "AWS_ENDPOINT_URL_STS": f"{store.endpoint}/sts",
        "AWS_CONFIG_FILE": str(folder / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    } | {
        name: value.format(store=store.endpoint, folder=folder) for name, value in variables.items()
    }


STATIC = "aws_access_key_id = {}\naws_secret_access_key = s\n"
WEB = {"AWS_ROLE_ARN": "arn:aws:iam::1:role/r", "AWS_WEB_IDENTITY_TOKEN_FILE": "{folder}/token"}
CONTAINER = {
    "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{store}/container",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "{folder}/token",
}


@pytest.mark.parametrize(
    ("signer", "profiles", "variables"),
    [
        ("variable", "", {"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "s"}),
        ("usual", "[default]\n" + STATIC.format("usual"), {}),
        ("named", "[profile p]\n" + STATIC.format("named"), {"AWS_PROFILE": "p"}),
        ("process", "[default]\ncredential_process = cat FOLDER/keys\n", {}),
        ("web-0", "", WEB),
        ("container-0", "", CONTAINER),
        ("instance-0", "", {}),
    ],
)
def test_sources_of_keys(store, start_gateway, tmp_path, signer, profiles, variables):
    keys = {"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"}
    (tmp_path / "keys").write_text(json.dumps(keys))
    env = without_keys(store, tmp_path, profiles.replace("FOLDER", str(tmp_path)), **variables)
    assert ids(start_gateway(store.section(), env=env).connect()) == [1]
    assert {key for _, _, key in store.log} == {signer}


def test_a_role_is_asked_once_for_all_regions(store, start_gateway, tmp_path):
    config = "".join(store.section(name) + f's3.region = "{name}"\n' for name in ["east", "west"])
    db = start_gateway(config, env=without_keys(store, tmp_path, **WEB)).connect()
    assert ids(db, "east.public.t") == ids(db, "west.public.t") == [1]
    assert store.issued == ["web-0"]


def test_a_busy_source_of_keys_is_asked_again(store, start_gateway, tmp_path):
    left = store.fail(refusal(400, "Throttling"), "POST", times=2)
    db = start_gateway(store.section(), env=without_keys(store, tmp_path, **WEB)).connect()
    assert (ids(db), left) == ([1], [])


def test_anonymous_access_asks_for_no_keys(store, start_gateway, tmp_path):
    env = without_keys(store, tmp_path)
    assert ids(start_gateway(store.section() + "s3.anonymous = true", env=env).connect()) == [1]
    assert store.issued == []
    assert not any("authorization" in request.headers for request in store.requests)


@pytest.mark.parametrize(
    "address",
    [
        "endpoint_url = {}\n",
        "services = mine\n[services mine]\nsts =\n  endpoint_url = x\ns3 =\n  endpoint_url = {}\n",
    ],
)
def test_a_profile_brings_its_endpoint_and_region(store, start_gateway, tmp_path, address):
    with Store() as usual:
        profiles = f"[default]\nendpoint_url = {usual.endpoint}\n[profile p]\nregion = north\n"
        profiles += STATIC.format("named") + address.format(store.endpoint)
        config = f'[catalogs.f]\ntype = "files"\npath = "s3://{BUCKET}"\ns3.profile = "p"'
        db = start_gateway(config, env=without_keys(store, tmp_path, profiles)).connect()
        assert (ids(db), usual.requests) == ([1], [])
    assert all("=named/" in it.headers["authorization"] for it in store.requests)
    assert all("/north/" in it.headers["authorization"] for it in store.requests)


def test_a_profile_takes_nothing_from_the_default_one(store, start_gateway, tmp_path):
    profiles = "[default]\nregion = north\n[profile p]\nendpoint_url = http://127.0.0.1:9\n"
    env = without_keys(store, tmp_path, profiles + STATIC.format("named"))
    env |= {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}
    assert ids(start_gateway(store.section() + 's3.profile = "p"', env=env).connect()) == [1]
    assert all("/us-east-1/" in it.headers["authorization"] for it in store.requests)


def test_keys_are_renewed_before_they_expire(store, start_gateway, tmp_path):
    store.key_lifetime = timedelta(minutes=1)
    db = start_gateway(store.section(), env=without_keys(store, tmp_path)).connect()
    db.execute("SET lakegate.max_staleness = 0")
    ids(db)
    first = store.log[-1][2]
    time.sleep(1.1)
    ids(db)
    assert first != store.log[-1][2] == store.issued[-1]


@pytest.mark.parametrize(
    ("profiles", "variables", "cause"),
    [
        ("", {"AWS_PROFILE": "missing"}, 'profile "missing" has none'),
        ("[default]\nrole_arn = r\n", {}, "assumes a role"),
        ("", WEB | {"AWS_WEB_IDENTITY_TOKEN_FILE": "{folder}/none"}, "no profile or role"),
    ],
)
def test_a_source_that_fails_is_not_passed_over(
    store, start_gateway, tmp_path, profiles, variables, cause
):
    env = without_keys(store, tmp_path, profiles, **variables)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match=cause):
        ids(start_gateway(store.section(), env=env).connect())
    assert store.issued == store.log == []
