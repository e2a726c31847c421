import os

import flake_orch

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache

import pytest
from hypothesis import settings

from tests.support.real_account import pytest_addoption  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Started in a shell's background, we and our children would ignore the Ctrl-C that some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

START = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.fixture
def account():
    """An emulator at 2027-03-01 00:00 UTC, with an empty schema LAB.S."""
    from flake_orch.emulator import Emulator  # the core's own tests also run on the base install

    with Emulator(start=START) as emulator:
        cursor = emulator.connect().cursor()
        cursor.execute("CREATE DATABASE lab")
        cursor.execute("CREATE SCHEMA s")
        yield emulator


@pytest.fixture
def sql(account):
    """Run a script in LAB.S, in process, and return the last statement's rows."""
    from flake_orch.sql.syntax.split import split, statement_text

    cursor = account.connect(database="LAB", schema="S").cursor()
    return lambda script: [cursor.execute(statement_text(each)).fetchall() for each in split(script)][-1]


@pytest.fixture
def served(account):
    """Arguments with which the real connector reaches LAB.S."""
    with account.serve() as params:
        yield {**params, "database": "LAB", "schema": "S"}


@pytest.fixture(scope="session")
def backends():
    """Each orchestrator's process, by name, started when first asked for and then shared."""
    from flake_orch.harness.backend import Backend

    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Backend(name)))


@pytest.fixture
def cli(tmp_path):
    """Run `flake-orch` as a user would, in a scratch folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "flake_orch.cli", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300, **options)

    return run


@pytest.fixture
def read(tmp_path):
    """Load a script, or a folder given as names and texts, in D.S."""

    def load(files, **options):
        for name, text in ({"pipeline.sql": files} if isinstance(files, str | bytes) else files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return flake_orch.load(tmp_path, **{"database": "D", "schema": "S", **options})

    return load
