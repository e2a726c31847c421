"""No deployment leaves a graph stopped, and every plan settles."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from flake_orch import deploy
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Name
from flake_orch.warehouse.ownership import Ownership, read_ownership
from flake_orch.warehouse.tasks import describe_task, read_graph
from tests.support.deploying import PIPELINE, RESUME, STARTED, Site, write_ownership

pytestmark = pytest.mark.usefixtures("least_privilege")

ROOT = Name("LAB", "S", "ROOT")
EDITED = PIPELINE.replace("SELECT 2", "SELECT 3").replace("FROM changes", "FROM changes WHERE TRUE")
OTHER = "CREATE TASK other SCHEDULE = '1 HOUR' AS SELECT 1; ALTER TASK other RESUME;"


def test_each_affected_root_is_suspended_once_and_resumed_last(served_site):
    site = served_site
    site.apply(PIPELINE + RESUME + OTHER)
    before = describe_task(site.connection, ROOT).id
    plan = site.apply(EDITED + "CREATE TASK extra AFTER load AS SELECT 4; ALTER TASK extra RESUME;" + OTHER)
    changes = [sql.split(".")[-1] for sql in site.connection.writes if sql.endswith(("SUSPEND", "RESUME"))]
    assert changes == ["ROOT SUSPEND", "EXTRA RESUME", "ROOT RESUME"]
    assert any("interval starts afresh" in step.reason for step in plan.steps)
    assert site.states() == STARTED | {"EXTRA": True, "OTHER": True}
    assert describe_task(site.connection, ROOT).id == before


def test_states_are_verified(site, sql):
    site.connection.after = lambda sent: sent.endswith("ROOT RESUME") and sql("ALTER TASK root SUSPEND")
    with pytest.raises(deploy.ApplyFailed, match=r"not in the planned state: LAB\.S\.ROOT"):
        site.apply(PIPELINE + RESUME)


@pytest.mark.usefixtures("administrator")
def test_silent_files_keep_the_live_states(site, sql):
    sql(PIPELINE + "ALTER TASK load RESUME; ALTER TASK root RESUME")
    assert not site.plan(PIPELINE).pending
    site.apply(EDITED + "CREATE TASK leaf AFTER load AS SELECT 1;")
    assert site.states() == STARTED | {"TIDY": False, "LEAF": False}


@pytest.mark.usefixtures("administrator")
def test_a_new_task_above_running_ones_does_not_stop_them(site, sql):
    sql("CREATE TASK b SCHEDULE = '1 HOUR' AS SELECT 1; ALTER TASK b RESUME")
    site.apply("CREATE TASK a SCHEDULE = '1 HOUR' AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1;")
    assert site.states() == {"A": True, "B": True}
    assert read_ownership(site.connection, ROOT._replace(name="B")) is None


@pytest.mark.parametrize("then", ["", "ALTER TASK load SUSPEND; ALTER TASK root RESUME"])
def test_a_task_found_suspended_is_drift(site, sql, then):
    site.apply(PIPELINE + RESUME)
    sql(f"ALTER TASK root SUSPEND; {then}")
    assert any("drift" in step.reason for step in site.apply(PIPELINE + RESUME).steps)
    assert site.states() == STARTED


def test_starting_a_task_with_no_trigger_is_rejected_before_any_sql(site):
    with pytest.raises(FlakeOrchError, match=r"pipeline\.sql:1.*should have a SCHEDULE"):
        site.plan("CREATE TASK t AS SELECT 1; ALTER TASK t RESUME")
    assert site.connection.sent == []


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("WAREHOUSE = {}", ("wh", '"other wh"')),
        ("CONFIG = '{}'", ('{"a": 1}', '{"a": true}')),
        ("OVERLAP_POLICY = {}", ("ALLOW_CHILD_OVERLAP", "ALLOW_ALL_OVERLAP")),
        ("TARGET_COMPLETION_INTERVAL = '{} MINUTES'", (5, 6)),
        ("USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE = '{}'", ("XSMALL", "MEDIUM")),
        ("USER_TASK_TIMEOUT_MS = {}", (1000, 3_600_000)),
        ("SUSPEND_TASK_AFTER_NUM_FAILURES = {}", (0, 3)),
        ("TASK_AUTO_RETRY_ATTEMPTS = {}", (1, 2)),
        ("TIMEZONE = '{}'", ("UTC", "Europe/Paris")),
        ("ERROR_INTEGRATION = {}", ("a", "b")),
        ("SUCCESS_INTEGRATION = {}", ("a", "b")),
        ("COMMENT = '{}'", ("null", "it''s")),
        ("SCHEDULE = '{}'", ("5 MINUTE", "USING CRON 0 * * * * UTC")),
        ("EXECUTE AS USER {}", ("ann", "bob")),
        ("WHEN {}", ("1 = 1", "1 = 2")),
    ],
)
def test_every_property_can_be_added_changed_and_removed(site, template, values):
    for clause in ("", *map(template.format, values), ""):
        files = f"CREATE TASK root {clause} AS SELECT 1"
        assert site.apply(files).pending
        live = read_graph(site.connection, ROOT).root
        assert (replace(live, owner=None, started=None),) == site.load(files).tasks


def test_a_block_is_deployed_byte_for_byte_and_reads_its_stream_twice(account, served_site, sql):
    body = """DECLARE n INT;\nBEGIN -- it's; one\n  BEGIN TRANSACTION;
      IF (TRUE) THEN BEGIN INSERT INTO a SELECT id FROM changes; END; END IF;
      INSERT INTO b SELECT id FROM changes WHERE 'x;y' <> '';\n  COMMIT;\nEND"""
    tables = "".join(f"CREATE TABLE {name} (id INT);" for name in ("raw", "a", "b"))
    served_site.apply(f"""{tables} CREATE STREAM changes ON TABLE raw;\n!set sql_delimiter=/
        CREATE TASK root SCHEDULE = '1 MINUTE' AS {body}\n/\n!set sql_delimiter=";"
        ALTER TASK root RESUME;""")
    assert describe_task(served_site.connection, ROOT).task.body == body
    sql("INSERT INTO raw VALUES (1)")
    account.advance(timedelta(minutes=1))
    assert sql("SELECT * FROM a UNION ALL SELECT * FROM b") == [(1,), (1,)]


SETTLED = """CREATE TABLE t (v VARIANT); CREATE STREAM st ON TABLE t;
CREATE TASK a WAREHOUSE = wh SCHEDULE = '60 MINUTE' CONFIG = '{"x": 1, "y": 2}'
  AS SELECT 'a b', v:Key FROM t;
CREATE TASK b AFTER a WHEN SYSTEM$STREAM_HAS_DATA('st') -- or else
  /* note; */ AND 1 = 1 AS SELECT 1;"""


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("AS SELECT 'a b'", "AS\n\n  select   'a b'", False),
        ("FROM t;", 'FROM "T"\n\n;', False),
        ("'a b'", "'a  b'", True),
        ("v:Key", "v:key", True),
        ("AFTER a", 'AFTER lab."S".A', False),
        ("= wh", '= "WH"', False),
        ("60 MINUTE", "1 hours", False),
        ('"x": 1, "y": 2', '"y":2,"x":1', False),
        ("('st')", "( 'LAB.S.ST' )", False),
        ("WAREHOUSE", "ALLOW_OVERLAPPING_EXECUTION = FALSE COMMENT = '' WAREHOUSE", False),
    ],
)
def test_only_a_change_of_meaning_is_a_difference(site, old, new, differs):
    site.apply(SETTLED)
    assert site.plan(SETTLED.replace(old, new)).pending == differs


@pytest.mark.parametrize("count", [1, 25], ids=["one by one", "in bulk"])
def test_an_unset_parameter_is_inherited_but_one_set_by_hand_is_drift(site, sql, count):
    files = "".join(f"CREATE TASK t{n} TIMEZONE = 'UTC' AS SELECT 1;" for n in range(count))
    site.apply(files)
    assert "USER_TASK" not in "".join(site.connection.writes)
    sql("ALTER SCHEMA s SET USER_TASK_TIMEOUT_MS = 5000")
    site.connection.sent.clear()
    assert site.plan(files).steps == ()
    assert len(site.connection.sent) < 15
    sql("ALTER TASK t0 SET USER_TASK_TIMEOUT_MS = 5000")
    assert "change USER_TASK_TIMEOUT_MS" in [step.reason for step in site.apply(files).steps]


@pytest.mark.usefixtures("administrator")
def test_awkward_names_and_comments_stay_text(served_site, sql):
    odd, comment = 'a.b""; DROP TABLE raw; --\'\\%_', "x''; DROP TABLE raw; --\\\\"
    sql("CREATE TABLE raw (id INT)")
    files = f"""CREATE SCHEMA "{odd}"; CREATE TABLE "{odd}" ("{odd}" INT);
        CREATE STREAM "s{odd}" ON TABLE "{odd}" COMMENT = '{comment}';
        CREATE TASK "{odd}" SCHEDULE = '1 HOUR' COMMENT = '{comment}'
            AS INSERT INTO lab.s.raw SELECT 1 FROM "s{odd}";
        CREATE TASK "c{odd}" AFTER "{odd}" AS SELECT 1;
        ALTER TASK "c{odd}" RESUME; ALTER TASK "{odd}" RESUME;"""
    served_site.apply(files)
    served_site.apply(
        files.replace(" COMMENT", " APPEND_ONLY = TRUE COMMENT", 1).replace(" INT)", f' INT, "n{odd}" INT)')
    )
    assert deploy.status(served_site.connection).problems == ()
    assert sql("SELECT * FROM raw") == []


def test_procedures_are_updated_and_keep_their_grants(site, sql):
    files = "CREATE PROCEDURE p(n INT) RETURNS STRING LANGUAGE SQL COMMENT = 'c' AS BEGIN RETURN 'old'; END;"
    site.apply(files)
    sql("CREATE ROLE caller; GRANT USAGE ON PROCEDURE p(INT) TO ROLE caller")
    site.apply(files.replace("old", "new"))
    assert sql("CALL p(1)") == [("new",)]
    assert any("CALLER" in row for row in sql("SHOW GRANTS ON PROCEDURE p(INT)"))
    assert site.plan(files.replace("old", "new").replace("AS BEGIN", "EXECUTE AS CALLER AS BEGIN")).pending


@pytest.mark.usefixtures("administrator")
def test_prune_drops_only_what_this_project_deployed(account, site, sql, tmp_path):
    extras = """CREATE TASK gone AFTER root AS SELECT 1; CREATE STREAM old ON TABLE raw;
        CREATE VIEW v AS SELECT 1 AS a; CREATE TABLE kept (a INT);"""
    site.apply(PIPELINE + extras + RESUME)
    Site(tmp_path / "theirs", account.connect()).apply(OTHER)
    sql("CREATE TASK by_hand AS SELECT 1")
    assert not site.apply(PIPELINE).pending
    assert "LAB.S.OLD" in site.plan(PIPELINE, prune=True).refusals[0]
    Site(tmp_path / "checkout", account.connect()).apply(PIPELINE, prune=True, discard_streams=["old"])
    assert site.states() == STARTED | {"OTHER": True, "BY_HAND": False}
    assert (len(sql("SHOW STREAMS")), sql("SHOW VIEWS"), sql("SELECT * FROM kept")) == (1, [], [])


def test_a_named_projects_tasks_are_not_taken_over(account, site, tmp_path):
    site.folder.mkdir()
    (site.folder / "flake-orch.toml").write_text('name = "orders"')
    site.apply(PIPELINE)
    assert (
        "belongs to the project 'orders'" in Site(tmp_path / "b", account.connect()).plan(EDITED).refusals[0]
    )


@pytest.mark.usefixtures("administrator")
def test_a_clash_with_a_task_outside_the_files_is_found_first(site, sql):
    sql(PIPELINE + RESUME)
    assert "already have finalizer" in site.plan(PIPELINE.replace("TASK tidy", "TASK clean")).refusals[0]


def test_an_orchestrators_graph_is_never_restarted(site):
    site.apply(PIPELINE + RESUME)
    site.apply(PIPELINE + RESUME, scheduler="airflow")
    site.apply((EDITED + RESUME).replace("root", "first"), prune=True)
    assert site.states() == {"FIRST": False, "LOAD": True, "TIDY": True}
    assert read_ownership(site.connection, ROOT._replace(name="FIRST")).scheduler == "airflow"
    assert deploy.status(site.connection).problems == ()
    with pytest.raises(Refused, match="driven by airflow"):
        deploy.run(site.connection, "first")


def test_an_orchestrator_is_fenced_while_its_stream_changes(account, site):
    site.apply(PIPELINE, scheduler="dagster")
    seen = []
    site.connection.before = lambda sql: (
        "REPLACE STREAM" in sql and seen.append(read_ownership(account.connect(), ROOT))
    )
    site.apply(PIPELINE.replace("ON TABLE raw", "ON TABLE raw APPEND_ONLY = TRUE"))
    seen.append(read_ownership(site.connection, ROOT))
    assert [(each.scheduler, each.fenced) for each in seen] == [("dagster", True), ("dagster", False)]


def test_an_unfinished_cutover_is_left_alone(site):
    site.apply(PIPELINE)
    write_ownership(site.connection, ROOT, Ownership("ROOT", fenced=True))
    assert "cutover" in site.plan(PIPELINE + RESUME).refusals[0]


@pytest.mark.usefixtures("administrator")
def test_privileges_are_checked_first_and_owners_are_kept(site, sql):
    sql("""CREATE WAREHOUSE wh; CREATE ROLE etl; GRANT ROLE etl TO USER admin;
        GRANT USAGE ON DATABASE lab TO ROLE etl; GRANT ALL ON SCHEMA s TO ROLE etl""")
    files = "USE ROLE etl;" + PIPELINE + RESUME
    lacking = site.plan(files).refusals
    assert len(lacking) == 2
    for refusal in lacking:
        sql(refusal[refusal.index("GRANT ") :])
    assert set(site.apply(files).owners.values()) == {"ETL"}
    site.apply(EDITED + "CREATE TASK extra WAREHOUSE = wh AFTER load AS SELECT 1;")
    assert {task.owner for task in read_graph(site.connection, ROOT).tasks} == {"ETL"}
    assert site.connection.cursor().execute("SELECT CURRENT_ROLE()").fetchall() == [("ACCOUNTADMIN",)]


def test_apply_stops_if_the_account_has_changed(site, sql):
    site.apply(PIPELINE)
    plan = site.plan(EDITED)
    sql("ALTER TASK tidy MODIFY AS SELECT 'a hot fix'")
    site.connection.sent.clear()
    with pytest.raises(Refused, match="has changed since"):
        deploy.apply(site.connection, plan)
    assert site.connection.writes == []


def test_objects_that_are_never_replaced_are_still_compared(site):
    files = """
        CREATE TABLE t (id INT);
        CREATE FILE FORMAT f TYPE = csv SKIP_HEADER = 1 NULL_IF = ('') TRIM_SPACE = true;
        CREATE STAGE g URL = 's3://b/one/' FILE_FORMAT = (TYPE = CSV);
        CREATE PIPE p AS COPY INTO t FROM @g/a ;
        CREATE DYNAMIC TABLE d (id) TARGET_LAG = '60 minutes' WAREHOUSE = wh AS SELECT id FROM t WHERE id = 1;
    """
    site.apply(files)
    assert site.plan(files.replace("60 minutes", "1 hour").replace("SELECT", "select ")).notes == ()
    plan = site.plan(files.replace("= 1", "= 2").replace("one", "two").replace("/a", "/b").replace("60", "5"))
    assert [note.partition("files in ")[2] for note in plan.notes] == [
        "SKIP_HEADER",
        "URL",
        "its query",
        "TARGET_LAG, its query",
    ]
    assert not plan.pending


def test_secrets_in_a_config_or_a_named_argument_are_masked(site):
    plan = site.plan("""CREATE TASK t CONFIG = '{"api_token": "hunter2"}' AS CALL p(password => 'hunter2')""")
    assert "CALL p(password => '***')" in (shown := "\n".join(plan.describe()))
    assert "hunter2" not in shown + json.dumps(plan.to_json())


OTHER = "CREATE TASK other WAREHOUSE = wh SCHEDULE = '1 HOUR' AS SELECT 9; ALTER TASK other RESUME;"


def test_an_orchestrators_work_is_not_started_natively_too(site):
    site.apply(OTHER + PIPELINE)
    write_ownership(site.connection, ROOT, Ownership("ROOT", scheduler="airflow"))
    moved = OTHER + PIPELINE.replace("AFTER root", "AFTER other")
    (refusal,) = site.plan(moved, prune=True).refusals
    assert "airflow runs LAB.S." in refusal
    assert site.plan(moved, prune=True, scheduler="airflow").refusals == ()
