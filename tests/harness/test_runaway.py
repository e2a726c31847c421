"""Pipelines that would never let a scenario end."""

import pytest

from flake_orch.emulator.core.fiber import Fibers
from flake_orch.emulator.scripting import frames
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.harness.backend import Backend
from flake_orch.harness.play import runaway
from flake_orch.harness.play.native import run_native
from flake_orch.harness.scenario import Behaviour, Control, Event, Scenario
from flake_orch.model import Context, Name

ROOT, YEARS = Name("LAB", "S", "T"), 3000 * 86_400


def play(script, duration=60, **options):
    scenario = Scenario("s", duration, events=(Event(0, Control("execute", ROOT)),), **options)
    return run_native(loads(script, context=Context("LAB", "S")), scenario)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TASK t AS EXECUTE TASK t", "<sql>:1: .* at which LAB.S.T is set off"),
        (
            """CREATE TABLE a (n INT); CREATE STREAM s ON TABLE a; INSERT INTO a VALUES (1);
            CREATE TASK t WAREHOUSE = w WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO a SELECT n FROM s""",
            "<sql>:2: .* at which LAB.S.T is set off",
        ),
        (
            """CREATE TABLE a (n INT); CREATE TASK t AS SELECT 1;
            CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = w AS SELECT * FROM a""",
            "4,320,000 refreshes",
        ),
    ],
    ids=["executes itself", "feeds itself", "dynamic table"],
)
def test_runs_without_a_schedule_count_as_ticks(monkeypatch, script, message):
    monkeypatch.setattr(runaway, "SAMPLE", 20)
    with pytest.raises(FlakeOrchError, match=f"{message}.* the limit is 1,000,000"):
        play(script, YEARS)
    assert not play(script).gaps


def test_a_graph_cannot_await_itself_for_ever():
    trace = play("CREATE TASK t OVERLAP_POLICY = ALLOW_ALL_OVERLAP AS EXECUTE TASK t AWAIT")
    assert "AWAIT nested past the limit of 20 levels" in trace.gaps[0]


def test_a_loop_cannot_wait_for_ever(monkeypatch):
    monkeypatch.setattr(frames, "MAX_WAITS", 20)
    trace = play("CREATE TASK t AS BEGIN LOOP CALL SYSTEM$WAIT(1); END LOOP; END")
    assert "waits more than the limit of 20 times" in trace.gaps[0]


def test_an_endless_loop_gets_less_time_when_it_runs_again(monkeypatch):
    monkeypatch.setenv(frames.LIMIT_VARIABLE, "0.1")
    first, second = play("CREATE TASK t SCHEDULE = '1 M' AS BEGIN LOOP NULL; END LOOP; END").executions
    assert "timeout of 0.1 second" in first.error and "timeout of 0.01 second" in second.error


def test_an_orchestrator_gives_loops_the_same_time(monkeypatch):
    monkeypatch.setenv(frames.LIMIT_VARIABLE, "0.1")
    script = "CREATE TASK t SCHEDULE = '1 M' AS BEGIN LOOP NULL; END LOOP; END"
    with Backend("dagster") as backend:
        backend.prepare(loads(script, context=ROOT.context))
        backend.play([Scenario("s", 60)])
        assert "timeout of 0.1 second" in backend.receive().executions[0].error


def test_running_out_of_threads_is_a_gap(monkeypatch):
    original = Fibers.of

    def limited(self, work):
        if len(work.__self__.session.jobs.running) > 3:
            raise RuntimeError("can't start new thread")
        return original(self, work)

    monkeypatch.setattr(Fibers, "of", limited)
    script = "CREATE TASK t SCHEDULE = '10 S' OVERLAP_POLICY = ALLOW_ALL_OVERLAP AS SELECT 1"
    assert "threads" in play(script, tasks={ROOT: Behaviour((600,))}).gaps[0]
