"""Whether a run that Dagster has launched may begin, and as which attempt."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from dagster import DagsterEventType, DagsterInstance, DagsterRun, Failure, OpExecutionContext

from dagster_plugin.jobs.history import QUIET_MARGIN, History, first_tags, tag
from dagster_plugin.jobs.identity import Identity
from dagster_plugin.outcomes import run_log
from dagster_plugin.tags import DUE, GROUP, NUMBER, ORIGIN, RETRY_OF, SINCE
from dagster_plugin.translation import Translation
from flake_orch.errors import Refused
from flake_orch.model import Task
from flake_orch.model.task import RETRY_ATTEMPTS
from flake_orch.runtime import start
from flake_orch.runtime.attempt import Attempt, State
from flake_orch.runtime.options import INHERITED_RETRIES
from flake_orch.runtime.orphans import Unheard

BEGIN = "flake_orch__begin"
_SET_RETRIES = f"Set {RETRY_ATTEMPTS} in the files, on the root or its schema, so that it gets a retry sensor"


def admit(context: OpExecutionContext, translation: Translation) -> Attempt | None:
    """None if the run stands aside. Asking again, from another step, gives the same attempt.

    It has no config, which may hold secrets and so stays out of the event log: see `config_of`.
    """
    instance, graph = context.instance, translation.graph
    run = instance.get_run_by_id(context.run.run_id) or context.run
    requested = Identity.of_run(run) if tag(run, ORIGIN) or tag(run, GROUP) else None
    past = History(instance, translation, requested or Identity.of(translation, context))
    attempt, retry_of, due = None, tag(run, RETRY_OF), tag(run, DUE)
    if retry_of and past.first_retry_of(retry_of) != run.run_id:  # a tick and the sensor both asked for it
        context.log.info(f"Another run is the retry of {retry_of}.")
    elif retry_of or tag(run, GROUP) or _takes_its_turn(context, past, manual=not tag(run, ORIGIN)):
        try:
            # For a retry too, since the graph may have been handed over after the last attempt.
            first = start.begin(
                graph,
                translation.account.resource(context).connect,
                translation.options,
                scheduler="dagster",
                run_id=run.run_id,
                scheduled=datetime.fromisoformat(due) if due else datetime.now(UTC),
                last_success=past.last_success(),
                retry=bool(retry_of),
            )
            start.require_no_retries(graph, first, translation.options, INHERITED_RETRIES, _SET_RETRIES)
            first = replace(first, began=tag(run, SINCE) or first.began)
            attempt = past.retry_after(retry_of) if retry_of else first
        except start.Fenced as fence:
            context.log.info(str(fence))
        except Refused as refusal:
            instance.add_run_tags(run.run_id, past.identity.tags)
            raise Failure(str(refusal), allow_retries=False) from None
    if not tag(run, GROUP):
        instance.add_run_tags(run.run_id, first_tags(run, attempt) | past.identity.tags)
    return attempt


def config_of(instance: DagsterInstance, run: DagsterRun) -> dict[str, Any] | None:
    """What the run was launched with; or else the run that it retries or re-executes."""
    for each in _lineage(instance, run):
        ops: Any = each.run_config.get("ops") or {}
        if config := ((ops.get(BEGIN) or {}).get("config") or {}).get("config"):
            return dict(config)
    return None


def unheard_before(
    instance: DagsterInstance, run: DagsterRun, task: Task, step: str, attempt: Attempt
) -> Unheard | None:
    """The runs that this one re-executes, as far back as the account gave none of them the task's outcome."""
    if not run.parent_run_id:
        return None
    found: list[DagsterRun] = []
    for earlier in islice(_lineage(instance, run), 1, None):
        outcome = run_log(instance, earlier.run_id).outcomes.get(task.name.name)
        if outcome and (outcome.query_id or outcome.state is State.SKIPPED):
            break
        starts = instance.get_records_for_run(earlier.run_id, of_type=DagsterEventType.STEP_START).records
        if tag(earlier, GROUP) and any(each.event_log_entry.step_key == step for each in starts):
            found.append(earlier)
    if not found:
        return None
    firsts = {tag(each, GROUP): (int(tag(each, NUMBER)), 1) for each in found}  # the earliest attempt wins
    return Unheard(tag(found[-1], SINCE) or tag(found[-1], DUE), firsts | {attempt.group_id: (1, 1)})


def _lineage(instance: DagsterInstance, run: DagsterRun | None) -> Iterator[DagsterRun]:
    while run:
        yield run
        earlier = run.parent_run_id or tag(run, RETRY_OF)
        run = instance.get_run_by_id(earlier) if earlier else None


def _takes_its_turn(context: OpExecutionContext, past: History, manual: bool) -> bool:
    """A tick that meets a run is lost. A manual run waits, until a later one replaces it (T-EXEC-2)."""
    told = -math.inf
    while True:
        runs = past.unfinished()
        own = next((index for index, run in enumerate(runs) if run.run_id == context.run.run_id), 0)
        later = [run for run in runs[:own] if not (tag(run, GROUP) or tag(run, RETRY_OF))]
        if told > -math.inf and any(not tag(run, ORIGIN) for run in later):
            context.log.info("A later manual run has taken this one's place.")
            return False
        ahead = [run for run in runs if run.run_id != context.run.run_id and run not in later]
        if past.allows_start(ahead):
            return True
        if time.time() > told + QUIET_MARGIN / 2:  # again and again, or it would be taken for dead
            told = time.time()
            names = ", ".join(run.run_id for run in ahead) or "the retry of a failed run"
            context.log.info(f"{'Waiting for' if manual else 'This tick is lost to'} {names}.")
        if not manual:
            return False
        time.sleep(1)
