"""Tasks that lean on what lives outside the files: models, account reports and others' objects."""

import pytest

import flake_orch
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.harness import check
from flake_orch.harness.checking import Checker
from flake_orch.harness.scenarios import generate
from flake_orch.model import Name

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
        (
            "CREATE FUNCTION f(x STRING) RETURNS INT LANGUAGE JAVA HANDLER = 'A.f' AS $$class A {}$$;"
            "CREATE PROCEDURE p() RETURNS STRING LANGUAGE SCALA HANDLER = 'A.run' AS $$object A {}$$;"
            f"{TASK} BEGIN CALL p(); INSERT INTO dst SELECT id, f(body) FROM src; END",
            {"function", "procedure"},
        ),
        (
            "CREATE FUNCTION f(x STRING) RETURNS INT LANGUAGE PYTHON PACKAGES = ('not-here') HANDLER = 'f' "
            f"AS 'from not_here import f'; {TASK} INSERT INTO dst SELECT id, f(body) FROM src",
            {"function"},
        ),
        (
            "CREATE EXTERNAL FUNCTION f(x STRING) RETURNS VARIANT API_INTEGRATION = a AS 'https://a.example';"
            f"{TASK} INSERT INTO dst SELECT id, r:score FROM (SELECT id, f(body) r FROM src) "
            "WHERE r:labels[0]::STRING = 'fraud' AND r:score > 0.8",
            {"function"},
        ),
        (
            f"{TASK} {COPY} WHERE TRY_PARSE_JSON(SNOWFLAKE.CORTEX.COMPLETE('m', body)):risk = 'high' "
            "AND AI_CLASSIFY(body, ['a', 'b']):labels[0] = 'b'",
            {"function"},
        ),
        (
            "CREATE HYBRID TABLE h (id INT PRIMARY KEY, geometry GEOMETRY, e VECTOR(FLOAT, 768), "
            "INDEX i (id));"
            f"{TASK} BEGIN INSERT INTO h SELECT id, ST_MAKEGEOMPOINT(id, 1), AI_EMBED('m', body) FROM src;"
            "INSERT INTO dst SELECT id, 1 FROM h WHERE geometry IS NOT NULL AND e IS NOT NULL; END",
            {"hybrid table", "data type", "function"},
        ),
        *(
            (f"{TASK} INSERT INTO dst SELECT 1, 1 FROM {history} WHERE {failed}", {"table"})
            for history, failed in {
                "snowflake.account_usage.task_history": "state = 'FAILED'",
                "TABLE(information_schema.task_history())": "state = 'FAILED'",
                "TABLE(information_schema.copy_history('src', CURRENT_DATE()))": "error_count > 0",
            }.items()
        ),
        (f"CREATE TASK u AFTER theirs, others AS {COPY}", {"parent task", "procedure"}),
        (
            f"CREATE STAGE st; {TASK} COPY INTO dst FROM (SELECT $1:id, $1:n FROM @st) "
            "FILE_FORMAT = (TYPE = AVRO)",
            {"file"},
        ),
        (
            f"CREATE STAGE st; CREATE TABLE raw (v VARIANT); {TASK} BEGIN COPY INTO raw FROM @st "
            "FILE_FORMAT = (TYPE = XML); "
            """INSERT INTO dst SELECT 1, 1 FROM raw WHERE XMLGET(v, 'a'):"$" = 'b' """
            """AND v:"@n" > 5; END""",
            {"file"},
        ),
        (
            "CREATE STAGE st DIRECTORY = (ENABLE = TRUE); CREATE STREAM s ON STAGE st;"
            f"{TASK} INSERT INTO dst SELECT size, 1 FROM s WHERE relative_path ILIKE '%.pdf'",
            {"file"},
        ),
        (
            f"CREATE STAGE st; {TASK} BEGIN COPY INTO src FROM @st FILE_FORMAT = (TYPE = JSON) "
            f"MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE; {COPY} WHERE TRY_TO_DATE(body, 'DD/MM/YYYY') < "
            "CURRENT_DATE(); END",
            {"file"},
        ),
        (
            "CREATE MASKING POLICY m AS (v INT) RETURNS INT -> 0;"
            "ALTER TABLE dst MODIFY n SET MASKING POLICY m;"
            f"{TASK} MERGE INTO dst USING (SELECT id, n FROM (SELECT id, 1 n FROM src)) x ON dst.id = x.id "
            "WHEN NOT MATCHED THEN INSERT VALUES (x.id, x.n)",
            set(),
        ),
        (f"\nLet's create a task, it'll run often:\n{TASK} {COPY};\nThat's all.\nALTER TASK t RESUME", set()),
        (f"\nCreate a table to hold them.\n{TASK} {COPY} WHERE body NOT LIKE's %'", set()),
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


def test_a_finding_answers_for_a_task_that_can_never_insert(tmp_path):
    body = "BEGIN UPDATE dst SET n = 0 FROM s WHERE s.id = dst.id; INSERT INTO dst SELECT id, 1 FROM s; END"
    (tmp_path / "p.sql").write_text(f"{START} CREATE STREAM s ON TABLE src; {TASK} {body};")
    report = check(flake_orch.load(tmp_path), None, (), adjust=lambda each: each[:1])
    assert (report.exit_code, report.reasons) == (3, [])
    assert "LAB.ETL.DST never gets a row because" in errors(report)[0]


def test_a_late_row_of_an_outer_join_is_told_from_a_lost_one(tmp_path):
    (tmp_path / "p.sql").write_text(
        f"""{START} CREATE TABLE raw (id INT, n INT); CREATE TABLE dim (id INT, n INT); {TASK} BEGIN
        MERGE INTO dim USING raw ON dim.id = raw.id WHEN NOT MATCHED THEN INSERT VALUES (raw.id, raw.n);
        MERGE INTO dst USING (SELECT src.id, n FROM src LEFT JOIN dim ON src.id = dim.id) x ON dst.id = x.id
        WHEN NOT MATCHED THEN INSERT VALUES (x.id, x.n); END;"""
    )
    report = check(flake_orch.load(tmp_path), None, (), adjust=lambda each: each[:1])
    (finding,) = (each for outcome in report.outcomes for each in outcome.findings)
    assert finding.message.startswith("LAB.ETL.DST keeps NULL in N ")
    assert "once the joined row has come" in finding.cure


@pytest.mark.parametrize(
    ("sql", "gap"),
    [
        (f"CREATE TABLE a (g GEOGRAPHY); {TASK} INSERT INTO dst SELECT 1, ST_AREA(g) FROM a", "ST_AREA"),
        (
            "CREATE HYBRID TABLE h (id INT PRIMARY KEY); CREATE STREAM s ON TABLE h;"
            f"{TASK} INSERT INTO dst SELECT id, 1 FROM s",
            "HYBRID",
        ),
    ],
)
def test_what_works_on_a_stand_in_stays_unsupported(tmp_path, sql, gap):
    report = simulated(tmp_path, f"{START} {sql};")
    assert report.exit_code == 5
    assert gap in report.reasons[0]


def test_a_history_keeps_its_own_rows_beside_the_made_up_ones(tmp_path):
    report = simulated(
        tmp_path,
        f"""{START} CREATE TABLE seen (name STRING);
        {TASK} INSERT INTO seen SELECT name FROM TABLE(information_schema.task_history());""",
    )
    assert '"T"' in report.outcomes[0].traces["native"].tables[Name("LAB", "ETL", "SEEN")].rows
    assert [each.kind for each in report.invented] == ["table"]


def test_a_parent_stands_in_only_in_simulations_and_never_for_a_slip(tmp_path):
    (tmp_path / "p.sql").write_text(f"{START} CREATE TASK u AFTER loader AS {COPY};")
    with pytest.raises(FlakeOrchError, match="Invalid predecessor LOADER"):
        flake_orch.load(tmp_path).require_valid()
    text = f"{START} CREATE TASK loader AS SELECT 1; CREATE TASK u AFTER loadr AS {COPY};"
    assert "LOADR" in str(loads(text).lenient(with_parents=True).left_out)


def test_another_dialects_with_is_no_missing_semicolon():
    project = loads(f"{START} {TASK} WITH x AS (SELECT 1)\nDELETE FROM dst;")
    (fault,) = project.diagnostics
    assert (fault.severity, fault.source.line) == ("error", 2)
    assert "no WITH before DELETE" in fault.message
    project = loads(f"{START} {TASK} WITH x AS (SELECT 1) SELECT (1)\nDELETE FROM dst;")
    assert "missing-semicolon" in {each.code for each in project.diagnostics}
