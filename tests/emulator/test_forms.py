"""The SQL for a function's usual arguments gives what the library does."""

import json
import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from flake_orch.emulator.core.types import constant
from flake_orch.emulator.query import bridge
from flake_orch.errors import SqlError
from flake_orch.sql.syntax.tokens import string_literal

ROWS = 400
SEED = 1
CHANGES = [datetime(2027, 3, 14, 2), datetime(2027, 11, 7, 1), datetime(1970, 1, 1), datetime(2024, 2, 29)]
TEXTS = [
    "",
    " ",
    "a",
    "x-1-é",
    "--",
    "😀é-e\u0301",
    "12",
    "-1.255",
    "1e3",
    " 7",
    "true",
    "TRUE",
    "no",
    "null",
]
TEXTS += [
    '"q"',
    '"12"',
    "a\\b",
    "\0\x1f\n",
    "2024-02-29",
    "2023-02-29",
    "2024-02-29T23:59:59.987654Z",
    "9" * 15 + "000",
]
TEXTS += ["2024-02-29 01:02:03.5", "-0", "-0.0", "0.1", "123456789.123456789012345678"]
TEXTS += ["1_0", "9" * 45, "0." + "4" * 45, r"\u001f\u0000", "UNDEFINED", "\x0b\x1b\x7f\u2028"]
ODD_JSON = [
    '{"a":1,"a":1}',
    '[{"b":{},"b":2}]',
    "[1,]",
    '{"a":1,}',
    "[-0, -0.0]",
    "[ 1.50, 2.0 ]",
    "-inf",
    "[nan]",
    "",
]
ODD_JSON += [
    '{"é":1,"z":2,"Z":3,"":4,"😀":5,"\uf8ff":6}',
    r'["\u00e9\/\u0022\b\u007f", "\ud83d\ude00"]',
    "[1E2]",
    "01",
    "{a:1}",
]


def number(draw, whole, scale):
    digits = draw.choice([0, 1, 1, 2, 3, scale + 1, whole + scale])
    tie = 5 * 10 ** draw.randrange(scale + 1)
    return Decimal(f"{draw.choice('+-')}{draw.choice([draw.randrange(10**digits), tie])}e-{scale}")


def real(draw):
    rounded = round(draw.uniform(-9, 9), draw.randrange(4))
    return draw.choice([rounded, rounded, draw.uniform(-1, 1) * 10 ** draw.randrange(-9, 40), -0.001, 1.005])


def moment(draw):
    distant = datetime(2, 1, 1) + timedelta(seconds=draw.uniform(0, 315_400_000_000))
    near = draw.choice(CHANGES) + timedelta(minutes=30 * draw.randrange(-60, 60))
    return draw.choice([distant, near, near, near - timedelta(microseconds=1), datetime(9999, 12, 30)])


def document(draw, depth=2):
    if depth and draw.random() < 0.7:
        members = {key: document(draw, depth - 1) for key in draw.sample(["a", "b-c", "A", "é", "0"], 3)}
        if draw.random() < 0.3:
            return f"[{','.join(members.values())}]"
        return "{" + ",".join(f'"{key}":{each}' for key, each in members.items()) + "}"
    scale = draw.choice([0, 1, 2, 7, 14, 15, 16, 20])
    numbers = [f"{number(draw, draw.choice([1, 2, 9, 15, 17]), scale):f}", draw.choice(["1.5e0", "NaN", "7"])]
    numbers += [draw.choice(["0.000001", "-0.0000009", "10.0000001", f"-{'9' * 30}"])]
    return draw.choice(
        [*numbers, json.dumps(draw.choice(TEXTS)), draw.choice(["null", "true", "[undefined]"])]
    )


COLUMNS = {
    "n NUMBER(9, 0)": lambda draw: draw.choice([draw.randrange(-3, 14), draw.randrange(-(10**7), 10**7)]),
    "p NUMBER(12, 3)": lambda draw: number(draw, 9, 3),
    "big NUMBER(38, 2)": lambda draw: number(draw, 36, 2),
    "f FLOAT": real,
    "s VARCHAR": lambda draw: draw.choice(TEXTS),
    "d DATE": lambda draw: date.fromordinal(moment(draw).toordinal()),
    "t TIMESTAMP_NTZ": moment,
    "u TIMESTAMP_NTZ": moment,
    "z TIMESTAMP_LTZ": lambda draw: draw.choice(CHANGES) + timedelta(hours=draw.randrange(-30, 30)),
    "v VARIANT": document,
    "j VARCHAR": lambda draw: draw.choice([document(draw), document(draw, 1), draw.choice(ODD_JSON)]),
    "w VARIANT": lambda draw: document(draw, 0),
}
PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"]
CASTS = [
    "VARCHAR",
    "VARCHAR(2)",
    "INT",
    "NUMBER(6, 2)",
    "FLOAT",
    "BOOLEAN",
    "DATE",
    "TIMESTAMP",
    "TIMESTAMP(3)",
]
LISTED = """p / NULLIF(n, 0); n / NULLIF(p, 0); big / NULLIF(p, 0); big / NULLIF(big, 0); n / 3; p / -0.7;
    w > p; w = n; w IN (0.1, 7); DIV0(p, n); DIV0(big, p); ROUND(p);
    ROUND(p, 2); ROUND(p, 5); ROUND(big, 1); ROUND(f); ROUND(f, 2); ROUND(p / 7, 1); FLOOR(p); CEIL(p);
    TRUNC(p); FLOOR(f); CEIL(f); TRUNC(f); CEIL(big); FLOOR(n); f::INT; f::NUMBER(12, 2); f::NUMBER(38, 12);
    DATEADD(hour, n, z); YEAR(d + n); TO_CHAR(t, 'Dy, DD Mon YY hh12:mi:ss.FF6 MMMM'); TO_CHAR(d, s) || d;
    SHA2(s); SHA2(p, 256); s::VARCHAR(3); v::VARCHAR; -1e15 / NULLIF(n, 0);
    v:a; v:a.a; v:"b-c"[1]; v[0]; v[1]:"é"; v:A; v:none; w[0]; TYPEOF(v:a.A); v:a.a::STRING;
    OBJECT_CONSTRUCT('a', d, 'b', f):a::STRING || d; ARRAY_CONSTRUCT(f, n)[0] || d;
    TO_VARIANT(d)::STRING || d; OBJECT_CONSTRUCT('z', s, 'é"', p, 'Z', n, 'v', v, 'b', n > 0, 'c', 1.50);
    HASH(OBJECT_CONSTRUCT('a', big, 'b', v:a, 'c', v[0], 'é', s)); HASH(s); HASH(n, p, s, 'x', n > 0);
    REGEXP_REPLACE(s, '[^0-9]'); REGEXP_REPLACE(s, '\\\\d+\\\\.?', '$&'); REGEXP_REPLACE(s, '.-*', 'é');
    REGEXP_LIKE(s, '\\\\W?\\\\w+'); s RLIKE '[a-z]{4}.*'"""
EXPRESSIONS = [
    *LISTED.split(";"),
    *(f"DATEADD({part}, n % 200000, {each})" for part in PARTS for each in "dt"),
    *(f"DATEDIFF({part}, {pair})" for part in PARTS if part != "week" for pair in ("d, t", "t, u")),
    *(f"DATE_TRUNC({part}, {each})" for part in PARTS for each in "dt"),
    *(f"DATE_PART({part}, {each})" for part in [*PARTS[:3], *PARTS[4:-1], "dow", "doy"] for each in "dtz"),
    *(f"{each}::{to}" for each in "dt" for to in ("VARCHAR", "TIMESTAMP_LTZ")),
    *(form for to in CASTS[2:] for form in (f"s::{to}", f"TRY_CAST(s || '' AS {to})")),
    *(f"{each}::{to}" for each in ("w", "v:a", "v[0]") for to in CASTS),
    "PARSE_JSON(j)",
    "HASH(PARSE_JSON(j))",
]
QUERIES = [
    *(f"SELECT id, {each} AS WAY FROM samples ORDER BY id" for each in EXPRESSIONS),
    *(
        f"SELECT id AS WAY, f.*, HASH([f.value]) FROM samples, LATERAL FLATTEN({each}) f"
        for each in ("v", "v:a, OUTER => TRUE", "v, MODE => 'ARRAY'")
    ),
]


def make_samples(sql):
    draw = random.Random(SEED)
    rows = [
        ["NULL" if draw.random() < 0.05 else string_literal(str(make(draw))) for make in COLUMNS.values()]
        for _ in range(ROWS)
    ]
    values = ", ".join(f"({index}, {', '.join(row)})" for index, row in enumerate(rows))
    read = (f"PARSE_JSON(${n})" if "VARIANT" in each else f"${n}" for n, each in enumerate(COLUMNS, 2))
    sql(f"CREATE TABLE samples (id INT, {', '.join(COLUMNS)})")
    sql(f"INSERT INTO samples SELECT $1, {', '.join(read)} FROM VALUES {values}")


def test_forms_agree_with_the_library(sql, monkeypatch):
    guarded, translated, asked = bridge._guarded, bridge._translated, []

    def forgiving(*arguments):  # so that one query shows every row, and a row that fails shows as NULL
        compute = guarded(*arguments)

        def attempt(*row):
            asked.append(row)
            with suppress(SqlError):
                return bridge.storable(compute(*row))

        return attempt

    def run(query, way):
        asked.clear()
        rows = sql(query.replace("WAY", way))  # another text, so that no plan is reused
        return list(map(repr, rows)), len(asked)

    monkeypatch.setattr(bridge, "_guarded", forgiving)
    make_samples(sql)
    quick = {each: run(each, "quick") for each in QUERIES}
    monkeypatch.setattr(bridge, "_translated", lambda scope, _, *rest: translated(scope, None, *rest))
    for query, (rows, calls) in quick.items():
        expected, all_calls = run(query, "slow")
        assert rows == expected, query
        assert calls < all_calls, f"{query} has no form"


def test_an_argument_is_computed_once(sql):
    sql("CREATE SEQUENCE ids")
    assert sql("SELECT ROUND(ids.NEXTVAL / 2, 1) FROM TABLE(GENERATOR(ROWCOUNT => 2))") == [(0.5,), (1,)]
    nested = "SUBSTR(" * 20 + "$1" + ", 2)" * 20
    assert sql(f"SELECT {nested}, COUNT(*) / 2 FROM VALUES ('{'x' * 21}') GROUP BY {nested}") == [("x", 0.5)]


def test_a_path_that_is_grouped_by_can_be_cast(sql):
    documents = """SELECT PARSE_JSON($1) AS v FROM VALUES ('{"a": "7"}'), ('{"a": "7"}')"""
    query = f"SELECT v:a::STRING, v:a::INT / 2, COUNT(*) FROM ({documents}) GROUP BY v:a"
    assert sql(query) == [("7", 3.5, 2)]


def cut(text, start, length):
    begin = max(start - 1, 0) if start >= 0 else len(text) + start
    return text[begin : begin + length] if begin >= 0 and length > 0 else ""


def padding(text, width, pad):
    return (pad * 9)[: max(width - len(text), 0)]


def piece(text, separator, number):
    parts = text.split(separator) if separator else [text]
    return parts[number - (number > 0)] if abs(number) <= len(parts) else ""


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("SUBSTR({s}, {n}, {m})", lambda s, n, m: cut(s, n, m)),
        ("SUBSTR({s}, {n})", lambda s, n: cut(s, n, 99)),
        ("LEFT({s}, {n})", lambda s, n: cut(s, 1, n)),
        ("RIGHT({s}, {n})", lambda s, n: s[-n:] if n > 0 else ""),
        ("INSERT({s}, {n}, {m}, {t})", lambda s, n, m, t: cut(s, 1, n - 1) + t + cut(s, n + m, 99)),
        ("LPAD({s}, {n}, {t})", lambda s, n, t: padding(s, n, t) + cut(s, 1, n)),
        ("RPAD({s}, {n}, {t})", lambda s, n, t: cut(s, 1, n) + padding(s, n, t)),
        ("POSITION({t}, {s}, {n})", lambda s, t, n: s.find(t, max(n - 1, 0)) + 1),
        ("SPLIT_PART({s}, {t}, {n})", lambda s, t, n: piece(s, t, n)),
    ],
)
def test_strings_are_cut_alike_from_columns_and_constants(sql, call, model):
    draw, numbers, names = random.Random(SEED), [None, *range(-6, 8)], model.__code__.co_varnames
    choices = [[None, "", "a", "é-😀-e\u0301", "--x-"], [None, "", "-", "-", "é-"], numbers, numbers]
    rows = [dict(zip("stnm", map(draw.choice, choices), strict=True)) for _ in range(300)]
    given = [{name: row[name] for name in names} for row in rows]
    expected = [None if None in each.values() else model(**each) for each in given]
    written = [{key: constant(value) for key, value in row.items()} for row in rows]
    values = ", ".join(f"({index}, {', '.join(row.values())})" for index, row in enumerate(written))
    query = f"SELECT {call.format(s='$2', t='$3', n='$4', m='$5')} FROM VALUES {values} ORDER BY $1"
    assert [each for (each,) in sql(query)] == expected
    assert sql(f"SELECT {', '.join(call.format(**row) for row in written[:40])}") == [tuple(expected[:40])]


def test_numbers_that_duckdb_would_round_keep_their_digits_through_a_path(sql):
    document = '{"a":[0.12345678901234567890,1.5e0]}'
    rows = f"SELECT PARSE_JSON($1) AS v FROM VALUES ('{document}')"
    query = f"SELECT v:a[0]::STRING, TYPEOF(v:a[1]) FROM ({rows})"
    assert sql(query) == [("0.1234567890123456789", "DOUBLE")]
