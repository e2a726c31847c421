"""Run one task of one attempt."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import CANCELLED_ERRNO, FlakeOrchError, Refused
from flake_orch.model import Context, Graph, Task, Value
from flake_orch.model.condition import PREDECESSORS_STATE, ConditionCall
from flake_orch.runtime.attempt import VALUE_GONE, Attempt, Outcome, Outcomes, State
from flake_orch.runtime.decisions import Decision, decide, may_retry, to_come
from flake_orch.runtime.functions import LAST_RETURN_VALUE, Supplier
from flake_orch.runtime.options import GROUP_RETRY, INHERITED_RETRIES, Options
from flake_orch.runtime.orphans import OutcomeUnknown, Unheard, settle
from flake_orch.runtime.session import Connect, TaskSession, open_session
from flake_orch.sql.redaction import learn, redact
from flake_orch.warehouse.bodies import UNSENT_TAG, Body, Sequel, body_tag
from flake_orch.warehouse.connection import answered, send
from flake_orch.warehouse.fit import require_fit
from flake_orch.warehouse.ownership import read_ownership

log = logging.getLogger("flake_orch")
_BEGINS = re.compile(r"\b(?:BEGIN|START)\s*(?:TRANSACTION|WORK|NAME\b|[;']|$)", re.IGNORECASE)
_FALSE = Outcome(State.SKIPPED, "Its WHEN condition is false.")


class TaskStep:
    """`outcomes` needs only the tasks that `functions.inputs` names, of this attempt."""

    def __init__(
        self,
        graph: Graph,
        task: Task,
        attempt: Attempt,
        outcomes: Outcomes,
        options: Options,
        tell: Callable[[str], object] = log.warning,
    ) -> None:
        self._tell, self._try, self._unopposed = tell, 1, False
        self.graph, self.task, self.attempt = graph, task, attempt
        self.decision = decide(graph, task, attempt, outcomes)
        self._supplier = Supplier(graph, task, attempt, outcomes)
        self._context = Context(*task.name[:2], attempt.role, task.warehouse or options.warehouse)
        self._running: TaskSession | None = None
        self._outcomes = outcomes
        self._expected = not task.is_root or attempt.number > 1  # by what its run has left in the history
        self._gate_failure: Outcome | None = None  # its query is no body
        self._retries = not any(
            options.accepts(code, graph.root.name) for code in (GROUP_RETRY, INHERITED_RETRIES)
        )

    def run(
        self,
        connect: Connect,
        *,
        reattach: bool = False,
        unheard: Unheard | None = None,
        tries: tuple[int, int] = (1, 1),
        after_root: bool = False,
    ) -> Outcome | None:
        """The task's outcome in this attempt, or None if it has none: it is not scheduled, or is settled.

        SQL that fails is an outcome. An exception means that the step itself broke; run it again with
        `reattach`, which takes over a body that the earlier try sent, rather than sending it twice.

        A person may also ask for the step again. Then `unheard` names the tries before that whose outcome
        is unknown: a body that one of them committed is taken over, and one that failed is sent again.
        `tries` are the numbers of the first try since the person asked, and of this one.

        `after_root` says that the root has just run, and so has waited for what other runs left running.
        """
        first, self._try = tries
        attempt, name = self.attempt, self.task.name.name
        if name in attempt.unheard and (first == 1 or (unheard and unheard.runs[attempt.group_id][1] == 1)):
            unheard = self._unheard(attempt.unheard[name], 1)
        elif reattach and not unheard:
            unheard = self._unheard(attempt.number, first)
        follows = bool(self.task.after) and attempt.number == 1
        self._unopposed = after_root and follows and not unheard
        if self.decision is Decision.SKIPPED:
            return Outcome(State.SKIPPED, "A predecessor did not succeed.")
        if self.decision is not Decision.DUE:
            return None
        tree = self.task.when.tree if self.task.when else None
        by_states = isinstance(tree, ConditionCall) and tree.function == PREDECESSORS_STATE
        with open_session(connect, self._context) as session:
            if (
                by_states
                and isinstance(tree, ConditionCall)
                and not self._supplier.value(tree.function, tree.argument)
            ):
                outcome = _FALSE
            else:
                outcome = self._run(
                    connect, session, unheard, first, gated=tree is not None and not by_states
                )
            # A finalizer or a retry may follow a failure, and a lost try may have said that it was coming.
            self._expected |= outcome.state is State.FAILED or unheard is not None
            if self._expected and (not outcome.query_id or outcome is self._gate_failure):
                self._mark(session, outcome.state)
        if outcome.message:  # it may quote a secret without its name
            learn(f"{self.task.body}\n{self.graph.root.config}\n{json.dumps(attempt.config, default=str)}")
            return replace(outcome, message=redact(outcome.message))
        return outcome

    def _sequel(self, success: State, failure: State) -> Sequel:
        graph, task, attempt = self.graph, self.task, self.attempt
        return Sequel(
            to_come(graph, task, attempt, self._outcomes, success),
            to_come(graph, task, attempt, self._outcomes, failure),
            failure is State.FAILED and self._retries and may_retry(graph, attempt),
        )

    def _tag(self, own: Value | None, sequel: Sequel) -> str:
        whose = (self.task.name.name, self.attempt.group_id, self.attempt.number)
        return body_tag(self.graph.root.name, *whose, own, self._try, sequel)

    def _mark(self, session: TaskSession, state: State) -> None:
        """Say in the query history that no body will come, or an apply would wait for one."""
        send(session.connection, "SELECT 1", UNSENT_TAG + self._tag(None, self._sequel(state, state)))

    def _unheard(self, attempt: int, try_number: int) -> Unheard:
        since = self.attempt.began or self.attempt.scheduled
        return Unheard(since, {self.attempt.group_id: (attempt, try_number)})

    def _settle(self, session: TaskSession, unheard: Unheard | None) -> tuple[bool, Body | None]:
        def waiting(body: Body) -> None:
            self._tell(f"{self.task.name} waits for query {body.query_id} of {body.task}, which still runs.")

        return settle(session.connection, self.graph, self.task, self.attempt, unheard, waiting)

    def cancel(self) -> None:
        """Cancel the body, if it is running. For an orchestrator's kill hook."""
        if session := self._running:
            session.cancel()

    def _run(
        self, connect: Connect, session: TaskSession, unheard: Unheard | None, first: int, gated: bool
    ) -> Outcome:
        # The history needs a warehouse, so WHEN goes first, unless an earlier try may have run.
        if gated and not unheard and (stop := self._gate(session)):
            return stop
        waited, earlier = (False, None) if self._unopposed else self._settle(session, unheard)
        if waited:  # also a sign of life: a run that is silent for longer than one timeout is taken for dead
            self._tell(f"{self.task.name} has nothing more to wait for.")
        if earlier and not earlier.succeeded and self._unheard(self.attempt.number, first).covers(earlier):
            return _outcome_of(earlier, session, returns=False)
        adopted = earlier if earlier and earlier.succeeded else None
        if gated and not adopted and (unheard or waited) and (stop := self._gate(session)):
            return stop
        try:
            sql, returns = self._supplier.body()
        except FlakeOrchError as error:
            return Outcome(State.FAILED, error.message)
        if adopted:
            self._tell(
                f"{self.task.name} already succeeded as query {adopted.query_id}, and is not run again."
            )
            return _outcome_of(adopted, session, returns)
        if stop := self._outdated(session):
            return stop
        session.configure(self.graph, self.task, self.attempt)
        return self._oversee(connect, session, sql, returns)

    def _outdated(self, session: TaskSession) -> Outcome | None:
        """An apply knows a run only by its bodies, so one may have passed since the run began."""
        root, is_root = self.graph.root.name, self.task.is_root
        # The history shows this read, so either it finds the fence, or the apply finds that a root is coming.
        coming = UNSENT_TAG + self._tag(None, Sequel(1, 1)) if is_root else None
        self._expected = True
        record = read_ownership(session.connection, root, coming)
        if is_root and record and record.fenced and record.applying:
            return Outcome(State.SKIPPED, f"{root} is fenced against new runs while it is deployed.")
        try:
            require_fit(record, root, self.graph.tasks if is_root else [self.task], under_way=not is_root)
        except Refused as error:
            return Outcome(State.FAILED, error.message)
        return None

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
            self._gate_failure = Outcome(State.FAILED, error.raw_msg, query_id=error.sfqid)
            return self._gate_failure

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

        tag = self._tag(self.task.parameters.get("QUERY_TAG"), self._sequel(State.SUCCEEDED, State.FAILED))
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
        message = f"Lost touch with the account while {self.task.name} ran: {redact(str(error))}"
        log.warning("%s. Following it in the query history.", message)
        try:
            with open_session(connect, self._context) as session:
                body = self._settle(session, self._unheard(self.attempt.number, self._try))[1]
                if body and body.session_id == int(lost.connection.session_id):
                    return _outcome_of(body, session, returns)
        except Exception as second:
            raise OutcomeUnknown(message) from second
        raise OutcomeUnknown(message) from error  # its request may yet arrive


def _outcome_of(body: Body, session: TaskSession, returns: bool) -> Outcome:
    from snowflake.connector import Error

    if not body.succeeded:
        return Outcome(
            State.CANCELLED if body.cancelled else State.FAILED, body.error, query_id=body.query_id
        )
    try:
        value = session.result_of(body.query_id) if returns else None
    except Error as error:  # a result is kept for a day, and only for the user who asked
        if not answered(error):
            raise
        return Outcome(State.SUCCEEDED, VALUE_GONE, query_id=body.query_id)
    return Outcome(State.SUCCEEDED, value=value, query_id=body.query_id)
