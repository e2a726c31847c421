"""The two tasks around a graph: one decides whether it runs, and one how it ended."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn

from airflow.sdk import Variable
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, DownstreamTasksSkipped

from airflow_plugin import ids
from airflow_plugin.graph.operators import Verbatim
from airflow_plugin.graph.plan import FAILURES, LOST, Plan, connector, pull
from flake_orch.errors import Refused
from flake_orch.runtime.attempt import Attempt, State
from flake_orch.runtime.decisions import graph_state, next_attempt, reachable
from flake_orch.runtime.notifications import graph_succeeded, task_failed
from flake_orch.runtime.session import Connect
from flake_orch.runtime.start import Fenced, begin, condition_holds
from flake_orch.warehouse.connection import answered

WHEN_FALSE = "The root's WHEN condition is false."


class GraphStart(Verbatim):
    """Asks the root's WHEN and the graph's ownership record. Neither resumes a warehouse."""

    template_fields: Sequence[str] = ("when",)
    when: str | None = None

    def execute(self, context: Any) -> None:
        plan, ti, run = self.plan, context["ti"], context["dag_run"]
        conf = {} if plan.prefix else run.conf or {}
        if ids.RETRY_OF in conf:
            attempt = pull(ti, ids.END, ids.NEXT_ATTEMPT, run_id=conf[ids.RETRY_OF])
            if not attempt:
                raise AirflowFailException(f"Run {conf[ids.RETRY_OF]} left no attempt to retry.")
        else:
            attempt = self._begin(ti, run, conf).to_json()
        ti.xcom_push(ids.ATTEMPT, attempt)
        running = {task.name.name for task in reachable(plan.graph)}
        if idle := [task_id for name, task_id in plan.task_ids.items() if name not in running]:
            raise DownstreamTasksSkipped(tasks=idle)  # type: ignore[no-untyped-call]

    def _begin(self, ti: Any, run: Any, conf: dict[str, Any]) -> Attempt:
        if self.plan.refusal:
            raise AirflowFailException(self.plan.refusal)
        plan, connect = self.plan, connector(self.plan.conn_id)
        if not self._due(connect):
            self._skip(ti, WHEN_FALSE)
        key = _last_success_key(plan, ti)
        last = Variable.get(key, None) if key else None
        try:
            return begin(
                plan.graph,
                connect,
                plan.options,
                scheduler="airflow",
                run_id=f"{ti.dag_id}/{ti.run_id}",
                scheduled=run.run_after if run.run_type == "scheduled" else run.start_date or run.run_after,
                config=conf,
                last_success=Attempt(*json.loads(last)) if last else None,
            )
        except Fenced as error:
            self._skip(ti, str(error))
        except Refused as error:
            raise AirflowFailException(str(error)) from None

    def _due(self, connect: Connect) -> bool:
        from snowflake.connector import Error

        try:
            return condition_holds(self.plan.graph, connect, self.plan.options)
        except Error as error:
            if not answered(error):
                raise
            return True  # T-WHEN-4: the root asks again and fails, and the finalizer runs

    def _skip(self, ti: Any, reason: str) -> NoReturn:
        self.log.info("Nothing runs. %s", reason)
        _record(ti, ids.SKIPPED_BECAUSE, reason)
        raise DownstreamTasksSkipped(tasks=[*self.plan.task_ids.values(), self.plan.prefix + ids.END])  # type: ignore[no-untyped-call]


class GraphEnd(Verbatim):
    """Gives the DAG run the graph's state, which a finalizer or fallback would hide, and starts any retry."""

    def execute(self, context: Any) -> None:
        plan, graph, ti = self.plan, self.plan.graph, context["ti"]
        if (attempt := plan.attempt(ti)) is None:
            raise AirflowFailException(f"The graph run did not start: see {plan.prefix}{ids.START}.")
        outcomes = plan.outcomes(ti, attempt, plan.task_ids, values=False)
        state, this_run = graph_state(graph, attempt, outcomes), [attempt.group_id, attempt.scheduled]
        for task in graph.tasks:
            if outcomes.get(task.name.name) is LOST:  # it had no chance to tell
                plan.notify(plan.on_error, task_failed(graph, task, attempt, LOST))
        if not plan.prefix and next_attempt(graph, attempt, outcomes):
            retry = next_attempt(graph, attempt, plan.outcomes(ti, attempt, plan.task_ids, values=True))
            assert retry
            self._retry(ti, context["dag_run"], retry)
        elif state in (State.SUCCEEDED, State.FAILED):
            _record(ti, ids.FINAL, {"state": state.value, "run": this_run})
        if state is State.SKIPPED:
            raise AirflowSkipException(WHEN_FALSE)
        if state in FAILURES:
            failed = [f"{name}: {each.message}" for name, each in outcomes.items() if each.state in FAILURES]
            raise AirflowFailException("\n".join([f"Attempt {attempt.number} {state.lower()}.", *failed]))
        if key := _last_success_key(plan, ti):
            Variable.set(key, json.dumps(this_run))
        plan.notify(plan.on_success, graph_succeeded(graph, attempt, state))

    def _retry(self, ti: Any, run: Any, retry: Attempt) -> None:
        # TriggerDagRunOperator's way ends the task as a success, which would hide the failure.
        from airflow.sdk.execution_time.comms import TriggerDagRun
        from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

        ti.xcom_push(ids.NEXT_ATTEMPT, retry.to_json())
        request = TriggerDagRun(
            dag_id=ti.dag_id,
            run_id=f"{run.run_id.partition(ids.RETRY_MARK)[0]}{ids.RETRY_MARK}{retry.number}",
            run_after=run.run_after - timedelta(microseconds=1),  # ahead of any run that waits
            conf={
                ids.RETRY_OF: run.run_id,
                ids.ROOT_SETTLED: self.plan.graph.root.name.name in retry.settled,
            },
        )
        SUPERVISOR_COMMS.send(request)
        self.log.info("Attempt %s follows as run %s.", retry.number, request.run_id)


def _record(ti: Any, key: str, value: object) -> None:
    """An XCom in Airflow's own database, where an XCom backend might leave only a path."""
    from airflow.sdk.execution_time.task_runner import _xcom_push_to_db

    _xcom_push_to_db(ti, key, value)


def _last_success_key(plan: Plan, ti: Any) -> str | None:
    """The Variable behind SYSTEM$TASK_RUNTIME_INFO's LAST_SUCCESSFUL keys, if a body asks for them."""
    asked = any("LAST_SUCCESSFUL_" in task.body.upper() for task in plan.graph.tasks)
    return f"flake_orch.{ti.dag_id}.{plan.prefix}last_success" if asked else None
