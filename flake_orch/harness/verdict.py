"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flake_orch.harness.finding import Finding
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Project

EQUIVALENT, DIVERGED, INCONCLUSIVE = "equivalent", "diverged", "inconclusive"
NATIVE = "native"


class RowDiff(NamedTuple):
    """The first rows that only one side has."""

    columns: tuple[str, ...]
    missing: list[list[str | None]]
    extra: list[list[str | None]]


@dataclass(frozen=True)
class Difference:
    kind: str  # schedule, skip, overlap, outcome, consumption, data, suspension or context
    backend: str
    message: str
    at: float | None = None
    rule: str | None = None
    cure: str | None = None
    rows: RowDiff | None = None

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rows": self.rows and self.rows._asdict()}


@dataclass
class Outcome:
    """Of one scenario."""

    scenario: Scenario
    traces: dict[str, Trace]
    differences: list[Difference] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # why it is inconclusive
    rules: set[str] = field(default_factory=set)  # those that the native run exercised
    assumptions: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return DIVERGED if self.differences else INCONCLUSIVE if self.unknown else EQUIVALENT

    @property
    def faulty(self) -> bool:
        return bool(self.differences) or any(not finding.accepted for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.scenario.name,
            "verdict": self.verdict,
            "differences": [each.to_json() for each in self.differences],
            "findings": [each.to_json() for each in self.findings],
            "inconclusive": self.unknown,
            "assumptions": self.assumptions,
            "backends": {name: {"runs": _runs(trace)} for name, trace in self.traces.items()},
        }


def _runs(trace: Trace) -> list[dict[str, Any]]:
    def number(seconds: float) -> float:
        return int(seconds) if seconds == int(seconds) else seconds

    runs = sorted(
        (run.start, run.end, graph.attempt, run.task, run.state)
        for graph in trace.graph_runs
        for run in graph.runs
    )
    return [
        {"task": str(task), "state": state, "start": number(start), "end": number(end), "attempt": attempt}
        for start, end, attempt, task, state in runs
    ]


class Coverage(NamedTuple):
    tasks: list[str]
    idle_tasks: list[str]  # whose body never succeeded
    rules: list[str]
    idle_rules: list[str]  # that bear on the pipeline, but never came into play


@dataclass
class Results:
    project: Project
    backends: list[str]
    outcomes: list[Outcome]
    coverage: Coverage
    unknown: list[str] = field(default_factory=list)  # about the scenarios taken together
    explored: Outcome | None = None  # the fault that a search found, which is also the last outcome

    @property
    def verdict(self) -> str:
        verdicts = {each.verdict for each in self.outcomes} | ({INCONCLUSIVE} if self.unknown else set())
        return next((each for each in (DIVERGED, INCONCLUSIVE) if each in verdicts), EQUIVALENT)

    @property
    def exit_code(self) -> int:
        return 3 if any(each.faulty for each in self.outcomes) else 5 if self.verdict == INCONCLUSIVE else 0

    @property
    def assumptions(self) -> list[str]:
        return sorted({rule for each in self.outcomes for rule in each.assumptions})

    @property
    def reasons(self) -> list[str]:
        """Everything that could not be emulated or observed."""
        return list(dict.fromkeys([*(why for each in self.outcomes for why in each.unknown), *self.unknown]))

    @property
    def notes(self) -> list[str]:
        traces = (trace for each in self.outcomes for trace in each.traces.values())
        return list(dict.fromkeys(note for trace in traces for note in trace.notes))
