"""The records of which project and which scheduler own a graph, and which objects are a project's.

Each is the comment of a sequence in that schema. SHOW reads a comment without a warehouse, so an
empty tick resumes none, and one statement replaces it whole, so a crash never leaves half a record.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeVar

from flake_orch.model import Name
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, WarehouseError, query
from flake_orch.warehouse.show import Scope, owning_role, row_name, show

PREFIX = "FLAKE_ORCH$"
MANIFEST_PREFIX = PREFIX + "PROJECT$"
FORMAT = 1
NATIVE = "native"
# The details, which are left out unless they are set.
_IF_SET = ("revision", "stopped", "retired", "outdated", "superseded", "layout")


@dataclass(frozen=True)
class Ownership:
    root: str  # the root task's bare name
    project: str = ""
    scheduler: str = NATIVE  # or airflow, or dagster
    fenced: bool = False  # no scheduler may start a new run
    # Each task's state before an unfinished apply or cutover, by bare name.
    restore: Mapping[str, bool] = field(default_factory=dict)
    # What the previous scheduler hands over, such as the last successful run's time.
    handover: Mapping[str, Any] = field(default_factory=dict)
    applying: str = ""  # the project whose apply is under way, or was cut short
    intent: str = ""  # a hash of what that apply does, which tells two that began together apart
    takeovers: int = 0  # how many later applies have taken that one over
    revision: int = 0  # how many applies have finished, so that none can come and go unnoticed
    stopped: bool = False  # an apply has left the native root suspended, and meant to
    # What an orchestrator may still have loaded, and must not run:
    retired: bool = False  # this root, which has left the files or become a child
    outdated: Sequence[str] = ()  # these versions of its tasks
    superseded: Sequence[str] = ()  # any task that reads one of these streams


@dataclass(frozen=True)
class Manifest:
    """The objects that one project has deployed to one schema. Only these can be pruned."""

    id: str
    project: str = ""  # its name in flake-orch.toml, if it has one
    files: Sequence[str] = ()  # hashes of the paths that it was deployed from
    objects: Sequence[Sequence[str]] = ()  # each a kind, a bare name, and any argument types
    layout: Sequence[str] = ()  # the paths of all its files, from the folder that holds them
    retired: Sequence[str] = ()  # its tasks that have left the files, and were suspended
    # Its streams whose offsets are obsolete, by bare name, each with the stream that carries on.
    superseded: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Records:
    graphs: dict[Name, Ownership] = field(default_factory=dict)  # by root
    manifests: dict[Name, Manifest] = field(default_factory=dict)  # by the sequence that holds it
    owners: dict[Name, str | None] = field(default_factory=dict)  # of each sequence

    def deployed_tasks(self) -> dict[Name, bool]:
        """The tasks that some project has deployed, each with whether its files still define it."""
        found: dict[Name, bool] = {}
        for sequence, manifest in self.manifests.items():
            for kind, bare, *_ in manifest.objects:
                if kind == "TASK":
                    name = sequence._replace(name=bare)
                    found[name] = found.get(name, False) or bare not in manifest.retired
        return found


R = TypeVar("R", Ownership, Manifest)


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length].upper()


def record_name(root: Name) -> Name:
    # A hash, because a task's name may already be as long as a name can be.
    return root._replace(name=PREFIX + digest(root.name, 16))


def read_ownership(connection: Connection, root: Name, tag: str | None = None) -> Ownership | None:
    """None only if there is no record. A failed read raises."""
    return read_record(connection, Ownership, record_name(root), tag)[0]


def show_record_sql(name: Name) -> str:
    return f"SHOW SEQUENCES LIKE {string_literal(name.name)} IN {Scope.of(name)}"


def read_record(
    connection: Connection, kind: type[R], name: Name, tag: str | None = None
) -> tuple[R | None, str]:
    """The record in a sequence, and its text."""
    for row in query(connection, show_record_sql(name), tag):
        if row["name"] == name.name:  # LIKE ignores case, and takes an underscore for any character
            return _parse(kind, name, row["comment"]), row["comment"]
    return None, ""


def read_records(connection: Connection, scope: Scope, into: Records | None = None) -> Records:
    records = into or Records()
    for row in show(connection, "SEQUENCES", scope, like=PREFIX + "%"):
        name = row_name(row)
        if name.name.startswith(MANIFEST_PREFIX):
            records.manifests[name] = _parse(Manifest, name, row["comment"])
        elif name.name.startswith(PREFIX):
            record = _parse(Ownership, name, row["comment"])
            records.graphs[name._replace(name=record.root)] = record
        records.owners[name] = owning_role(row)
    return records


def _parse(kind: type[R], name: Name, comment: str) -> R:
    try:
        record = json.loads(comment)
        if record["format"] > FORMAT:
            raise WarehouseError(f"the record in {name} was written by a newer flake-orch")
        if kind is Ownership and tuple(record.get("place", name[:2])) != name[:2]:
            record = {"root": record["root"]}  # a clone's copy: no orchestrator drives that
        given = {each.name: record[each.name] for each in fields(kind) if each.name in record}
        lists: dict[str, Any] = {key: tuple(given[key]) for key in _IF_SET if type(given.get(key)) is list}
        return kind(**given | lists)
    except (ValueError, KeyError, TypeError):
        raise WarehouseError(f"the comment of sequence {name} is not a flake-orch record") from None


def record_sql(name: Name, record: Ownership | Manifest, exists: bool, details: bool = True) -> str:
    # Not OR REPLACE, which would drop the grants that let an orchestrator's role see it.
    given = {key: value for key, value in asdict(record).items() if (details and value) or key not in _IF_SET}
    if details and isinstance(record, Ownership) and (record.scheduler != NATIVE or record.fenced):
        given["place"] = name[:2]
    comment = string_literal(json.dumps({"format": FORMAT, **given}))
    return (
        f"ALTER SEQUENCE {name} SET COMMENT = {comment}"
        if exists
        else f"CREATE SEQUENCE {name} COMMENT = {comment}"
    )


def publish_sql(name: Name) -> str:
    """SHOW hides what a role has no privilege on, and to an orchestrator a hidden record is no record."""
    return f"GRANT USAGE ON SEQUENCE {name} TO ROLE PUBLIC"
