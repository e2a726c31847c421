"""One scenario, a trace from each backend, and a verdict."""

from flake_orch.harness.checking import check, simulate
from flake_orch.harness.report import Report
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.scenarios.file import read_scenario

__all__ = ["Report", "Scenario", "check", "read_scenario", "simulate"]
