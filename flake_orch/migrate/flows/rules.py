"""Trigger rules as predecessor conditions (T-BRANCH).

Below a failure Airflow has "upstream failed", which its rules count as failed, and Snowflake has SKIPPED
(T-BRANCH-5). So a condition also asks about the ancestors whose failure would have been passed down.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from flake_orch.migrate.flows.flow import FlowStep, Rule
from flake_orch.migrate.report import Note, changed, exact
from flake_orch.model.condition import COMPLETION_STATE, PREDECESSORS_STATE
from flake_orch.model.walks import reached
from flake_orch.sql.syntax.tokens import string_literal

_PASS_FAILURE_DOWN = (Rule.ALL_SUCCESS, Rule.NONE_FAILED, Rule.NONE_FAILED_MIN_ONE_SUCCESS, Rule.ONE_SUCCESS)
_EAGER = (Rule.ONE_SUCCESS, Rule.ONE_FAILED, Rule.ONE_DONE)


class Conditions:
    def __init__(self, steps: Mapping[str, FlowStep], names: Mapping[str, str]) -> None:
        self.steps, self.names = steps, names

    def of(self, step: FlowStep) -> str | None:
        if step.rule is Rule.ALL_SUCCESS or not step.upstream:
            return None
        hidden = {parent: self._hidden_failures(parent) for parent in step.upstream}
        anywhere = sorted({each for found in hidden.values() for each in found})
        none_hidden = [self._state(each, "<>", "FAILED") for each in anywhere]

        def each_parent(plain: str, operator: str, state: str) -> list[str]:
            either = [_any([self._state(p, operator, state), *self._failed(hidden[p])]) for p in hidden]
            return either if anywhere else [_parents(plain)]

        return " AND ".join(
            {
                Rule.ALL_DONE: [_parents("ALL_DONE")],
                Rule.ALL_FAILED: each_parent("ALL_FAILED", "=", "FAILED"),
                Rule.ALL_SKIPPED: [_parents("ALL_SKIPPED"), *none_hidden],
                Rule.ALL_DONE_MIN_ONE_SUCCESS: [
                    _parents("AT_LEAST_ONE_SUCCEEDED"),
                    *each_parent("NONE_SKIPPED", "<>", "SKIPPED"),
                ],
                Rule.ONE_SUCCESS: [_parents("AT_LEAST_ONE_SUCCEEDED")],
                Rule.ONE_FAILED: [_any([_parents("AT_LEAST_ONE_FAILED"), *self._failed(anywhere)])],
                Rule.ONE_DONE: [f"NOT {_parents('ALL_SKIPPED')}"],
                Rule.NONE_FAILED: [_parents("NONE_FAILED"), *none_hidden],
                Rule.NONE_FAILED_MIN_ONE_SUCCESS: [_parents("NONE_FAILED_MIN_ONE_SUCCEEDED"), *none_hidden],
                Rule.NONE_SKIPPED: each_parent("NONE_SKIPPED", "<>", "SKIPPED"),
            }[step.rule]
        )

    def notes(self, step: FlowStep) -> list[Note]:
        how = []
        if step.rule in _EAGER and len(step.upstream) > 1:
            how.append("it waits for all its parents, not for the first")
        above = (self.steps[e] for parent in step.upstream for e in (parent, *self._hidden_failures(parent)))
        if step.rule is not Rule.ALL_DONE and any(each.rule is Rule.ONE_SUCCESS for each in above):
            how.append("a failure above a one_success step counts for it, even if that step went on to run")
        if step.rule not in (*_PASS_FAILURE_DOWN[:3], Rule.ALL_SKIPPED):
            how.append("a failure above it fails the graph's run, where Airflow goes by the last steps alone")
        return [changed(step.rule.value, "; ".join(how)) if how else exact(step.rule.value)]

    def _hidden_failures(self, step_id: str) -> list[str]:
        def passed_down(each: str) -> list[str]:
            return self.steps[each].upstream if self.steps[each].rule in _PASS_FAILURE_DOWN else []

        found = reached(passed_down(step_id), passed_down)
        return sorted(each for each in found if not self.steps[each].idle)

    def _state(self, step_id: str, operator: str, state: str) -> str:
        return f"{COMPLETION_STATE}({string_literal(self.names[step_id])}) {operator} '{state}'"

    def _failed(self, step_ids: Iterable[str]) -> list[str]:
        return [self._state(each, "=", "FAILED") for each in step_ids]


def _parents(condition: str) -> str:
    return f"{PREDECESSORS_STATE}('{condition}')"


def _any(conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else f"({' OR '.join(conditions)})"
