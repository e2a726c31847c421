"""`export --to sql` and `import --from snowflake`."""

import io
from datetime import timedelta
from pathlib import Path

import pytest
from snowflake.connector.util_text import split_statements

import flake_orch
from flake_orch import deploy
from flake_orch.emulator import Emulator
from flake_orch.files.load import loads
from flake_orch.harness import simulate
from flake_orch.migrate.account import import_account
from flake_orch.migrate.exporting import export
from flake_orch.migrate.output import IMPORT_RECORD, write
from flake_orch.model import Context, Name
from flake_orch.warehouse.ownership import Ownership
from flake_orch.warehouse.show import Scope
from tests.support.deploying import write_ownership

EXAMPLES = Path(__file__).parents[2] / "examples"
PIPELINE = """
CREATE OR REPLACE TABLE raw (id INT, gone INT);
ALTER TABLE raw DROP COLUMN gone;
ALTER TABLE raw ADD COLUMN note STRING;
CREATE OR REPLACE SEQUENCE ids;
CREATE OR REPLACE TABLE "Landed; 'it'" (id INT, n INT DEFAULT ids.NEXTVAL);
CREATE OR REPLACE TABLE unused (id INT);
CREATE OR REPLACE VIEW positive AS SELECT id FROM raw WHERE id > 0;
CREATE OR REPLACE STREAM changes ON VIEW positive;
CREATE OR REPLACE FUNCTION twice(n INT) RETURNS INT AS 'n * 2';
CREATE OR REPLACE PROCEDURE land() RETURNS STRING LANGUAGE SQL AS
BEGIN INSERT INTO "Landed; 'it'" (id) SELECT twice(id) FROM changes; RETURN 'ok'; END;
INSERT INTO raw (id) VALUES (100);
CREATE OR REPLACE TASK root WAREHOUSE = wh SCHEDULE = '10 MINUTE' SUSPEND_TASK_AFTER_NUM_FAILURES = 3
  AS BEGIN SELECT '$$'; SELECT 2; END;
CREATE OR REPLACE TASK load WAREHOUSE = wh AFTER root WHEN SYSTEM$STREAM_HAS_DATA('changes') AS CALL land();
CREATE OR REPLACE TASK off WAREHOUSE = wh AFTER root AS SELECT 3;
CREATE OR REPLACE TASK tidy WAREHOUSE = wh FINALIZE = root AS BEGIN SELECT 4; END;
ALTER TASK off SUSPEND; ALTER TASK tidy RESUME; ALTER TASK load RESUME; ALTER TASK root RESUME;
"""


def test_the_script_replays_on_nothing_and_on_a_running_graph(account, sql):
    project = loads(PIPELINE, context=Context("LAB", "S"))
    script = export(project, "sql").files["pipeline.sql"]
    again = loads(script)
    assert (set(again.tasks), again.streams, again.diagnostics) == (set(project.tasks), project.streams, ())
    cursor = account.connect().cursor()
    for number in (1, 2, 3):
        for statement, _ in split_statements(io.StringIO(script)):  # as SnowSQL cuts it
            cursor.execute(statement)
        sql(f"INSERT INTO raw VALUES ({number}, 'kept')")
    account.advance(timedelta(minutes=11))
    assert sql("""SELECT id FROM "Landed; 'it'" ORDER BY id""") == [(2,), (4,), (6,)]
    assert sql("SELECT DISTINCT note FROM raw") == [("kept",)]


def imported(connection, scope, folder):
    conversion = import_account(connection, scope)
    write(folder, conversion.files, IMPORT_RECORD)
    project = flake_orch.load(folder)
    project.require_valid()
    assert [step.sql for step in deploy.plan(connection, project).steps if not step.bookkeeping] == []
    return conversion, project


def test_an_account_imports_with_what_it_uses_and_plans_no_change(account, sql, tmp_path):
    sql(PIPELINE + "CREATE TABLE doomed (n INT); CREATE STREAM orphan ON TABLE doomed; DROP TABLE doomed")
    conversion, project = imported(account.connect(), Scope("LAB"), tmp_path)
    assert {each.name[-1] for each in project.definitions} == {
        "RAW",
        "IDS",
        "Landed; 'it'",
        "POSITIVE",
        "TWICE",
        "LAND",
    }
    assert {task.name.name for task in project.tasks if task.started} == {"ROOT", "LOAD", "TIDY"}
    assert project.task("root").parameters == {"SUSPEND_TASK_AFTER_NUM_FAILURES": 3}
    assert "is broken" in conversion.notes["stream LAB.S.ORPHAN"][0].message
    assert simulate(project).to_json()["verdict"] == "equivalent"


@pytest.mark.parametrize("example", ["orders", "customers", "events"])
def test_a_deployed_example_imports_without_its_records(example, tmp_path):
    original = flake_orch.load(EXAMPLES / example)
    with Emulator() as account:
        connection = account.connect()
        deploy.apply(connection, deploy.plan(connection, original), timeout=0)
        conversion, project = imported(connection, Scope.of(original.tasks[0].name), tmp_path)
    assert "FLAKE_ORCH$" not in "".join(conversion.files.values())
    assert {task.name: task.body for task in project.tasks} == {
        task.name: task.body for task in original.tasks
    }
    with Emulator() as fresh:
        assert fresh.load(project) == []


@pytest.mark.parametrize(
    ("record", "started"),
    [
        (Ownership("ROOT", scheduler="airflow"), None),
        (Ownership("ROOT", applying="shop", restore={"ROOT": True}), True),
    ],
    ids=["an orchestrator drives it", "an apply is under way"],
)
def test_a_root_that_flake_orch_suspended_is_not_imported_as_stopped(account, sql, tmp_path, record, started):
    sql("CREATE TASK root SCHEDULE = '1 HOUR' AS SELECT 1")
    connection = account.connect()
    write_ownership(connection, Name("LAB", "S", "ROOT"), record)
    write(tmp_path, import_account(connection, Scope("LAB", "S")).files, IMPORT_RECORD)
    assert flake_orch.load(tmp_path).graph("root").root.started is started
