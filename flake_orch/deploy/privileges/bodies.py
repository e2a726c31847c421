"""The privileges that a task's WHEN and body take of the role that runs them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from flake_orch.deploy.privileges.needs import to_create, to_reach, to_read_source, to_use
from flake_orch.model import Name, Project, Task
from flake_orch.sql.references import Resolver, StatementUse
from flake_orch.sql.references.views import resolved
from flake_orch.sql.syntax.header import namespace
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.grants import OWNERSHIP, Need

_SYSTEM_SCHEMAS = ("INFORMATION_SCHEMA", "ACCOUNT_USAGE")


class Bodies:
    def __init__(self, project: Project) -> None:
        whole = project.whole
        self.resolver, self.streams = Resolver(whole), {each.name: each for each in whole.streams}
        relations = (each for each in whole.definitions if namespace(each.kind) == "RELATION")
        self.kinds = {Name(*each.name): each.kind for each in relations} | dict.fromkeys(
            self.streams, "STREAM"
        )
        self.signatures = {
            each.name: each.signature for each in whole.definitions if each.kind == "PROCEDURE"
        }
        self.unseen: dict[Name, str] = {}  # the tasks that may need more, and why

    def needs(self, role: str, task: Task) -> Iterator[Need]:
        found, why = self.resolver.task(task), f"{task.name} needs"
        if found.unseen:
            self.unseen[task.name] = found.unseen[0]
        yield from to_reach(role, task.name[:2], why)
        for name in task.when_streams:
            yield from self.to_read(role, name, why, "STREAM")
        own: set[Name] = set()  # what the body itself creates
        for step in found.steps:
            header = step.header
            if header.verb == "CREATE" and header.kind in ("TABLE", "VIEW", "STREAM"):
                own.add(name := step.context.resolve(header.name))
                yield from () if header.temporary else to_create(role, header.kind, name)
            for name in resolved(step.mentions.reads, step.context):
                if name not in own and name.schema not in _SYSTEM_SCHEMAS:
                    yield from self.to_read(role, name, why)
            for name in (each for each in step.writes if each not in own):
                for privilege in _to_write(step):
                    yield from to_use(role, (privilege,), self.kinds.get(name, "TABLE"), name, why)
            for name in step.stages:
                yield from to_use(role, ("READ", "USAGE", "WRITE"), "STAGE", name, why)
            for name in (each for each in step.calls if each in self.signatures):
                yield from to_reach(role, name[:2], why)
                yield Need(role, ("USAGE",), "PROCEDURE", name, why, f"({', '.join(self.signatures[name])})")

    def to_read(self, role: str, name: Name, why: str, kind: str = "TABLE") -> Iterator[Need]:
        yield from to_use(role, ("SELECT",), self.kinds.get(name, kind), name, why)
        if stream := self.streams.get(name):
            yield from to_read_source(role, stream)


def _to_write(step: StatementUse) -> list[str]:
    verb, keys = step.header.verb, [token.key for token in Cursor(step.text).tokens]
    if verb == "MERGE":
        return [b for a, b in pairwise(keys) if a == "THEN" and b in ("INSERT", "UPDATE", "DELETE")]
    if verb in ("INSERT", "COPY"):
        return ["INSERT", "DELETE"] if keys[1] == "OVERWRITE" else ["INSERT"]
    return [verb if verb in ("UPDATE", "DELETE", "TRUNCATE") else OWNERSHIP]
