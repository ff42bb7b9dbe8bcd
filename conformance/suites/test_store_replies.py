"""Replies of a store that must be refused, retried or waited for."""

import threading
import time

import pytest
from psycopg import errors

from harness.iceberg.stored import AZURE, GCS, S3, storage
from harness.parquet import parquet
from harness.store import Reply, refusal
from harness.writing import EMBEDDED

SUM = "SELECT sum(id) FROM t"


@pytest.fixture
def connect(store, start_gateway):
    def start(root=S3, settings=""):
        store.objects |= {f"t/{n}.parquet": parquet(id=[n]) for n in range(3)}
        sections = storage(store)
        for kind in ["s3", "gcs", "azure"]:
            sections = sections.replace(f"[storage.{kind}]", f"[storage.{kind}]\n{settings}")
        catalog = f'\n[catalogs.files]\ntype = "files"\npath = "{root}"'
        return start_gateway(sections + catalog).connect(options="-c lakegate.max_staleness=0")

    return start


def page(root, content):
    if root == AZURE:
        return f"<EnumerationResults><Blobs/>{content}</EnumerationResults>"
    return f"<ListBucketResult>{content}</ListBucketResult>"


@pytest.mark.parametrize("root", [S3, GCS, AZURE], ids=["s3", "gcs", "azure"])
def test_only_a_whole_listing_passes_for_one(store, connect, root):
    db = connect(root, 'retry_timeout = "0s"')
    token = "NextMarker" if root == AZURE else "NextContinuationToken"
    for body, cause in [
        ("", "not a listing"),
        ("{}", "not a listing"),
        ("<html><body>Sign in</body></html>", "not a listing"),
        ("<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>", "not a listing"),
        ("<Error><Code>InternalError</Code></Error>", "InternalError"),
        (page(root, "").rpartition("</")[0], "cut short"),
        (page(root, "<IsTruncated>true</IsTruncated>"), "no token"),
        (page(root, f"<IsTruncated>true</IsTruncated><{token}></{token}>"), "no token"),
        (page(root, f"<{token}>again</{token}>"), "repeats a page"),
        (page(root, store._entry("t/0.parquet", False).replace("t/0", "t2/0")), "outside"),
    ]:
        reply = Reply(200, body.encode())
        store.intercept = lambda it, reply=reply: reply if it.query.get("prefix") else None
        with pytest.raises(errors.IoError, match=cause):
            db.execute(SUM)
    store.intercept = lambda _: None
    assert db.execute(SUM).fetchone() == (3,)


def test_pages_may_be_empty_or_overlap(store, connect):
    db = connect()
    for first in ["", store._entry("t/2.parquet", False)]:
        body = page(S3, first + "<NextContinuationToken>0</NextContinuationToken>").encode()
        store.intercept = lambda it, body=body: (
            Reply(200, body)
            if it.query.get("prefix") and "continuation-token" not in it.query
            else None
        )
        assert db.execute(SUM).fetchone() == (3,)


def test_a_key_with_a_control_character_fails_only_a_query_that_needs_it(store, connect):
    db = connect()
    store.objects |= {"t/.a\t": b"x", "t/_b&\x01": b"x"}
    store.intercept = lambda it: (
        Reply(200, store._list(it.query).body.replace(b"\x01", b"&#x1;"))
        if it.kind == "LIST"
        else None
    )
    assert db.execute(SUM).fetchone() == (3,)
    store.objects["t/c\x01.parquet"] = parquet(id=[9])
    with pytest.raises(errors.FeatureNotSupported, match="t/c\x01"):
        db.execute(SUM)


def test_what_passes_is_retried_and_nothing_else(store, connect):
    db = connect()
    for kind, status, code in [
        ("GET", 400, "RequestTimeout"),
        ("GET", 400, "ThrottlingException"),
        ("GET", 400, "KMS.ThrottlingException"),
        ("GET", 403, "RequestThrottled"),
        ("GET", 509, "Unknown"),
        ("LIST", 200, "InternalError"),
        ("LIST", 200, "SlowDown"),
    ]:
        db.execute("CALL system.flush_cache()")
        left = store.fail(refusal(status, code), kind)
        assert (db.execute(SUM).fetchone(), left) == ((3,), []), code
    left = store.fail(refusal(400, "InvalidArgument"), "LIST", times=100)
    with pytest.raises(errors.IoError, match="InvalidArgument"):
        db.execute(SUM)
    assert len(left) > 95


def test_an_upload_that_fails_under_status_200_is_completed_again(store, start_gateway):
    db = start_gateway(storage(store) + EMBEDDED).connect()
    left = [refusal(200, "InternalError")]
    store.intercept = lambda it: (
        left.pop() if left and it.kind == "POST" and "uploadId" in it.query else None
    )
    options = f"location = '{S3}/t', \"write.parquet.compression-codec\" = 'uncompressed'"
    rows = "SELECT n AS id, repeat(md5(n::text), 100) AS s FROM generate_series(1, 6000) n"
    db.execute(f"CREATE TABLE t WITH ({options}) AS {rows}")
    assert (db.execute(SUM).fetchone(), left) == ((18_003_000,), [])


def test_retries_last_for_the_timeout_and_can_be_cancelled(store, connect):
    brief, usual = connect(settings='retry_timeout = "1s"'), connect()
    store.intercept = lambda _: refusal(500, "InternalError")
    start = time.monotonic()
    with pytest.raises(errors.IoError, match="keeps failing"):
        brief.execute(SUM)
    assert 1 <= time.monotonic() - start < 15
    usual.execute("SET statement_timeout = '300ms'")
    with pytest.raises(errors.QueryCanceled):
        usual.execute(SUM)


def test_a_slow_listing_finishes(store, connect):
    db = connect()
    store.intercept = lambda it: (
        time.sleep(7.5) if it.query.get("prefix") and "delimiter" not in it.query else None
    )
    assert db.execute(SUM).fetchone() == (3,)


def test_a_listing_is_asked_for_again_while_the_store_is_silent(store, connect):
    db, ended = connect(), threading.Event()
    silent = [ended] * 3
    store.intercept = lambda _: None if not silent else silent.pop().wait(60) and Reply(500)
    try:
        assert db.execute(SUM).fetchone() == (3,)
    finally:
        ended.set()
