"""A check's results, for the terminal, for CI and as a page."""

from typing import Any

from flake_orch.harness.report.text import report_text
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.harness.verdict import Results


class Report(Results):
    def text(self) -> str:
        return report_text(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "scenarios": [each.to_json() for each in self.outcomes],
            "inconclusive": self.reasons,
            "assumptions": self.assumptions,
            "coverage": self.coverage._asdict(),
            "notes": self.notes,
            "explored": scenario_text(self.explored.scenario) if self.explored else None,
        }
