"""Number the statements of each body, and stop it where the scenario has something happen."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from sqlglot import exp

from flake_orch.emulator.core.errors import Aborted
from flake_orch.emulator.core.job import Job
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.core.types import INTEGER
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.harness.play.events.offsets import OwnOffsets
from flake_orch.harness.play.setting import Setting
from flake_orch.harness.scenario import During, Event
from flake_orch.harness.trace import Execution, Step
from flake_orch.sql.references import tree
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.variables import substitute

SCENARIO_FAILURE = 999003
_MISSING = (2003, 904)  # an object, and a column
KEPT_STEPS = 200  # of each execution, which may be a long loop
_MOMENT = 0.001  # seconds


class Points:
    """A block, a CALL or an EXECUTE IMMEDIATE is not counted, but each statement that it runs is."""

    def __init__(self, world: Setting) -> None:
        self._world = world
        self.waiting = list(world.scenario.during)
        self.due: deque[Callable[[], object] | Event] = deque()  # for the loop, outside the engine's mutex
        self._counts: Counter[Execution] = Counter()
        self._busy: set[Execution] = set()
        self._offsets = OwnOffsets(world.engine) if world.variant.own_offsets else None

    def around(
        self,
        job: Job[Session],
        execution: Execution,
        text: str,
        binds: Mapping[str, str] | None,
        perform: Callable[[], Result],
    ) -> Result:
        if execution in self._busy or _holds_statements(text):
            return perform()
        session = job.session
        filled = substitute(text, session.variables, binds)
        if self._offsets:
            perform = partial(self._offsets.around, session, execution, filled, perform)
        # An expression has no record of its own, and counts only if it holds a query.
        recorded = text is job.query.text or text is next(reversed(session.jobs.queries.values())).text
        if not recorded and text.startswith("SELECT") and not _has_subquery(text):
            return perform()
        self._counts[execution] += 1
        step = Step(self._counts[execution], text, filled, session.context, bool(session.transaction))
        if step.number <= KEPT_STEPS:
            execution.steps.append(step)
        self._busy.add(execution)
        try:
            self._stop(job, execution, step.number, inside=False)
            result = perform()
            self._stop(job, execution, step.number, inside=True)
        except SqlError as error:
            step.error = error.errno, error.message
            if (
                not self._world.variant.forgiving
                or isinstance(error, Aborted)
                or not found_missing(execution)
            ):
                raise
            result = _zeros(filled)
        finally:
            self._busy.remove(execution)
        if len(result.rows) == 1:
            pairs = zip(result.fields, result.rows[0], strict=True)
            step.counts = {each.name: n for each, n in pairs if each.name.startswith("number of rows")}
        return result

    def _stop(self, job: Job[Session], execution: Execution, number: int, inside: bool) -> None:
        place, now = (execution.task, number, inside), self._world.offset()
        if not (here := [each for each in self.waiting if each.place == place and each.at <= now]):
            return
        self.waiting = [each for each in self.waiting if each.place != place or each.at > now]
        if not inside:
            job.session.release_held(commit=True)
        wait = max(each.wait for each in here)
        if wait:  # so that clock columns tell what came before from what came after
            job.wait(_MOMENT)
        self._world.trace.happened += [(self._world.offset(), each) for each in here]
        self.due += [Event(self._world.offset(), each.action, each.source) for each in here if each.action]
        self.due.append(job.wake)
        job.wait(math.inf)
        if wait:
            job.wait(round(wait - _MOMENT, 3))
        if any(each.fail for each in here):
            execution.caused = True
            raise SqlError("The scenario makes this statement fail.", SCENARIO_FAILURE, "P0000")


def found_missing(execution: Execution) -> bool:
    return any(step.error and step.error[0] in _MISSING for step in execution.steps)


def _zeros(text: str) -> Result:
    """One row, in the shape of the statement's result."""
    query = tree.parse(text)
    names = query.named_selects if isinstance(query, exp.Query) else []
    width = len(query.selects) if isinstance(query, exp.Query) else 1
    fields = [Field(name, INTEGER) for name in [*names, *[""] * width][:width]]
    return Result(fields, [(0,) * width])


def never_reached(during: During) -> str:
    place = f"{during.source}: " if during.source else ""
    return f"{place}no run of {during.task} reached statement {during.statement}, so an event never happened"


@lru_cache(maxsize=4096)
def _holds_statements(text: str) -> bool:
    try:
        cursor = Cursor(text)
        built_in = cursor.peek(1).key.startswith("SYSTEM$")
        verb, kind = read_header(cursor)[:2]
    except SqlError:  # running it will report that
        return False
    return verb == "BLOCK" or (verb, kind) == ("EXECUTE", "IMMEDIATE") or (verb == "CALL" and not built_in)


def _has_subquery(text: str) -> bool:
    return "from" in text.lower() and any(token.key == "SELECT" for token in Cursor(text).tokens[1:])
