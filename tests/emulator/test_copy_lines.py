"""A large file, which DuckDB splits, loads as it does through the readers."""

import random

import pytest
from snowflake.connector.errors import Error

from flake_orch.emulator.objects.stages.loading import bulk, mapping
from tests.emulator.test_forms import SEED, document

FIELDS = ["", "a", "é😀", "\\N", "NULL", " b ", '"q"', '""', '"a,b"', '"x""y"', '"\\N"', "a\rb", "|"]
ODD_FIELDS = ['"open', 'in"side', '"a"b', '"two\nlines"', "a\\,b", "\\\\N", "a,b", "\n", "\0"]
DOCUMENTS = ['{"b": 1, "a": [1.50, null, {"z": "é", "y": 2.0}]}', '{"n": 1e3}', "{}", '{"t": "10:00:00.120"}']
ODD_DOCUMENTS = [
    '{"a": 1, "a": 2}',
    '{"a": 1}{"b": 2}',
    "[1, 2]",
    '{"a":\n1}',
    "{a: 1}",
    '{"a": 1},',
    "",
    "{",
]
CSV = ["", "FIELD_OPTIONALLY_ENCLOSED_BY = '\"'", "SKIP_HEADER = 1 EMPTY_FIELD_AS_NULL = FALSE NULL_IF = ()"]
CSV += ["FIELD_OPTIONALLY_ENCLOSED_BY = '\"' NULL_IF = ('NULL', '') ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE"]


@pytest.mark.parametrize("kind", ["CSV", "JSON"])
def test_both_ways_agree(kind, account, sql, monkeypatch):
    draw, taken, insert_lines = random.Random(3), [], mapping.Mapping.insert_lines
    monkeypatch.setattr(
        mapping.Mapping, "insert_lines", lambda *given: taken.append(insert_lines(*given)) or taken[-1]
    )
    sql("CREATE STAGE box")

    def load(smallest, source, options):
        monkeypatch.setattr(bulk, "SMALLEST", smallest)
        sql(f"CREATE OR REPLACE TABLE t ({'a TEXT, b TEXT' if kind == 'CSV' else 'a VARIANT'})")
        try:
            report = sql(
                f"COPY INTO t FROM {source} FILE_FORMAT = (TYPE = {kind} {options}) ON_ERROR = CONTINUE"
            )
        except Error as error:
            report = error.msg
        return report, sql("SELECT *, HASH(a) FROM t")

    for turn in range(24 if kind == "CSV" else 12):
        if kind == "CSV":
            lines = [",".join(draw.choices(FIELDS, k=2)) for _ in range(4)] + [
                f"z,{draw.choice(ODD_FIELDS)}"
            ] * (turn % 3 == 0)
        else:
            lines = draw.choices(DOCUMENTS, k=4) + ODD_DOCUMENTS[turn : turn + 1]
        account.put(
            "@lab.s.box", "file", (draw.choice(["\n", "\r\n"]).join(lines) + draw.choice(["", "\n"])).encode()
        )
        source = draw.choice(
            ["@box", "(SELECT $2, METADATA$FILE_ROW_NUMBER FROM @box)" if kind == "CSV" else "@box"]
        )
        options = draw.choice(CSV if kind == "CSV" else ["", "STRIP_OUTER_ARRAY = TRUE"])
        assert load(0, source, options) == load(10**9, source, options), (lines, options)
    assert sum(map(bool, taken)) > 3


def test_documents_of_one_shape_are_stored_as_the_readers_store_them(account, sql, monkeypatch):
    draw = random.Random(SEED)
    lines = [
        f'{{"z": {document(draw, 0)}, "é \\"": [{{"b": {document(draw, 1)}, "a": 1}}]}}' for _ in range(300)
    ]
    lines = [each for each in lines if "undefined" not in each]
    repeats = ['{"z": 1, "z": 1}', '{"z": 1, "\\u007a": 1}', '{"é \\"": [{"b": 1, "a": 1, "a": 1}]}']
    sql("CREATE STAGE box")
    for last in ("{}", *repeats):
        account.put("@lab.s.box", "file", "\n".join([*lines, last]).encode())
        found = []
        for smallest in (0, 10**9):
            monkeypatch.setattr(bulk, "SMALLEST", smallest)
            sql("CREATE OR REPLACE TABLE t (v VARIANT)")
            sql("COPY INTO t FROM @box FILE_FORMAT = (TYPE = JSON) ON_ERROR = CONTINUE")
            found.append(sql("SELECT v::STRING FROM t"))
        assert found[0] == found[1]
        assert len(found[0]) == len(lines) + (last == "{}")
        del lines[5:]
