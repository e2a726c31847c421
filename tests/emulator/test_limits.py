"""A statement past a limit fails by itself, and the session goes on. Large limits are lowered."""

import gzip
import io
import sys

import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from snowflake.connector.errors import ProgrammingError

from flake_orch.emulator import Emulator
from flake_orch.emulator.objects.routines.handlers import host
from flake_orch.emulator.objects.stages.loading import intake
from flake_orch.emulator.query import scope
from flake_orch.emulator.scripting import frames, values
from flake_orch.emulator.storage import duck as storage


@pytest.fixture
def refused(sql):
    def refused(script):
        with pytest.raises(ProgrammingError) as raised:
            sql(script)
        assert sql("SELECT 1") == [(1,)]
        return raised.value.msg

    return refused


def test_calls_nest_as_deep_as_the_limit(sql, refused):
    assert sql("SELECT " + "REPLACE(" * 200 + "'a'" + ", 'a', 'b')" * 200) == [("b",)]
    assert "unsupported: parentheses nested past the limit" in refused(
        "SELECT " + "(" * 201 + "1" + ")" * 201
    )


@pytest.mark.parametrize(
    "script",
    [
        "SELECT " + "CASE WHEN TRUE THEN " * 1000 + "1" + " END" * 1000,
        "SET a = 'EXECUTE IMMEDIATE $a'; EXECUTE IMMEDIATE $a",
        """CREATE FUNCTION f() RETURNS INT AS '1';
        CREATE OR REPLACE FUNCTION f() RETURNS INT AS 'f()'; SELECT f()""",
    ],
    ids=["case", "immediate", "function"],
)
def test_other_nesting_is_a_gap_and_no_syntax_error(refused, script):
    assert "unsupported: SQL that is nested too deeply" in refused(script)


def test_a_translation_cannot_double_for_ever(refused, monkeypatch):
    monkeypatch.setattr(scope, "MAX_TRANSLATION", 100_000)
    assert "expands past" in refused("SELECT " + "NULLIF(" * 40 + "a" + ", 2)" * 40 + " FROM (SELECT 1 a)")


def test_a_text_cannot_double_for_ever(refused, monkeypatch):
    recursive = "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s FROM r) SELECT COUNT(s) FROM r"
    assert "String is too long" in refused(recursive)
    monkeypatch.setattr(values, "MAX_LENGTH", 1000)
    block = "DECLARE s STRING := 'x'; BEGIN LOOP s := s || s; END LOOP; EXCEPTION WHEN OTHER THEN NULL; END"
    assert "past the limit of 1,000 characters" in refused(block)


def test_a_result_has_only_so_many_rows(sql, refused, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ROWS", 100)
    assert len(sql("SELECT 1 FROM TABLE(GENERATOR(ROWCOUNT => 100))")) == 100
    assert "limit of 100 rows" in refused("SELECT 1 FROM TABLE(GENERATOR(ROWCOUNT => 100000))")


def test_tables_take_only_so_much_memory(monkeypatch):
    monkeypatch.setattr(storage, "MAX_MEMORY", 32)
    with Emulator() as account:
        cursor = account.connect().cursor()
        cursor.execute("CREATE DATABASE lab")
        cursor.execute("CREATE TABLE t AS SELECT 1 AS n")
        with pytest.raises(ProgrammingError, match="limit of 32 MB"):
            cursor.execute("BEGIN LOOP INSERT INTO t SELECT * FROM t; END LOOP; END")
        assert (
            cursor.execute("SELECT COUNT(*) FROM t").fetchone()[0].bit_count() == 1
        )  # no insert was cut short


def test_handlers_cannot_recurse_for_ever(refused, monkeypatch):
    monkeypatch.setenv(frames.LIMIT_VARIABLE, "0.05")
    attempt = "BEGIN CALL p(); EXCEPTION WHEN OTHER THEN NULL; END;"
    assert "endless loop" in refused(f"CREATE PROCEDURE p() RETURNS INT AS BEGIN {attempt * 5} END; CALL p()")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_procedure_takes_only_so_much_memory(refused, monkeypatch):
    monkeypatch.setattr(host, "MAX_MEMORY", 100 << 20)
    body = "const kept = new Uint8Array(150e6).fill(1); for (;;) {}"
    script = f"CREATE PROCEDURE p() RETURNS STRING LANGUAGE JAVASCRIPT AS $${body}$$; CALL p()"
    assert "limit of 100 MB of memory" in refused(script)


def test_a_large_file_is_loaded_whole_and_in_order(account, sql):
    sql("CREATE STAGE files; CREATE TABLE t (a INT, b STRING, c STRING, d STRING)")
    account.put("@lab.s.files", "f", "".join(f"{n},it's,,x\n" for n in range(60_000)).encode())
    sql("COPY INTO t FROM @files")
    assert sql("SELECT * FROM t") == [(n, "it's", None, "x") for n in range(60_000)]


def as_parquet(rows):
    parquet.write_table(pa.table({"a": [1] * rows}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "files", "limit"),
    [
        ("CSV", [gzip.compress(b"1" * (2**20 + 1))], "1 MB"),
        ("CSV", [b"1" * 600_000] * 2, "1 MB"),
        ("CSV", [b"1\n" * 60] * 2, "100 records"),
        ("CSV", [b"1," * 2000], "1,000 fields"),
        ("JSON", [b"1 " * 200], "100 records"),
        ("PARQUET", [as_parquet(200)], "100 records"),
    ],
    ids=["gzip", "sizes", "lines", "fields", "json", "parquet"],
)
def test_large_files_are_not_passed_off_as_bad_ones(account, sql, refused, monkeypatch, kind, files, limit):
    for module in ("files", "formats.compression", "loading.intake"):
        monkeypatch.setattr(f"flake_orch.emulator.objects.stages.{module}.MAX_FILE", 2**20)
    monkeypatch.setattr(intake, "MAX_RECORDS", 100)
    monkeypatch.setattr(intake, "MAX_FIELDS", 1000)
    sql("CREATE STAGE files; CREATE TABLE t (v VARIANT)")
    for number, data in enumerate(files):
        account.put("@lab.s.files", str(number), data)
    message = refused(f"COPY INTO t FROM @files FILE_FORMAT = (TYPE = {kind}) ON_ERROR = CONTINUE")
    assert "unsupported" in message and f"limit of {limit}" in message
