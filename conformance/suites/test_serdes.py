"""What Hive's text SerDe and the OpenX JSON SerDe make of unusual values."""

import psycopg
import pytest
from test_hive import JSON, TEXT, hive

__all__ = ["hive"]
TIME = "2024-01-02 03:04:05"


def check(hive, kind, ty, cases, line, **serde):
    """`cases` gives the text of a value for each way to write one."""
    hive.table(f"id int, v {ty}", kind, serde={k.replace("_", "."): v for k, v in serde.items()})
    hive.put("t/file", "\n".join(line % pair for pair in enumerate(cases)).encode())
    values = [value for (value,) in hive.rows("SELECT v::text FROM t ORDER BY id")]
    assert dict(zip(cases, values, strict=True)) == cases


@pytest.mark.parametrize(
    ("ty", "cases"),
    [
        ("tinyint", {"127": "127", "200": None, "-1.9": "-1", ".5": "0", " 1": None, "1e2": None}),
        ("double", {" 1.5f": "1.5", "-Infinity": "-Infinity", "inf": None, "nan": None}),
        ("date", {"2024-1-2": "2024-01-02", "2024-02-30": "2024-03-01", "20240102": None}),
        ("timestamp", {"2024-1-2 3:4:5": TIME, "2024-01-02T03:04:05": TIME, TIME + "+02": None}),
        ("map<int,int>", {"1\x031\x0201\x032\x02x\x033": '{"1": 1}'}),
        ("binary", {"YWI": "\\x6162", "é": "\\xc3a9"}),
    ],
)
def test_delimited_values(hive, ty, cases):
    check(hive, TEXT, ty, cases, "%d\x01%s")


def test_timestamp_formats(hive):
    cases = {
        "2024/1/2 3:04": "2024-01-02 03:04:00",
        "1700000000123.7": "2023-11-14 22:13:20.123",
        "Jan 2, 2024 03:04:05 PM +0200": "2024-01-02 13:04:05",
        TIME: TIME,
        "soon": None,
    }
    formats = r"yyyy/MM/dd HH:mm,millis,MMM d\, yyyy hh:mm:ss a Z"
    check(hive, TEXT, "timestamp", cases, "%d\x01%s", timestamp_formats=formats)


def test_an_unknown_pattern_letter_is_refused(hive):
    hive.table("v timestamp", TEXT, serde={"timestamp.formats": "xxxx-ww"})
    hive.put("t/file", b"2024-01")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="xxxx-ww"):
        hive.rows()


@pytest.mark.parametrize(("encoding", "text"), [("GBK", "日本"), ("ISO-8859-1", "é\x80")])
def test_encodings(hive, encoding, text):
    hive.table("v string", TEXT, serde={"serialization.encoding": encoding})
    hive.put("t/file", text.encode(encoding))
    assert hive.rows() == [(text,)]


@pytest.mark.parametrize(
    ("ty", "cases"),
    [
        ("int", {"0x1F": "31", "017": "15", "'7'": "7", "1.9e1": "19", "x": None, "NULL": None}),
        ("boolean", {"TRUE": "true", '"true"': "true", "1": "false"}),
        ("date", {'"2024-1-2 x"': "2024-01-02", "1": "1970-01-02"}),
        (
            "timestamp",
            {
                "1704164645": TIME,
                '"1704164645000"': TIME,
                "1704164645.1239": TIME + ".123",
                '"2024-01-02T05:04:05+0200"': TIME,
                '"2024-01-02T03:04:05Z"': TIME,
            },
        ),
        (
            "string",
            {
                "word /* note */": "word",
                r"'it\'s \ud83d\ude00'": "it's 😀",
                "1.50": "1.50",
                "1e2": "1E+2",
                "{a => 0x10; 'b' = [x,,True]}": '{"a":16,"b":["x",null,true]}',
            },
        ),
        ("array<int>", {"[1;2,]": "{1,2,NULL}", "3": "{3}", '""': None}),
        ("map<int,int>", {'{1: 1, "1": 2}': '{"1": 2}', '" "': None}),
        ("struct<a:int,b:int>", {"[1]": '{"a": 1, "b": null}', '""': '{"a": null, "b": null}'}),
    ],
)
def test_openx_values(hive, ty, cases):
    check(hive, JSON, ty, cases, "{id: %d, v: %s} // the rest")


def test_openx_keys_are_mapped_at_any_depth(hive):
    cases = {'{"@Time": 1, "a.b": 2, "ts": 3}': '{"ts": 1, "a_b": 2}'}
    options = {"mapping_ts": "@time", "dots_in_keys": "true"}
    check(hive, JSON, "struct<ts:int,a_b:int>", cases, "[%d, %s]", **options)


def test_openx_keys_may_differ_in_case(hive):
    cases = {'{"X": 1, "x": 2, "B": 3}': '{"a": 1, "b": null, "x": 2}'}
    options = {"mapping_a": "X", "case_insensitive": "false"}
    check(hive, JSON, "struct<a:int,b:int,x:int>", cases, "[%d, %s]", **options)


def test_openx_lines_that_are_no_objects(hive):
    hive.table("id int", JSON, serde={"ignore.malformed.json": "true"})
    hive.put("t/file", b'{"id": 1}\n\ntext\n{"id": 2\n')
    assert hive.rows() == [(1,), (None,), (None,), (None,)]
