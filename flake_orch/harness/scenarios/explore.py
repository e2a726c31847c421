"""Search random scenarios for a fault, and shrink it to a small one that replays it."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.scenario import Behaviour, Scenario, Verb
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.harness.scenarios.rounds import Together, has_trigger
from flake_orch.harness.verdict import Outcome
from flake_orch.model import Project
from flake_orch.runtime.decisions import reachable

MAX_ROUNDS = 6
MAX_SHRINKS = 100  # scenarios played after the first fault, since each may take a second
_SHARES = (0.5, 0.1, 0.9, 1.0)  # where in a round an event falls; the last is on the tick itself
_LENGTHS = (0, 0.3, 1, 1.5, 2.5)  # of an execution, in rounds


@st.composite
def scenarios(draw: st.DrawFn, project: Project, sources: Sequence[Feed]) -> Scenario:
    rounds, last = Together(project.graphs, sources), draw(st.integers(0, MAX_ROUNDS - 1))
    instants = st.builds(rounds.during, st.integers(0, last), st.sampled_from(_SHARES))
    verbs = st.sampled_from(["insert", "insert", "update", "delete", "execute", "suspend", "resume"])
    for at, verb, number in sorted(draw(st.lists(st.tuples(instants, verbs, st.integers(0, 3)), max_size=8))):
        graph = project.graphs[number % len(project.graphs)]
        if verb == "insert":
            rounds.insert(at)
        elif verb in ("update", "delete"):
            (rounds.update if verb == "update" else rounds.delete)(at, number)
        elif verb == "execute" or has_trigger(graph):
            rounds.control(at, cast(Verb, verb), [graph])
    rounds.execute_the_rest(last + 1)
    length = min(rounds.ticks[1] - rounds.ticks[0], 1200)
    takes = st.lists(
        st.sampled_from([max(1, int(length * each)) for each in _LENGTHS]), min_size=1, max_size=2
    )
    behaviours = st.builds(Behaviour, takes.map(tuple), st.frozensets(st.integers(1, 4), max_size=3))
    names = st.sampled_from([task.name for graph in project.graphs for task in reachable(graph)])
    return rounds.scenario("explored", last, draw(st.dictionaries(names, behaviours, max_size=4)))


def search(
    project: Project,
    sources: Sequence[Feed],
    play: Callable[[Scenario], Outcome],
    examples: int,
    seed: int,
    known: Sequence[Outcome],
) -> Outcome | None:
    """The smallest faulty scenario found among `examples`, passing over faults already `known`."""
    played: dict[str, Outcome] = {}
    old = {kind for outcome in known for kind in _kinds(outcome)}
    first_fault = None

    def is_faulty(scenario: Scenario) -> bool:
        nonlocal first_fault
        if (text := scenario_text(scenario)) not in played:
            if first_fault is not None and len(played) > first_fault + MAX_SHRINKS:
                return False
            played[text] = play(scenario)
        if (faulty := bool(_kinds(played[text]) - old)) and first_fault is None:
            first_fault = len(played)
        return faulty

    limits = settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )
    strategy = scenarios(project, sources)
    with suppress(NoSuchExample):
        return played[scenario_text(find(strategy, is_faulty, settings=limits, random=random.Random(seed)))]
    return None


def _kinds(outcome: Outcome) -> set[object]:
    differences = {(each.kind, each.backend) for each in outcome.differences}
    return {*differences, *(each.identity for each in outcome.findings if not each.accepted)}
