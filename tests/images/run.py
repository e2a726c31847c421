"""Run the DAGs beside this file on the Airflow of another environment, against a served emulator.

python -m tests.images.run VENV, in a network namespace that has only loopback. `.ci/airflows` does that.
"""

import json
import os
import secrets
import shutil
import socket
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import flake_orch
from tests.support.services import Services, free_port, running_account

DAGS = Path(__file__).with_name("dags")


class Airflow(Services):
    def __init__(self, venv, snowflake):
        (home := venv / "home").mkdir()
        shutil.copytree(DAGS, home / "dags")
        self.program, self.port = venv / "bin" / "airflow", free_port()
        installed = next(venv.glob("lib/*/site-packages/apache_airflow-*.dist-info"))
        self.version = tuple(map(int, installed.name.split("-")[1].split(".")[:2]))
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "CORE__PARALLELISM": 3,
            "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "API_AUTH__JWT_SECRET": secrets.token_hex(40),
            "USAGE_DATA_COLLECTION__ENABLED": "False",
            # On a busy machine, nothing may be taken for dead because it is slow.
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db?timeout=120",
            "CORE__DAGBAG_IMPORT_TIMEOUT": 300,
            f"{'DAG_PROCESSOR' if self.version >= (3, 0) else 'CORE'}__DAG_FILE_PROCESSOR_TIMEOUT": 300,
            "SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": 600,
            "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": 600,
            "WORKERS__EXECUTION_API_TIMEOUT": 120,
        }
        extra = {key: value for key, value in snowflake.items() if key not in ("user", "password")}
        login = {"conn_type": "snowflake", "login": snowflake["user"], "password": snowflake["password"]}
        connection = {**login, "schema": "ETL", "extra": {**extra, "database": "SHOP"}}
        environment = {
            **{f"AIRFLOW__{key}": str(value) for key, value in settings.items()},
            "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
            "HOME": str(home),
            "AIRFLOW_HOME": str(home),
            "AIRFLOW_CONN_SNOWFLAKE_DEFAULT": json.dumps(connection),
            "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
            "SCARF_ANALYTICS": "false",
        }
        super().__init__(home, environment)

    def start(self):
        self.spawn("migrate", [self.program, "db", "migrate"], cwd=self.home)
        assert self.processes.pop("migrate").wait() == 0, self.log("migrate")
        self.rows("PRAGMA journal_mode = WAL")  # its services share the file
        if self.version >= (3, 0):
            server = ["api-server", "--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"]
            self.spawn("api-server", [self.program, *server, "--apps", "execution"], cwd=self.home)
            self.spawn("dag-processor", [self.program, "dag-processor"], cwd=self.home)
            self.wait("the API server", self.serves)
        for name in ("triggerer", "scheduler"):
            self.spawn(name, [self.program, name, "--skip-serve-logs"], cwd=self.home)

    def wait(self, what, condition):
        def alive():  # its process outlives its runner
            assert "triggerer" not in self.processes or "Trigger runner failed" not in self.log("triggerer")
            return condition()

        return super().wait(what, alive)

    def serves(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def rows(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(sql, values).fetchall()

    def runs(self, dag_id):
        return [
            state for (state,) in self.rows("SELECT state FROM dag_run WHERE dag_id = ? ORDER BY id", dag_id)
        ]

    def tasks(self):
        return dict(self.rows("SELECT task_id, state FROM task_instance WHERE dag_id = 'operators'"))

    def errors(self):
        return {
            Path(file).name: text for file, text in self.rows("SELECT filename, stacktrace FROM import_error")
        }


def operators(airflow, sql):
    def waiting():
        assert "operators_dag.py" not in airflow.errors(), airflow.errors()
        return airflow.tasks().get("wait") in ("deferred", "failed")

    airflow.wait("the sensor to wait in the triggerer", waiting)
    sql("INSERT INTO src VALUES (1)")
    airflow.wait("the run", lambda: airflow.runs("operators")[0] in ("success", "failed"))
    for task, state in airflow.tasks().items():
        idle = task.startswith("empty.") and task != "empty.graph-start"
        assert state == ("skipped" if idle else "success"), airflow.tasks()
    assert airflow.rows("SELECT try_number FROM task_instance WHERE task_id = 'load.load'") == [(2,)]
    kept = "SELECT key FROM variable WHERE description LIKE '% operators/%'"
    airflow.wait("the callbacks to delete what tries kept", lambda: not airflow.rows(kept))
    shown = str(airflow.rows("SELECT rendered_fields FROM rendered_task_instance_fields"))
    assert "token" in shown and "sum 2" not in shown, shown
    return ["handed down", "load", "sum 2"]


def whole_graphs(airflow):
    airflow.wait("the retry", lambda: {"failed", "success"} <= set(airflow.runs("shop.etl.triggered")))
    ((first,),) = airflow.rows(
        "SELECT run_id FROM dag_run WHERE dag_id LIKE '%triggered' ORDER BY run_after LIMIT 1"
    )
    assert first.endswith("__attempt_2"), "a retry goes ahead of any run that waits"
    paused = "SELECT dag_id FROM dag WHERE is_paused"
    assert airflow.wait("the suspension", lambda: airflow.rows(paused)) == [("shop.etl.failing",)]
    assert airflow.runs("shop.etl.failing").count("failed") == 1
    assert not airflow.errors()
    return ["shaky 1", "tidy", "tidy", "triggered"]


def main(venv):
    assert [
        name
        for _, name in socket.if_nameindex()
        if name != "lo" and not name.startswith(("sit", "tunl", "ip6"))
    ] == []
    began = time.monotonic()
    with running_account(flake_orch.load(DAGS / "pipeline.sql")) as (_, snowflake, sql):
        airflow = Airflow(venv, snowflake)
        try:
            airflow.start()
            expected = operators(airflow, sql)
            if airflow.version >= (3, 2):
                expected += whole_graphs(airflow)
            else:
                message = airflow.wait("the import error", airflow.errors)["graphs_dag.py"]
                assert "build_dags needs Airflow 3.2 or later" in message and "build_task_group" in message, (
                    message
                )
            notes = sorted(note for (note,) in sql("SELECT note FROM log"))
            assert notes == sorted(expected), notes
        except BaseException:
            for file in sorted(airflow.home.glob("logs/dag_id=*/*/*/*.log")):
                print(f"--- {file.relative_to(airflow.home)}\n{file.read_text()[-2500:]}")
            raise
        finally:
            for name in list(airflow.processes):
                airflow.kill(name)
    print(f"{venv.name}: passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
