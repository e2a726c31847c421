"""Tasks that lean on what lives outside the files: models, account reports and others' objects."""

import pytest

import flake_orch
from flake_orch.harness import check
from flake_orch.harness.checking import Checker
from flake_orch.harness.scenarios import generate

TASK = "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS "
START = "USE SCHEMA lab.etl; CREATE TABLE dst (id INT, n INT); CREATE TABLE src (id INT, body STRING);"
COPY = "INSERT INTO dst SELECT id, 1 FROM src"


def simulated(folder, text):
    (folder / "p.sql").write_text(text)
    return check(flake_orch.load(folder), None, (), adjust=lambda each: each[:1], experiments=False)


def errors(report):
    return [finding.message for each in report.outcomes for finding in each.findings]


@pytest.mark.parametrize(
    ("sql", "kinds"),
    [
        (
            f"{TASK} INSERT INTO dst SELECT event_id, 1 FROM TABLE(information_schema.login_history()) "
            "WHERE is_success = 'NO'",
            {"table"},
        ),
        (f"{TASK} INSERT INTO dst SELECT id, x.n FROM src, TABLE(util.text.words(body)) x", {"table"}),
        (
            "CREATE FUNCTION f(t STRING) RETURNS TABLE (w TEXT, n DEC(5, 0)) LANGUAGE JAVASCRIPT AS $${}$$;"
            f"{TASK} INSERT INTO dst SELECT id, n FROM src, TABLE(f(body))",
            {"function"},
        ),
        (
            f"{TASK} INSERT INTO dst SELECT session_id, bytes_spilled_to_remote_storage "
            "FROM snowflake.account_usage.query_history WHERE total_elapsed_time > 300000",
            {"table"},
        ),
        (
            f"{TASK} BEGIN CREATE OR REPLACE SNOWFLAKE.ML.FORECAST m(INPUT_DATA => TABLE(src));"
            "INSERT INTO dst SELECT series, forecast FROM TABLE(m!FORECAST(FORECASTING_PERIODS => 7)); END",
            {"model"},
        ),
        (
            f"{TASK} BEGIN CALL m!DETECT_ANOMALIES(INPUT_DATA => TABLE(src));"
            "INSERT INTO dst SELECT 1, y FROM TABLE(RESULT_SCAN(-1)) WHERE is_anomaly; END",
            {"model"},
        ),
        (
            f"{TASK} INSERT INTO dst SELECT id, f.value:value FROM (SELECT id, m!PREDICT(body) p FROM src), "
            "LATERAL FLATTEN(p:total) f",
            {"model"},
        ),
        (
            f"{TASK} INSERT INTO dst SELECT PARSE_JSON(SNOWFLAKE.CORTEX.COMPLETE('m', body)):id, "
            "SNOWFLAKE.CORTEX.COMPLETE('m', [body], {}):choices[0]:messages FROM src",
            {"function"},
        ),
        (
            f"{TASK} BEGIN ALTER PIPE loader REFRESH; ALTER DATABASE replica REFRESH; EXECUTE TASK theirs;"
            f"ALTER DYNAMIC TABLE mart.daily REFRESH; {COPY}; CREATE OR REPLACE DATABASE bak CLONE prod; END",
            {"pipe", "database", "task", "dynamic table", "table"},
        ),
        (
            "CREATE ICEBERG TABLE ice EXTERNAL_VOLUME = 'v' CATALOG = 'glue' CATALOG_TABLE_NAME = 'x';"
            f"{TASK} BEGIN ALTER ICEBERG TABLE ice REFRESH; INSERT INTO dst SELECT a, b FROM ice; END",
            {"table", "iceberg table"},
        ),
        (
            "CREATE EVENT TABLE logs; CREATE STREAM s ON EVENT TABLE logs APPEND_ONLY = TRUE;"
            f"{TASK} INSERT INTO dst SELECT 1, value FROM s WHERE record:severity_text = 'ERROR'",
            {"event table"},
        ),
        (
            f"CREATE TABLE days (day DATE); CREATE STAGE st; {TASK} BEGIN COPY INTO days FROM (SELECT "
            "TO_DATE(REGEXP_SUBSTR(METADATA$FILENAME, '[0-9-]{10}')) FROM @st) PATTERN = '.*/d=.*/.*';"
            "INSERT INTO dst SELECT 1, 1 FROM days WHERE day IS NOT NULL; END",
            {"file"},
        ),
        (f"CREATE PROCEDURE install(wh STRING) RETURNS INT AS BEGIN {TASK} {COPY}; END", set()),
        (f"{TASK} {COPY}\nALTER TASK t RESUME", set()),
        (
            f"{TASK} {COPY}; CREATE TASK u AFTER t AS CREATE OR REPLACE TABLE kept CLONE dst",
            set(),
        ),
    ],
)
def test_rows_get_through(tmp_path, sql, kinds):
    report = simulated(tmp_path, f"{START} {sql};")
    assert report.exit_code == 0, report.text()
    assert report.written["LAB.ETL.DST"]
    assert {each.kind for each in report.invented} == kinds


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (f"CREATE PIPE loader AS COPY INTO src FROM @%src; {TASK} ALTER PIPE loadr REFRESH", "LOADR"),
        (f"{TASK} INSERT INTO dst VALUES (1, 'one')", "'one' is not recognized"),
        (f"{TASK} INSERT INTO dst SELECT id FROM src", "does not match column list"),
    ],
)
def test_a_fault_of_its_own_is_still_an_error(tmp_path, sql, cause):
    other = "CREATE TASK other SCHEDULE = '5 MINUTE' AS INSERT INTO src SELECT id, 'a' FROM theirs"
    (error,) = errors(simulated(tmp_path, f"{START} {sql}; {other};"))
    assert cause in error


@pytest.mark.parametrize(
    ("body", "guess"),
    [
        (
            "DECLARE c CURSOR FOR SELECT body FROM src; BEGIN FOR r IN c DO "
            "EXECUTE IMMEDIATE 'INSERT INTO dst SELECT * FROM ' || r.body; END FOR; END",
            "the generated rows of LAB.ETL.SRC",
        ),
        (
            "BEGIN SHOW TABLES; INSERT INTO audit SELECT * FROM TABLE(RESULT_SCAN(-1)); END",
            "the inferred columns of LAB.ETL.AUDIT",
        ),
    ],
)
def test_a_failure_that_comes_of_a_guess_is_inconclusive(tmp_path, body, guess):
    report = simulated(tmp_path, f"{START} {TASK} {body};")
    assert (report.exit_code, errors(report)) == (5, [])
    assert any(guess in reason for reason in report.reasons)


def test_names_without_a_database_bind_to_the_one_that_has_them(tmp_path):
    report = simulated(
        tmp_path,
        "CREATE TABLE shop.raw.src (id INT); CREATE TABLE raw.dst (id INT);"
        f"{TASK} INSERT INTO raw.dst SELECT id FROM raw.src;",
    )
    assert (list(report.written), report.invented) == (["SHOP.RAW.DST"], [])


def test_a_large_simulation_says_which_scenarios_it_left_out(read, monkeypatch):
    monkeypatch.setattr(generate, "BUDGET", 0)
    report = Checker(read(f"{START} {TASK} {COPY};"), ()).report(experiments=False)
    assert [each.scenario.name for each in report.outcomes] == ["changes"]
    assert any(note.startswith("scenarios left out for the budget: failures") for note in report.notes)


def test_a_stream_that_was_already_consumed_is_named_as_the_obstacle(tmp_path):
    body = "BEGIN DELETE FROM dst WHERE id IN (SELECT id FROM s); INSERT INTO dst SELECT id, 1 FROM s; END"
    (reason,) = simulated(tmp_path, f"{START} CREATE STREAM s ON TABLE src; {TASK} {body};").reasons
    assert "found LAB.ETL.S empty, as `DELETE FROM dst" in reason
