"""Whatever a pipeline uses of other roles', `doctor` names it, and its script is the cure."""

from datetime import timedelta

import pytest

from flake_orch import deploy
from flake_orch.deploy.privileges.doctor import doctor
from tests.support.privileges import lock_down

THEIRS = """CREATE TABLE t (n INT); CREATE SEQUENCE q; CREATE STAGE files; CREATE FILE FORMAT csv TYPE = CSV;
CREATE FUNCTION f(a INT) RETURNS INT AS 'a'; CREATE TASK other WAREHOUSE = etl_wh AS SELECT 1;
CREATE MASKING POLICY hide AS (v INT) RETURNS INT -> 0; CREATE TAG team; CREATE ROLE keeper;"""


@pytest.fixture
def deployer(account, sql):
    login = lock_down(account)["deployer"]
    sql(THEIRS)
    return account.connect(**login)


def pipeline(read, objects, body):
    task = f"CREATE TASK k WAREHOUSE = etl_wh SCHEDULE = '5 MINUTE' AS {body}; ALTER TASK k RESUME"
    return read(f"CREATE TABLE o (n INT); {objects} {task}", database="SHOP", schema="ETL")


@pytest.mark.parametrize(
    ("objects", "body"),
    [
        ("CREATE VIEW v AS SELECT n FROM lab.s.t;", "INSERT INTO shop.etl.o (n) SELECT n FROM v"),
        ("CREATE FUNCTION g() RETURNS INT AS 'SELECT MAX(n) FROM lab.s.t';", "INSERT INTO o SELECT g()"),
        ("CREATE TABLE u LIKE lab.s.t;", "DELETE FROM u"),
        ("CREATE TABLE u (n INT MASKING POLICY lab.s.hide) WITH TAG (lab.s.team = 'x');", "DELETE FROM u"),
        ("CREATE STREAM c WITH TAG (lab.s.team = 'x') ON TABLE o;", "DELETE FROM o"),
        ("", "INSERT INTO o SELECT lab.s.q.NEXTVAL"),
        ("", "COPY INTO o FROM @lab.s.files FILE_FORMAT = (FORMAT_NAME = lab.s.csv)"),
        ("", "EXECUTE TASK lab.s.other"),
    ],
)
def test_its_grants_are_enough_to_deploy_and_run(account, sql, read, deployer, objects, body):
    project = pipeline(read, objects, body)
    sql("\n".join(doctor(deployer, project).describe()))
    assert doctor(deployer, project).lacks == ()
    deploy.apply(deployer, deploy.plan(deployer, project), timeout=0)
    account.advance(timedelta(minutes=6))
    runs = "SELECT state FROM TABLE(shop.information_schema.task_history(TASK_NAME => 'K')) ORDER BY 1"
    assert sql(runs) == [("SCHEDULED",), ("SUCCEEDED",)]


def test_a_routine_of_unknown_signature_is_missing_until_it_is_granted(sql, read, deployer):
    project = pipeline(read, "", "INSERT INTO o SELECT lab.s.f(1)")
    sql("\n".join(doctor(deployer, project).describe()))
    (lack,) = doctor(deployer, project).lacks
    sql(lack.grant.removeprefix("-- ").replace("<its argument types>", "INT"))
    assert doctor(deployer, project).lacks == ()


def test_a_future_owner_must_be_a_role_that_the_deployer_holds(sql, read, deployer):
    sql("GRANT OWNERSHIP ON FUTURE TABLES IN SCHEMA shop.etl TO ROLE keeper")
    found = doctor(deployer, pipeline(read, "", "DELETE FROM o"))
    assert [each.grant for each in found.lacks] == ["GRANT ROLE KEEPER TO ROLE PIPELINE"]


def test_the_source_of_a_stream_that_others_own_is_needed_too(sql, read, deployer):
    sql("CREATE STREAM theirs ON TABLE t")
    project = pipeline(read, "", "INSERT INTO o SELECT n FROM lab.s.theirs")
    sql("GRANT USAGE ON DATABASE lab TO pipeline; GRANT USAGE ON SCHEMA lab.s TO pipeline")
    sql("GRANT SELECT ON STREAM lab.s.theirs TO pipeline")
    (lack,) = doctor(deployer, project).lacks
    sql(lack.grant.removeprefix("-- ").replace("<the source of LAB.S.THEIRS>", "lab.s.t"))
    assert doctor(deployer, project).lacks == ()


def test_the_future_owner_of_a_task_must_be_able_to_run_it(account, sql, read, deployer):
    sql("GRANT OWNERSHIP ON FUTURE TASKS IN SCHEMA shop.etl TO keeper; GRANT ROLE keeper TO ROLE pipeline")
    project, grant = pipeline(read, "", "SELECT 1"), "GRANT EXECUTE TASK ON ACCOUNT TO ROLE KEEPER"
    assert doctor(deployer, project).lacks  # its token cannot take that role
    free = account.connect(role="PIPELINE", warehouse="ETL_WH")
    assert grant in [each.grant for each in doctor(free, project).lacks]
    assert any(grant in each for each in deploy.plan(free, project).refusals)


def test_no_all_clear_covers_a_name_that_may_be_hidden(sql, read, deployer):
    project = pipeline(read, "", "DELETE FROM o")
    assert "out of sight: SHOP.ETL.O" in list(doctor(deployer, project).describe())[-1]
    deploy.apply(deployer, deploy.plan(deployer, project), timeout=0)
    assert list(doctor(deployer, project).describe())[-1] == "-- nothing is missing for deploying, monitoring"
