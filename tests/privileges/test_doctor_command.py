import json
from pathlib import Path

from flake_orch import deploy
from flake_orch.deploy.privileges.doctor import doctor
from tests.support.clients import with_connections
from tests.support.privileges import lock_down

EXAMPLE = Path(__file__).parents[2] / "examples" / "orders"


def test_it_prints_a_script_that_cures_what_it_found(account, served, sql, cli, tmp_path):
    login = lock_down(account, without="GRANT CREATE STREAM ON SCHEMA shop.etl TO ROLE pipeline")["deployer"]
    environment = with_connections(tmp_path, prod=served | login)
    done = cli("doctor", EXAMPLE, "--connection", "prod", env=environment)
    assert (done.returncode, done.stderr) == (3, "")
    assert "GRANT CREATE STREAM ON SCHEMA SHOP.ETL TO ROLE PIPELINE;" in done.stdout.splitlines()
    sql(done.stdout)
    done = cli("doctor", EXAMPLE, "--connection", "prod", "--json", env=environment)
    assert (done.returncode, json.loads(done.stdout)["missing"]) == (0, [])
    assert cli("apply", EXAMPLE, "--yes", "--connection", "prod", env=environment).returncode == 0


def test_roles_that_suffice_lack_nothing_before_anything_exists(account, read):
    project = read("""USE ROLE loader; CREATE DATABASE g; CREATE SCHEMA g.s; CREATE TABLE g.s.t (n INT);
        USE ROLE etl; CREATE STREAM g.s.c ON TABLE g.s.t;
        CREATE TASK g.s.a WAREHOUSE = wh AS SELECT * FROM c""")
    assert doctor(account.connect(), project, scheduler="airflow").lacks == ()
    assert not deploy.plan(account.connect(), project).refusals


def test_a_role_that_may_create_its_database_needs_nothing_in_it(account, read, sql):
    sql("CREATE ROLE r; GRANT EXECUTE TASK ON ACCOUNT TO ROLE r")
    project = read(
        "CREATE DATABASE g; CREATE TABLE t (n INT); CREATE TASK a WAREHOUSE = wh AS SELECT * FROM t"
    )
    assert doctor(account.connect(role="r"), project).to_json()["grants"] == [
        "GRANT CREATE DATABASE ON ACCOUNT TO ROLE R"
    ]
