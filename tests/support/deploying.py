"""A project folder and an account, for the tests of deployment."""

from __future__ import annotations

import flake_orch
from flake_orch import deploy
from flake_orch.sql.syntax.tokens import string_value, tokenize
from flake_orch.warehouse.ownership import read_ownership, record_name, record_sql
from flake_orch.warehouse.show import Scope
from flake_orch.warehouse.tasks import list_tasks

PIPELINE = """
CREATE OR REPLACE TABLE raw (id INT, note VARCHAR(10));
CREATE OR REPLACE TABLE landed (id INT);
CREATE OR REPLACE STREAM changes ON TABLE raw;
CREATE OR REPLACE TASK root WAREHOUSE = wh SCHEDULE = '10 MINUTE' AS SELECT 1;
CREATE OR REPLACE TASK load WAREHOUSE = wh AFTER root WHEN SYSTEM$STREAM_HAS_DATA('changes')
  AS INSERT INTO landed (id) SELECT id FROM changes;
CREATE OR REPLACE TASK tidy WAREHOUSE = wh FINALIZE = root AS SELECT 2;
"""
RESUME = "ALTER TASK tidy RESUME; ALTER TASK load RESUME; ALTER TASK root RESUME;"
STARTED = {"ROOT": True, "LOAD": True, "TIDY": True}


def write_ownership(connection, root, record):
    exists = read_ownership(connection, root) is not None
    connection.cursor().execute(record_sql(record_name(root), record, exists))


def unwrapped(sql):
    """The step inside the block in which `apply` checks its records."""
    return string_value(tokenize(sql)[-7]) if sql.startswith("BEGIN\nLET shown0") else sql


class Spy:
    """A connection that records each statement, and lets a test act before and after it."""

    def __init__(self, connection):
        self.connection, self.sent = connection, []
        self.before = self.after = lambda sql: None

    def cursor(self):
        cursor = self.connection.cursor()
        execute = cursor.execute

        def spy(whole, **options):
            sql = unwrapped(whole)
            self.before(sql)
            self.sent.append(sql)
            execute(whole, **options)
            self.after(sql)
            return cursor

        cursor.execute = spy
        return cursor

    @property
    def writes(self):
        return [sql for sql in self.sent if not sql.startswith(("SHOW", "SELECT", "DESCRIBE", "USE"))]


class Site:
    def __init__(self, folder, connection):
        self.folder, self.connection = folder, Spy(connection)

    def load(self, text):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "pipeline.sql").write_text(text)
        return flake_orch.load(self.folder, database="LAB", schema="S")

    def plan(self, text, **options):
        return deploy.plan(self.connection, self.load(text), **options)

    def apply(self, text, **options):
        """Apply, and check that nothing is then left to do."""
        plan = self.plan(text, **options)
        self.connection.sent.clear()
        deploy.apply(self.connection, plan, timeout=0)
        assert self.connection.writes == [step.sql for step in plan.steps if step.sql]
        assert self.plan(text, prune=options.get("prune", False)).steps == ()
        return plan

    def states(self):
        tasks = list_tasks(self.connection.connection, Scope("LAB", "S"))
        return {name.name: live.task.started for name, live in tasks.items()}
