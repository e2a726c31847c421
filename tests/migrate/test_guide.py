"""The commands of docs/guides/migrating.md, in order, and the command line's refusals."""

import json
import re
import shlex
from pathlib import Path

import flake_orch
from flake_orch import deploy
from flake_orch.emulator import Emulator
from tests.support.clients import with_connections

ROOT = Path(__file__).parents[2]


def test_every_command_of_the_guide_succeeds(cli, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = re.findall(
        r"^\$ flake-orch (.*)", (ROOT / "docs/guides/migrating.md").read_text(), re.MULTILINE
    )
    with Emulator() as account, account.serve() as params:
        connection = account.connect()
        deploy.apply(
            connection, deploy.plan(connection, flake_orch.load(ROOT / "examples/orders")), timeout=0
        )
        environment = with_connections(tmp_path, shop=params)
        for command in commands:
            done = cli(*shlex.split(command), env=environment)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    bodies = [
        {t.name: t.body for t in flake_orch.load(tmp_path / each).tasks} for each in ("pipeline", "back")
    ]
    assert bodies[0] == bodies[1] != {}


def test_a_refusal_writes_nothing_and_a_check_without_tables_is_inconclusive(cli, tmp_path):
    arguments = ("import", "--from", "dagster", ROOT / "examples/orders/dagster", "--out", "out", "--json")
    refused = cli(*arguments)
    assert (refused.returncode, json.loads(refused.stdout)["counts"]["not-convertible"]) == (4, 5)
    assert not (tmp_path / "out").exists()
    unchecked = cli(*arguments, "--record", "--check")
    assert unchecked.returncode == 5
    assert "nothing defines SHOP.ETL.CUSTOMERS" in unchecked.stderr
    assert (tmp_path / "out/tasks/orders.sql").exists()
