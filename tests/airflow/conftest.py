import atexit
import os
import shutil
import tempfile
import textwrap

import pytest

import flake_orch
from flake_orch.harness import check
from flake_orch.harness.backend import Backend

# Before any test imports Airflow, which would otherwise use the developer's own home.
os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="airflow-home-")
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"  # they bring a listener
atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)

IMPORTS = """
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, task

import flake_orch
from airflow_plugin import *

project = flake_orch.load(Path(__file__).parents[1] / "pipeline.sql")


def Sql(task_id, sql=None, **more):
    sql = sql or project.task(task_id).body
    return SQLExecuteQueryOperator(task_id=task_id, sql=sql, conn_id="any", **more)
"""


@pytest.fixture(scope="session")
def airflow():
    with Backend("airflow") as backend:
        yield backend


@pytest.fixture
def check_dags(airflow, tmp_path):
    """Check a DAG file against a pipeline in LAB.S, and give the one scenario's outcome."""

    def run(pipeline, dags, scenario, settings=""):
        (tmp_path / "dags").mkdir(exist_ok=True)
        (tmp_path / "dags" / "mine.py").write_text(IMPORTS + textwrap.dedent(dags))
        (tmp_path / "pipeline.sql").write_text(f"CREATE DATABASE lab; CREATE SCHEMA s;\n{pipeline}")
        (tmp_path / "scenario.yaml").write_text(textwrap.dedent(scenario))
        (tmp_path / "flake-orch.toml").write_text(settings)
        project = flake_orch.load(tmp_path / "pipeline.sql")
        report = check(
            project,
            [tmp_path / "scenario.yaml"],
            [airflow],
            user_code={"airflow": tmp_path / "dags"},
            experiments=False,
        )
        return report.outcomes[0]

    return run
