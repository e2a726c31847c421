"""Untidy projects that once hung, crashed or were blamed for nothing."""

import pytest

import flake_orch
from flake_orch.emulator import Emulator
from flake_orch.emulator.clients.submission import run_statement
from flake_orch.emulator.query.clauses.hierarchy import Recursion
from flake_orch.errors import Unsupported
from flake_orch.harness import check
from flake_orch.harness.findings.experiments import budget

TASK = "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS "


def simulated(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return check(flake_orch.load(folder), None, (), adjust=lambda each: each[:1], experiments=False)


@pytest.mark.parametrize(
    ("sql", "invented"),
    [
        pytest.param(
            "CREATE PROCEDURE p(src STRING) RETURNS STRING AS $$ BEGIN EXECUTE IMMEDIATE "
            "'INSERT INTO dst SELECT id, total FROM ' || :src || ' WHERE total > 0'; END $$;"
            f"{TASK} CALL p('raw.shop.orders')",
            ["RAW.SHOP.ORDERS"],
            id="a table that only computed SQL names",
        ),
        pytest.param(
            f"CREATE TABLE emp (id INT, manager_id INT); {TASK} INSERT INTO dst WITH RECURSIVE r AS ("
            "SELECT id, 1 n FROM emp UNION ALL SELECT e.id, n + 1 FROM emp e JOIN r ON e.manager_id = r.id) "
            "SELECT * FROM r",
            [],
            id="a recursion with every row as a root",
        ),
        pytest.param(
            "CREATE TABLE sales (id INT, day DATE); CREATE TABLE days (day_key INT);"
            "INSERT INTO days SELECT TO_CHAR(DATEADD(day, SEQ4(), '2024-01-01'::DATE), 'YYYYMMDD')::INT "
            f"FROM TABLE(GENERATOR(ROWCOUNT => 2000)); {TASK} INSERT INTO dst SELECT id, day_key "
            "FROM sales s JOIN days d ON TO_NUMBER(TO_CHAR(s.day, 'YYYYMMDD')) = d.day_key",
            [],
            id="a date joined to a number",
        ),
    ],
)
def test_rows_get_through(tmp_path, sql, invented):
    report = simulated(tmp_path, {"p.sql": f"USE SCHEMA lab.etl; CREATE TABLE dst (id INT, n INT); {sql};"})
    assert report.exit_code == 0, report.text()
    assert report.written["LAB.ETL.DST"]
    assert [each.name for each in report.invented] == invented


def test_a_slip_in_computed_sql_is_still_an_error(tmp_path):
    sql = (
        "CREATE TABLE dst (id INT); CREATE TABLE orders (id INT); CREATE PROCEDURE p(src STRING) RETURNS "
        "STRING AS $$ BEGIN EXECUTE IMMEDIATE 'INSERT INTO dst SELECT id FROM ' || :src; END $$;"
        f"{TASK} CALL p('ordres');"
    )
    report = simulated(tmp_path, {"p.sql": sql})
    assert {each.kind for each in report.outcomes[0].findings} == {"task-error"}


def test_an_export_that_has_each_object_twice_is_one_pipeline(tmp_path):
    task = TASK.replace("CREATE", "CREATE OR REPLACE") + "INSERT INTO dst SELECT id FROM src;"
    schema = f"CREATE OR REPLACE SCHEMA etl; CREATE TABLE src (id INT); CREATE TABLE dst (id INT); {task}"
    files = {
        "LAB.sql": f"CREATE OR REPLACE DATABASE lab; {schema}",
        "PUBLIC/PUBLIC.sql": "USE SCHEMA public; CREATE TABLE src (id INT); CREATE TABLE dst (id INT);",
        "Z/ETL/TASKS/T.sql": task,
    }
    assert [*map(str, simulated(tmp_path, files).graphs)] == ["LAB.ETL.T"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT COUNT(*) FROM t CONNECT BY parent = PRIOR id",
        "WITH r AS (SELECT id FROM t UNION ALL SELECT t.id FROM t JOIN r ON parent = r.id) "
        "SELECT COUNT(*) FROM r",
        "WITH r AS (SELECT 0 id UNION ALL SELECT r.id FROM r JOIN (SELECT 1) ON TRUE) SELECT COUNT(*) FROM r",
    ],
)
def test_a_cycle_ends_a_simulation_at_once_and_a_calendar_does_not(query):
    with Emulator() as account:
        session = account.engine.sessions.login()
        session.service(Recursion).limited = True

        def run(text):
            return run_statement(account.engine, session, text).rows

        run("CREATE DATABASE lab")
        run("CREATE TABLE t AS SELECT 1 id, 1 parent FROM TABLE(GENERATOR(ROWCOUNT => 16))")
        with pytest.raises(Unsupported, match="form a cycle"):
            run(query)
        counted = run(
            "WITH r AS (SELECT 1 n UNION ALL SELECT n + 1 FROM r WHERE n < 600) SELECT MAX(n) FROM r"
        )
        assert counted[0][0] == 600


@pytest.mark.parametrize(
    ("size", "statements"), [(100, 4000), (40_000, 2000), (150_000, 1000), (900_000, 88)]
)
def test_a_larger_project_gets_fewer_experiments(tmp_path, size, statements):
    (tmp_path / "p.sql").write_text(f"{TASK} SELECT '{'x' * (size - 9)}';")
    assert budget(flake_orch.load(tmp_path)) == statements
