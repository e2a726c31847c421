"""Tasks that write only when a count, a variable, a file's name or a failure lets them."""

import pytest

import flake_orch
from flake_orch.errors import FlakeOrchError
from flake_orch.harness import check, checking
from flake_orch.harness.inputs.stand_ins.columns.dataframes import asked_columns
from flake_orch.harness.scenarios import extra
from flake_orch.model import Context, Statement

START = """USE SCHEMA lab.etl; CREATE TABLE alerts (n INT, what STRING);
CREATE TABLE orders (id INT, region STRING, total INT);"""
TASK = "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS "
ALERT = "INSERT INTO alerts VALUES (1, 'look')"
LOGGED = "EXCEPTION WHEN OTHER THEN INSERT INTO alerts VALUES (0, :sqlerrm); END"


def simulated(folder, sql):
    (folder / "p.sql").write_text(START + sql)
    return check(flake_orch.load(folder), None, (), adjust=lambda each: each[:1], experiments=False)


@pytest.mark.parametrize(
    "sql",
    [
        f"{TASK} DECLARE n INT; BEGIN SELECT COUNT(*) INTO :n FROM orders WHERE total < 0; "
        f"IF (n > 0) THEN {ALERT}; END IF; END",
        f"{TASK} BEGIN LET n INT := (SELECT COUNT_IF(region = 'lost') FROM orders); "
        f"IF (n > 0) THEN {ALERT}; END IF; END",
        f"{TASK} BEGIN IF (EXISTS (SELECT 1 FROM orders WHERE id IS NULL)) THEN {ALERT}; END IF; END",
        f"{TASK} INSERT INTO alerts SELECT 1, 'x' WHERE (SELECT COUNT(*) FROM orders WHERE region = 'a') > 0",
        "CREATE PROCEDURE p(r STRING) RETURNS INT AS $$ BEGIN INSERT INTO alerts SELECT id, region "
        f"FROM orders WHERE region = :r; END $$; {TASK} CALL p('north')",
        f"{TASK} BEGIN DELETE FROM orders WHERE total = 0; {LOGGED}",
        f'{TASK} BEGIN SHOW RESOURCE MONITORS; INSERT INTO alerts SELECT "used_credits", "name" '
        "FROM TABLE(RESULT_SCAN(-1)); END",
        "CREATE TASK t SCHEDULE = '5 MINUTE' AS BEGIN SHOW WAREHOUSES;"
        'INSERT INTO alerts SELECT 1, "name" FROM TABLE(RESULT_SCAN(-1)); END',
        f"{TASK} INSERT INTO alerts SELECT id, region FROM orders QUALIFY "
        "total > AVG(total) OVER (PARTITION BY region) + 3 * STDDEV(total) OVER (PARTITION BY region)",
        f"{TASK} BEGIN LIST @inbox/new/; LET n INT := (SELECT COUNT(*) FROM TABLE(RESULT_SCAN(-1)));"
        "IF (n > 0) THEN COPY INTO alerts FROM @inbox; END IF; END",
        f"{TASK} DECLARE source STRING; BEGIN SELECT LOWER('ORDERS') INTO :source;"
        "INSERT INTO alerts SELECT id, region FROM IDENTIFIER(:source) WHERE total < -5; END",
        "CREATE PROCEDURE orders() RETURNS INT AS $$ BEGIN LET n INT := (SELECT COUNT(*) FROM orders "
        f"WHERE total < 0); IF (n > 40) THEN {ALERT}; END IF; END $$; {TASK} CALL orders()",
        f"{TASK} BEGIN CREATE OR REPLACE VIEW latest AS SELECT * FROM orders; {ALERT}; END",
        f"{TASK} BEGIN LET n INT := (SELECT COUNT(*) FROM orders WHERE total < 0); "
        f"IF (n > 40) THEN {ALERT}; END IF; END",
        f"{TASK} INSERT INTO alerts SELECT 1, 'x' WHERE (SELECT COUNT(*) FROM orders WHERE total < 0) > 100",
        f"{TASK} DECLARE none EXCEPTION; BEGIN LET n INT := (SELECT COUNT(*) FROM src WHERE state = 'paid');"
        f"IF (n = 0) THEN RAISE none; END IF; {ALERT}; END",
        f"CREATE STAGE inbox DIRECTORY = (ENABLE = TRUE); {TASK} BEGIN ALTER STAGE inbox REFRESH;"
        "LET n INT := (SELECT COUNT(*) FROM DIRECTORY(@inbox) WHERE relative_path LIKE 'awb%.csv');"
        "IF (n > 0) THEN COPY INTO alerts FROM @inbox; END IF; END",
        f"{TASK} DECLARE c CURSOR FOR SELECT 'c' || SEQ4() AS col FROM TABLE(GENERATOR(ROWCOUNT => 9));"
        "BEGIN FOR r IN c DO EXECUTE IMMEDIATE 'INSERT INTO alerts SELECT 1, ' || r.col || ' FROM src';"
        "END FOR; END",
        f"{TASK} DECLARE c CURSOR FOR SELECT 'c' || SEQ4() AS col FROM TABLE(GENERATOR(ROWCOUNT => 9));"
        "BEGIN FOR r IN c DO EXECUTE IMMEDIATE 'SELECT COUNT(' || r.col || ') FROM src';"
        "INSERT INTO alerts SELECT $1, 'x' FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())); END FOR; END",
        f"{TASK} DECLARE n INT DEFAULT 5000; BEGIN "
        f"IF ((SELECT COUNT(*) FROM orders WHERE total > :n) > 0) THEN {ALERT}; END IF; END",
        f"{TASK} BEGIN SELECT * FROM src; INSERT INTO alerts SELECT a, b FROM TABLE(RESULT_SCAN(-1)); END",
        "CREATE FUNCTION f(d DATE, o OBJECT) RETURNS STRING AS 'TO_CHAR(d) || o:a';"
        f"{TASK} INSERT INTO alerts SELECT 1, f(born, props) FROM src",
        f"{TASK} INSERT INTO alerts SELECT 1, name "
        "FROM TABLE(information_schema.dynamic_table_refresh_history()) WHERE state = 'FAILED'",
    ],
)
def test_a_statement_that_waits_for_something_gets_it(tmp_path, sql):
    report = simulated(tmp_path, sql)
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.ALERTS"]), report.reasons


@pytest.mark.parametrize(
    "sql",
    [
        f"{TASK} INSERT INTO alerts SELECT 1, PARSE_URL(url):host || PARSE_IP(ip, 'inet'):ipv4 FROM visits",
        f"{TASK} INSERT INTO alerts SELECT 1, SOUNDEX(region) FROM orders",
        f"{TASK} INSERT INTO alerts SELECT 1, BASE64_DECODE_STRING(region) FROM orders",
        f"{TASK} INSERT INTO alerts SELECT 1, CONVERT_TIMEZONE(region, CURRENT_TIMESTAMP) FROM orders",
        f"{TASK} INSERT INTO alerts SELECT 1, CONVERT_TIMEZONE('UTC', v:tz::STRING, v:at::DATETIME) FROM ev",
        f"{TASK} INSERT INTO alerts SELECT 1, TO_DATE(d, 'DD/MM/YYYY') "
        "FROM (SELECT d FROM east UNION ALL SELECT region FROM orders)",
        f"CREATE TABLE raw (a STRING, b STRING); {TASK} INSERT INTO alerts SELECT 1, a FROM raw "
        "WHERE TO_DATE(b, 'DD/MM/YYYY') > TO_DATE(a, 'DD/MM/YYYY')",
        f"{TASK} INSERT INTO alerts SELECT f.value:close, f.key::DATE FROM raw, LATERAL FLATTEN(v:days) f",
        "CREATE FUNCTION f(x FLOAT) RETURNS TABLE (v FLOAT) LANGUAGE JAVASCRIPT AS '{processRow() {}}';"
        f"{TASK} INSERT INTO alerts SELECT v, region FROM orders, TABLE(etl.f(total) OVER (PARTITION BY id))",
        f"{TASK} INSERT INTO alerts SELECT 1, TO_BOOLEAN(region) FROM orders",
        "CREATE TABLE raw (d STRING, t STRING);"
        f"{TASK} INSERT INTO alerts SELECT 1, TO_TIMESTAMP(d || ' ' || t, 'MM/DD/YYYY HH24:MI') FROM raw",
        "CREATE TABLE days AS SELECT '2022-01-01'::DATE + SEQ4() AS d FROM TABLE(GENERATOR(ROWCOUNT => 700));"
        f"{TASK} INSERT INTO alerts SELECT id, d FROM orders JOIN days ON d = TO_DATE(region, 'DD/MM/YYYY')",
        f"CREATE TABLE trips (a TIMESTAMP, b TIMESTAMP); {TASK} INSERT INTO alerts "
        "SELECT 1, a FROM trips WHERE TIMEDIFF(minute, a, b) BETWEEN 1 AND 180 AND YEAR(a) = 2023",
        f"{TASK} INSERT INTO alerts SELECT n2, kind FROM src MATCH_RECOGNIZE (PARTITION BY kind ORDER BY "
        "seen_at MEASURES 1 + FINAL LAST(up.n) AS n2 PATTERN (up+) DEFINE up AS state = 'up')",
        f"{TASK} INSERT INTO alerts SELECT DISTINCT(COUNT(*)) OVER (PARTITION BY region), region FROM orders",
        f"{TASK} INSERT INTO alerts SELECT index, id FROM orders, LATERAL FLATTEN([id]) f(index)",
        f"{TASK} INSERT INTO alerts SELECT price / DATEDIFF(day, came_at, left_at), 'a night' FROM stays",
        f"{TASK} INSERT INTO alerts SELECT id, region FROM orders AT (OFFSET => -420)",
        "CREATE TABLE days AS SELECT 20190704 AS k; CREATE TABLE sales (at TIMESTAMP);"
        f"{TASK} INSERT INTO alerts SELECT k, 'x' FROM sales JOIN days ON k = TO_CHAR(at, 'YYYYMMDD')::INT",
        "CREATE TASK t WAREHOUSE = wh AS INSERT INTO alerts SELECT id, region FROM orders;"
        "ALTER TASK t ADD AFTER somebody_elses",
    ],
)
def test_nothing_that_is_made_up_fails_a_sound_task(tmp_path, sql):
    report = simulated(tmp_path, sql)
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.ALERTS"]), report.reasons


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO kept (id) SELECT id FROM orders WHERE id > (SELECT MAX(id) FROM kept)",
        "INSERT INTO kept (id) WITH w AS (SELECT MAX(id) m FROM kept) SELECT id FROM orders, w WHERE id > m",
        "BEGIN LET m INT := (SELECT MAX(id) FROM kept); "
        "INSERT INTO kept (id) SELECT id FROM orders WHERE id > :m; END",
    ],
)
def test_a_watermark_gets_a_first_row_only_in_a_target_that_others_made(tmp_path, body):
    report = simulated(tmp_path, TASK + body)
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.KEPT"]), report.reasons
    report = simulated(tmp_path, f"CREATE TABLE kept (id INT); {TASK}{body}")
    assert report.verdict == "inconclusive" and "no row passed" in report.reasons[0]


def test_looking_back_past_the_retention_time_is_still_a_task_error(tmp_path):
    report = simulated(
        tmp_path, f"{TASK} INSERT INTO alerts SELECT id, 'x' FROM orders AT (OFFSET => -99999)"
    )
    assert [each.kind for each in report.outcomes[0].findings] == ["task-error"]


def test_a_time_zone_that_the_task_names_wrongly_is_still_a_task_error(tmp_path):
    report = simulated(
        tmp_path,
        f"{TASK} INSERT INTO alerts SELECT id, CONVERT_TIMEZONE('Mumbai', CURRENT_TIMESTAMP) FROM orders",
    )
    assert [each.kind for each in report.outcomes[0].findings] == ["task-error"]


def test_rows_for_one_task_leave_other_graphs_suspended_and_have_a_budget(tmp_path, monkeypatch):
    sql = (
        f"{TASK} BEGIN IF (EXISTS (SELECT 1 FROM orders WHERE id IS NULL)) THEN {ALERT}; END IF; END;"
        "CREATE TASK other SCHEDULE = '5 MINUTE' AS INSERT INTO copied SELECT a FROM src"
    )
    report = simulated(tmp_path, sql)
    assert report.exit_code == 0
    assert {each.task.name for each in report.outcomes[-1].traces["native"].executions} == {"T"}
    monkeypatch.setattr(checking, "STARVED_BUDGET", 0)
    report = simulated(tmp_path, sql)
    assert report.verdict == "inconclusive" and "tasks that wrote none" in report.left_out[0]


def test_a_dynamic_table_between_two_tasks_is_refreshed_in_time(tmp_path):
    report = simulated(
        tmp_path,
        """CREATE TABLE kept (id INT);
        CREATE TASK first SCHEDULE = '60 MINUTE' AS INSERT INTO kept SELECT id FROM orders;
        CREATE DYNAMIC TABLE dt TARGET_LAG = '1 hour' WAREHOUSE = wh AS SELECT id FROM kept;
        CREATE STREAM s ON DYNAMIC TABLE dt;
        CREATE TASK t WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('s')
          AS INSERT INTO alerts SELECT id, 'new' FROM s""",
    )
    assert report.exit_code == 0 and report.written["LAB.ETL.ALERTS"]


def test_a_log_line_does_not_vouch_for_a_computed_target(tmp_path):
    report = simulated(
        tmp_path,
        f"CREATE TABLE kept (id INT); {TASK} DECLARE target STRING; BEGIN SELECT LOWER('KEPT') INTO :target;"
        f"INSERT INTO IDENTIFIER(:target) SELECT id FROM orders WHERE MD5(region) = 'x'; {ALERT}; END",
    )
    assert (report.verdict, list(report.written)) == ("inconclusive", ["LAB.ETL.ALERTS"])


def test_a_name_that_comes_of_made_up_rows_is_no_task_error(tmp_path):
    report = simulated(
        tmp_path,
        f"{TASK} BEGIN LET p STRING := (SELECT MAX(a || '.' || b) FROM pipes);"
        "SELECT SYSTEM$PIPE_STATUS(:p); END",
    )
    assert (report.verdict, report.outcomes[0].findings) == ("inconclusive", [])


def test_a_task_that_a_body_creates_and_runs_is_named(tmp_path):
    report = simulated(tmp_path, f"{TASK} BEGIN CREATE OR REPLACE TASK kid AS {ALERT}; EXECUTE TASK kid; END")
    assert report.verdict == "inconclusive" and "LAB.ETL.KID, a task that is created" in report.reasons[0]


def test_a_script_that_is_not_in_its_stage_is_no_fault_of_the_task(tmp_path):
    report = simulated(tmp_path, f"{TASK} EXECUTE IMMEDIATE FROM @scripts/nightly.sql")
    assert (report.verdict, report.outcomes[0].findings) == ("inconclusive", [])


def test_snowpark_code_tells_the_columns_of_its_tables():
    code = """
def main(session):
    paid = session.table("shop.orders").filter(col("state") == "paid").with_column("due", lit(1))
    people = session.table("people")
    session.table("usage").na.fill({"mb": 0}).group_by("line").agg(F.sum("calls"), F.count("*"))
    chosen = paid.join(people, "person_id").select(people["name"], "due")
    return chosen.sort("unknown").first()["N"]
"""
    create = f"CREATE PROCEDURE p() RETURNS INT LANGUAGE PYTHON HANDLER = 'main' AS $${code}$$"
    assert asked_columns(Statement(create, "CREATE", "PROCEDURE", None, Context())) == [
        "SELECT STATE FROM SHOP.ORDERS",
        "SELECT MB FROM USAGE",
        "SELECT LINE FROM USAGE",
        "SELECT CALLS FROM USAGE",
        "SELECT PERSON_ID FROM SHOP.ORDERS",
        "SELECT PERSON_ID FROM PEOPLE",
        "SELECT NAME FROM PEOPLE",
    ]


def test_a_stage_that_only_python_puts_files_in_is_supplied(tmp_path):
    code = f"""
import io
def main(session):
    session.file.put_stream(io.BytesIO(b"1"), f"@outbox/{{1 + 1}}.csv")
    session.sql("{ALERT}").collect()
"""
    create = "CREATE PROCEDURE p() RETURNS INT LANGUAGE PYTHON RUNTIME_VERSION = '3.11' HANDLER = 'main'"
    report = simulated(
        tmp_path, f"{create} PACKAGES = ('snowflake-snowpark-python') AS $${code}$$; {TASK} CALL p()"
    )
    assert report.exit_code == 0 and ("stage", "LAB.ETL.OUTBOX") in report.invented


def test_a_procedure_declared_in_a_block_is_unsupported_and_no_task_error(tmp_path):
    report = simulated(
        tmp_path, f"{TASK} DECLARE p PROCEDURE () RETURNS INT AS BEGIN RETURN 1; END; BEGIN CALL p(); END"
    )
    assert report.verdict == "inconclusive" and "a procedure declared inside a block" in report.reasons[0]


def test_computed_sql_that_never_ran_is_said_to_be_unreached(tmp_path):
    body = """var rows = snowflake.execute({sqlText: 'SELECT 1 WHERE FALSE'});
    if (rows.next()) snowflake.execute({sqlText: 'INSERT INTO alerts SELECT id, region FROM orders'});"""
    report = simulated(
        tmp_path, f"CREATE PROCEDURE p() RETURNS TEXT LANGUAGE JAVASCRIPT AS $${body}$$; {TASK} CALL p()"
    )
    assert report.reasons[0].endswith("was never reached")


def test_an_error_log_does_not_vouch_for_a_branch_that_was_never_taken(tmp_path):
    report = simulated(
        tmp_path, f"{TASK} BEGIN DELETE FROM orders; IF (1 = 0) THEN {ALERT}; END IF; {LOGGED}"
    )
    assert (report.verdict, report.written) == ("inconclusive", {})


@pytest.mark.parametrize("url", ["", "URL = 's3://bucket/inbox/'"])
@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO alerts SELECT 1, relative_path FROM DIRECTORY(@s) WHERE ENDSWITH(relative_path, '.pdf')",
        "INSERT INTO alerts SELECT size, relative_path FROM arrived WHERE relative_path LIKE 'scans/%.png'",
        """BEGIN LIST @s PATTERN = '.*[.]txt'; INSERT INTO alerts SELECT "size", "name" FROM
        TABLE(RESULT_SCAN(-1)) WHERE REGEXP_SUBSTR("name", '/shops/[a-z]+/') IS NOT NULL; END""",
    ],
)
def test_listed_files_get_names_that_pass_the_filters(tmp_path, url, body):
    stage = f"CREATE STAGE s {url} DIRECTORY = (ENABLE = TRUE); CREATE STREAM arrived ON STAGE s;"
    report = simulated(tmp_path, f"{stage} {TASK} {body}")
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.ALERTS"]), report.reasons


def test_a_file_that_is_listed_before_it_is_read_has_its_readers_format(tmp_path):
    report = simulated(
        tmp_path,
        f"""CREATE STAGE s DIRECTORY = (ENABLE = TRUE); CREATE FILE FORMAT f TYPE = JSON; {TASK} BEGIN
        INSERT INTO alerts SELECT size, relative_path FROM DIRECTORY(@s);
        INSERT INTO orders SELECT $1:id, $1:region, 1 FROM @s (FILE_FORMAT => 'f'); END""",
    )
    assert (report.exit_code, len(report.written)) == (0, 2), report.reasons
    assert [each.name for each in report.invented] == ["@LAB.ETL.S/rows_0.json"]


def test_a_column_too_few_from_sample_data_is_the_tasks_fault(tmp_path):
    report = simulated(
        tmp_path, f"{TASK} INSERT INTO alerts SELECT r_regionkey FROM snowflake_sample_data.tpch_sf1.region"
    )
    assert [each.kind for each in report.outcomes[0].findings] == ["task-error"]


def test_seed_rows_for_a_missing_table_that_only_a_procedure_may_use(tmp_path):
    report = simulated(
        tmp_path,
        f"""INSERT INTO settings (name) VALUES ('orders'); {TASK} DECLARE source TEXT := 'settings'; BEGIN
        source := LOWER(source);
        EXECUTE IMMEDIATE 'INSERT INTO alerts SELECT 1, name FROM ' || source; END""",
    )
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.ALERTS"]), report.reasons


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO run_log (ran_at, outcome) VALUES (CURRENT_TIMESTAMP, 'fine')",
        "INSERT INTO run_log VALUES (CURRENT_TIMESTAMP, 'fine', 3)",
        "BEGIN DELETE FROM run_log; LET c := 'outcome'; c := UPPER(c); "
        "EXECUTE IMMEDIATE 'INSERT INTO run_log (' || c || ') SELECT 1'; END",
    ],
)
def test_a_log_that_is_defined_nowhere_gets_the_columns_that_are_written(tmp_path, body):
    report = simulated(tmp_path, TASK + body)
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.RUN_LOG"]), report.reasons


@pytest.mark.parametrize(
    "sql",
    [
        f"{TASK} COPY INTO landing (code, label) FROM @inbox",
        f"{TASK} INSERT INTO alerts SELECT cost, month FROM budget UNPIVOT (cost FOR month IN (jan, feb))",
        f"{TASK} BEGIN IF (SYSTEM$STREAM_HAS_DATA('news')) THEN "
        "INSERT INTO alerts SELECT id, title FROM news; END IF; END",
        "CREATE FUNCTION label(wanted INT) RETURNS TEXT AS 'SELECT MAX(name) FROM codes WHERE code = wanted';"
        f"{TASK} INSERT INTO alerts SELECT id, label(id) FROM orders",
    ],
)
def test_more_uses_from_which_a_missing_object_is_inferred(tmp_path, sql):
    report = simulated(tmp_path, sql)
    assert (report.exit_code, len(report.written)) == (0, 1), report.reasons


def script(line):
    body = f"var r = snowflake.execute({{sqlText: 'SELECT region FROM orders'}}); while (r.next()) {line}"
    return f"CREATE PROCEDURE p() RETURNS TEXT LANGUAGE JAVASCRIPT AS $${body}$$; {TASK} CALL p()"


GATE = "DECLARE bad EXCEPTION (-20002, 'stop'); BEGIN"


@pytest.mark.parametrize(
    ("sql", "blamed"),
    [
        (script("JSON.parse(r.getColumnValue(1)).address.city"), False),
        (script("rows.getColumnValue(1)"), True),
        (f"{TASK} {GATE} IF ((SELECT MAX(total) FROM orders) < 900) THEN RAISE bad; END IF; END", False),
        (f"{TASK} {GATE} SELECT totl FROM orders; EXCEPTION WHEN OTHER THEN RAISE bad; END", True),
        (
            f"{TASK} DECLARE c CURSOR FOR SELECT * FROM theirs; BEGIN FOR r IN c DO RETURN r.x; END FOR; END",
            False,
        ),
        (
            f"{TASK} DECLARE c CURSOR FOR SELECT * FROM orders; BEGIN FOR r IN c DO RETURN r.x; END FOR; END",
            True,
        ),
        (f"{TASK} INSERT INTO alerts SELECT 1, SYSTEM$PIPE_STATUS('their_pipe')", False),
        (f"{TASK} INSERT INTO alerts SELECT 1, region FROM ordrs", True),
    ],
)
def test_a_failure_is_a_finding_only_if_no_guess_can_have_caused_it(tmp_path, sql, blamed):
    report = simulated(tmp_path, sql)
    assert any(each.errno for each in report.outcomes[0].traces["native"].executions)
    assert [each.kind for each in report.outcomes[0].findings] == ["task-error"] * blamed


def test_the_search_for_rows_that_a_body_can_take_shrinks_as_plays_grow(tmp_path):
    (outcome,) = (report := simulated(tmp_path, f"{TASK} {ALERT}")).outcomes
    played = outcome.traces["native"]
    assert extra.affordable_trials(report.project, played) == extra.MAX_TRIALS
    played.executions[0].steps *= 1500
    assert extra.affordable_trials(report.project, played) == 2


def test_a_root_whose_create_lacks_the_word_task_gets_no_stand_in(tmp_path):
    with pytest.raises(FlakeOrchError):
        simulated(
            tmp_path,
            f"CREATE OR REPLACE lab.etl.first WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS {ALERT};"
            f"CREATE TASK second WAREHOUSE = wh AFTER first AS {ALERT}",
        )


def test_prose_that_starts_with_begin_costs_only_its_line(tmp_path):
    report = simulated(
        tmp_path,
        f"""
        Begin with a procedure, like this:
        CREATE PROCEDURE p() RETURNS INT AS BEGIN INSERT INTO alerts SELECT id, region FROM orders; END;
        {TASK} CALL p()""",
    )
    assert (report.exit_code, list(report.written)) == (0, ["LAB.ETL.ALERTS"]), report.reasons
