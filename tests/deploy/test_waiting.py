"""An orchestrated run is waited for until its last task, however long it is silent, and no longer."""

from datetime import timedelta

import pytest

from flake_orch import deploy
from flake_orch.runtime.decisions import next_attempt, reachable
from flake_orch.runtime.options import Options
from flake_orch.runtime.session import TaskSession
from flake_orch.runtime.start import begin
from flake_orch.runtime.step import TaskStep
from tests.support.lanes import Orchestrator

FAILS, FALLBACK = "AS SELECT 1 / 0", "WHEN SYSTEM$PREDECESSORS_STATE('AT_LEAST_ONE_FAILED')"
GRAPHS = {
    "a chain": ["r AS SELECT 1", "a AFTER r AS SELECT 1", "b AFTER a AS SELECT 1"],
    "a finalizer": [
        "r AS SELECT 1",
        f"a AFTER r {FAILS}",
        "b AFTER a AS SELECT 1",
        "z FINALIZE = r AS SELECT 1",
    ],
    "a join": ["r AS SELECT 1", f"a AFTER r {FAILS}", "b AFTER r AS SELECT 1", "c AFTER a, b AS SELECT 1"],
    "a skip": ["r AS SELECT 1", "a AFTER r WHEN 1 = 2 AS SELECT 1", "b AFTER a AS SELECT 1"],
    "a failed WHEN": ["r AS SELECT 1", "a AFTER r WHEN SYSTEM$STREAM_HAS_DATA('gone') AS SELECT 1"],
    "a fallback": [f"r {FAILS}", "a AFTER r AS SELECT 1", f"b AFTER r {FALLBACK} AS SELECT 1"],
    "an idle fallback": ["r AS SELECT 1", f"a AFTER r {FALLBACK} AS SELECT 1"],
    "a retry": ["r TASK_AUTO_RETRY_ATTEMPTS = 1 AS SELECT 1", f"a AFTER r {FAILS}"],
}


@pytest.fixture
def driven(account, site):
    class Driven:
        def __init__(self, tasks):
            lines = (each.replace(" ", " WAREHOUSE = wh ", 1) for each in tasks)
            self.files = "".join(f"CREATE TASK {each};" for each in lines)
            (self.graph,) = site.apply(self.files, scheduler="airflow").project.graphs

        def run(self, name):
            """Yields before each step that is due."""
            connect, graph = Orchestrator(account, "airflow").connect, self.graph
            attempt = begin(
                graph, connect, Options(), scheduler="airflow", run_id=name, scheduled=account.now
            )
            while attempt:
                outcomes = {}
                for task in reachable(graph):
                    step = TaskStep(graph, task, attempt, outcomes, Options())
                    if step.decision.name == "DUE" and (task is not graph.root or attempt.number > 1):
                        yield
                    if outcome := step.run(connect):
                        outcomes[task.name.name] = outcome
                attempt = next_attempt(graph, attempt, outcomes)

        def hand_over(self, **options):
            deploy.apply(site.connection, site.plan(self.files, scheduler="dagster", **options), timeout=0)

    return Driven


@pytest.mark.parametrize("tasks", GRAPHS.values(), ids=GRAPHS)
def test_silence_does_not_end_a_run(account, driven, tasks):
    it, pauses = driven(tasks), 0
    for _ in it.run("1"):
        account.advance(timedelta(hours=5))
        with pytest.raises(deploy.ApplyFailed, match=r"more to come.*--assume-idle"):
            it.hand_over()
        pauses += 1
    assert pauses
    it.hand_over()


@pytest.mark.parametrize("policy", ["NO_OVERLAP", "ALLOW_ALL_OVERLAP"])
def test_a_later_run_ends_an_abandoned_one_unless_they_may_overlap(account, driven, policy):
    it = driven([f"r OVERLAP_POLICY = {policy} AS SELECT 1", "a AFTER r AS SELECT 1"])
    next(it.run("abandoned"))
    account.advance(timedelta(minutes=1))
    list(it.run("whole"))
    if policy != "NO_OVERLAP":
        with pytest.raises(deploy.ApplyFailed, match="more to come"):
            it.hand_over()
    it.hand_over(assume_idle=policy != "NO_OVERLAP")


def test_a_root_that_has_passed_the_fence_is_waited_for_before_it_sends_its_body(monkeypatch, driven):
    it, configure, waited = driven(["r AS SELECT 1"]), TaskSession.configure, []

    def stall(*arguments):
        with pytest.raises(deploy.ApplyFailed, match="more to come") as failure:
            it.hand_over()
        waited.append(failure)
        configure(*arguments)

    monkeypatch.setattr(TaskSession, "configure", stall)
    list(it.run("1"))
    assert waited
    it.hand_over()
