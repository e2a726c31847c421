"""What `import` loads, `check --dags` loads, and it says what it had to suppose."""

import json

import pytest
from typer.testing import CliRunner

from flake_orch.cli import app
from flake_orch.errors import FlakeOrchError

TABLES = "CREATE TABLE src (n INT); CREATE TABLE dst (n INT); CREATE STREAM s ON TABLE src;"
PLAIN = TABLES + "CREATE TASK load WAREHOUSE = wh SCHEDULE = '10 MINUTE' AS INSERT INTO dst VALUES (1);"
CRON = 'with DAG("d", schedule="*/10 * * * *", start_date=datetime(2027, 3, 1, 0, 1, tzinfo=UTC)):\n    '


def supposed(outcome):
    return "\n".join(outcome.traces["airflow"].assumptions)


def test_a_notifier_from_a_missing_provider_and_a_broken_file_do_not_stop_it(check_dags, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "broken.py").write_text("from airflow.sdk import DAG\noops")
    dags = "from airflow.providers.nowhere.notifications import tell\n"
    dags += CRON.replace('"d",', '"d", on_failure_callback=tell(),')
    dags += 'Sql("load", on_failure_callback=tell(text="x"))'
    outcome = check_dags(PLAIN, dags, "duration: 10m\ntasks: {load: {fails: [1]}}")
    assert outcome.verdict == "equivalent"
    assert "nowhere.notifications.tell, which is not installed, is not called" in supposed(outcome)
    assert "broken.py:2" in supposed(outcome)
    with pytest.raises(FlakeOrchError, match=r"broken.py:2"):
        check_dags(PLAIN, CRON + 'Sql("other", "SELECT 1")', "duration: 10m")


@pytest.mark.parametrize(
    ("step", "need"),
    [
        ("Sql(\"load\", f\"INSERT INTO dst VALUES ('{Variable.get('n')}')\")", "the Variable n"),
        ('Sql("load") if Variable.get("n") != "off" else None', "decisions by the Variable n"),
        ('task(task_id="ping")(lambda: nowhere.ping() and None)() >> Sql("load")', "nowhere.ping"),
    ],
)
def test_a_stand_in_that_matters_makes_it_inconclusive(check_dags, step, need):
    outcome = check_dags(
        PLAIN, "import nowhere\nfrom airflow.sdk import Variable\n" + CRON + step, "duration: 10m"
    )
    assert outcome.verdict == "inconclusive"
    assert need in outcome.unknown[0]


def test_airflow_2_has_its_own_defaults_and_that_is_listed(check_dags, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "requirements.txt").write_text("apache-airflow[snowflake]==2.10.5\n")
    (tmp_path / "dags" / "old.py").write_text(
        "from datetime import datetime\n"
        "from airflow import DAG\n"
        "from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql\n"
        "with DAG('old', schedule='*/10 * * * *', start_date=datetime(2027, 3, 1)):\n"
        "    Sql(task_id='load', conn_id='x', sql='INSERT INTO dst VALUES ({{ execution_date.minute + 1 }})')"
    )
    outcome = check_dags(PLAIN, "", "duration: 10m")
    assert outcome.verdict == "equivalent"
    assert "old: written for Airflow 2" in supposed(outcome)


def test_with_no_task_the_dag_is_compared_with_its_import(tmp_path):
    (tmp_path / "setup.sql").write_text(f"CREATE DATABASE lab; CREATE SCHEMA etl; {TABLES}")
    (tmp_path / "s.yaml").write_text(
        "duration: 1h\nevents: [{at: 1m, sql: INSERT INTO src VALUES (7)}]\n"
        "expect: [{sql: SELECT n FROM dst, rows: [7]}]"
    )
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "move.py").write_text(
        "from airflow.sdk import DAG\n"
        "from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql\n"
        "from airflow.providers.standard.operators.bash import BashOperator\n"
        "with DAG('move', schedule='@hourly'):\n"
        "    Sql(task_id='move', conn_id='sf', sql='INSERT INTO dst SELECT n FROM s')\n"
        "with DAG('other'):\n"
        "    BashOperator(task_id='shell', bash_command='true')\n"
    )
    paths = [str(tmp_path / name) for name in ("setup.sql", "dags", "s.yaml")]
    result = CliRunner().invoke(
        app, ["check", paths[0], "--dags", paths[1], "--scenario", paths[2], "--json"]
    )
    report = json.loads(result.stdout)
    (scenario,) = report["scenarios"]
    assert (scenario["verdict"], scenario["findings"]) == ("equivalent", [])
    assert result.exit_code == 5
    assert "other.shell cannot be converted" in report["inconclusive"][0]
