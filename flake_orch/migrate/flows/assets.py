"""DAGs that Airflow's assets link, as one graph or as graphs that streams link."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from flake_orch.migrate.flows.converting import task_name
from flake_orch.migrate.flows.flow import EVENTS, Flow, FlowStep, Rule
from flake_orch.migrate.output import Stems
from flake_orch.migrate.report import changed
from flake_orch.migrate.scripts import written
from flake_orch.model import Context
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.model.walks import reached
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.usercode.marks import is_marked, readable

_COLUMNS = "(sent_at TIMESTAMP_LTZ, sent_by VARCHAR)"
_UNSEEN = "Airflow's assets trigger it, and Snowflake cannot see their events"
_RELAY = '''"""Written by `flake-orch import`: passes an asset's events on to the tasks that wait for them."""

from datetime import datetime

from airflow import DAG
from airflow.providers.common.compat.assets import Asset
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

with DAG({name!r}, schedule=[Asset({asset})], start_date=datetime(2020, 1, 1)):
    SQLExecuteQueryOperator(
        task_id="pass_on",
        conn_id={connection!r},
        sql={sql!r},
    )
'''


class Links:
    """Linked DAGs move together or not at all, since only Airflow can start one that stays there.

    `flows` are those being imported, and `others` those that were left out.
    """

    def __init__(
        self, flows: list[Flow], others: list[Flow], place_of: Callable[[list[FlowStep]], Context]
    ) -> None:
        self.flows, self.objects = {flow.id: flow for flow in flows}, list[str]()
        self.places: dict[str, Context] = {}
        self.relays: dict[str, str] = {}  # the code of DAGs that pass events on, by id
        self._stems = Stems()
        self._tables: dict[str, str] = {}  # of events, by asset
        self._senders: dict[str, list[tuple[Flow, FlowStep]]] = defaultdict(list)
        every = {flow.id: flow for flow in (*others, *flows)}
        awaited = sorted({asset for flow in every.values() for asset in flow.awaits})
        for flow in every.values():
            for step in flow.steps:
                sent = {each.rstrip("/") for each in step.outlets}  # Airflow drops a URI's last slash
                step.outlets = [each for each in awaited if each.rstrip("/") in sent]
                for asset in step.outlets:
                    self._senders[asset].append((flow, step))
        above = {
            key: {f.id for asset in flow.awaits for f, _ in self._senders[asset]}
            for key, flow in every.items()
        }
        linked = {key: {*above[key], *(other for other in above if key in above[other])} for key in above}
        seen: set[str] = set()
        for first in (flow.id for flow in flows if flow.awaits or linked[flow.id]):
            if first not in seen:
                group = [every[key] for key in sorted(reached([first], linked.__getitem__))]
                seen.update(flow.id for flow in group)
                if why := self._obstacle(group, above):
                    _stay(group, why)
                else:
                    self._link(group, above, place_of([step for flow in group for step in flow.steps]))

    def _obstacle(self, group: list[Flow], above: dict[str, set[str]]) -> str | None:
        for flow in group:
            if flow.id not in self.flows:
                return f"{flow.id} is not imported"
            if not flow.whole or flow.graphs:
                return f"{flow.id} stays in Airflow"
            for asset in (each for each in flow.awaits if not self._senders[each]):
                if is_marked(asset + flow.awaits[asset]):
                    return f"no DAG here updates {readable(asset)}"
        try:
            TopologicalSorter({flow.id: above[flow.id] for flow in group}).prepare()
        except CycleError as error:
            return f"{' and '.join(error.args[1][1:])} start each other"
        return None

    def _link(self, group: list[Flow], above: dict[str, set[str]], place: Context) -> None:
        self.places |= {flow.id: place for flow in group}
        for key in TopologicalSorter({flow.id: sorted(above[flow.id]) for flow in group}).static_order():
            if not (flow := self.flows[key]).awaits:
                continue
            senders = [each for asset in flow.awaits for each in self._senders[asset]]
            one_each = len(senders) == (len(flow.awaits) if flow.awaits_all else 1)
            one_each &= all(self._senders[asset] for asset in flow.awaits)
            if one_each and len({each.id for each, _ in senders}) == 1 and _can_follow(flow, senders):
                self._follow(flow, senders[0][0], [step.id for _, step in senders])
            else:
                self._watch(flow, place)

    def _follow(self, flow: Flow, host: Flow, parents: list[str]) -> None:
        ids = {step.id: f"{flow.id}.{step.id}" for step in flow.steps}
        moved = {
            step.id: replace(
                step,
                id=ids[step.id],
                upstream=[ids[each] for each in step.upstream] or list(dict.fromkeys(parents)),
                origin=ids[step.id],
                labels=_as_group(flow, step),
            )
            for step in flow.steps
        }
        host.steps += moved.values()
        for senders in self._senders.values():
            senders[:] = [(host, moved[step.id]) if each is flow else (each, step) for each, step in senders]
        after = " and ".join(dict.fromkeys(parents))
        how = (
            f"its steps now follow {after} in the graph of {host.id}. They share its runs, retries and "
            "failures, and an event from anywhere else no longer starts them"
        )
        flow.notes.append(changed("assets", how))
        flow.steps, flow.joined = [], host.id

    def _watch(self, flow: Flow, place: Context) -> None:
        streams, flush, seen = [], [], self._name(flow.id, "EVENTS_SEEN", place)
        self.objects.append(f"CREATE TABLE IF NOT EXISTS {seen} {_COLUMNS}")
        for asset in flow.awaits:
            table = self._table(asset, place)
            if not self._senders[asset]:
                self._relay(flow, asset, table)
            streams.append(stream := self._name(f"{flow.id}_{_short(asset)}", "STREAM", place))
            self.objects.append(f"CREATE STREAM IF NOT EXISTS {stream} ON TABLE {table} APPEND_ONLY = TRUE")
            flush.append(f"INSERT INTO {seen} SELECT sent_at, sent_by FROM {stream}")
        when = (" AND " if flow.awaits_all else " OR ").join(
            f"{STREAM_HAS_DATA}({string_literal(s)})" for s in streams
        )
        start = FlowStep(_unused(flow, f"{flow.id}_events"), sql=flush, when=when, added=True)
        for step in (each for each in flow.steps if not each.upstream):
            step.upstream, step.rule = [start.id], Rule.ALL_SUCCESS
        flow.steps.insert(0, start)
        how = (
            f"each event is now a row, and a new root runs when {when}. Events during a run share "
            "the next, and one from anywhere else no longer starts it"
        )
        flow.notes.append(changed("assets", how))

    def _relay(self, flow: Flow, asset: str, table: str) -> None:
        """Only Airflow hears of an event that no imported DAG sends, so a DAG of one step passes it on."""
        name, uri = table.rpartition(".")[2].strip('"').lower(), flow.awaits[asset]
        name += "_relay" * (name in self.flows)
        connection = next((step.connection for step in flow.steps if step.connection), "snowflake_default")
        sql = f"INSERT INTO {table} SELECT CURRENT_TIMESTAMP(), 'Airflow'"
        identity = repr(asset) if uri.rstrip("/") == asset.rstrip("/") else f"name={asset!r}, uri={uri!r}"
        self.relays.setdefault(name, _RELAY.format(name=name, asset=identity, connection=connection, sql=sql))
        how = (
            f"no DAG here updates {asset}, so the graph runs only if its events reach {table}. Deploy "
            f"dags/{name}.py, which passes them on, or have whatever updates the asset insert a row there"
        )
        flow.notes.append(changed("assets from elsewhere", how))

    def _table(self, asset: str, place: Context) -> str:
        if asset not in self._tables:
            table = self._tables[asset] = self._name(_short(asset), "EVENTS", place)
            self.objects.append(f"CREATE TABLE IF NOT EXISTS {table} {_COLUMNS}")
            for flow, step in self._senders[asset]:
                sender = string_literal(f"{flow.id}.{step.id}")
                sql = f"INSERT INTO {table} SELECT CURRENT_TIMESTAMP(), {sender}"
                name = _unused(flow, f"{step.id}_sends_{_short(asset)}")
                flow.steps.append(FlowStep(name, [step.id], [sql], added=True))
                step.skips = {key: each + [name] * (EVENTS in each) for key, each in step.skips.items()}
        return self._tables[asset]

    def _name(self, text: str, kind: str, place: Context) -> str:
        return str(written(place.resolve([task_name(f"{self._stems.take(text)}_{kind}")])))


def _stay(group: list[Flow], why: str) -> None:
    awaited = {asset for flow in group for asset in flow.awaits}
    for flow in group:
        if flow.awaits:
            flow.trigger_obstacle = f"{_UNSEEN}: {why}"
        elif flow.whole and any(awaited.intersection(step.outlets) for step in flow.steps):
            flow.trigger_obstacle = f"other DAGs wait for its assets, and only Airflow can start them: {why}"


def _as_group(flow: Flow, step: FlowStep) -> dict[str, Any]:
    """A DAG that has joined another is shown as a task group there."""
    groups = [flow.id.replace(".", "_"), *step.labels.get("groups", ())]
    owner = step.labels.get("owner") or flow.labels.get("dag_owner")
    return step.labels | {"groups": groups, "task_id": step.labels.get("task_id") or step.id, "owner": owner}


def _can_follow(flow: Flow, senders: list[tuple[Flow, FlowStep]]) -> bool:
    """Whether edges say the same: below a failure nothing may run, and nothing asks about its own run."""
    plain = (
        step.rule is Rule.ALL_SUCCESS and not (step.teardown or step.when or step.skips)
        for step in flow.steps
    )
    dated = any(is_marked(text) for step in flow.steps for text in (*step.sql, *step.assertions))
    roles = {step.context.role for step in (*flow.steps, *senders[0][0].steps)} - {None}
    return (
        all(plain)
        and not dated
        and len(roles) < 2
        and not any(step.teardown or step.skips for _, step in senders)
    )


def _short(asset: str) -> str:
    return readable(asset).rstrip("/").rpartition("/")[2].lower()


def _unused(flow: Flow, step_id: str) -> str:
    while any(step.id == step_id for step in flow.steps):
        step_id += "_"
    return step_id
