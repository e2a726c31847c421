"""The manual's examples run, its links lead somewhere, and its command reference is whole."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from flake_orch.cli import app
from tests.support.clients import with_connections

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


# These need a real orchestrator, or have a test that checks more: tests/live, tests/migrate/test_guide.py.
ELSEWHERE = ("cutover.md", "migrating.md")


def examples(page):
    """Its commands with their exit codes, apart from the server's; and its Python."""
    text = page.read_text()
    lines = re.findall(r"^(?:\$ )?flake-orch ((?!emulator)[a-z].*)", text, re.M)
    commands = [(shlex.split(each, comments=True), re.search(r"# exits with (\d)", each)) for each in lines]
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S))
    return [(words, int(status[1]) if status else 0) for words, status in commands], code


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name not in ELSEWHERE and any(examples(p))], ids=lambda page: page.name
)
def test_the_examples_run(page, cli, served, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if "flake-orch init" not in page.read_text():
        shutil.copytree(ROOT / "examples" / "orders", tmp_path / "pipeline")
    (tmp_path / "V12__widen_orders.sql").write_text("ALTER TABLE shop.etl.raw_orders ADD COLUMN note STRING")
    environment = with_connections(tmp_path, prod=served) | {"AIRFLOW_HOME": str(tmp_path / "airflow")}
    commands, code = examples(page)
    for words, status in commands:
        done = cli(*words, env=environment)
        assert done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"
    (tmp_path / "example.py").write_text(code)
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, env=environment, check=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_exists_with_its_options(page):
    for name, rest in re.findall(r"^(?:\$ )?flake-orch ([a-z]+)([^#\n]*)", page.read_text(), re.M):
        known = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, name + rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_reference_names_every_option():
    text = (ROOT / "docs/reference/commands.md").read_text()
    shared = text[text.index("| Shared") :]
    rows = {re.search(r"`(\w+)", row)[1]: row for row in text.splitlines() if re.match(r"\| \[?`[a-z]", row)}
    rows["check"] += rows["simulate"]
    for name, command in COMMANDS.items():
        options = {each for parameter in command.params for each in parameter.opts if each.startswith("--")}
        assert {each for each in options if f"`{each}" not in rows[name] + shared} == set(), name
