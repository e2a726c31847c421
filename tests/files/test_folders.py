"""Several files: their order, and the settings beside them."""

import itertools

import pytest

import flake_orch

PARTS = [
    "CREATE OR REPLACE DATABASE shop; CREATE SCHEMA etl; CREATE TABLE src (id INT);",
    "USE SCHEMA shop.etl; CREATE STREAM s ON TABLE src; CREATE TASK r SCHEDULE = '5 M' AS SELECT 1;",
    "USE SCHEMA shop.etl; CREATE TASK c AFTER r AS SELECT 2;",
    "USE SCHEMA shop.etl; ALTER TASK c RESUME; ALTER TASK r RESUME; INSERT INTO src VALUES (1);",
]


def marks(files):
    return {name: f"INSERT INTO a VALUES ('{name}');" for name in files}


def order(project):
    return [each.text.split("'")[1] for each in project.script]


def test_natural_order(read):
    files = ["1.sql", "2_a.SQL", "10.sql", "B/1.sql", "c.sql"]
    assert order(read(marks([*files, ".git/x.sql", "notes.txt"]))) == files


def test_dbt_models_are_not_scripts(read):
    assert order(read({**marks(["setup.sql", "models/a.sql"]), "dbt_project.yml": ""})) == ["setup.sql"]


def test_schemachange_order(read):
    files = ["z/V1.2__a.sql", "V1_2_1__a.sql", "a/V1.10__a.sql", "z/R__a.sql", "a/R__b.sql", "A__a.sql"]
    assert order(read(marks(files))) == files


@pytest.mark.parametrize("parts", list(itertools.permutations(PARTS)))
def test_any_order_of_files_gives_one_project(read, parts):
    project = read({f"{n}.sql": text for n, text in enumerate(parts)})
    assert project.diagnostics == ()
    assert [(str(each.name), each.started) for each in project.tasks] == [
        ("SHOP.ETL.R", True),
        ("SHOP.ETL.C", True),
    ]
    assert (project.script[0].kind, project.script[-1].verb) == ("DATABASE", "INSERT")


def test_files_that_wait_for_each_other(read):
    project = read(
        {
            "a.sql": "CREATE TASK c AFTER r AS SELECT 1; CREATE TABLE t (id INT);",
            "b.sql": "CREATE STREAM s ON TABLE t; CREATE TASK r AS SELECT 1;",
        }
    )
    assert [each.name.name for each in project.script] == ["T", "S", "R", "C"]


def test_a_long_chain_in_reverse(read):
    files = {f"{n}.sql": f"CREATE TASK t{n} AFTER t{n + 1} AS SELECT 1" for n in range(300)}
    project = read({**files, "300.sql": "CREATE TASK t300 AS SELECT 1"})
    assert [each.name.name for each in project.script] == [f"T{n}" for n in range(300, -1, -1)]


def test_a_forward_reference_in_one_file_waits_with_a_warning(read):
    project = read("CREATE TABLE copy LIKE a; CREATE TABLE a (id INT);")
    assert [each.name.name for each in project.script] == ["A", "COPY"]
    assert [each.code for each in project.diagnostics] == ["forward-reference"]


def test_it_waits_again_in_a_replaced_database(read):
    text = "CREATE OR REPLACE DATABASE d; CREATE TABLE copy LIKE a; CREATE TABLE a (id INT);"
    project = read({"1.sql": text, "2.sql": text})
    assert [each.name.name for each in project.script if each.name] == ["A", "COPY"] * 2


def test_preambles_undo_nothing(read):
    project = read(
        {
            "a.sql": "ALTER TASK t SUSPEND; DROP TASK t; DROP DATABASE d;",
            "b.sql": "ALTER TASK t SUSPEND; CREATE OR REPLACE TASK t SCHEDULE = '5 M' AS SELECT 1;"
            "ALTER TASK t RESUME",
        }
    )
    project.require_valid()
    assert project.task("t").started


def test_a_migration_keeps_its_place_and_starts_in_the_given_context(read):
    project = read(
        {
            "V1__a.sql": "CREATE STREAM s ON TABLE t; CREATE TASK x AS SELECT 1; USE SCHEMA other;",
            "V2__a.sql": "CREATE OR REPLACE TASK x AS SELECT 2;",
            "R__t.sql": "CREATE TABLE t (id INT);",
        }
    )
    assert ([each.body for each in project.tasks], project.script[-1].kind) == (["SELECT 2"], "STREAM")


def test_a_file_with_no_context_follows_the_setup_file(read):
    project = read({"a.sql": "CREATE STREAM s ON TABLE t", "setup.sql": PARTS[0]}, database=None, schema=None)
    assert (str(project.streams[0].name), project.assumed_database) == ("SHOP.ETL.S", True)


def test_settings(read, tmp_path):
    settings = """\ufeff
        name = "shop"
        paths = ["sql", "extra/*.sql"]
        exclude = ["clean_*.sql", "sql/old"]
        database = "from_file"
        vars = {name = "x", n = 1}
        stages = {raw.inbox = "data"}
        check = {tasks = {"dag.step" = "x1"}, pass_over = "notify"}
        [[accept]]
        kind = "race"
        object = "X2"
        reason = "either order is fine"
    """
    files = dict.fromkeys(["sql/clean_up.sql", "sql/old/a.sql", "other.sql"], "CREATE TASK no AS SELECT 1")
    files |= {
        "sql/z.sql": "CREATE TASK {{ name }}{{ n }} AS SELECT 1",
        "extra/a.sql": "CREATE TASK y AS SELECT 1",
    }
    project = read({"flake-orch.toml": settings, **files}, database=None, variables={"n": 2})
    first, second = (each.name for each in project.tasks)
    assert (str(first), second.name, project.root) == ("FROM_FILE.S.X2", "Y", tmp_path)
    found = project.settings
    assert found.variables == {"name": "x", "n": 2}
    assert (found.stages, found.check_tasks, found.pass_over) == (
        {"raw.inbox": tmp_path / "data"},
        {"dag.step": "x1"},
        ("notify",),
    )
    assert found.accepted("race", first) and not found.accepted("race", second)
    assert flake_orch.load(tmp_path / "sql" / "clean_up.sql").tasks[0].name.database == "FROM_FILE"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ndatabse = 'x'", r"toml:2: unknown key 'databse'; did you mean database"),
        ("[check]\npassover = []", "did you mean pass_over"),
        ("[[accept]]\nkind = 'race'", "needs a reason"),
        ("schema = 1", "schema must be a string"),
        ("schema = ", "toml:1: this is not valid TOML"),
        ("paths = ['nowhere']", "nowhere: no such file"),
        ("exclude = ['*']", "no .sql file"),
    ],
)
def test_a_mistake_in_the_settings_is_named(read, text, message):
    with pytest.raises(flake_orch.FlakeOrchError, match=message):
        read({"flake-orch.toml": text + "\n", "a.sql": ""})
