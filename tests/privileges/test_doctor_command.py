import json
from pathlib import Path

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
