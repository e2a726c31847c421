"""All that a login lacks for a project. It only reads, and needs no warehouse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from flake_orch.deploy.planning.survey import deployed_definitions
from flake_orch.deploy.privileges.audit import Audit, unusable_role, usable
from flake_orch.deploy.privileges.bodies import Bodies
from flake_orch.deploy.privileges.needs import tags_of, to_create, to_reach, to_read_source, to_run, to_use
from flake_orch.errors import FlakeOrchError
from flake_orch.model import Context, Graph, Name, Project, Stream, Task
from flake_orch.model.names import quote
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.grants import OWNERSHIP, WATCHING, Need, Path
from flake_orch.warehouse.ownership import record_name
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import Scope
from flake_orch.warehouse.streams import LiveStream, parse_stream

_LEVELS = ("LOG_LEVEL", "LOG_EVENT_LEVEL", "METRIC_LEVEL", "TRACE_LEVEL")


class Duty(StrEnum):
    DEPLOYING = "deploying"
    ORCHESTRATING = "orchestrating"
    MONITORING = "monitoring"


class Lack(NamedTuple):
    duty: Duty
    reason: str
    grant: str


@dataclass(frozen=True)
class Diagnosis:
    user: str
    role: str
    duties: tuple[Duty, ...]
    lacks: tuple[Lack, ...]
    notes: tuple[str, ...]
    assumed_new: tuple[str, ...] = ()  # objects of the files that may exist, hidden from the role

    def to_json(self) -> dict[str, Any]:
        missing = [{"for": each.duty, "reason": each.reason, "grant": each.grant} for each in self.lacks]
        about = {"user": self.user, "role": self.role, "checked": self.duties}
        return about | {
            "missing": missing,
            "grants": [each.grant for each in self.lacks],
            "notes": self.notes,
            "assumed_new": self.assumed_new,
        }

    def describe(self) -> Iterator[str]:
        """As a script, so that an administrator can run it."""
        lines = [
            f"user {quote(self.user)}, role {quote(self.role)}",
            *(f"note: {each}" for each in self.notes),
        ]
        yield from map(_comment, lines)
        for each in self.lacks:
            yield from (_comment(f"{each.duty}: {each.reason}"), f"{each.grant};")
        count = len(self.lacks)
        verdict = f"{count} grant{'s are' if count > 1 else ' is'} missing" if count else "nothing is missing"
        hidden = (
            f", unless another role already has one of these, out of sight: {', '.join(self.assumed_new)}"
        )
        yield _comment(f"{verdict} for {', '.join(self.duties)}{hidden * bool(self.assumed_new)}")


def _comment(text: str) -> str:
    return "-- " + " ".join(text.split())


def doctor(
    connection: Connection, project: Project, *, scheduler: str | None = None, duties: Iterable[str] = ()
) -> Diagnosis:
    """Without `duties`: deploying and monitoring, and orchestrating too if there is a `scheduler`."""
    project.require_valid()
    if project.assumed_database:
        raise FlakeOrchError("the files name no database: give --database, or set one in the connection")
    chosen = {Duty(each) for each in duties} or {d for d in Duty if scheduler or d is not Duty.ORCHESTRATING}
    user = query(connection, "SELECT CURRENT_USER() AS name")[0]["name"]
    with Session(connection) as session:
        examination = _Examination(Audit(session), project, user, orchestrated=bool(scheduler))
        return examination.of(tuple(each for each in Duty if each in chosen))


class _Examination:
    def __init__(self, audit: Audit, project: Project, user: str, orchestrated: bool) -> None:
        self.audit, self.project, self.user, self.orchestrated = audit, project, user, orchestrated
        self.barred: list[str] = []  # the files' roles that this login cannot use
        self.bodies, self.notes = Bodies(project, self._live_stream), list[str]()
        self.assumed_new: list[str] = []
        self._streams = cache(lambda role, scope: audit.shown(role, "STREAM", scope))

    def of(self, duties: tuple[Duty, ...]) -> Diagnosis:
        work = {
            Duty.DEPLOYING: self._deploying,
            Duty.ORCHESTRATING: self._orchestrating,
            Duty.MONITORING: self._monitoring,
        }
        lacks: dict[str, Lack] = {}
        named = dict.fromkeys(filter(None, (each.context.role for each in self.project.script)))
        self.barred = [role for role in named if not usable(self.audit.session, Context(role=role))]
        for duty in duties:
            for need in self.audit.lacking(list(work[duty]())):
                lack = Lack(duty, need.lack, need.grant)
                if not self._may_be(need.role):
                    grant = f"GRANT ROLE {quote(need.role)} TO USER {quote(self.user)}"
                    lack = Lack(duty, unusable_role(need.role), grant)
                elif (need.kind, need.path) in self.audit.new:
                    self.notes.append(
                        f"{need.on} is not there yet, or is hidden: it must exist before a grant on it"
                    )
                lacks.setdefault(lack.grant, lack)
        self.notes += [
            f"{name} may need more than is checked here: {why}" for name, why in self.bodies.unseen.items()
        ]
        found = tuple(lacks.values()), tuple(dict.fromkeys(self.notes)), tuple(self.assumed_new)
        return Diagnosis(self.user, self.audit.role, duties, *found)

    def _live_stream(self, role: str, name: Name) -> LiveStream | None:
        rows = self._streams(role, Scope.of(name))
        return next((parse_stream(row) for row in rows if row["name"] == name.name), None)

    def _may_be(self, role: str) -> bool:
        return role not in self.barred and usable(self.audit.session, Context(role=role))

    def _live_owner(self, kind: str, path: Path, role: str) -> str | None:
        """None if `role` cannot find the object. It must itself hold a database role that is the owner."""
        self._may_be(role)
        owners = self.audit.grants.holders(kind, path)
        return None if owners is None else next((each.name for each in owners if not each.database), role)

    def _owner(self, graph: Graph) -> str:
        named = graph.root.owner or self.audit.role
        live = self._live_owner("TASK", graph.root.name, named)
        return (graph.root.owner or live) if live else self.audit.first_owner(named, graph.root)

    def _deploying(self) -> Iterator[Need]:
        audit, project = self.audit, self.project
        containers = [
            each for each in project.definitions if each.kind in ("WAREHOUSE", "DATABASE", "SCHEMA")
        ]
        for each in sorted(containers, key=lambda each: len(each.name)):
            role = each.create.context.role or audit.role
            if not self._exists(each.kind, each.name, role):
                audit.new[each.kind, each.name] = role
                yield from to_create(role, each.kind, each.name)
        members = [
            (key.kind, key.name, each.create.context.role)
            for key, each in deployed_definitions(project).items()
        ]
        members += [("STREAM", each.name, each.owner) for each in project.streams]
        members += [("TASK", each.name, each.owner) for each in project.tasks]
        for kind, name, named in members:
            role = named or audit.role
            if not audit.met(Need(role, (OWNERSHIP,), kind, name, "")):
                if (owner := self._live_owner(kind, name, role)) is None:
                    audit.new[kind, name] = role
                    yield from audit.to_keep(role, kind, name)
                    fresh = ("SCHEMA", name[:2]) in audit.new or ("DATABASE", name[:1]) in audit.new
                    self.assumed_new += [] if fresh or audit.sees_all(role) else [str(name)]
                elif self._may_be(owner) and owner != role:  # `apply` changes an object in its owner's role
                    role = owner
                else:
                    yield Need(role, (OWNERSHIP,), kind, name, "it needs to change it")
            yield from to_create(role, kind, name)
            if kind in ("TASK", "STREAM", "VIEW"):
                yield from to_create(role, "SEQUENCE", record_name(name))
        for key, definition in deployed_definitions(project).items():
            if key.kind != "TABLE" or (key.kind, key.name) in audit.new:  # a table reads its sources once
                yield from self.bodies.to_define(definition.create.context.role or audit.role, definition)
        labelled: list[Task | Stream] = [*project.tasks, *project.streams]
        for one in labelled:
            for tag in tags_of(one.name, one.labels):
                yield from to_use(one.owner or audit.role, ("APPLY",), "TAG", tag, f"{one.name} needs")
        for stream in project.streams:
            role = stream.owner or audit.role
            yield from to_read_source(role, stream, audit.untracked(role, stream))
        for graph in project.graphs:
            role = self._owner(graph)
            for task in graph.tasks:
                yield from to_run(role, task, natively=not self.orchestrated)
                yield from self.bodies.needs(role, task)
                if self.orchestrated and (warehouse := task.warehouse or audit.session.home.warehouse):
                    why = "`apply` and `cutover` need to see the orchestrator's statements"
                    yield Need(role, WATCHING, "WAREHOUSE", (warehouse,), why)

    def _exists(self, kind: str, path: Path, role: str) -> bool:
        context = (
            Context(role=role, warehouse=path[0])
            if kind == "WAREHOUSE"
            else Context(*path)._replace(role=role)
        )
        if usable(self.audit.session, context) or self._live_owner(kind, path, role):
            return True
        return kind != "WAREHOUSE" and self.audit.grants.knows(role, path)

    def _orchestrating(self) -> Iterator[Need]:
        for graph in self.project.graphs:
            if not self._may_be(role := self._owner(graph)):
                self.notes.append(
                    f"{graph.root.name} belongs to role {quote(role)}, which this login cannot use. "
                    f"Grant it that role, or give the plugin role={self.audit.role!r}, as checked here"
                )
                role = self.audit.role
            yield from to_use(
                role, WATCHING, "TASK", graph.root.name, "it needs to see that the root is suspended"
            )
            for task in graph.tasks:
                yield from self._on_a_warehouse(role, task.warehouse, f"{task.name} needs")
                yield from self.bodies.needs(role, task)
                for key in (each for each in _LEVELS if each in task.parameters):
                    privilege = f"MODIFY SESSION {key.replace('_', ' ')}"
                    yield Need(role, (privilege,), "ACCOUNT", (), f"the {key} of {task.name} needs")

    def _monitoring(self) -> Iterator[Need]:
        role, why = self.audit.role, "`status` needs"
        for task in self.project.tasks:
            yield from to_use(role, WATCHING, "TASK", task.name, why)
        for stream in self.project.streams:
            yield from self.bodies.to_read(role, stream.name, why)
        if self.project.tasks:
            yield from to_reach(role, self.project.tasks[0].name[:2], why)
            yield from self._on_a_warehouse(role, None, "reading the task history needs")

    def _on_a_warehouse(self, role: str, named: str | None, why: str) -> Iterator[Need]:
        """Its own, or else the connection's."""
        if not (warehouse := named or self.audit.session.home.warehouse):
            self.notes.append(f"{why} a warehouse, and the connection names none that its role may use")
            warehouse = next((task.warehouse for task in self.project.tasks if task.warehouse), None)
        if warehouse:
            yield Need(role, ("USAGE",), "WAREHOUSE", (warehouse,), why)
