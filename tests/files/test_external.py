import pytest

import flake_orch
from flake_orch import FlakeOrchError
from flake_orch.emulator import Emulator

OURS = """CREATE DATABASE IF NOT EXISTS shop; USE SCHEMA shop.public;
CREATE STREAM s ON TABLE crm.sync.people;
CREATE TABLE kept (id INT);
CREATE TASK t SCHEDULE = '5 MINUTE' AS INSERT INTO kept SELECT id FROM s;
"""
THEIRS = """CREATE DATABASE IF NOT EXISTS shop; CREATE DATABASE crm; CREATE SCHEMA sync;
CREATE TABLE people (id INT); CREATE STREAM theirs ON TABLE people;
CREATE TASK fill SCHEDULE = '5 MINUTE' AS SELECT 1;
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def names(objects):
    return sorted(each.name[-1] for each in objects)


@pytest.mark.parametrize(
    "files",
    [
        {"a/crm.sql": THEIRS, "flake-orch.toml": 'external = ["a/*.sql"]'},
        {"z/crm.sql": THEIRS, "flake-orch.toml": 'paths = ["p.sql"]\nexternal = "z"'},
        {"a/crm.sql": "-- flake-orch: external\r\n" + THEIRS},
    ],
)
def test_external_objects_are_held_apart_and_simulated(tmp_path, files):
    project = flake_orch.load(write(tmp_path, {"p.sql": OURS, **files}))
    assert not project.diagnostics
    assert (names(project.tasks), names(project.streams)) == (["T"], ["S"])
    assert names(project.definitions) == ["KEPT", "SHOP"]
    assert {each.source.file for each in project.script} == {str(tmp_path / "p.sql")}
    assert names(project.external.definitions) == ["CRM", "PEOPLE", "SYNC"]
    whole = project.whole
    assert whole.whole is whole
    assert names(filter(whole.is_external, whole.streams + whole.tasks)) == ["FILL", "THEIRS"]
    with Emulator() as account:
        assert not account.load(project)
        assert account.connect().cursor().execute("SELECT * FROM shop.public.s").fetchall() == []


def test_our_files_cannot_take_over_or_alter_an_external_object(tmp_path):
    more = "CREATE OR REPLACE TABLE crm.sync.people (id INT); ALTER TABLE crm.sync.people ADD x INT;"
    project = flake_orch.load(write(tmp_path, {"a.sql": "-- flake-orch: external\n" + THEIRS, "p.sql": more}))
    assert [each.code for each in project.diagnostics] == ["changes-external"] * 2
    assert (project.script, project.definitions) == ((), ())


def test_an_external_pattern_must_match(tmp_path):
    with pytest.raises(FlakeOrchError, match=r"external: .*sorces"):
        flake_orch.load(write(tmp_path, {"p.sql": OURS, "flake-orch.toml": 'external = ["sorces/*.sql"]'}))


def test_an_environment_overrides_the_keys_above_it_and_the_caller_overrides_both(tmp_path):
    settings = """database = "DEV"
vars = { size = "S", zone = "UTC", who = "a" }
[stubs]
db.s.t = ""
[env.prod]
connection = "live"
database = "SHOP"
vars = { size = "L", who = "b" }
"""
    write(tmp_path, {"p.sql": "CREATE TASK t AS SELECT 1;", "flake-orch.toml": settings})
    assert flake_orch.load(tmp_path).tasks[0].name.database == "DEV"
    project = flake_orch.load(tmp_path, env="prod", variables={"who": "c"})
    assert (project.tasks[0].name.database, project.settings.connection) == ("SHOP", "live")
    assert project.settings.variables == {"size": "L", "zone": "UTC", "who": "c"}
    assert project.settings.stubs == {"db.s.t": ""}
    with pytest.raises(FlakeOrchError, match="no environment 'prd'; did you mean prod"):
        flake_orch.load(tmp_path, env="prd")
