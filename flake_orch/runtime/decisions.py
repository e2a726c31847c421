"""Snowflake's run, skip, overlap and retry rules, as pure functions.

The emulator's scheduler has its own version of each, on purpose: `check` compares the two.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from enum import Enum

from flake_orch.model import Graph, OverlapPolicy, Task
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER, TRIGGER_INTERVAL
from flake_orch.runtime.attempt import Attempt, Outcome, Outcomes, State
from flake_orch.runtime.inherited import inheriting


class Decision(Enum):
    DUE = "due"  # ask its WHEN, then run it
    SKIPPED = "skipped"  # gets the state SKIPPED without being asked
    NOT_SCHEDULED = "not scheduled"  # gets no state at all
    SETTLED = "settled"  # keeps its outcome from an earlier attempt


def parents(graph: Graph, task: Task) -> list[Task]:
    """T-SKIP-6: only started parents count."""
    return [graph.by_name[name] for name in task.after if graph.started(graph.by_name[name])]


def reachable(graph: Graph) -> list[Task]:
    """The tasks that can ever run, in order. T-SKIP-7, T-SKIP-8: the rest are suspended or cut off."""
    found = {graph.root.name: graph.root}
    for task in graph.tasks[1:]:
        above = parents(graph, task)
        if graph.started(task) and (task.finalizes or (above and all(p.name in found for p in above))):
            found[task.name] = task
    return list(found.values())


def decide(graph: Graph, task: Task, attempt: Attempt, outcomes: Outcomes) -> Decision:
    """What becomes of a task once its parents are over; for a finalizer, once all other tasks are."""
    if task.name.name in attempt.settled:
        return Decision.SETTLED
    if task.is_root:
        return Decision.DUE
    if task.name.name in attempt.suspended:
        return Decision.NOT_SCHEDULED
    known = {**attempt.settled, **outcomes} if attempt.settled else outcomes
    root = known.get(graph.root.name.name)
    # T-SKIP-2, T-FIN-4, T-BRANCH-8.
    if not graph.started(task) or root is None or root.state in (State.SKIPPED, State.CANCELLED):
        return Decision.NOT_SCHEDULED
    if task.finalizes:
        return Decision.DUE
    above = [known.get(parent.name.name) for parent in parents(graph, task)]
    if not above or not all(above):
        return Decision.NOT_SCHEDULED
    # T-BRANCH-10: a WHEN with either state function is given no default.
    if all(each and each.state is State.SUCCEEDED for each in above) or (task.when and task.when.branches):
        return Decision.DUE
    return Decision.SKIPPED if graph.branching else Decision.NOT_SCHEDULED


def predecessors_state(condition: str, states: Iterable[State]) -> bool:
    """T-BRANCH-4. T-BRANCH-11: a cancelled parent is neither "not failed" nor "not skipped"."""
    count = Counter(states)
    succeeded, failed, skipped = count[State.SUCCEEDED], count[State.FAILED], count[State.SKIPPED]
    total = count.total()
    return {
        "ALL_SUCCEEDED": succeeded == total,
        "ALL_FAILED": failed == total,
        "ALL_SKIPPED": skipped == total,
        "ALL_DONE": True,
        "AT_LEAST_ONE_FAILED": failed > 0,
        "AT_LEAST_ONE_SUCCEEDED": succeeded > 0,
        "NONE_FAILED": succeeded + skipped == total,
        "NONE_FAILED_MIN_ONE_SUCCEEDED": succeeded > 0 and succeeded + skipped == total,
        "NONE_SKIPPED": succeeded + failed == total,
    }[condition]


def graph_state(graph: Graph, attempt: Attempt, outcomes: Outcomes) -> State:
    """T-SKIP-5, T-BRANCH-8: neither a finalizer nor a fallback hides a failure."""
    known = {**attempt.settled, **outcomes}
    root = known.get(graph.root.name.name)
    if root is None:
        return State.FAILED
    if root.state is State.SKIPPED:
        return State.SKIPPED
    states = {outcome.state for outcome in known.values()}
    return next((state for state in (State.FAILED, State.CANCELLED) if state in states), State.SUCCEEDED)


def cut_off(graph: Graph, attempt: Attempt, outcomes: Outcomes) -> dict[str, Outcome]:
    """The outcomes of a run that died: a task that was due and has none has failed, if it began at all."""
    known = dict(outcomes)
    for task in reachable(graph):
        if task.name.name not in known and decide(graph, task, attempt, known) is Decision.DUE:
            known[task.name.name] = Outcome(State.FAILED, "Its run ended before it did.")
    return known


def to_come(graph: Graph, task: Task, attempt: Attempt, outcomes: Outcomes, state: State) -> int:
    """The tasks that may yet be due once this one has ended in `state`, as bits by their place."""
    succeeded, bits = Outcome(State.SUCCEEDED), 0
    over = graph.by_name if task.finalizes else graph.ancestors(task.name)
    known = {**{name.name: succeeded for name in over}, **outcomes, task.name.name: Outcome(state)}
    for place, each in enumerate(graph.tasks):
        decision = None if each.name.name in known else decide(graph, each, attempt, known)
        if decision in (Decision.DUE, Decision.SKIPPED):
            known[each.name.name] = succeeded if decision is Decision.DUE else Outcome(State.SKIPPED)
            bits |= (decision is Decision.DUE) << place
    return bits


def may_retry(graph: Graph, attempt: Attempt) -> bool:
    return attempt.number <= inheriting(graph.root, attempt.defaults).number(RETRY_ATTEMPTS)


def next_attempt(graph: Graph, attempt: Attempt, outcomes: Outcomes) -> Attempt | None:
    """The automatic retry that follows, if any. T-RETRY-2: it starts at the failed tasks."""
    if graph_state(graph, attempt, outcomes) is not State.FAILED or not may_retry(graph, attempt):
        return None
    known = {**attempt.settled, **outcomes}
    failed = [name for name, outcome in known.items() if outcome.state is State.FAILED]
    again = set(failed)
    for task in graph.tasks:  # T-BRANCH-9: all below a failure goes again. T-FIN-3: so does the finalizer.
        if task.finalizes or any(parent.name.name in again for parent in parents(graph, task)):
            again.add(task.name.name)
    return replace(
        attempt,
        number=attempt.number + 1,
        settled={name: outcome for name, outcome in known.items() if name not in again},
        unheard={
            name: attempt.unheard.get(name, attempt.number) for name in failed if not known[name].query_id
        },
        values={**attempt.values, **{name: o.value for name, o in outcomes.items() if o.value is not None}},
    )


def overlap_policy(graph: Graph) -> OverlapPolicy:
    """T-TRIG-4: a triggered graph runs once at a time, whatever it declares."""
    return OverlapPolicy.NO_OVERLAP if graph.root.is_triggered else graph.root.overlap_policy


def may_start(graph: Graph, runs: int, roots: int) -> bool:
    """Whether a run may start beside `runs` unfinished ones, of which `roots` are still in their root.

    T-OVERLAP-6: a run is unfinished through its finalizer and while a retry of it is pending.
    If not, a tick is lost, and a manual run waits (T-EXEC-2).
    """
    policy = overlap_policy(graph)
    if policy is OverlapPolicy.ALLOW_ALL_OVERLAP:
        return True
    return not (roots if policy is OverlapPolicy.ALLOW_CHILD_OVERLAP else runs)


def earliest_trigger(graph: Graph, previous: datetime) -> datetime:
    """When a triggered graph may next run, given when its last run was due (T-TRIG-4)."""
    return previous + timedelta(seconds=graph.root.number(TRIGGER_INTERVAL))


def auto_suspends(graph: Graph, runs: Iterable[tuple[State, Collection[str]]]) -> bool:
    """T-SUSP-2, given each run's last attempt since the latest resume, the latest to end first.

    Each comes with its failed tasks. One that names none broke as a whole, and counts for every task.
    """
    limit, failures = graph.root.number(SUSPEND_AFTER), 0
    named: list[set[str]] = []
    for state, failed in runs if limit else ():
        failures += state is State.FAILED
        named += [set(failed)] if failed and state is State.FAILED else []
        if state is State.SUCCEEDED or (named and not set.intersection(*named)):
            break
        if failures >= limit:
            return True
    return False
