"""Running graphs go from native tasks to real Airflow, to real Dagster and back, while rows arrive."""

import itertools
import json
import os
import time
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest

import flake_orch
from flake_orch.errors import FlakeOrchError
from flake_orch.migrate import cutover
from flake_orch.migrate.cutover.remote import Tick, catch_up_key
from flake_orch.warehouse.tasks import describe_task
from tests.support.airflow_services import airflow_deployment
from tests.support.clients import with_connections
from tests.support.dagster_services import dagster_deployment
from tests.support.services import every_second, running_account

pytestmark = pytest.mark.live

# A run of LOAD that is cut off, or that overlaps another, delivers its batch twice or not at all.
PIPELINE = """
CREATE DATABASE shop; CREATE SCHEMA etl;
CREATE TABLE raw_orders (id INT); CREATE TABLE batch (id INT); CREATE TABLE orders (id INT);
CREATE TABLE marks (n INT AUTOINCREMENT ORDER, mark STRING, run STRING, previous STRING);
CREATE TABLE beats (minute TIMESTAMP_LTZ);
CREATE STREAM orders_stream ON TABLE raw_orders;

CREATE TASK load WAREHOUSE = wh SCHEDULE = '15 SECONDS' AS
BEGIN
  INSERT INTO marks (mark, run, previous) SELECT 'begin',
    SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_RUN_GROUP_ID'),
    SYSTEM$TASK_RUNTIME_INFO('LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID');
  INSERT OVERWRITE INTO batch SELECT id FROM orders_stream;
  CALL SYSTEM$WAIT(3);
END;
CREATE TASK deliver WAREHOUSE = wh AFTER load AS
BEGIN
  INSERT INTO orders SELECT id FROM batch;
  INSERT INTO marks (mark) VALUES ('end');
END;
CREATE TASK retired WAREHOUSE = wh AFTER load AS INSERT INTO marks (mark) VALUES ('retired');

CREATE TASK beat WAREHOUSE = wh SCHEDULE = 'USING CRON * * * * * UTC' AS
  INSERT INTO beats VALUES (CURRENT_TIMESTAMP());
CREATE TASK imported WAREHOUSE = wh SCHEDULE = 'USING CRON * * * * * UTC' AS SELECT 1;
"""
DAGS = """
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

import flake_orch
from airflow_plugin import build_dags

with DAG("own", schedule="* * * * *", is_paused_upon_creation=False):
    EmptyOperator(task_id="work")

globals().update(build_dags(flake_orch.load(Path(__file__).with_name("pipeline.sql"))))
"""
DEFINITIONS = """
import json
import os

from dagster import in_process_executor

import flake_orch
from dagster_plugin import SnowflakeTasksResource, build_definitions

resource = SnowflakeTasksResource(**json.loads(os.environ["EMULATOR"]))
defs = build_definitions(flake_orch.load("pipeline.sql"), resource, executor_def=in_process_executor)
"""
ROOTS = ("load", "beat")


@pytest.fixture
def live(tmp_path, monkeypatch):
    (tmp_path / "pipeline.sql").write_text(PIPELINE)
    project = flake_orch.load(tmp_path / "pipeline.sql")
    with ExitStack() as stack:
        account, params, sql = stack.enter_context(running_account(project, locked_down=True))
        deployer, params = params | account.logins["deployer"], params | account.logins["orchestrator"]
        for name in ("airflow", "dagster"):
            (tmp_path / name).mkdir()
        files, place = {"pipeline.sql": PIPELINE}, {"database": "SHOP", "schema": "ETL"}
        airflow = stack.enter_context(
            airflow_deployment(tmp_path / "airflow", params | place, files | {"graphs.py": DAGS})
        )
        for spare in ("worker-2", "triggerer"):
            airflow.kill(spare)
        dagster = stack.enter_context(
            dagster_deployment(
                tmp_path / "dagster",
                files | {"definitions.py": DEFINITIONS},
                {"EMULATOR": json.dumps(params)},
            )
        )
        with_connections(tmp_path, live=deployer)
        monkeypatch.setenv("FLAKE_ORCH_AIRFLOW_USERNAME", "admin")
        monkeypatch.setenv("FLAKE_ORCH_AIRFLOW_PASSWORD", airflow.password)
        yield SimpleNamespace(
            account=account,
            project=project,
            sql=sql,
            wait=airflow.wait,
            dagster=dagster,
            urls={"airflow": airflow.url, "dagster": dagster.url},
            connection=stack.enter_context(closing(account.connect(**account.logins["deployer"]))),
        )


def remotes(live, root):
    return {name: cutover.connect(name, url, live.project.graph(root)) for name, url in live.urls.items()}


def active(live, root):
    native = describe_task(live.connection, live.project.task(root).name).task.started
    return ["native"] * native + [name for name, each in remotes(live, root).items() if each.look().active]


def marks(live):
    return live.sql("SELECT mark, run, previous FROM marks ORDER BY n")


def move(live, root, to, gap=0):
    """Once the destination is ready. `gap` holds the cutover up for that many seconds."""

    def ready():
        with suppress(FlakeOrchError):  # its server may still be starting
            plan = cutover.plan(live.connection, live.project, root, to, remotes=remotes(live, root))
            print(*plan.refusals)
            return not plan.refusals and plan

    def watch(line):
        print(root, line)
        assert len(active(live, root)) < 2
        time.sleep(gap * line.startswith("handing"))

    result = cutover.carry_out(live.connection, live.wait(to, ready), progress=watch)
    assert active(live, root) == [to]
    return result


def test_each_row_lands_once_on_the_way_round(live, cli, tmp_path):
    def next_run_is_under_way():
        count = len(marks(live))
        live.wait("a run to begin", lambda: "begin" in [mark for mark, *_ in marks(live)[count:]])

    live.wait("the DAGs", lambda: all(remotes(live, root)["airflow"].look() for root in ROOTS))
    began = live.account.now
    with every_second(lambda count: live.sql(f"INSERT INTO raw_orders VALUES ({count})")):
        for task in ("deliver", *ROOTS):
            live.sql(f"ALTER TASK {task} RESUME")
        for to in ("airflow", "dagster"):
            next_run_is_under_way()
            result = move(live, "load", to, gap=15)
            assert result.missed_tick and result.last_success
            move(live, "beat", to)
        next_run_is_under_way()
        for root in ROOTS:
            done = cli(
                *("cutover", "pipeline.sql", "--graph", root, "--to", "native", "--connection", "live"),
                *("--dagster-url", live.urls["dagster"]),
                env={**os.environ, "SNOWFLAKE_HOME": str(tmp_path)},
            )
            assert (done.returncode, active(live, root)) == (0, ["native"]), done.stdout + done.stderr
    sent = live.sql("SELECT id FROM raw_orders ORDER BY id")
    live.wait("the last row", lambda: live.sql(f"SELECT 1 FROM orders WHERE id = {sent[-1][0]}"))

    assert live.sql("SELECT id FROM orders ORDER BY id") == sent
    order = [mark for mark, *_ in marks(live)]
    assert order == (["begin", "end"] * len(order))[: len(order)]
    # Only Snowflake cannot be told which run succeeded last.
    runs = [(run, previous) for mark, run, previous in marks(live) if mark == "begin"]
    assert sum(run != previous for (run, _), (_, previous) in itertools.pairwise(runs)) == 1
    beats, minutes = live.sql("SELECT minute FROM beats"), _minute(live.account.now) - _minute(began)
    assert 0 < len(beats) <= minutes

    # A DAG that flake-orch did not build, and of which the account has no record.
    own = cutover.connect("airflow", live.urls["airflow"], live.project.graph("imported"), "own")
    plan = cutover.plan(live.connection, live.project, "imported", "native", remotes={"airflow": own})
    cutover.carry_out(live.connection, plan)
    assert (active(live, "imported"), own.look().active) == (["native"], False)
    assert any(tick.ran for tick in own.ticks())

    live.dagster.kill("daemon")  # now nothing in either takes a run off the queue
    for remote in remotes(live, "beat").values():
        assert_a_queued_run_is_made_once_and_can_be_discarded(remote, began)


def assert_a_queued_run_is_made_once_and_can_be_discarded(remote, tick):
    for _ in range(2):
        remote.trigger(catch_up_key(tick.isoformat(), "again"))
    (run,) = remote.unfinished()
    assert (run.begun, next(remote.ticks())) == (False, Tick(tick, ran=False))
    remote.discard(run)
    assert remote.unfinished() == []


def _minute(instant):
    return instant.timestamp() // 60
