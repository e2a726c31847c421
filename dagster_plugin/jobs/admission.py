"""Whether a run that Dagster has launched may begin, and as which attempt."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from typing import Any

from dagster import Failure, OpExecutionContext

from dagster_plugin.jobs.history import History, first_tags, tag
from dagster_plugin.tags import DUE, GROUP, ORIGIN, RETRY_OF
from dagster_plugin.translation import Translation
from flake_orch.errors import Refused
from flake_orch.runtime import start
from flake_orch.runtime.attempt import Attempt


def admit(
    context: OpExecutionContext, translation: Translation, config: dict[str, Any] | None
) -> Attempt | None:
    """None if the run stands aside. Asking again, from another step, gives the same attempt."""
    run, past = (
        context.instance.get_run_by_id(context.run.run_id) or context.run,
        History(context.instance, translation),
    )
    attempt, retry_of, due = None, tag(run, RETRY_OF), tag(run, DUE)
    if retry_of or tag(run, GROUP) or _takes_its_turn(context, past, manual=not tag(run, ORIGIN)):
        try:
            # For a retry too, since the graph may have been handed over after the last attempt.
            first = start.begin(
                translation.graph,
                translation.account.resource(context).connect,
                translation.options,
                scheduler="dagster",
                run_id=run.run_id,
                scheduled=datetime.fromisoformat(due) if due else datetime.now(UTC),
                config=config,
                last_success=past.last_success(),
                retry=bool(retry_of),
            )
            attempt = past.retry_after(retry_of) if retry_of else first
        except start.Fenced as fence:
            context.log.info(str(fence))
        except Refused as refusal:
            raise Failure(str(refusal), allow_retries=False) from None
    if not tag(run, GROUP):
        context.instance.add_run_tags(run.run_id, first_tags(run, attempt))
    return attempt


def _takes_its_turn(context: OpExecutionContext, past: History, manual: bool) -> bool:
    """A tick that meets a run is lost. A manual run waits, until a later one replaces it (T-EXEC-2)."""
    waited = False
    while True:
        runs = past.unfinished()
        own = next((index for index, run in enumerate(runs) if run.run_id == context.run.run_id), 0)
        later = [run for run in runs[:own] if not (tag(run, GROUP) or tag(run, RETRY_OF))]
        if waited and any(not tag(run, ORIGIN) for run in later):
            context.log.info("A later manual run has taken this one's place.")
            return False
        ahead = [run for run in runs if run.run_id != context.run.run_id and run not in later]
        if past.allows_start(ahead):
            return True
        if not waited:
            names = ", ".join(run.run_id for run in ahead) or "the retry of a failed run"
            context.log.info(f"{'Waiting for' if manual else 'This tick is lost to'} {names}.")
        if not manual:
            return False
        waited = True
        time.sleep(1)
