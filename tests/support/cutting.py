"""A running graph, and stand-ins for the orchestrators that run it on the real runtime."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta

import flake_orch
from flake_orch.errors import Refused
from flake_orch.migrate import cutover
from flake_orch.migrate.cutover.remote import Deployed, Run, Tick, caught_up_tick
from flake_orch.runtime.attempt import Attempt
from flake_orch.runtime.handover import fingerprint
from flake_orch.runtime.options import Options
from flake_orch.runtime.start import begin
from flake_orch.runtime.step import TaskStep
from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.warehouse.ownership import read_ownership
from tests.support.deploying import Spy
from tests.support.privileges import lock_down

CRON, INTERVAL = "USING CRON */10 * * * * UTC", "10 MINUTE"
PIPELINE = """
CREATE TABLE raw (id INT); CREATE TABLE landed (id INT); CREATE TABLE log (task STRING, minute INT);
CREATE STREAM changes ON TABLE raw;
CREATE TASK root WAREHOUSE = wh SCHEDULE = '{schedule}'
  AS INSERT INTO log SELECT 'root',
    DATEDIFF(minute, '2027-03-01T00:00:00Z'::TIMESTAMP_LTZ, CURRENT_TIMESTAMP());
CREATE TASK load WAREHOUSE = wh AFTER root AS INSERT INTO landed SELECT id FROM changes;
CREATE TASK extra WAREHOUSE = wh AFTER root AS INSERT INTO log VALUES ('extra', NULL);
{more}
ALTER TASK load RESUME; ALTER TASK extra RESUME; ALTER TASK root RESUME;
"""


@dataclass
class StandInRun:
    id: str
    due: datetime | None
    state: str = "queued"
    attempt: Attempt | None = None
    ended: datetime | None = None


class StandIn:
    """Like a stock Airflow DAG, it runs the latest missed tick when it is unpaused, if `eager`."""

    def __init__(self, name, stage):
        self.label, self.stage, self.graph = name, stage, stage.graph
        self.active, self.eager, self.planned, self.runs = False, False, None, []
        self.fingerprint, self.loaded, self.on_change = fingerprint(self.graph), True, lambda: None

    def look(self):
        frozen = not self.active and any(run.begun for run in self.unfinished())
        return Deployed(self.active, self.fingerprint, frozen=frozen) if self.loaded else None

    def set_active(self, active):
        if active and not self.active:
            since = self.stage.account.now - timedelta(minutes=10 * self.eager)
            self.planned = next(self.graph.root.schedule.ticks(since))
        self.active = active
        self.on_change()

    def unfinished(self):
        return [Run(run.id, run.state == "running") for run in self.runs if not run.ended]

    def discard(self, run):
        self.runs = [each for each in self.runs if each.id != run.id]
        self.on_change()

    def next_tick(self):
        return self.planned

    def ticks(self):
        return (Tick(run.due, bool(run.attempt), run.ended) for run in reversed(self.runs) if run.due)

    def last_success(self):
        attempts = [run.attempt for run in self.runs if run.attempt and run.ended]
        return (attempts[-1].group_id, attempts[-1].scheduled) if attempts else None

    def trigger(self, key):
        if all(run.id != key for run in self.runs):
            self.runs.append(StandInRun(key, caught_up_tick(key)))
        self.on_change()

    def queue_ticks(self):
        while self.active and self.planned <= self.stage.account.now:
            self.runs.append(StandInRun(f"scheduled {self.planned}", self.planned))
            self.planned = next(self.graph.root.schedule.ticks(self.planned, self.planned))

    def work(self):
        self.queue_ticks()
        for run in self.runs:
            if self.active and run.state == "queued":
                self.start(run)
                self.finish(run)

    def start(self, run):
        run.state = "running"
        scheduled = (
            run.due if run.id.startswith("scheduled") else self.stage.account.now + timedelta(seconds=0.5)
        )
        try:
            run.attempt = begin(
                self.graph, self.connect, Options(), scheduler=self.label, run_id=run.id, scheduled=scheduled
            )
        except Refused as refusal:
            self.stage.refusals.append(str(refusal))

    def finish(self, run):
        outcomes = {}
        for task in self.graph.tasks if run.attempt else ():
            if outcome := TaskStep(self.graph, task, run.attempt, outcomes, Options()).run(self.connect):
                outcomes[task.name.name] = outcome
        run.state, run.ended = "ended", self.stage.account.now

    def connect(self, context):
        return closing(self.stage.account.connect(**self.stage.logins["orchestrator"]))


class Stage:
    """The graph is created by plain SQL, so at first the account has no record of it.

    The cutover and the orchestrators log in as the users of docs/guides/privileges.md.
    """

    def __init__(self, account, folder, schedule=CRON, more="", edit=str):
        self.account, self.folder, self.refusals = account, folder, []
        self.cursor = account.connect(database="LAB", schema="S").cursor()
        self.logins = lock_down(account, "lab", "s", "wh")
        self.connection = Spy(account.connect(**self.logins["deployer"]))
        self.text = edit(PIPELINE.format(schedule=schedule, more=more))
        self.sql(f"USE ROLE pipeline; {self.text}; USE ROLE accountadmin")
        self.write(self.text)
        self.airflow, self.dagster = StandIn("airflow", self), StandIn("dagster", self)
        self.remotes = {"airflow": self.airflow, "dagster": self.dagster}

    def write(self, text):
        (self.folder / "pipeline.sql").write_text(text)
        self.project = flake_orch.load(self.folder / "pipeline.sql", database="LAB", schema="S")
        self.graph = self.project.graph("root")

    def sql(self, script):
        return [self.cursor.execute(statement_text(each)).fetchall() for each in split(script)][-1]

    def plan(self, to, by_hand=False):
        return cutover.plan(
            self.connection, self.project, "root", to, remotes={} if by_hand else self.remotes
        )

    def cut(self, to, by_hand=False, **options):
        plan = self.plan(to, by_hand)
        return cutover.carry_out(self.connection, plan, confirmed=by_hand, **{"timeout": 0, **options})

    def go_to(self, minute):
        """Every five minutes on the way, and at the end, each orchestrator does what is due."""
        while True:
            for each in self.remotes.values():
                each.work()
            if (now := self.account.now.hour * 60 + self.account.now.minute) >= minute:
                return self.account.advance(timedelta())
            self.account.advance(timedelta(minutes=min(minute, now // 5 * 5 + 5) - now))

    def during(self, step, action):
        """A `progress` callback that acts when the cutover announces a step."""
        return lambda line: line.startswith(step) and action()

    @property
    def minutes(self):
        """When the root has run."""
        return [row[0] for row in self.sql("SELECT minute FROM log WHERE task = 'root' ORDER BY 1")]

    @property
    def started(self):
        rows = self.sql("SHOW TASKS")
        columns = [column[0].lower() for column in self.cursor.description]
        return {row[columns.index("name")] for row in rows if row[columns.index("state")] == "started"}

    @property
    def active(self):
        return ["native"] * ("ROOT" in self.started) + [
            name for name, each in self.remotes.items() if each.active
        ]

    @property
    def record(self):
        return read_ownership(self.connection.connection, self.graph.root.name)
