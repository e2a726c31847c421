"""The ways in which a backend can depart from Snowflake: each with its kind, its rule and the usual cure."""

from __future__ import annotations

from typing import NamedTuple

from flake_orch.harness.scenario import span
from flake_orch.harness.verdict import Difference, RowDiff


class Cause(NamedTuple):
    kind: str
    rule: str
    cure: str

    def on(self, backend: str, at: float | None, message: str, rows: RowDiff | None = None) -> Difference:
        when = "the end" if at is None else span(at)
        return Difference(self.kind, backend, f"at {when}, {message}", at, self.rule, self.cure, rows)


TICKS = Cause("schedule", "T-SCHED-3", "fire at the root's own ticks, with no run at unpause and no catch-up")
ORDER = Cause("schedule", "T-SKIP-9", "start each task as soon as its own parents end, siblings side by side")
SPACING = Cause("schedule", "T-TRIG-4", "keep runs the root's minimum trigger interval apart")
NEGLECT = Cause("schedule", "T-TRIG-3", "poll the streams at least once a minute, also after a failed run")
GATE = Cause("skip", "T-SKIP-1", "ask the task's WHEN, such as SYSTEM$STREAM_HAS_DATA, before its body")
JOIN = Cause("skip", "T-SKIP-4", "run a task only when all of its started parents have succeeded")
LOST_TICK = Cause("overlap", "T-OVERLAP-1", "drop a tick that falls during a run: neither queue nor run it")
KEPT_TICK = Cause("overlap", "T-OVERLAP-2", "let runs overlap as the root's OVERLAP_POLICY allows")
FAILURE = Cause("outcome", "T-SKIP-5", "fail with the body, and stop its descendants but no other branch")
HIDDEN = Cause("outcome", "T-SKIP-5", "keep the run failed, even if a clean-up step succeeds")
FINALIZER = Cause("outcome", "T-FIN-2", "run the finalizer after success or failure, but not after a skip")
RETRY = Cause("outcome", "T-RETRY-1", "retry at once from the failed tasks, as often as the root says")
TIMEOUT = Cause("outcome", "T-TIME-1", "set STATEMENT_TIMEOUT_IN_SECONDS to the task's USER_TASK_TIMEOUT_MS")
SUSPENDED = Cause("suspension", "T-SUSP-1", "start no run while suspended, by hand or by repeated failures")
SUSPENDED_CHILD = Cause("suspension", "T-SKIP-6", "leave suspended tasks out of the graph")
CONTEXT = Cause("context", "T-CTX-1", "give the session the task's role, schema, warehouse and parameters")
CONSUMPTION = Cause("consumption", "S-CONSUME-1", "read the stream in DML that commits, when Snowflake would")
DATA = Cause("data", "T-CTX-2", "run each body whole and with autocommit on, and only when Snowflake would")
