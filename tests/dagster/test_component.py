import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dagster_plugin.loading import load_file

FILES = {
    "pyproject.toml": """
[project]
name = "shop"
version = "0"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "shop"
""",
    "shop/__init__.py": "",
    "shop/definitions.py": """
from pathlib import Path
from dagster import definitions, load_from_defs_folder

@definitions
def defs():
    return load_from_defs_folder(project_root=Path(__file__).parents[1])
""",
    "shop/defs/__init__.py": "",
    "shop/defs/orders/pipeline.sql": """
CREATE STREAM changes ON TABLE log;
CREATE TASK root WAREHOUSE = wh SCHEDULE = '1 HOUR' AS INSERT INTO log VALUES ('<% who %>');
""",
}
DEFS = """
type: dagster_plugin.SnowflakeTasksComponent
attributes:
  database: lab
  default_schema: s
  variables: {{who: me}}
  connection: {}
  naming: {{job_prefix: sf_, key_prefix: [sf], group_name: orders}}
"""


@pytest.fixture
def folder(tmp_path, served, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))  # loading leaves stand-ins for packages
    monkeypatch.setenv("SECRET", served["password"])
    defs = DEFS.format(json.dumps(served | {"password": "{{ env.SECRET }}"}))
    for name, text in (FILES | {"shop/defs/orders/defs.yaml": defs}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_defs_yaml_gives_a_job_that_runs(folder, sql):
    sql("CREATE TABLE log (note STRING)")
    result = load_file(folder / "shop").get_job("sf_lab__s__root").execute_in_process()
    assert sql("SELECT * FROM log") == [("me",)]
    assert result.get_asset_materialization_events()[0].asset_key.path == ["sf", "lab", "s", "log"]


def test_dg_lists_and_checks_it(folder):
    if not (program := shutil.which("dg", path=Path(sys.executable).parent)):
        pytest.skip("needs dagster-dg-cli")

    def dg(*arguments):
        return subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True, timeout=300)

    assert "dagster_plugin.SnowflakeTasksComponent" in dg("list", "components", "--json").stdout
    assert "sf_lab__s__root_interval" in (listed := dg("list", "defs", "--json")).stdout, listed.stderr
    assert dg("check", "yaml").returncode == 0
    with (folder / "shop/defs/orders/defs.yaml").open("a") as file:
        file.write("  poll_secs: 3\n")
    assert "'poll_secs' was unexpected" in dg("check", "yaml").stdout
