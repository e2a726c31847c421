"""Queries."""

from __future__ import annotations

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.query import Planner, parse, plan_query
from flake_orch.emulator.query.clauses.queries import FETCHED
from flake_orch.emulator.sessions.dispatch import Prepared, Request, handles


@handles("SELECT")
def select(request: Request) -> Result:
    def prepare() -> tuple[Prepared, bool]:
        planner = Planner(request.session)
        (tree := parse(request.text)).meta[FETCHED] = True
        plan = plan_query(planner, tree)
        return lambda session: plan.fetch(session.reading(plan.streams)), planner.cacheable

    return request.cached(prepare)
