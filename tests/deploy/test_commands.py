"""The commands as users run them: by their arguments, through the real connector."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest
import snowflake.connector
from typer.testing import CliRunner

from flake_orch.cli import app
from flake_orch.errors import FlakeOrchError
from flake_orch.warehouse.connection import connect
from tests.support.clients import with_connections
from tests.support.deploying import PIPELINE, RESUME

STAGE = "CREATE STAGE ext URL = 's3://b/' CREDENTIALS = (AWS_KEY_ID = 'AKIA1' AWS_SECRET_KEY = 'hunter2');"


@pytest.fixture
def flake_orch(served, tmp_path, monkeypatch, cli):
    """In this process, unless `apart`: the connector finds its connections.toml only as it is imported."""
    with_connections(tmp_path, lab=served)
    monkeypatch.setenv("SNOWFLAKE_HOME", str(tmp_path))
    real = snowflake.connector.connect
    monkeypatch.setattr(
        snowflake.connector, "connect", lambda connection_name, **more: real(**served, **more)
    )

    def run(*arguments, code, apart=False):
        arguments = [*map(str, arguments), "--connection", "lab"]
        if apart:
            done = cli(*arguments, stdin=subprocess.DEVNULL)
        else:
            result = CliRunner().invoke(app, arguments)
            done = subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)
            if isinstance(error := result.exception, FlakeOrchError):
                done.returncode, done.stderr = error.exit_code, f"{done.stderr}{error}"
        assert done.returncode == code, done.stdout + done.stderr
        assert not any(secret in done.stdout + done.stderr for secret in (served["password"], "hunter2"))
        return done

    return run


def test_a_damaged_key_is_named_without_a_traceback(served, tmp_path, monkeypatch):
    (tmp_path / "key.p8").write_text("not a key")
    entry = served | {"password": None, "private_key_file": str(tmp_path / "key.p8")}
    real = snowflake.connector.connect
    monkeypatch.setattr(snowflake.connector, "connect", lambda **_: real(**entry))
    with pytest.raises(FlakeOrchError, match=r"cannot connect to 'lab'.*(PEM|key data)"):
        connect("lab")


def test_from_plan_to_status(account, flake_orch, sql, tmp_path):
    files, saved = tmp_path / "pipeline.sql", tmp_path / "plan.json"
    files.write_text(PIPELINE + STAGE + RESUME)
    assert "CREATE STREAM LAB.S.CHANGES" in flake_orch("plan", files, "--out", saved, code=3).stdout
    assert "hunter2" not in saved.read_text()
    assert "nothing was changed" in flake_orch("apply", files, code=1, apart=True).stderr
    assert sql("SHOW TASKS") == []
    assert json.loads(flake_orch("apply", files, "--plan", saved, "--yes", "--json", code=0).stdout)[
        "applied"
    ]
    assert "has changed since" in flake_orch("apply", files, "--plan", saved, "--yes", code=4).stderr

    sql("INSERT INTO raw (id) VALUES (1)")
    files.write_text(PIPELINE.replace("ON TABLE raw", "ON TABLE landed"))
    assert "1 pending change" in flake_orch("apply", files, "--yes", code=4).stdout
    assert "UNRECOVERABLE" in flake_orch("guard", files, code=4).stdout

    with ThreadPoolExecutor() as pool:
        running = pool.submit(flake_orch, "run", "root", "--json", code=0)
        while wait([running], timeout=0.05).not_done:
            account.advance(timedelta(0))
    runs = json.loads(running.result().stdout)["runs"]
    assert [run["task"] for run in runs] == ["LAB.S.ROOT", "LAB.S.LOAD", "LAB.S.TIDY"]
    sql("ALTER TASK root SUSPEND")
    (problem,) = json.loads(flake_orch("status", "--json", code=3).stdout)["problems"]
    assert (problem["kind"], problem["object"]) == ("suspended", "LAB.S.ROOT")
