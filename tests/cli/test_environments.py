"""`--env` ties variables, context and connection together."""

import json

import pytest
from typer.testing import CliRunner

from flake_orch.cli import app
from tests.support.clients import with_connections

SETTINGS = """
database = "DEV"
vars = { size = "S" }
[env.dev]
connection = "dev"
[env.prod]
connection = "prod"
database = "LAB"
schema = "S"
vars = { size = "L" }
"""


@pytest.fixture
def run(cli, served, tmp_path):
    (tmp_path / "flake-orch.toml").write_text(SETTINGS)
    (tmp_path / "p.sql").write_text(
        "CREATE TASK t WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS SELECT '{{ size }}';"
    )
    environment = with_connections(tmp_path, prod=served)
    return lambda command: cli(*command.split(), env=environment)


def test_an_environment_gives_the_connection_the_context_and_the_variables(run, sql):
    assert run("apply . --env prod --yes").returncode == 0
    assert "SELECT 'L'" in sql("DESCRIBE TASK t")[0]
    assert json.loads(run("status --env prod --json").stdout)["graphs"][0]["root"] == "LAB.S.T"
    assert "SELECT 'XL'" in run("inspect . --env prod --var size=XL --json").stdout


@pytest.mark.parametrize("slip", ["", "--env dev"])
def test_other_values_never_reach_an_environments_connection(run, sql, slip):
    done = run(f"apply . --connection prod --yes {slip}")
    assert (done.returncode, "pass --env prod" in done.stderr, sql("SHOW TASKS IN ACCOUNT")) == (4, True, [])


def test_a_connection_is_still_needed_and_a_misspelt_environment_is_named(run):
    assert run("plan .").returncode == 2
    assert "did you mean prod" in run("lint . --env prd").stderr


def test_help_lists_every_command():
    listed = {
        line.split()[0] for line in CliRunner().invoke(app, ["--help"]).output.splitlines() if line.strip()
    }
    assert {each.name for each in app.registered_commands} <= listed
    assert CliRunner().invoke(app, ["--version"]).output.startswith("flake-orch 0.")
