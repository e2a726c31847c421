"""What a change does: the result of `diff`."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from flake_orch.harness.diff.reach import Edit
from flake_orch.harness.finding import Finding
from flake_orch.harness.rehearsal.deployment import Deployment
from flake_orch.harness.verdict import INCONCLUSIVE
from flake_orch.sql.redaction import redacted

SAME, CHANGED = "same", "changed"
Row = list[str | None]


class TableChange(NamedTuple):
    name: str
    scenario: str
    summary: str
    columns: list[str]  # those whose values differ in rows that both versions have
    header: tuple[str, ...] = ()
    before: tuple[Row, ...] = ()  # the first rows that only the old version has
    after: tuple[Row, ...] = ()


class RunChange(NamedTuple):
    task: str
    scenario: str
    before: str
    after: str


@dataclass
class Comparison:
    edits: list[Edit] = field(default_factory=list)
    graphs: list[str] = field(default_factory=list)  # the roots of those that were played
    scenarios: list[str] = field(default_factory=list)
    tables: list[TableChange] = field(default_factory=list)
    runs: list[RunChange] = field(default_factory=list)
    appeared: list[Finding] = field(default_factory=list)
    gone: list[Finding] = field(default_factory=list)
    deployment: Deployment = field(default_factory=Deployment)
    unknown: list[str] = field(default_factory=list)
    invented: list[dict[str, object]] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        harms = self.deployment.lost or self.deployment.doubled
        if self.tables or self.runs or self.appeared or self.gone or harms:
            return CHANGED
        return INCONCLUSIVE if self.unknown else SAME

    @property
    def exit_code(self) -> int:
        return 4 if self.deployment.refusals else {SAME: 0, CHANGED: 3, INCONCLUSIVE: 5}[self.verdict]

    @property
    def headline(self) -> str:
        counts: dict[str, Sized] = {
            "table": self.tables,
            "task's runs": self.runs,
            "new finding": self.appeared,
            "cured finding": self.gone,
        }
        parts = [_counted(len(each), noun) for noun, each in counts.items() if each]
        parts += ["its deployment would be refused"] * bool(self.deployment.refusals)
        parts += ["its deployment loses or doubles rows"] * bool(
            self.deployment.lost or self.deployment.doubled
        )
        played = (
            f"{_counted(len(self.graphs), 'graph')} played in {_counted(len(self.scenarios), 'scenario')}"
        )
        idle = "no graph is reached" if self.edits else "no statement was edited"
        return f"{self.verdict}: {', '.join(parts) or (played if self.graphs else idle)}"

    def to_json(self) -> dict[str, Any]:
        findings = [("appeared", each) for each in self.appeared] + [("gone", each) for each in self.gone]
        found: dict[str, Any] = redacted(
            {
                "verdict": self.verdict,
                "tables": [each._asdict() for each in self.tables],
                "runs": [each._asdict() for each in self.runs],
                "findings": [{"change": change, **each.to_json()} for change, each in findings],
                "deployment": asdict(self.deployment),
                "edits": list(map(str, self.edits)),
                "graphs": self.graphs,
                "scenarios": self.scenarios,
                "inconclusive": self.unknown,
                "invented": self.invented,
            }
        )
        return found


def _counted(count: int, noun: str) -> str:
    plural = noun.replace("'s", "s'") if "'s" in noun else f"{noun}s"
    return f"{count} {noun if count == 1 else plural}"
