"""What users stored with a release goes on opening. Each folder here holds samples from one."""

import json
import pkgutil
import runpy
from pathlib import Path

import pytest

import flake_orch
from flake_orch import deploy
from flake_orch.harness import check


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def stored(request):
    return request.param


def test_each_name_is_where_it_was(stored):
    for path in (stored / "names.txt").read_text().split():
        module = path.rpartition(".")[0]
        found = pkgutil.resolve_name(path)
        # Airflow finds a class of ours again by the module in which it is defined.
        assert not module.startswith("airflow_plugin.") or found.__module__ == module


def test_a_project_and_its_scenarios_play(stored):
    report = check(flake_orch.load(stored / "orders"), None, (), experiments=False)
    assert (report.exit_code, [each.scenario.name for each in report.outcomes]) == (
        0,
        ["failure", "overlap", "skip"],
    )


def test_a_saved_plan_is_applied(stored, account):
    connection, project = account.connect(), flake_orch.load(stored / "orders")
    connection.cursor().execute("CREATE WAREHOUSE etl_wh")
    deploy.apply(connection, deploy.load_plan(connection, project, stored / "plan.json"))
    assert [(each.root, each.started) for each in deploy.status(connection).graphs] == [
        ("SHOP.ETL.LOAD", True)
    ]


def test_an_accounts_records_still_say_what_is_the_projects(stored, account):
    connection, project = account.connect(), flake_orch.load(stored / "orders")
    for statement in json.loads((stored / "account.json").read_text()):
        connection.cursor().execute(statement)
    plan = deploy.plan(connection, project)
    assert (plan.pending, plan.refusals, deploy.status(connection).problems) == (False, (), ())


def test_exported_code_loads(stored):
    tasks = {task.name.name.lower() for task in flake_orch.load(stored / "orders").tasks}
    assert tasks <= set(runpy.run_path(stored / "dags" / "load_dag.py")["dag"].task_ids)
    job = runpy.run_path(stored / "defs" / "definitions.py")["defs"].resolve_job_def("shop__etl__load")
    assert tasks <= {node.name for node in job.nodes}
