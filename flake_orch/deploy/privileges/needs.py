"""The privileges that each piece of work takes. docs/guides/privileges.md says the same in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flake_orch.model import Name, Stream, Task
from flake_orch.model.names import quote
from flake_orch.model.task import Label
from flake_orch.warehouse.grants import OWNERSHIP, Need, Path

CONTAINERS = ("ACCOUNT", "DATABASE", "SCHEMA")  # by the length of their names


def to_reach(role: str, container: Path, why: str) -> Iterator[Need]:
    """X-PRIV-1."""
    for depth in range(1, len(container) + 1):
        yield Need(role, ("USAGE",), CONTAINERS[depth], tuple(container[:depth]), why)


def to_use(role: str, privileges: tuple[str, ...], kind: str, name: Path, why: str) -> Iterator[Need]:
    yield from to_reach(role, name[:-1], why)
    yield Need(role, privileges, kind, tuple(name), why)


def to_create(role: str, kind: str, path: Path) -> Iterator[Need]:
    """X-PRIV-2."""
    name = ".".join(map(quote, path))
    why = "it needs to keep flake-orch's records" if "FLAKE_ORCH$" in name else f"it needs to create {name}"
    yield from to_reach(role, path[:-1], why)
    if kind in (*CONTAINERS, "WAREHOUSE"):  # SHOW does not tell hidden from absent
        why += f" (if that exists already: GRANT USAGE ON {kind} {name} TO ROLE {quote(role)})"
    yield Need(role, (f"CREATE {kind}",), CONTAINERS[len(path) - 1], tuple(path[:-1]), why)


def to_read_source(role: str, stream: Stream, untracked: bool = False) -> Iterator[Need]:
    kind, why = stream.source_type, f"stream {stream.name} needs"
    yield from to_use(role, ("READ", "USAGE") if kind == "STAGE" else ("SELECT",), kind, stream.source, why)
    if untracked:
        why += f" unless its owner runs ALTER {kind} {stream.source} SET CHANGE_TRACKING = TRUE"
        yield Need(role, (OWNERSHIP,), kind, stream.source, why)


def tags_of(on: Name, labels: Iterable[Label]) -> list[Name]:
    return [on.context.resolve(each.name) for each in labels if each.kind == "TAG"]


def to_run(role: str, task: Task, natively: bool) -> Iterator[Need]:
    """T-PRIV-1."""
    why = f"{task.name} needs"
    if natively:
        yield Need(role, ("EXECUTE TASK",), "ACCOUNT", (), why)
    if task.warehouse:
        yield Need(role, ("USAGE",), "WAREHOUSE", (task.warehouse,), why)
    else:
        yield Need(role, ("EXECUTE MANAGED TASK",), "ACCOUNT", (), why)
