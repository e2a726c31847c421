import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from snowflake.connector.errors import IntegrityError, ProgrammingError

from flake_orch.emulator import Emulator


@pytest.fixture
def js(sql):
    def call(body, returns="VARIANT", parameters="", arguments=""):
        sql(
            f"CREATE OR REPLACE PROCEDURE p({parameters}) RETURNS {returns} LANGUAGE JAVASCRIPT AS $${body}$$"
        )
        [(value,)] = sql(f"CALL p({arguments})")
        return json.loads(value) if returns == "VARIANT" and value else value

    return call


def test_binds_counts_and_result_sets(sql, js):
    sql("CREATE TABLE t (n INT, s STRING, price NUMBER(6, 2), ok BOOLEAN)")
    body = """
        const insert = snowflake.createStatement({
            sqlText: "INSERT INTO t VALUES (?, ?, 1.50, TRUE), (-?, NULL, NULL, FALSE);",
            binds: [N, "it's ?", -2],
        });
        insert.execute();
        const rows = snowflake.execute({sqlText: "SELECT * FROM t WHERE n > :1 ORDER BY n", binds: [0]});
        const seen = [];
        while (rows.next())
            seen.push([rows.N, rows.getColumnValue("S"), rows.getColumnValueAsString(3), rows.OK]);
        return [insert.getNumRowsInserted(), insert.getNumRowsAffected(),
            rows.getColumnName(2), seen, typeof GONE];
    """
    seen = [[1, "it's ?", "1.50", True], [2, None, "null", False]]
    assert js(body, parameters="n FLOAT, gone STRING", arguments="1, NULL") == [2, 2, "S", seen, "undefined"]


def test_timestamps_come_back_as_they_went(sql, js):
    sql("CREATE TABLE t (at TIMESTAMP_NTZ, day DATE)")
    body = """
        const sqlText = "SELECT '2027-01-02 03:04:05.678901'::TIMESTAMP, '2027-07-01'::DATE";
        const rows = snowflake.execute({sqlText});
        rows.next();
        const [at, day] = [rows.getColumnValue(1), rows.getColumnValue(2)];
        snowflake.execute({sqlText: "INSERT INTO t VALUES (?, ?)", binds: [at, day]});
        return [at instanceof Date, at.getHours(), at.getNanoSeconds(), day.getDate(),
            rows.getColumnValueAsString(1)];
    """
    assert js(body) == [True, 3, 678901000, 1, "2027-01-02 03:04:05.678"]
    assert [tuple(map(str, row)) for row in sql("SELECT * FROM t")] == [
        ("2027-01-02 03:04:05.678901", "2027-07-01")
    ]


def test_errors(js):
    failing = 'snowflake.execute({sqlText: "SELECT 1 / 0"})'
    caught = js(f"try {{ {failing} }} catch (e) {{ return [e.code, e.state, e.message] }}")
    assert caught == [100051, "22012", "Division by zero"]
    with pytest.raises(ProgrammingError, match=r"100183.*procedure P:\nDivision by zero"):
        js(failing)
    with pytest.raises(ProgrammingError, match=r"100132.*Uncaught ReferenceError"):
        js("return name", parameters="name STRING", arguments="'x'")
    with pytest.raises(ProgrammingError, match=r"100132.*Uncaught SyntaxError"):
        js("return (")
    with pytest.raises(IntegrityError, match="100072"):
        js("", "STRING NOT NULL")
    with pytest.raises(ProgrammingError, match="100132"):
        js("function f() { return f() + 1 } return f()")


@pytest.mark.parametrize("then", ["return 1", 'snowflake.execute({sqlText: "DROP TABLE t"})', "for (;;);"])
def test_a_gap_in_the_emulator_cannot_be_caught(sql, js, then):
    sql("CREATE TABLE t (n INT)")
    with pytest.raises(ProgrammingError, match="unsupported"):
        js('try { snowflake.execute({sqlText: "EXECUTE NOTEBOOK n()"}) } finally { ' + then + " }")
    assert sql("SELECT * FROM t") == []
    assert js("return 2") == 2


def test_calls_share_nothing_and_reach_nothing(js):
    js("leaked = 1; Array.prototype.map = null")
    assert (
        js("return [typeof leaked, typeof require, typeof std, typeof os].map(String)") == ["undefined"] * 4
    )


def test_nested_calls(js):
    body = """
        if (N < 2) return 1;
        const rows = snowflake.execute({sqlText: "CALL p(?)", binds: [N - 1]});
        rows.next();
        return N * rows.getColumnValue(1);
    """
    assert js(body, "FLOAT", "n FLOAT", "2") == 2


def test_the_clock_is_virtual(js):
    body = """
        const before = new Date();
        snowflake.execute({sqlText: "SELECT 1"});
        return [before.toISOString(), Date.now() - before, before.getHours(), new Date(0).getTime()];
    """
    assert js(body) == ["2027-03-01T00:00:00.000Z", 0, 16, 0]


def test_random_numbers_repeat_from_run_to_run():
    def draw():
        with Emulator() as account:
            cursor = account.connect().cursor()
            cursor.execute("CREATE DATABASE d")
            cursor.execute("CREATE PROCEDURE r() RETURNS FLOAT LANGUAGE JAVASCRIPT AS 'return Math.random()'")
            return [cursor.execute("CALL r()").fetchone() for _ in range(2)]

    first, second = draw()
    assert first != second
    assert draw() == [first, second]


def test_a_body_waits_for_a_lock(account, sql):
    sql("""
        CREATE TABLE t (n INT, at TIMESTAMP_LTZ); INSERT INTO t (n) VALUES (1);
        CREATE PROCEDURE p() RETURNS FLOAT LANGUAGE JAVASCRIPT AS $$
            snowflake.execute({sqlText: "UPDATE t SET n = n * 10"});
            snowflake.execute({sqlText: "UPDATE t SET at = ?", binds: [new Date().toISOString()]});
        $$;
        CREATE TASK waits AS CALL p();
        BEGIN; UPDATE t SET n = 2;
    """)
    account.connect(database="LAB", schema="S").cursor().execute("EXECUTE TASK waits")
    account.advance(timedelta(minutes=5))
    sql("COMMIT")
    assert sql("SELECT * FROM t") == [(20, datetime(2027, 3, 1, 0, 5, tzinfo=UTC))]


@pytest.mark.parametrize("step", ["", 'snowflake.execute({sqlText: "SELECT 1"})'])
def test_an_endless_loop_times_out(js, monkeypatch, step):
    monkeypatch.setenv("FLAKE_ORCH_LOOP_SECONDS", "0.2")
    with pytest.raises(ProgrammingError, match=r"000630.*endless loop"):
        js(f"for (;;) try {{ {step} }} catch (e) {{}}")


def test_a_missing_extra_names_the_cure(js, monkeypatch):
    monkeypatch.setitem(sys.modules, "quickjs", None)
    with pytest.raises(ProgrammingError, match=r"unsupported.*flake-orch\[js\]"):
        js("return 1")


LOCALIZED = {
    "(1234567.8915).toLocaleString()": "1,234,567.892",
    "(10n ** 20n).toLocaleString('en-US')": "100,000,000,000,000,000,000",
    "(-1.005).toLocaleString('en-US', {style: 'currency', currency: 'USD'})": "-$1.01",
    "new Intl.NumberFormat(undefined, {style: 'percent', minimumFractionDigits: 1}).format(0.25)": "25.0%",
    "(7).toLocaleString('en', {minimumIntegerDigits: 4, useGrouping: false})": "0007",
    "new Date().toLocaleString()": "2/28/2027, 7:00:00 PM",
    "new Date().toLocaleDateString('en-US', {timeZone: 'UTC', dateStyle: 'full'})": "Monday, March 1, 2027",
    "new Date().toLocaleDateString([], {month: '2-digit', day: '2-digit', year: undefined})": "02/28",
    "new Date().toLocaleTimeString('en-US', {timeZone: 'UTC', hour12: false})": "00:00:00",
    "new Date().toLocaleTimeString('en-US', {timeZoneName: 'short'})": "7:00:00 PM EST",
    "Intl.DateTimeFormat([], {timeZone: 'Asia/Kolkata', timeStyle: 'long'}).format()": "5:30:00 AM GMT+5:30",
    "Intl.DateTimeFormat().formatToParts(0).map((part) => part.type[0]).join('')": "mldly",
    "Intl.DateTimeFormat().resolvedOptions().timeZone": "America/New_York",
    "new Date(NaN).toLocaleString()": "Invalid Date",
}


def test_numbers_and_dates_are_written_in_us_english(sql, js):
    sql("ALTER SESSION SET TIMEZONE = 'America/New_York'")
    assert js(f"return [{', '.join(LOCALIZED)}]") == list(LOCALIZED.values())


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("(1).toLocaleString('de-DE')", "de-de"),
        ("(1).toLocaleString('en-US', {notation: 'compact'})", "notation"),
        ("new Date().toLocaleString('en-US', {timeZone: 'Mars/Olympus'})", "Mars"),
        ("new Date().toLocaleString('en-US', {year: 'numeric', day: 'numeric'})", "year"),
        ("RegExp.$1", "RegExp"),
        ("new Intl.Collator()", "Intl.Collator"),
        ("Intl.DateTimeFormat().formatRange(0, 1)", "formatRange"),
    ],
)
def test_other_formatting_is_a_gap(js, call, named):
    with pytest.raises(ProgrammingError, match=f"unsupported.*{named}"):
        js(f"try {{ return {call} }} catch (error) {{ return 'caught' }}")
