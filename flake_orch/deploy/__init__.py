"""Deploy a project as native tasks, judge scripts against live streams, and report the account's health."""

from flake_orch.deploy.applying import ApplyFailed, apply, load_plan, save_plan
from flake_orch.deploy.guarding import guard
from flake_orch.deploy.guarding.findings import Judgement
from flake_orch.deploy.health import Problem, Status, status
from flake_orch.deploy.planning import plan
from flake_orch.deploy.running import run
from flake_orch.deploy.steps import Plan, PlanStep, Risk

__all__ = [
    "ApplyFailed",
    "Judgement",
    "Plan",
    "PlanStep",
    "Problem",
    "Risk",
    "Status",
    "apply",
    "guard",
    "load_plan",
    "plan",
    "run",
    "save_plan",
    "status",
]
