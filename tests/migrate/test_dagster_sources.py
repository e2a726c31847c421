"""The shapes that Dagster code comes in."""

import textwrap

import pytest

from flake_orch.migrate import importing
from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.reading import serve
from flake_orch.usercode.host import Host

ASSET = """
import dagster as dg
from dagster_snowflake import SnowflakeResource

@dg.asset
def {0}(db: SnowflakeResource):
    with db.get_connection() as connection:
        connection.cursor().execute("DELETE FROM {0}")
"""
DEFINITIONS = """
import dagster as dg
from dagster_snowflake import SnowflakeResource
from .assets import orders

defs = dg.Definitions(assets=[orders], resources={"db": SnowflakeResource(database="shop", schema="etl")})
"""
RESOURCES = """
import dagster as dg
from dagster_snowflake import SnowflakeResource

@dg.definitions
def resources():
    return dg.Definitions(resources={"db": SnowflakeResource(database="shop", schema="etl")})
"""
PACKAGE = {"src/shop/__init__.py": "", "src/shop/assets.py": ASSET.format("orders")}


@pytest.fixture(scope="module")
def host():
    with Host("dagster", serve) as found:
        yield found


@pytest.fixture
def imported(host, tmp_path):
    def run(files, source="."):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        host.send(Request(tmp_path / source, record=True))
        conversion = importing.convert(host.answer(), tmp_path, importing.place_of(None, None, None))
        return sorted(conversion.step_tasks.values()), "\n".join(conversion.refusals())

    return run


@pytest.mark.parametrize("source", [".", "src", "src/shop", "src/shop/assets.py"])
@pytest.mark.parametrize("entry", ["definitions.py", "__init__.py"])
def test_a_project_its_package_and_a_lone_module_all_get_the_projects_resources(imported, source, entry):
    files = {**PACKAGE, f"src/shop/{entry}": DEFINITIONS, "tests/test_it.py": "import dagster; 1 / 0"}
    assert imported(files, source) == (["SHOP.ETL.ORDERS"], "")


def test_pyproject_names_the_module(imported):
    settings = '[tool.dagster]\nmodule_name = "shop.mine"'
    files = {
        **PACKAGE,
        "src/shop/mine.py": DEFINITIONS,
        "definitions.py": "1 / 0",
        "pyproject.toml": settings,
    }
    assert imported(files) == (["SHOP.ETL.ORDERS"], "")


def test_a_resource_that_nothing_binds_is_supplied(imported):
    code = """
    import dagster as dg

    @dg.asset(required_resource_keys={"snowflake", "mail"}, io_manager_key="warehouse")
    def totals(context):
        with context.resources.snowflake.get_connection() as connection:
            connection.cursor().execute("CREATE OR REPLACE TABLE totals AS SELECT 1 AS n")
    """
    assert imported({"assets.py": code}, "assets.py") == (["TOTALS"], "")


@pytest.mark.parametrize("source", [".", "shop/defs"])
def test_a_broken_file_in_a_defs_tree_does_not_stop_the_others(imported, source):
    entry = """
    from pathlib import Path
    import dagster as dg

    @dg.definitions
    def defs():
        return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
    """
    files = {
        "pyproject.toml": '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "shop"',
        "shop/__init__.py": "",
        "shop/definitions.py": entry,
        "shop/defs/a.py": ASSET.format("a"),
        "shop/defs/deep/b.py": ASSET.format("b"),
        "shop/defs/resources.py": RESOURCES,
    }
    assert imported(files, source) == (["SHOP.ETL.A", "SHOP.ETL.B"], "")
    tasks, refusals = imported({"shop/defs/broken.py": "import dagster\noops"}, source)
    assert tasks == ["SHOP.ETL.A", "SHOP.ETL.B"]
    assert refusals.count("\n") == 0 and "broken.py:2" in refusals


def test_a_defs_tree_with_no_project(imported):
    assert imported({"defs/a.py": ASSET.format("a"), "defs/r.py": RESOURCES}, "defs") == (["SHOP.ETL.A"], "")


def test_what_a_missing_package_makes_is_never_dropped_in_silence(imported):
    code = ASSET.format("a") + textwrap.dedent("""
    from dagster_dbt import DbtCliResource, dbt_assets
    from dagster_slack import make_slack_on_run_failure_sensor
    from elsewhere import make_schedule

    @dbt_assets(manifest="m")
    def models(context, dbt: DbtCliResource): ...

    defs = dg.Definitions(
        assets=[a, {}],
        schedules=[{}],
        sensors=[make_slack_on_run_failure_sensor("#data")],
        resources={{"db": SnowflakeResource(), "dbt": DbtCliResource(project_dir=".")}},
    )
    """)
    assert imported({"definitions.py": code.format("", "")}) == (["A"], "")
    assert (
        "dagster_dbt.dbt_assets, which is not" in imported({"definitions.py": code.format("models", "")})[1]
    )
    assert "elsewhere.make_schedule" in imported({"definitions.py": code.format("", "make_schedule()")})[1]


def test_an_error_that_a_stand_in_may_cause_names_the_package(imported):
    code = "import dagster as dg, dagster_far\ndg.define_asset_job('j', partitions_def=dagster_far.days())"
    with pytest.raises(Exception, match=r"definitions.py:2: .*install dagster-far"):
        imported({"definitions.py": code})


def test_components_in_yaml_need_neither_the_package_nor_the_password(imported):
    files = {
        "shop/__init__.py": "",
        "shop/defs/conn/defs.yaml": """
            type: dagster_snowflake.SnowflakeConnectionComponent
            attributes: {account: a, password: "{{ env.PASSWORD }}", database: shop, schema: etl}
        """,
        "shop/defs/sql/defs.yaml": """
            type: dagster.TemplatedSqlComponent
            attributes:
              sql_template: DELETE FROM mart
              assets: [{key: mart}]
              connection: "{{ context.load_component('conn') }}"
        """,
    }
    tasks, refusals = imported(files)
    assert (len(tasks), tasks[0][:9], refusals) == (1, "SHOP.ETL.", "")
    beside = imported({"shop/defs/dbt/defs.yaml": "type: dagster_far.Project"})
    assert beside[0] == tasks
    assert "dbt/defs.yaml" in beside[1] and "dagster_far" in beside[1]
