"""What a task or stream may carry that flake-orch does not act on, and must not lose."""

import pytest

from flake_orch import deploy
from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.account import import_account
from flake_orch.migrate.replayable import export_sql
from flake_orch.warehouse.show import Scope, row_name

HERE = {"database": "LAB", "schema": "S"}


def deployed(account, project):
    connection = account.connect(warehouse="wh")
    deploy.apply(connection, deploy.plan(connection, project))
    assert not deploy.plan(connection, project).pending
    return connection


@pytest.mark.parametrize(
    "setting",
    [
        "LOG_EVENT_LEVEL = 'info'",
        "HYBRID_TABLE_LOCK_TIMEOUT = 5",
        "JS_TREAT_INTEGER_AS_BIGINT = true",
        "CSV_TIMESTAMP_FORMAT = 'YYYY'",
        "ACTIVE_PYTHON_PROFILER = 'LINE'",
        "ENABLE_UNHANDLED_EXCEPTIONS_REPORTING = false",
        "DEFAULT_NULL_ORDERING = 'LAST'",
    ],
)
def test_a_newer_parameter_is_deployed_and_imported(account, read, sql, setting):
    project = read(f"CREATE TASK t WAREHOUSE = wh {setting} AS SELECT 1", **HERE)
    text = import_account(deployed(account, project), Scope("LAB", "S")).files["tasks/t.sql"]
    assert setting.upper() in text
    assert read(text).tasks[0].parameters == project.tasks[0].parameters
    sql(f"ALTER SESSION SET {setting}")


@pytest.mark.parametrize("typo", ["USER_TASK_TIMEOUT_M", "WAREHOUS", "COLOUR", "SEARCH_PATH"])
def test_a_typo_is_still_an_error(read, typo):
    with pytest.raises(FlakeOrchError, match="invalid property"):
        read(f"CREATE TASK t {typo} = 5 AS SELECT 1").require_valid()


def test_tags_and_contacts_reach_the_account_and_the_export(account, read, sql):
    sql("CREATE TAG team; CREATE TAG public.tier")
    project = read(
        """CREATE TABLE raw (n INT); CREATE STREAM c WITH TAG (team = 'it''s') ON TABLE raw;
        CREATE TASK t WITH TAG (team = 'a') WITH CONTACT (STEWARD = ann) WAREHOUSE = wh AS SELECT 1;
        ALTER TASK t SET TAG public.tier = '1', team = 'b'""",
        **HERE,
    )
    deployed(account, project)
    tags = "SYSTEM$GET_TAG('team', 'c', 'stream'), SYSTEM$GET_TAG('team', 't', 'task')"
    assert sql(f"SELECT {tags}, SYSTEM$GET_TAG('public.tier', 't', 'task')") == [("it's", "b", "1")]
    assert "WITH CONTACT (STEWARD = LAB.S.ANN)" in sql("SELECT GET_DDL('task', 't')")[0][0]
    exported = read(export_sql(project).files["pipeline.sql"])
    assert set(exported.tasks[0].labels) == set(project.tasks[0].labels)


def test_names_that_show_bars_are_quoted_there(account, read):
    files = "CREATE SCHEMA account; CREATE TABLE issue (n INT); CREATE TASK connection AS SELECT 1"
    project = read(files, database="LAB", schema=None)
    deployed(account, project)
    assert str(project.tasks[0].name) == "LAB.ACCOUNT.CONNECTION"


def test_show_may_quote_the_schema_of_a_routine():
    assert row_name({"catalog_name": '"my db"', "schema_name": "S", "name": "P"}) == ("my db", "S", "P")


def test_import_keeps_a_policy_or_says_that_it_cannot(account, sql):
    sql("""CREATE MASKING POLICY hide AS (v STRING) RETURNS STRING -> '*'; CREATE VIEW v AS SELECT 'a' AS a;
        ALTER VIEW v MODIFY COLUMN a SET MASKING POLICY hide; CREATE TASK t AS SELECT * FROM v;
        CREATE ROLE r; GRANT USAGE ON DATABASE lab TO r; GRANT USAGE ON SCHEMA s TO r;
        GRANT SELECT ON VIEW v TO r; GRANT MONITOR ON TASK t TO r""")
    seen, blind = (import_account(account.connect(role=role), Scope("LAB", "S")) for role in (None, "r"))
    assert "MASKING POLICY LAB.S.HIDE" in seen.files["objects.sql"]
    assert "VIEW" not in blind.files["objects.sql"].upper()
    assert "a policy that this role may not see" in "\n".join(blind.describe())
