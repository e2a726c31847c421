"""Other people's clients against the served emulator. `.ci/clients` installs them and runs these."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.clients import with_connections

HERE = Path(__file__).parent
pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif("CLIENTS_BIN" not in os.environ, reason="run .ci/clients"),
]


@pytest.fixture(autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []


def run(program, *arguments, **options):
    command = [Path(os.environ["CLIENTS_BIN"], program), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return re.sub(r"\x1b\[\d+m", "", done.stdout)  # without colours


@pytest.mark.parametrize("script", ["use_sqlalchemy.py", "use_core.py"])
def test_a_library(script, served):
    run("python", HERE / script, json.dumps(served))


def test_dbt_builds_from_nothing_and_again(served, sql, tmp_path):
    project = shutil.copytree(HERE / "dbt", tmp_path / "dbt")
    target = served | {
        "type": "snowflake",
        "database": "lab",
        "schema": "marts",
        "warehouse": "wh",
        "threads": 2,
    }
    (project / "profiles.yml").write_text(json.dumps({"shop": {"target": "ci", "outputs": {"ci": target}}}))
    run("dbt", "build", cwd=project)
    assert sql("SELECT SUM(total) FROM lab.marts.live_totals") == [(60,)]
    with (project / "seeds/orders.csv").open("a") as seed:
        seed.write("4,ann,40,2027-01-04\n")
    run("dbt", "build", cwd=project)
    assert sql("SELECT COUNT(*), SUM(amount) FROM lab.marts.facts") == [(4, 100)]
    assert sql("SELECT COUNT(*) FROM lab.marts.order_history") == [(4,)]
    run("dbt", "docs", "generate", cwd=project)
    catalog = json.loads((project / "target/catalog.json").read_text())
    assert catalog["nodes"]["model.shop.facts"]["columns"]["AMOUNT"]["type"] == "NUMBER"


def test_schemachange_with_the_settings_that_the_command_prints(tmp_path):
    (tmp_path / "setup.sql").write_text("CREATE DATABASE lab; CREATE SCHEMA lab.s; USE SCHEMA lab.s;")
    (scripts := tmp_path / "migrations").mkdir()
    (scripts / "V1__orders.sql").write_text(
        "CREATE TABLE lab.s.orders (n INT); INSERT INTO lab.s.orders VALUES (1);"
    )
    command = [Path(sys.executable).with_name("flake-orch"), "emulator", "--json", tmp_path / "setup.sql"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            entry = json.loads(server.stdout.readline()) | {"role": "accountadmin", "warehouse": "wh"}
            exported = next(line for line in server.stderr if line.startswith("export "))
            environment = with_connections(tmp_path, emulator=entry)
            environment |= dict(each.split("=") for each in shlex.split(exported)[1:])
            deploy = [
                "deploy",
                "-f",
                scripts,
                "-C",
                "emulator",
                "-c",
                "lab.s.history",
                "--create-change-history-table",
            ]
            deploy += ["--connections-file-path", tmp_path / "connections.toml"]
            first, second = (run("schemachange", *deploy, env=environment, cwd=tmp_path) for _ in range(2))
        finally:
            server.terminate()
    assert "scripts_applied=1" in first
    assert "scripts_applied=0" in second
