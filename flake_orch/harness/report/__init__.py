"""A check's results, for the terminal, for CI and as a page."""

from typing import Any

from flake_orch.harness.report.estimates import estimates
from flake_orch.harness.report.text import report_text
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.harness.verdict import Outcome, Results
from flake_orch.sql.redaction import redact, redacted


class Report(Results):
    def text(self) -> str:
        return redact(report_text(self))

    def to_json(self) -> dict[str, Any]:
        found = {
            "verdict": self.verdict,
            "graphs": [{"root": str(root), "verdict": verdict} for root, verdict in self.graphs.items()],
            "written": self.written,
            "invented": [each.to_json() for each in dict.fromkeys(self.invented)],
            "scenarios": [self._scenario(each) for each in self.outcomes],
            "inconclusive": self.reasons,
            "left_out": self.left_out,
            "assumptions": self.assumptions,
            "coverage": self.coverage._asdict(),
            "notes": self.notes,
            "explored": scenario_text(self.explored.scenario) if self.explored else None,
        }
        return dict(redacted(found))

    def _scenario(self, outcome: Outcome) -> dict[str, Any]:
        found = outcome.to_json()
        for name, estimate in estimates(self.project, outcome).items():
            found["backends"][name]["estimates"] = estimate._asdict()
        return found
