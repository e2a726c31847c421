"""Exports that pick their environment as they load, and keep its secrets out of their files."""

import runpy
from pathlib import Path

import pytest

import flake_orch
from flake_orch.errors import Refused
from flake_orch.files.paths import EXPORT_RECORD
from flake_orch.harness import check
from flake_orch.migrate.environments import Given
from flake_orch.migrate.exporting import export
from flake_orch.migrate.output import write

SECRET = "hunter2-s3cr3t"
FILES = {
    "flake-orch.toml": """
        database = "DEV"
        schema = "S"
        paths = ["sql"]
        vars = { warehouse = "SMALL" }
        [env.prod]
        connection = "prod"
        database = "SHOP"
        vars = { warehouse = "LARGE" }
    """,
    "sql/p.sql": """{% from 'body.j2' import body %} CREATE TABLE log (note STRING);
        CREATE TASK t WAREHOUSE = {{ warehouse }} SCHEDULE = '10 MINUTE' AS {{ body() }};""",
    "body.j2": "{% macro body() %}INSERT INTO log VALUES ('x'){% endmacro %}",
    "unrelated.j2": "",
    "scenarios/s.yaml": "duration: 15m",
}
WITH_SECRET = {
    "p.sql": """CREATE DATABASE d; CREATE SCHEMA s; CREATE TABLE log (note STRING);
        CREATE STAGE files URL = 's3://b/' CREDENTIALS = (AWS_SECRET_KEY = '{{ env_var("API_TOKEN") }}');
        CREATE TASK t WAREHOUSE = wh SCHEDULE = '10 MINUTE'
        AS INSERT INTO log VALUES ('{{ env_var("API_TOKEN", "a default") }} {% raw %}{{{% endraw %}');""",
    "scenarios/s.yaml": "duration: 15m",
}


@pytest.fixture
def exported(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)

    def run(files, to, env=None):
        write(source := tmp_path / "source", files, "record")
        project = flake_orch.load(source, env=env)
        written = export(project, to, given=Given([source])).files
        write(tmp_path / "out", written, EXPORT_RECORD)
        return project, tmp_path / "out", written

    return run


@pytest.mark.parametrize("exported_for", [None, "prod"])
def test_definitions_take_the_environment_of_the_process_that_loads_them(exported, monkeypatch, exported_for):
    _, out, files = exported(FILES, "dagster", exported_for)
    assert sorted(files) == [
        "definitions.py",
        *(f"pipeline/{n}" for n in ("body.j2", "flake-orch.toml", "sql/p.sql")),
    ]
    found = []
    for env in ("", "prod"):
        monkeypatch.setenv("FLAKE_ORCH_ENV", env)
        loaded = runpy.run_path(str(out / "definitions.py"))
        defs, task = loaded["defs"], loaded["project"].task("t")
        found.append((defs.jobs[0].name, task.warehouse, defs.resources["snowflake_tasks"].connection_name))
    assert found == [("dev__s__t", "SMALL", "default"), ("shop__s__t", "LARGE", "prod")]


@pytest.mark.parametrize(
    ("files", "env", "name"), [(FILES, "prod", "FLAKE_ORCH_ENV"), (WITH_SECRET, None, "API_TOKEN")]
)
def test_what_was_set_at_the_export_must_be_set_at_the_load(exported, monkeypatch, files, env, name):
    _, out, _ = exported(files, "dagster", env)
    monkeypatch.delenv(name, raising=False)
    with pytest.raises(RuntimeError, match=name):
        runpy.run_path(str(out / "definitions.py"))


@pytest.mark.parametrize(("files", "env", "to"), [(FILES, "prod", "airflow"), (WITH_SECRET, None, "dagster")])
def test_such_an_export_can_be_checked(exported, backends, files, env, to):
    project, out, _ = exported(files, to, env)
    scenario = project.root / "scenarios" / "s.yaml"
    report = check(project, [scenario], [backends(to)], user_code={to: out}, experiments=False)
    assert report.outcomes[0].verdict == "equivalent", report.text()


@pytest.mark.parametrize("to", ["airflow", "dagster", "sql"])
def test_a_secret_from_the_environment_is_in_no_file(exported, to):
    project, out, files = exported(WITH_SECRET, to)
    assert SECRET not in "".join(files.values())
    again = flake_orch.load(out / ("pipeline.sql" if to == "sql" else "pipeline"))
    assert again.task("t").body == project.task("t").body == f"INSERT INTO log VALUES ('{SECRET} {{{{')"


def test_a_secret_that_the_files_transform_is_not_written_to_a_script(exported):
    with pytest.raises(Refused, match="API_TOKEN"):
        exported({"p.sql": """CREATE TASK a.b.t AS SELECT '{{ env_var("API_TOKEN") | upper }}'"""}, "sql")


def test_a_timeout_on_the_schema_is_written_on_the_root(exported):
    script = "CREATE DATABASE d; CREATE SCHEMA s USER_TASK_TIMEOUT_MS = 14400000; CREATE TASK t AS SELECT 1"
    _, out, _ = exported({"p.sql": script}, "dagster")
    task = runpy.run_path(str(Path(out, "definitions.py")))["pipeline"].task("t")
    assert task.parameters == {"USER_TASK_TIMEOUT_MS": 14_400_000}
