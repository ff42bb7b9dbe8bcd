"""What is sent to a PostgreSQL source, and that sending it changes no row.

The source has every setting and collation that could change a query's meaning. A second database
holds the same rows under Lakegate's rules, and is the oracle.
"""

import os
import random
import re
from collections import Counter
from fnmatch import fnmatchcase

import pytest
from psycopg.errors import FeatureNotSupported, UndefinedTable
from psycopg.sql import quote

from harness.gateway import Gateway
from harness.postgres import Postgres, remote_sql, texts

SEEDS = int(os.environ.get("POSTGRES_SEEDS", "2"))
QUERIES_PER_SEED = 100
ODD_SETTINGS = [
    "timezone = 'Asia/Kathmandu'",
    "datestyle = 'German, DMY'",
    "intervalstyle = sql_standard",
    "standard_conforming_strings = off",
    "extra_float_digits = -10",
]
WORDS = ["", " ", "a", "A", "a ", "ab", "aB", "B", "b", "é", "z", "a\t", "a\\b", "a'", "a%", "😀"]
FLOATS = ["0", "-0", "0.5", "-1.5", "2", "NaN", "Infinity", "-Infinity"]
MOMENTS = ["infinity", "-infinity", "2026-03-08 06:59:59.5", "2026-03-08 07:00", "0044-03-15 BC"]
MOMENTS += ["2026-01-02 23:30", "2026-02-01 00:00"]
# Each column's family, its types at the source and in the oracle, and its values.
COLUMNS = {
    "i2": ("exact", "int2", "int2", ["0", "1", "2", "-3"]),
    "i4": ("exact", "int4", "int4", ["0", "1", "2", "7", "-7", "100"]),
    "i8": ("exact", "int8", "int8", ["0", "1", "2", "-3", "3000000000"]),
    "n": ("exact", "numeric", "numeric", ["1", "1.0", "1.00", "-2.5", "0", "NaN", "Infinity"]),
    "fine": ("exact", "numeric", "numeric", ["1", "0." + "3" * 45, "1e-50", "2"]),
    "n2": ("exact", "numeric(8,2)", "numeric(8,2)", ["1", "2.5", "-0.01", "0", "NaN"]),
    "f4": ("float", "float4", "float4", FLOATS),
    "f8": ("float", "float8", "float8", FLOATS),
    "t": ("text", "text", "text", WORDS),
    "v": ("text", "varchar(5)", "varchar(5)", WORDS),
    "c": ("text", "char(4)", "char(4)", WORDS),
    "ci": ("text", "citext", "text", WORDS),
    "loose": ("text", "text COLLATE caseless", "text", WORDS),
    "swedish": ("text", 'text COLLATE "sv-x-icu"', "text", WORDS),
    "e": ("text", "grade", "text", ["z", "a", "B"]),
    "d": ("time", "date", "date", ["infinity", "2026-01-02", "2026-02-01", "0044-03-15 BC"]),
    "ts": ("time", "timestamp", "timestamp", MOMENTS),
    "tz": ("time", "timestamptz", "timestamptz", MOMENTS),
    "iv": ("span", "interval", "interval", ["1 day", "24 hours", "1 mon", "-1 day +2 hours", "0"]),
    "b": ("bool", "bool", "bool", ["t", "f"]),
    "y": ("bytes", "bytea", "bytea", ["\\x", "\\x00", "\\x5c27", "\\xff"]),
    "u": ("uuid", "uuid", "uuid", ["0" * 32, "f" * 32, "8" + "0" * 31]),
    "j": ("json", "jsonb", "jsonb", ["1", "1.0", '"a"', "[]", "null"]),
}
FAMILIES = [family for family, *_ in COLUMNS.values()]
COMPUTED = {
    "exact": [
        *["({} + 1)", "({} * 1.5)", "({} / 2)", "({} % 3)", "(- {})", "abs({})", "round({} / 3.0)"],
        *["coalesce({}, 2)", "nullif({}, 1)", "{}::numeric", "({} - 0.25)"],
    ],
    "float": ["({} * 2)", "(- {})", "abs({})", "{}::float8", "coalesce({}, 0)"],
    "text": ["lower({})", "{}::text", "{}::bpchar", "coalesce({}, 'a')", "({} || 'b')"],
    "time": ["{}::date", "{}::timestamp", "date_trunc('day', {})", "date_trunc('month', {})"],
    "span": ["({} * 2)"],
    "bool": ["(NOT {})", "coalesce({}, true)"],
}
# Where equal values differ in form, either may stand for a group.
SHOWN = {
    "exact": "trim_scale({}::numeric)",
    "float": "({} + 0)",
    "text": "{}::text",
    "span": "extract(epoch FROM {})",
    "json": "jsonb_typeof({})",
}


class Generator:
    """Random queries that fail on no row, and whose result is certain."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def column(self, tables, family):
        name = self.pick([name for name, (its, *_) in COLUMNS.items() if its == family])
        return f"{self.pick(tables)}.{name}"

    def constant(self, family):
        _, _, ty, values = self.pick([it for it in COLUMNS.values() if it[0] == family])
        return f"{quote(self.pick(values))}::{ty}"

    def value(self, tables, family):
        column, draw = self.column(tables, family), self.random.random()
        if draw < 0.3 and family in COMPUTED:
            return self.pick(COMPUTED[family]).format(column)
        if draw > 0.93:
            other = self.pick([self.constant(family), self.column(tables, family)])
            return f"CASE WHEN {self.condition(tables, 0)} THEN {column} ELSE {other} END"
        return column

    def condition(self, tables, depth=2):
        if depth and self.random.random() < 0.4:
            left, right = (self.condition(tables, depth - 1) for _ in range(2))
            forms = ["({} AND {})", "({} OR {})", "NOT ({} AND {})", "({} OR {}) IS NOT TRUE"]
            return self.pick(forms).format(left, right)
        family = self.pick(FAMILIES)
        value, constant = self.value(tables, family), self.constant(family)
        operator = self.pick(["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
        negation = self.pick(["", "NOT "])
        forms = [f"{value} {operator} {constant}"] * 4 + [
            f"{value} {operator} {self.value(tables, family)}",
            f"{value} {negation}IN ({constant}, {self.constant(family)})",
            f"{value} IS {negation}NULL",
        ]
        if family == "text":
            pattern = quote(self.pick(["a%", "_", "%b", "a\\%", "a\\\\_", "A%", "%_ ", "a   "]))
            forms += [f"{value} {negation}LIKE {pattern}", f"{value} ILIKE {pattern}"]
            forms += [f"length({value}) = 1", f"{value} {operator} {quote(self.pick(WORDS))}"]
        return f"({self.pick(forms)})"

    def equality(self, left, right):
        family = self.pick(FAMILIES)
        return f"{self.value([left], family)} = {self.value([right], family)}"

    def relation(self, table):
        if self.random.random() < 0.75:
            return table
        family = self.pick(["exact", "text"])
        replaced = {"exact": "n", "text": "t"}[family]
        kept = ", ".join(name for name in COLUMNS if name != replaced)
        value = self.pick([self.value(["x"], family), self.constant(family)])
        top = f"ORDER BY {self.order(['x'])} LIMIT 20"
        clause = self.pick([f"WHERE {self.condition(['x'])}", top])
        ty = COLUMNS[replaced][2]
        return f"(SELECT id, {kept}, ({value})::{ty} AS {replaced} FROM {table} x {clause})"

    def rows(self):
        """A `FROM` and `WHERE`, and the tables in it."""
        tables, sql = ["p"], f"{self.relation('one')} p"
        for alias in ["q", "r"][: self.pick([0, 0, 1, 1, 2])]:
            kind = self.pick(["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
            on = self.equality(self.pick(tables), alias)
            tables.append(alias)
            on += self.pick(["", f" AND {self.condition(tables, 0)}"])
            sql += f" {kind} {self.relation('two')} {alias} ON {on}"
        family = self.pick(FAMILIES)
        related = f"FROM two s WHERE {self.equality(self.pick(tables), 's')}"
        members = f"(SELECT {self.value(['s'], family)} FROM two s WHERE {self.condition(['s'])})"
        subqueries = [
            f"{self.pick(['', 'NOT '])}EXISTS (SELECT {related} AND {self.condition(['s'])})",
            f"{self.value(tables, family)} {self.pick(['', 'NOT '])}IN {members}",
            f"(SELECT count(*) {related}) > 2",
        ]
        conditions = [self.condition(tables) for _ in range(self.pick([0, 1, 1, 2]))]
        conditions += [self.pick(subqueries)] * (self.random.random() < 0.2)
        return f"FROM {sql} WHERE {' AND '.join(conditions) or 'true'}", tables

    def order(self, tables):
        directions = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
        first = self.value(tables, self.pick(FAMILIES)) + self.pick(directions)
        return ", ".join([first, *(f"{table}.id" for table in tables)])

    def aggregate(self, tables):
        family = self.pick(FAMILIES)
        value = self.value(tables, family)
        only = self.pick(["", "", f" FILTER (WHERE {self.condition(tables, 0)})"])
        forms = [f"count(*){only}", f"count({value}){only}", f"count(DISTINCT {value}){only}"]
        if family in ("exact", "float", "text", "time", "span"):
            extreme = f"{self.pick(['min', 'max'])}({value}){only}"
            forms += [SHOWN.get(family, "{}").format(extreme)] * 2
        if family in ("exact", "float", "span"):
            total = f"{self.pick(['sum', 'avg'])}({value}){only}"
            forms += [f"({total} + 0)" if family == "float" else total] * 3
        if family == "bool":
            forms += [f"bool_and({value}){only}", f"bool_or({value}){only}"]
        return self.pick(forms)

    def query(self):
        """A query, and whether its rows come in a certain order."""
        (rows, tables), family = self.rows(), self.pick(FAMILIES)
        value, ids = self.value(tables, family), ", ".join(f"{table}.id" for table in tables)
        key, shown = SHOWN.get(family, "{}").format(value), SHOWN.get(family, "{}").format("k")
        calls = ", ".join(self.aggregate(tables) for _ in range(2))
        limit = f"LIMIT {self.pick([1, 3, 10])} OFFSET {self.pick([0, 0, 2])}"
        having = self.pick(["", "HAVING count(*) > 2", "HAVING avg(p.i4) > 1"])
        return self.pick(
            [
                (f"SELECT {ids}, {value} {rows}", False),
                (f"SELECT {ids}, {value} {rows} ORDER BY {self.order(tables)} {limit}", True),
                (f"SELECT {calls} {rows}", False),
                (f"SELECT {key}, {calls} {rows} GROUP BY {value} {having}", False),
                (f"SELECT {calls} {rows} GROUP BY {value} ORDER BY {value} DESC {limit}", True),
                (f"SELECT {shown} FROM (SELECT DISTINCT {value} AS k {rows}) z", False),
                (f"SELECT count(*) FROM (SELECT 1 {rows} {limit}) z", False),
            ]
        )


@pytest.fixture(scope="module")
def source():
    with Postgres() as server:
        server.run("CREATE DATABASE crm TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        server.run(
            """CREATE EXTENSION citext; CREATE TYPE grade AS ENUM ('z', 'a', 'B');
            CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level1',
                deterministic = false)""",
            "crm",
        )
        for database, which in [("crm", 1), ("postgres", 2)]:
            draw = random.Random(0).choice
            columns = ", ".join(f"{name} {column[which]}" for name, column in COLUMNS.items())
            for table, size in [("one", 50), ("two", 25)]:
                cells = [[draw([*it[3], None]) for it in COLUMNS.values()] for _ in range(size)]
                rows = (f"({n}, {', '.join(map(quote, row))})" for n, row in enumerate(cells))
                create = f"CREATE TABLE {table} (id int PRIMARY KEY, {columns})"
                server.run(f"{create}; INSERT INTO {table} VALUES {', '.join(rows)}", database)
        for setting in ODD_SETTINGS:
            server.run(f"ALTER DATABASE crm SET {setting}")
        server.run("CREATE DATABASE old TEMPLATE template0 ENCODING WIN1252 LOCALE 'C'")
        server.run("CREATE TABLE t AS SELECT unnest('{a,€,é}'::text[]) AS t", "old")
        yield server


@pytest.fixture(scope="module")
def gateway(source, tmp_path_factory):
    config = source.section("crm", "crm") + source.section("old", "old")
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as started:
        yield started


@pytest.fixture
def crm(gateway):
    with gateway.connect("crm") as connection:
        yield connection


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_queries_give_the_same_rows(source, gateway, crm, seed):
    generator, sent = Generator(seed), Counter()
    with source.connect() as oracle, gateway.connect("crm") as off:
        off.execute("SET lakegate.pushdown = off")
        for connection in (oracle, crm, off):
            connection.execute(f"SET timezone = '{['UTC', 'America/New_York'][seed % 2]}'")
        for _ in range(QUERIES_PER_SEED):
            sql, is_ordered = generator.query()
            shape = list if is_ordered else Counter
            try:
                expected = shape(texts(oracle, sql))
            except FeatureNotSupported:
                assert "FULL JOIN" in sql, "PostgreSQL has no plan for a few of them"
                continue
            assert shape(texts(off, sql)) == expected, sql
            assert shape(texts(crm, sql)) == expected, sql
            remote = " ".join(remote_sql(crm, sql))
            sent.update(word for word in ["WHERE", "GROUP", "ORDER", "JOIN"] if word in remote)
    assert len(sent) == 4, sent


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT upper(t) FROM one WHERE id = 1", """t1."t" FROM * WHERE (t1."id" = '1'::int4)"""),
        ("SELECT id FROM one WHERE t = 'a'", """* WHERE (t1."t" = 'a'::text)"""),
        ("SELECT id FROM one WHERE c = 'a'", """* WHERE (t1."c" = 'a'::bpchar)"""),
        ("SELECT id FROM one WHERE t < 'a'", """* WHERE (t1."t" COLLATE "C" < 'a'::text)"""),
        ("SELECT id FROM one WHERE ci = 'a'", """* WHERE (t1."ci"::text = 'a'::text)"""),
        ("SELECT id FROM one WHERE n > 1.50", """* WHERE (t1."n" > '1.5'::numeric)"""),
        ("SELECT 1 FROM one WHERE lower(t) = 'a' AND b", 't1."t" FROM * WHERE t1."b"'),
        ("SELECT id FROM one WHERE lower(t) = 'a' AND 1 / i4 = 1", "* t1"),
        ("SELECT id FROM one WHERE lower(t) = 'a' LIMIT 1", "* t1"),
        ("SELECT id FROM one WHERE random() < 0.5 LIMIT 1", "* t1"),
        ("SELECT id FROM one ORDER BY id", "* t1"),
        ("SELECT id FROM one LIMIT 2 OFFSET 3", "* t1 LIMIT 2 OFFSET 3"),
        ("SELECT upper(t) FROM one ORDER BY n DESC LIMIT 2", '* ORDER BY t1."n" DESC LIMIT 2'),
        ("SELECT count(*) FROM one", 'count(*) FROM "public"."one" t1'),
        ("SELECT t, avg(n) FROM one GROUP BY t", '*sum(t1."n"), count(t1."n") * GROUP BY t1."t"'),
        ("SELECT date_trunc('day', tz), count(*) FROM one GROUP BY 1", "* GROUP BY date_trunc(*)"),
        ("SELECT count(*) FROM one JOIN two USING (id)", 'count(*) * WHERE (t1."id" = t2."id")'),
        ("SELECT two.t FROM one LEFT JOIN two USING (id)", "* LEFT JOIN *"),
        ("SELECT id FROM one WHERE id IN (SELECT i4 FROM two)", "* WHERE EXISTS (*)"),
        ("SELECT 1 FROM one p, two q, two r WHERE p.id = r.id AND q.id = r.i4", "* t3 WHERE *"),
    ],
)
def test_what_is_sent(crm, sql, expected):
    [sent] = remote_sql(crm, sql)
    assert fnmatchcase(sent, f"SELECT {expected}"), sent
    crm.execute("SET lakegate.pushdown = off")
    for sent in remote_sql(crm, sql):
        assert re.fullmatch(r'SELECT( t1\."\w+"(::text)?,?)* FROM "public"\."\w+" t1', sent)


@pytest.mark.parametrize(
    "condition",
    [
        "i4 <> 0 AND 7 / i4 > 1",
        "lower(t) <> '' AND 2 / length(t) > 1",
        "sign(n2) > 0 AND ln(n2) > 0",
    ],
)
@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_a_condition_guards_the_next(source, crm, condition, pushdown):
    sql = f"SELECT id FROM one WHERE {condition} ORDER BY id"
    crm.execute(f"SET lakegate.pushdown = {pushdown}")
    with source.connect() as oracle:
        assert texts(crm, sql) == texts(oracle, sql) != []


# The source finds such a list dearer than a division, and would test it last.
COSTLY = "NOT IN (3, 107, 108, 109, 110, 111, 112, 113)"


@pytest.mark.parametrize(
    "rows",
    [
        f"one p WHERE id {COSTLY} AND 1 / (id - 3) = 1",
        f"one p WHERE id {COSTLY} AND 7 % (id - 3) = 1 AND id * 2 + 1 <> 9 AND 9 / (id - 4) > 0",
        f"(SELECT id, 1 / (id - 3) AS n FROM one WHERE id {COSTLY}) p WHERE n = 1",
        f"one p GROUP BY id HAVING sum(id) {COSTLY} AND 1 / (sum(id) - 3) = 1",
        f"one p JOIN two q ON p.id = q.id AND p.id + q.i2 {COSTLY} AND 1 / (p.id + q.i2 - 3) = 0",
        f"one p LEFT JOIN two q ON p.id = q.id AND p.id + q.i2 {COSTLY}"
        " AND 1 / (p.id + q.i2 - 3) = 0 WHERE q.id IS NULL",
        f"one p WHERE EXISTS (SELECT FROM two q WHERE q.id = p.id AND q.id {COSTLY}"
        " AND p.id / (q.id - 3) > 1)",
    ],
)
def test_a_guard_holds_at_the_source(crm, rows):
    sql = f"SELECT p.id FROM {rows} ORDER BY 1"
    [sent] = remote_sql(crm, sql)
    assert " / " in sent
    pushed = texts(crm, sql)
    crm.execute("SET lakegate.pushdown = off")
    assert pushed == texts(crm, sql) != []


def test_a_product_is_computed_here(crm):
    assert len(remote_sql(crm, "SELECT one.id, two.id FROM one, two")) == 2


@pytest.mark.parametrize(
    ("condition", "is_sent"),
    [
        (f"id IN ({', '.join(map(str, range(40, 70000)))})", True),
        (" OR ".join(f"id = {n}" for n in range(40, 2000)), True),
        (" OR ".join(f"id + 1 = {n}" for n in range(41, 500)), True),
        # The sum is computed once, and would be too long if it were spelt out for each use.
        (" OR ".join(f"id + 1 = {n}" for n in range(41, 2000)), False),
    ],
    ids=["list", "alternatives", "shared", "too long"],
)
def test_long_conditions(crm, condition, is_sent):
    sql = f"SELECT count(*) FROM one WHERE {condition}"
    assert texts(crm, sql) == [("10",)]
    assert remote_sql(crm, sql)[0].startswith("SELECT count(*)") == is_sent


def test_another_encoding_keeps_our_order(crm):
    assert texts(crm, "SELECT t FROM old.public.t ORDER BY t LIMIT 2") == [("a",), ("é",)]
    assert texts(crm, "SELECT max(t) FROM old.public.t WHERE t <> '😀'") == [("€",)]
    assert texts(crm, "SELECT max(t) FROM old.public.t") == [("€",)]
    with pytest.raises(UndefinedTable):
        crm.execute('SELECT * FROM old.public."😀"')
