"""A pipeline's life under the grants of docs/guides/privileges.md, and without each of them."""

import re
from contextlib import closing
from datetime import timedelta

import pytest

from flake_orch import deploy
from flake_orch.deploy.privileges.doctor import doctor
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.migrate import cutover
from flake_orch.runtime.options import Options
from flake_orch.runtime.start import begin
from flake_orch.runtime.step import TaskStep
from tests.support.deploying import Spy
from tests.support.privileges import GRANTS, lock_down

FILES = """
CREATE TABLE raw (id INT); CREATE TABLE landed (id INT); CREATE STREAM changes ON TABLE raw;
CREATE TASK root WAREHOUSE = etl_wh SCHEDULE = '10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('changes')
  AS INSERT INTO landed SELECT id FROM changes;
CREATE TASK tidy WAREHOUSE = etl_wh AFTER root AS DELETE FROM landed WHERE id IS NULL;
ALTER TASK tidy RESUME; ALTER TASK root RESUME;
"""
OWNERS = [each for each in GRANTS if each.endswith("pipeline")]


class Life:
    def __init__(self, account, read, sql, without=None):
        self.account, self.sql, self.logins = account, sql, lock_down(account, without=without)
        self.read = lambda text: read(text, database="SHOP", schema="ETL")
        self.project, self.deployer = self.read(FILES), Spy(self.connect("deployer"))

    def connect(self, user):
        return self.account.connect(**self.logins[user])

    def apply(self, project=None):
        deploy.apply(self.deployer, deploy.plan(self.deployer, project or self.project), timeout=0)

    def cut(self, to, **options):
        plan = cutover.plan(self.deployer, self.project, "root", to, **options)
        cutover.carry_out(self.deployer, plan, confirmed=True, timeout=0)

    def orchestrate(self, user="orchestrator", options=Options()):  # noqa: B008
        graph, outcomes = self.project.graphs[0], {}

        def connect(context):
            names = {key: value for key, value in context._asdict().items() if value}
            return closing(self.account.connect(**self.logins[user], **names))

        attempt = begin(graph, connect, options, scheduler="airflow", run_id="1", scheduled=self.account.now)
        for task in graph.tasks:
            outcomes[task.name.name] = TaskStep(graph, task, attempt, outcomes, options).run(connect)

    def arrive(self, number):
        self.sql(f"INSERT INTO shop.etl.raw VALUES ({number})")
        self.account.advance(timedelta(minutes=11))

    def steps(self):
        yield self.apply
        self.arrive(1)
        yield lambda: self.cut("airflow")
        self.arrive(2)
        self.orchestrate()
        yield lambda: self.cut("native")
        self.arrive(3)
        yield lambda: self.apply(self.read(FILES.replace("IS NULL", "< 0")))


def test_the_pages_grants_are_enough(account, read, sql):
    life = Life(account, read, sql)
    assert doctor(life.deployer, life.project).lacks == ()
    assert life.deployer.writes == []
    for step in life.steps():
        step()
    assert sql("SELECT id FROM shop.etl.landed ORDER BY id") == [(1,), (2,), (3,)]
    for user, duty in (
        ("deployer", "deploying"),
        ("orchestrator", "orchestrating"),
        ("monitor", "monitoring"),
    ):
        assert doctor(life.connect(user), life.project, scheduler="airflow", duties=[duty]).lacks == ()
    sql("ALTER TASK shop.etl.root SUSPEND")
    seen, everything = (
        deploy.status(each, database="SHOP") for each in (life.connect("monitor"), account.connect())
    )
    assert seen.to_json() == everything.to_json()
    assert seen.problems


def test_later_changes_take_only_what_the_page_adds_for_them(account, read, sql):
    life = Life(account, read, sql)
    sql("""GRANT CREATE VIEW, CREATE PROCEDURE ON SCHEMA shop.etl TO ROLE pipeline;
        CREATE TABLE theirs (id INT) CHANGE_TRACKING = TRUE; GRANT SELECT ON theirs TO ROLE pipeline;
        GRANT USAGE ON DATABASE lab TO ROLE pipeline; GRANT USAGE ON SCHEMA s TO ROLE pipeline;
        ALTER SCHEMA shop.etl ENABLE MANAGED ACCESS""")
    files = f"""CREATE STREAM other ON TABLE lab.s.theirs;
        CREATE PROCEDURE p() RETURNS INT AS BEGIN RETURN 1; END;
        {FILES} CREATE VIEW v AS SELECT id FROM landed;"""
    life.apply(life.read(files))
    sql("INSERT INTO shop.etl.raw VALUES (1)")
    edits = {"ON TABLE raw": "ON TABLE raw APPEND_ONLY = TRUE", "landed (id INT)": "landed (id INT, m INT)"}
    edits |= {
        "INTO landed": "INTO landed (id)",
        "RETURN 1": "RETURN 2",
        "id FROM landed;": "id, m FROM landed;",
    }
    for old, new in edits.items():
        files = files.replace(old, new)
    changed = life.read(files)
    assert doctor(life.deployer, changed).lacks == ()
    life.apply(changed)
    life.arrive(2)
    assert not deploy.plan(life.deployer, changed).pending
    assert sql("SELECT * FROM shop.etl.v ORDER BY id") == [(1, None), (2, None)]


@pytest.mark.parametrize("grant", OWNERS)
def test_without_a_grant_the_refusal_names_it_and_nothing_changes(account, read, sql, grant):
    life = Life(account, read, sql, without=grant)
    lacks = {
        each.grant
        for s in (None, "airflow")
        for each in doctor(life.deployer, life.project, scheduler=s).lacks
    }
    assert grant.upper() in lacks
    assert len(lacks) == 1
    with pytest.raises(FlakeOrchError, match=re.escape(grant.upper())):
        for step in life.steps():
            life.deployer.sent.clear()
            step()
    assert life.deployer.writes == []


@pytest.mark.parametrize("grant", [each for each in GRANTS if each not in OWNERS])
def test_doctor_names_what_a_monitor_lacks_and_its_grants_cure_it(account, read, sql, grant):
    life = Life(account, read, sql, without=grant)
    life.apply()
    found = doctor(life.connect("monitor"), life.project, duties=["monitoring"])
    assert {each.grant.split()[1] for each in found.lacks} == {grant.split()[1]}
    sql("\n".join(found.describe()))
    assert doctor(life.connect("monitor"), life.project, duties=["monitoring"]).lacks == ()


def test_an_orchestrators_own_role_runs_on_what_doctor_lists(account, read, sql):
    life = Life(account, read, sql)
    life.apply()
    life.cut("airflow")
    ((_, secret),) = sql("""CREATE ROLE runner; CREATE USER worker; GRANT ROLE runner TO USER worker;
        ALTER USER worker ADD PAT t ROLE_RESTRICTION = 'RUNNER'""")
    life.logins["worker"] = {"user": "worker", "password": secret}
    sql("\n".join(doctor(life.connect("worker"), life.project, duties=["orchestrating"]).describe()))
    life.arrive(1)
    life.orchestrate("worker", Options(role="RUNNER"))
    assert sql("SELECT id FROM shop.etl.landed") == [(1,)]


def test_a_blind_cutover_goes_ahead_only_on_the_users_word(account, read, sql):
    life = Life(account, read, sql, without=next(each for each in OWNERS if "MONITOR" in each))
    life.apply()
    life.cut("airflow")
    with pytest.raises(Refused, match="--assume-idle"):
        life.cut("native")
    life.cut("native", assume_idle=True)


def test_a_record_that_a_database_role_owns_can_be_cut_over(account, read, sql):
    life = Life(account, read, sql)
    sql("""CREATE DATABASE ROLE shop.keeper; GRANT DATABASE ROLE shop.keeper TO ROLE pipeline;
        GRANT OWNERSHIP ON FUTURE SEQUENCES IN SCHEMA shop.etl TO DATABASE ROLE shop.keeper""")
    for step in life.steps():
        step()
    assert sql("SELECT COUNT(*) FROM shop.etl.landed") == [(3,)]


def test_a_clone_is_not_driven_by_its_originals_orchestrator(account, read, sql):
    life = Life(account, read, sql)
    life.apply()
    life.cut("airflow")
    sql("CREATE DATABASE copy CLONE shop; GRANT USAGE ON DATABASE copy TO ROLE pipeline")
    project = read(FILES, database="COPY", schema="ETL")
    deploy.apply(admin := account.connect(warehouse="etl_wh"), deploy.plan(admin, project), timeout=0)
    assert sql(
        """SHOW TASKS LIKE 'root' IN ACCOUNT ->> SELECT "database_name", "state" FROM $1 ORDER BY 1"""
    ) == [
        ("COPY", "started"),
        ("SHOP", "suspended"),
    ]


def test_a_secondary_role_does_not_pass_for_the_owners_warehouse(account, read, sql):
    lock_down(account, without="GRANT USAGE ON WAREHOUSE etl_wh TO ROLE pipeline")
    sql("GRANT ROLE watcher TO USER deployer")
    plan = deploy.plan(
        account.connect(user="deployer", role="pipeline"), read(FILES, database="SHOP", schema="ETL")
    )
    assert any("GRANT USAGE ON WAREHOUSE ETL_WH TO ROLE PIPELINE" in each for each in plan.refusals)


def test_a_role_that_cannot_use_a_new_schema_is_refused_first(account, read, sql):
    sql("CREATE ROLE etl; GRANT EXECUTE TASK ON ACCOUNT TO ROLE etl")
    files = "CREATE DATABASE g; CREATE SCHEMA g.s; USE ROLE etl; CREATE TASK g.s.a WAREHOUSE = wh AS SELECT 1"
    refusals = "\n".join(deploy.plan(account.connect(), read(files)).refusals)
    assert "GRANT CREATE TASK ON SCHEMA G.S TO ROLE ETL" in refusals
