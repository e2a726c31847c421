"""What someone who has been paged does: look at a graph, retry it, and backfill."""

import shlex
from datetime import datetime, timedelta

import pytest

from flake_orch import FlakeOrchError, deploy
from flake_orch.errors import Refused
from tests.support.clients import with_connections
from tests.support.deploying import PIPELINE

HALF_DONE = """
CREATE TABLE raw (n INT); CREATE TABLE landed (n INT); CREATE STREAM s ON TABLE raw;
CREATE TASK load WAREHOUSE = wh SCHEDULE = '10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('s')
  AS INSERT INTO landed SELECT n FROM s;
CREATE TASK publish WAREHOUSE = wh AFTER load AS INSERT INTO mart SELECT n FROM landed;
SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('load');
INSERT INTO raw VALUES (1);
"""
DAILY = """CREATE TABLE days (day STRING);
CREATE TASK daily WAREHOUSE = wh SCHEDULE = 'USING CRON 0 6 * * * Europe/Berlin'
  AS INSERT INTO days SELECT SYSTEM$GET_TASK_GRAPH_CONFIG('scheduled_time');
"""


@pytest.fixture
def site(site, account):
    site.connection.after = lambda sql: account.advance(timedelta(0))  # a manual run starts by the clock
    return site


@pytest.fixture
def failed(account, sql):
    """The root consumed its stream and its child failed. Two ticks have been skipped since."""
    sql(HALF_DONE)
    account.advance(timedelta(minutes=35))
    sql("CREATE TABLE mart (n INT)")


def test_the_cure_that_status_gives_finishes_a_failed_run(failed, sql, cli, served, tmp_path):
    environment = with_connections(tmp_path, lab=served)
    shown = cli("status", "load", "--connection", "lab", env=environment)
    assert shown.returncode == 3
    assert "00:10:00 UTC  FAILED" in shown.stdout and "SKIPPED, and 1 more" in shown.stdout
    cure = shlex.split(shown.stdout.partition("cure: flake-orch ")[2])
    assert cli(*cure, env=environment).returncode == 0
    assert sql("SELECT * FROM landed UNION ALL SELECT * FROM mart") == [(1,), (1,)]
    assert cli("status", "publish", "--connection", "lab", env=environment).returncode == 0


@pytest.mark.parametrize("root", [None, "load"])
def test_status_sees_that_a_stream_which_a_task_waits_for_is_gone(site, sql, root):
    sql(HALF_DONE + "DROP STREAM s")
    (problem,) = deploy.status(site.connection, root=root).problems
    assert (problem.kind, problem.cure) == ("broken", "flake-orch recover PATH --stream LAB.S.S")


def test_a_skipped_run_points_to_the_failed_one(failed, site):
    lines = []
    assert deploy.run(site.connection, "load", progress=lines.append).state == "SKIPPED"
    assert "--retry" in lines[-1]


def test_a_retry_needs_a_failed_run_of_the_same_graph(failed, site, sql):
    sql("ALTER TASK load SUSPEND; ALTER TASK publish MODIFY AS SELECT 1;" + DAILY)
    with pytest.raises(Refused, match="has changed"):
        deploy.run(site.connection, "load", retry=True)
    with pytest.raises(FlakeOrchError, match=r"retry its root, LAB\.S\.LOAD"):
        deploy.run(site.connection, "publish", retry=True)
    with pytest.raises(FlakeOrchError, match="nothing to retry"):
        deploy.run(site.connection, "daily", retry=True)


def test_a_backfill_passes_its_time_or_is_refused(site, sql):
    sql(DAILY + HALF_DONE)
    assert deploy.run(site.connection, "daily", at=datetime(2027, 2, 1, 6)).ok
    assert sql("SELECT * FROM days") == [("2027-02-01T05:00:00+00:00",)]
    with pytest.raises(Refused, match="would ignore the time"):
        deploy.run(site.connection, "load", at=datetime(2027, 2, 1))
    with pytest.raises(FlakeOrchError, match="has not come yet"):
        deploy.run(site.connection, "daily", at=datetime(2028, 2, 1))
    assert sql("SELECT * FROM landed") == []


def test_a_graph_that_the_role_cannot_see_is_no_all_clear(account, site, sql):
    site.apply(PIPELINE)
    sql("CREATE ROLE pager; GRANT USAGE ON DATABASE lab TO ROLE pager; GRANT USAGE ON SCHEMA s TO ROLE pager")
    (problem,) = deploy.status(account.connect(role="PAGER")).problems
    assert problem.cure == "GRANT MONITOR ON TASK LAB.S.ROOT TO ROLE PAGER"


def test_a_task_added_by_hand_is_a_problem_and_one_that_left_the_files_is_none(site, sql):
    site.apply(PIPELINE + "CREATE TASK extra WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS SELECT 1;")
    site.apply(PIPELINE)
    sql("ALTER TASK root SUSPEND; CREATE TASK stray AFTER root AS SELECT 1")
    sql("SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('root')")
    assert [each[:2] for each in deploy.status(site.connection).problems] == [("unmanaged", "LAB.S.STRAY")]
