"""Loading files as people really make them."""

import bz2
import csv
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowflake.connector.errors import Error

from flake_orch.emulator.objects.stages.formats.delimited import Dialect
from flake_orch.emulator.objects.stages.formats.file_format import with_defaults

QUOTED = "FIELD_OPTIONALLY_ENCLOSED_BY = '\"'"


@pytest.fixture
def load(account, sql):
    def load(data, columns="a STRING, b STRING", form="", options="", source="@files"):
        sql(f"CREATE OR REPLACE STAGE files; CREATE OR REPLACE TABLE t ({columns})")
        account.put("@lab.s.files", "f", data.encode() if isinstance(data, str) else data)
        load.report = sql(f"COPY INTO t FROM {source} FILE_FORMAT = ({form}) {options}")
        return sql("SELECT * FROM t")

    return load


@pytest.mark.parametrize(
    "data, form, rows",
    [
        ('"x", y\n', "", [('"x"', " y")]),
        (",\\N\n", "", [(None, None)]),
        (",NULL", "EMPTY_FIELD_AS_NULL = FALSE NULL_IF = ('NULL')", [("", None)]),
        ("x\\,y,z\\\\\n", "", [("x,y", "z\\")]),
        ("x\\,y\n", "ESCAPE_UNENCLOSED_FIELD = NONE", [("x\\", "y")]),
        ('"x,""y""\nz",""\r\n', QUOTED, [('x,"y"\nz', "")]),
        ('"x\\"",5"\n', rf"{QUOTED} ESCAPE = '\\'", [('x"', '5"')]),
        (' " x " , y \n', f"{QUOTED} TRIM_SPACE = TRUE", [(" x ", "y")]),
        ("\ufeffx,y\r\n", "", [("x", "y")]),
        ("a,b\nx,y\n\n", "SKIP_HEADER = 1 SKIP_BLANK_LINES = TRUE", [("x", "y")]),
        ("x\ty^z\tw", r"FIELD_DELIMITER = '\t' RECORD_DELIMITER = '0x5e'", [("x", "y"), ("z", "w")]),
        ("'x'¢y", r"FIELD_DELIMITER = '\xC2\xA2' FIELD_OPTIONALLY_ENCLOSED_BY = '\047'", [("x", "y")]),
        ("x\n", "ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE", [("x", None)]),
        ("é,y".encode("cp1252"), "ENCODING = 'WINDOWS1252'", [("é", "y")]),
        ("é,y".encode("utf-16"), "ENCODING = 'UTF-16'", [("é", "y")]),
        (gzip.compress(b"x,y", mtime=0), "", [("x", "y")]),
        (bz2.compress(b"x,y", 1), "", [("x", "y")]),
        ("", "", []),
    ],
)
def test_csv(load, data, form, rows):
    assert load(data, form=form) == rows


@pytest.mark.parametrize(
    "data, form, cause",
    [
        ('x,y\n"1,2",3\n', "", r"Number of columns in file \(3\)(?s:.*)line 2"),
        ("x,y\n\n", "", "End of record reached"),
        ('"x"y,z\n', QUOTED, "Found character 'y' instead of field delimiter"),
        ('x,"y\n', QUOTED, "not found before end of file"),
        ("x,y\né,y".encode("cp1252"), "", "Invalid UTF8 .* line 2"),
        (gzip.compress(b"x,y", mtime=0)[:-9], "", "decompression"),
        ("{}", "TYPE = JSON", "one and only one column"),
    ],
)
def test_bad_files_name_the_cause(load, data, form, cause):
    with pytest.raises(Error, match=cause):
        load(data, form=form)


CELLS = st.lists(st.lists(st.text('a,"\\\n\r é'), min_size=2, max_size=2), max_size=4)


@given(CELLS)
def test_csv_agrees_with_the_standard_library(rows):
    csv.writer(written := io.StringIO()).writerows(rows)
    options = {
        "FIELD_OPTIONALLY_ENCLOSED_BY": '"',
        "ESCAPE_UNENCLOSED_FIELD": "NONE",
        "EMPTY_FIELD_AS_NULL": False,
    }
    assert [record.values for record in Dialect(with_defaults(options)).read(written.getvalue())] == rows


@given(
    CELLS,
    st.sampled_from(
        [{}, {"FIELD_OPTIONALLY_ENCLOSED_BY": '"'}, {"FIELD_OPTIONALLY_ENCLOSED_BY": '"', "ESCAPE": "\\"}]
    ),
)
def test_what_is_unloaded_loads_again(rows, options):
    rows = [[cell.replace("\r", "") or None for cell in row] for row in rows]
    dialect = Dialect(with_defaults(options))
    assert [record.values for record in dialect.read(dialect.write(rows, [True, True]))] == rows


def test_types_and_formats(load):
    columns = "n NUMBER(4,1), d DATE, ts TIMESTAMP, b BOOLEAN, v VARIANT"
    ((*plain, value),) = load(
        '1.25|02.01.2027|2027-01-02T03:04:05|yes|{"k":1}',
        columns,
        "FIELD_DELIMITER = '|' DATE_FORMAT = 'DD.MM.YYYY'",
    )
    assert plain == [Decimal("1.3"), date(2027, 1, 2), datetime(2027, 1, 2, 3, 4, 5), True]
    assert json.loads(value) == {"k": 1}


@pytest.mark.parametrize(
    "on_error, status, loaded",
    [
        ("CONTINUE", "PARTIALLY_LOADED", 2),
        ("SKIP_FILE_3", "LOAD_FAILED", 0),
        ("SKIP_FILE_4", "PARTIALLY_LOADED", 2),
        ("'SKIP_FILE_59%'", "LOAD_FAILED", 0),
        ("'SKIP_FILE_60%'", "PARTIALLY_LOADED", 2),
    ],
)
def test_on_error(load, on_error, status, loaded):
    rows = load("1,a\nx,b\n3,\n4\n5,e\n", "n INT, s STRING NOT NULL", options=f"ON_ERROR = {on_error}")
    assert rows == [(1, "a"), (5, "e")][:loaded]
    (report,) = load.report
    assert report[1:4] == (status, 5, loaded)
    assert report[5:] == (3, "Numeric value 'x' is not recognized", 2, None, '"T"["N":1]')


def test_validation_loads_nothing(load):
    assert load("1\nx\n", "n INT", options="VALIDATION_MODE = RETURN_ERRORS") == []
    assert [row[:3] for row in load.report] == [("Numeric value 'x' is not recognized", "f", 2)]
    assert load.report[0][6:9] == (100038, "22018", '"T"["N":1]')


def test_a_transformation_fills_the_named_columns(account, sql):
    sql("CREATE TABLE t (id INT IDENTITY, s STRING, missing STRING, line INT, kept STRING DEFAULT 'd')")
    account.put("@~/in", "a.csv", b"x,y\n")
    account.put("@~/in", "b.csv", b"z,w\n")
    sql("""COPY INTO t (s, missing, line)
        FROM (SELECT UPPER(f.$2), $9, METADATA$FILE_ROW_NUMBER FROM @~/in f) FILES = ('b.csv')""")
    assert sql("SELECT * FROM t") == [(1, "W", None, 1, "d")]


@pytest.mark.parametrize(
    "data, form",
    [
        ('{"n": 1}\r\n{"n": 2}\r\n', ""),
        ('\ufeff{\n  "n": 1\n}{"n": 2}', ""),
        ('[{"n": 1},\n{"n": 2}]', "STRIP_OUTER_ARRAY = TRUE"),
        ("[\n{'n': 1},\n{n: 2},\n]", "STRIP_OUTER_ARRAY = TRUE"),
        ('{"n": 0, "n": 1} {"n": 2}', "ALLOW_DUPLICATE = TRUE"),
    ],
)
def test_json(load, data, form):
    assert [json.loads(v) for (v,) in load(data, "v VARIANT", f"TYPE = JSON {form}")] == [{"n": 1}, {"n": 2}]


def test_a_broken_json_record_costs_only_itself(load):
    source = "(SELECT $1:n FROM @files)"
    assert load('{"n": 1}\n{"n": \n{"n": 3}\n', "n INT", "TYPE = JSON", "ON_ERROR = CONTINUE", source) == [
        (1,),
        (3,),
    ]
    with pytest.raises(Error, match="Error parsing JSON"):
        load('[\n{"n": 1},\n{"n": 2}\n', "n INT", "TYPE = JSON STRIP_OUTER_ARRAY = TRUE", "", source)


def parquet_bytes(**columns):
    parquet.write_table(pa.table(columns), written := io.BytesIO())
    return written.getvalue()


@pytest.mark.parametrize(
    "data, form",
    [
        ("day,extra,Name\n2027-01-02,1,x\n", "PARSE_HEADER = TRUE"),
        ('{"Name": "x", "day": "2027-01-02", "extra": 1, "n": null}', "TYPE = JSON"),
        (parquet_bytes(Name=["x"], day=[date(2027, 1, 2)], extra=[1]), "TYPE = PARQUET"),
    ],
    ids=["csv", "json", "parquet"],
)
def test_match_by_column_name(load, data, form):
    options = "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE INCLUDE_METADATA = (file = METADATA$FILENAME)"
    rows = load(data, "name STRING, day DATE, n INT, file STRING", form, options)
    assert rows == [("x", date(2027, 1, 2), None, "f")]


def test_parquet_out_and_in(sql):
    sql("""
        CREATE STAGE files FILE_FORMAT = (TYPE = PARQUET);
        CREATE TABLE t (n NUMBER(38, 2), f FLOAT, ts TIMESTAMP, s STRING);
        INSERT INTO t VALUES (1.25, 0.1, '2027-01-02 03:04:05.000006', 'é'), (NULL, NULL, NULL, NULL);
        COPY INTO @files FROM t HEADER = TRUE;
        CREATE TABLE again LIKE t;
        COPY INTO again FROM @files MATCH_BY_COLUMN_NAME = CASE_SENSITIVE
    """)
    assert sql("SELECT * FROM again") == sql("SELECT * FROM t")


@pytest.mark.parametrize("form", ["", "SKIP_HEADER = 1", "SKIP_HEADER = 1 RECORD_DELIMITER = '\\r'"])
def test_lines_that_end_in_cr_alone_do_not_pass_for_one(load, form):
    with pytest.raises(Error, match="lines end in CR alone"):
        load("a,b\r1,2\r", form=form)
    assert load("1,2\r3,4\r", form="RECORD_DELIMITER = '\\r'") == [("1", "2"), ("3", "4")]


def test_bytes_in_parquet_are_inferred_as_binary(account, sql):
    parquet.write_table(pa.table({"raw": [b"\xff"], "words": ["a"]}), file := io.BytesIO())
    sql("CREATE STAGE files; CREATE FILE FORMAT columnar TYPE = PARQUET")
    account.put("@lab.s.files", "f", file.getvalue())
    found = sql("SELECT type FROM TABLE(INFER_SCHEMA(LOCATION => '@files', FILE_FORMAT => 'columnar'))")
    assert found == [("BINARY",), ("TEXT",)]
