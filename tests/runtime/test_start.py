import pytest

from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.runtime.options import Options
from flake_orch.runtime.start import Fenced, condition_holds
from flake_orch.warehouse.ownership import Ownership
from tests.support.deploying import write_ownership

TASK = "CREATE TASK t SCHEDULE = '1 MINUTE' AS SELECT 1;"


def record(account, it, **fields):
    write_ownership(account.connect(), it.graph.root.name, Ownership("T", **fields))


def test_a_started_native_root_refuses_the_run(orchestrate, sql):
    it = orchestrate(TASK)
    sql("ALTER TASK t RESUME")
    with pytest.raises(Refused, match="two schedulers"):
        it.begin()


def test_only_the_recorded_scheduler_may_run(orchestrate, account):
    it = orchestrate(TASK)
    record(account, it, scheduler="dagster")
    assert it.begin(scheduler="dagster").number == 1
    with pytest.raises(Refused, match="belongs to the dagster scheduler"):
        it.begin(scheduler="airflow")


def test_a_fence_stops_even_the_owner(orchestrate, account):
    it = orchestrate(TASK)
    record(account, it, scheduler="airflow", fenced=True)
    with pytest.raises(Fenced):
        it.begin()


def test_a_failed_read_is_not_taken_for_no_record(orchestrate, sql):
    it = orchestrate(TASK)
    sql("DROP SCHEMA s")
    with pytest.raises(FlakeOrchError, match="does not exist"):
        it.begin()


def test_a_condition_on_several_streams_is_one_query(orchestrate, account, sql):
    it = orchestrate(
        """CREATE TABLE a (n INT); CREATE TABLE b (n INT);
        CREATE STREAM sa ON TABLE a; CREATE STREAM sb ON TABLE b;
        CREATE TASK t WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('sa') -- either
          OR SYSTEM$STREAM_HAS_DATA('s.sb') AS SELECT 1""",
        database=None,
        schema=None,
    )
    before = len(account.engine.jobs.queries)
    assert not condition_holds(it.graph, it.connect, Options())
    assert len(account.engine.jobs.queries) == before + 1
    sql("INSERT INTO b VALUES (1)")
    assert condition_holds(it.graph, it.connect, Options())
