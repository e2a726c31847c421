"""Run one task of one attempt."""

from __future__ import annotations

import logging
import re
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import CANCELLED_ERRNO, FlakeOrchError
from flake_orch.model import Context, Graph, Task
from flake_orch.model.condition import PREDECESSORS_STATE, ConditionCall
from flake_orch.runtime.attempt import Attempt, Outcome, Outcomes, State
from flake_orch.runtime.decisions import Decision, decide
from flake_orch.runtime.functions import LAST_RETURN_VALUE, Supplier
from flake_orch.runtime.options import Options
from flake_orch.runtime.orphans import OutcomeUnknown, settle
from flake_orch.runtime.session import Connect, TaskSession, open_session
from flake_orch.warehouse.bodies import Body, body_tag
from flake_orch.warehouse.connection import answered, send

log = logging.getLogger("flake_orch")
_BEGINS = re.compile(r"\b(?:BEGIN|START)\s*(?:TRANSACTION|WORK|NAME\b|[;']|$)", re.IGNORECASE)
_FALSE = Outcome(State.SKIPPED, "Its WHEN condition is false.")


class TaskStep:
    """`outcomes` needs only the tasks that `functions.inputs` names, of this attempt."""

    def __init__(
        self, graph: Graph, task: Task, attempt: Attempt, outcomes: Outcomes, options: Options
    ) -> None:
        self.graph, self.task, self.attempt = graph, task, attempt
        self.decision = decide(graph, task, attempt, outcomes)
        self._supplier = Supplier(graph, task, attempt, outcomes)
        self._context = Context(*task.name[:2], attempt.role, task.warehouse or options.warehouse)
        self._running: TaskSession | None = None

    def run(self, connect: Connect, *, reattach: bool = False) -> Outcome | None:
        """The task's outcome in this attempt, or None if it has none: it is not scheduled, or is settled.

        SQL that fails is an outcome. An exception means that the step itself broke; run it again with
        `reattach`, which takes over a body that the earlier try sent, rather than sending it twice.
        """
        if self.decision is Decision.SKIPPED:
            return Outcome(State.SKIPPED, "A predecessor did not succeed.")
        if self.decision is not Decision.DUE:
            return None
        tree = self.task.when.tree if self.task.when else None
        by_states = isinstance(tree, ConditionCall) and tree.function == PREDECESSORS_STATE
        if (
            by_states
            and isinstance(tree, ConditionCall)
            and not self._supplier.value(tree.function, tree.argument)
        ):
            return _FALSE
        with open_session(connect, self._context) as session:
            return self._run(connect, session, reattach, gated=tree is not None and not by_states)

    def cancel(self) -> None:
        """Cancel the body, if it is running. For an orchestrator's kill hook."""
        if session := self._running:
            session.cancel()

    def _run(self, connect: Connect, session: TaskSession, reattach: bool, gated: bool) -> Outcome:
        again = reattach or self.task.name.name in self.attempt.failed
        # The history needs a warehouse, so WHEN goes first, unless an earlier try may have run.
        if gated and not again and (stop := self._gate(session)):
            return stop
        waited, earlier = settle(session.connection, self.graph, self.task, self.attempt, again)
        if earlier and earlier.attempt == self.attempt.number and not earlier.succeeded:
            return _outcome_of(earlier, session, returns=False)
        # The last attempt's body counts if it succeeded, and only its lost worker made the task fail.
        lost = self.attempt.number - (self.task.name.name in self.attempt.failed)
        adopted = earlier if earlier and earlier.succeeded and earlier.attempt >= lost else None
        if gated and not adopted and (again or waited) and (stop := self._gate(session)):
            return stop
        try:
            sql, returns = self._supplier.body()
        except FlakeOrchError as error:
            return Outcome(State.FAILED, error.message)
        if adopted:
            log.warning(
                "%s already succeeded as query %s, and is not run again.", self.task.name, adopted.query_id
            )
            return _outcome_of(adopted, session, returns)
        session.configure(self.graph, self.task, self.attempt)
        return self._oversee(connect, session, sql, returns)

    def _gate(self, session: TaskSession) -> Outcome | None:
        """T-WHEN-4: NULL skips the task, and an error fails it."""
        from snowflake.connector import Error

        try:
            return None if session.value(self._supplier.condition()) else _FALSE
        except FlakeOrchError as error:
            return Outcome(State.FAILED, error.message)
        except Error as error:
            if not answered(error):
                raise
            return Outcome(State.FAILED, error.raw_msg, query_id=error.sfqid)

    def _oversee(self, connect: Connect, session: TaskSession, sql: str, returns: bool) -> Outcome:
        from snowflake.connector import Error

        self._running = session
        try:
            outcome = self._send(connect, session, sql, returns)
        except OutcomeUnknown:
            raise
        except BaseException:  # killed, interrupted or timed out by the orchestrator
            with suppress(Error):
                session.cancel()
                session.execute("ROLLBACK")
            raise
        finally:
            self._running = None
        # Natively the session's end rolls back what a body leaves open; a wrapped connection may commit it.
        if outcome.state is not State.SUCCEEDED or _BEGINS.search(sql):
            with suppress(Error):
                session.execute("ROLLBACK")
        if returns and outcome.state is not State.SUCCEEDED:  # a fallback task may read it
            for (query_id,) in session.execute(LAST_RETURN_VALUE).fetchall():
                outcome = replace(outcome, value=session.result_of(query_id))
        return outcome

    def _send(self, connect: Connect, session: TaskSession, sql: str, returns: bool) -> Outcome:
        from snowflake.connector import Error

        task, attempt = self.task, self.attempt
        own = task.parameters.get("QUERY_TAG")
        tag = body_tag(self.graph.root.name, task.name.name, attempt.group_id, attempt.number, own)
        try:
            cursor = send(session.connection, sql, tag, body=True)
        except Error as error:
            if not answered(error):
                return self._follow(connect, session, returns, error)
            state = State.CANCELLED if error.errno == CANCELLED_ERRNO else State.FAILED
            return Outcome(state, error.raw_msg, query_id=error.sfqid)
        changed = cursor.description[0][0].startswith("number of rows")
        value = cursor.fetchone()[0] if returns else None
        return Outcome(State.SUCCEEDED, None, value, cursor.sfqid, cursor.rowcount if changed else None)

    def _follow(self, connect: Connect, lost: TaskSession, returns: bool, error: Exception) -> Outcome:
        """See a body whose reply was lost to its end, before its session logs out and so cancels it.

        From another session: its own may have expired, and a query there would change its LAST_QUERY_ID.
        """
        message = f"Lost touch with the account while {self.task.name} ran: {error}"
        log.warning("%s. Following it in the query history.", message)
        try:
            with open_session(connect, self._context) as session:
                body = settle(session.connection, self.graph, self.task, self.attempt, again=True)[1]
                if body and body.session_id == int(lost.connection.session_id):
                    return _outcome_of(body, session, returns)
        except Exception as second:
            raise OutcomeUnknown(message) from second
        raise OutcomeUnknown(message) from error  # its request may yet arrive


def _outcome_of(body: Body, session: TaskSession, returns: bool) -> Outcome:
    if not body.succeeded:
        return Outcome(State.FAILED, body.error, query_id=body.query_id)
    value = session.result_of(body.query_id) if returns else None
    return Outcome(State.SUCCEEDED, value=value, query_id=body.query_id)
