"""What a check found."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flake_orch.harness.finding import Finding
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Name, Project
from flake_orch.model.project import StandIn

EQUIVALENT, DIVERGED, INCONCLUSIVE = "equivalent", "diverged", "inconclusive"
SNOWPARK_TEMP = "SNOWPARK_TEMP_"  # how the library's own tables begin. The rest of a name is random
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
    roots: tuple[Name, ...] = ()  # of the graphs that it concerns; none if that cannot be told

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rows": self.rows and self.rows._asdict(), "roots": [*map(str, self.roots)]}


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
    compared: bool = True  # every backend was played to the end, and held to the native run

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
    invented: list[StandIn] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the experiments that were not run, and why
    doubts: dict[str, set[Name]] = field(
        default_factory=dict
    )  # those of `unknown` that concern some graphs only

    def doubt(self, root: Name, reason: str) -> None:
        self.unknown += [] if reason in self.doubts else [reason]
        self.doubts.setdefault(reason, set()).add(root)

    @property
    def written(self) -> dict[str, int]:
        """The rows that bodies inserted or updated natively, by table."""
        counts = Counter[str]()
        for outcome in (each for each in self.outcomes if not each.scenario.experiment):
            for (_, table), rows in outcome.traces[NATIVE].written.items():
                counts[str(table)] += 0 if table.name.startswith(SNOWPARK_TEMP) else rows
        return dict(sorted((+counts).items()))

    @property
    def graphs(self) -> dict[Name, str]:
        """A verdict for each root."""
        roots = [*(graph.root.name for graph in self.project.graphs), *(r for r, _ in self.project.left_out)]
        diverged = {r for each in self.outcomes for d in each.differences for r in d.roots or roots}
        doubted = {root for reason in self.unknown for root in self.doubts.get(reason, roots)}
        root_of = {str(t.name): graph.root.name for graph in self.project.graphs for t in graph.tasks}
        for outcome in self.outcomes:
            for reason in outcome.unknown:  # one that is about a task begins with its name
                own = root_of.get(reason.partition(" ")[0].rstrip(":")) if outcome.compared else None
                doubted.update([own] if own else roots)
        return {r: DIVERGED if r in diverged else INCONCLUSIVE if r in doubted else EQUIVALENT for r in roots}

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
        notes = (note for trace in traces for note in trace.notes)
        return list(dict.fromkeys([*notes, *self.remarks, *self.left_out]))
