"""Which streams rest on an object, and which tasks use one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from flake_orch.deploy.compare import routine_body
from flake_orch.errors import SqlError
from flake_orch.model import Context, Name, Project, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.mentions import mentions
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.objects import ROUTINES, Key, get_ddl, list_objects
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import ACCOUNT
from flake_orch.warehouse.streams import LiveStream, list_streams


def streams_seen(session: Session, roles: Iterable[str | None]) -> dict[Name, LiveStream]:
    """Every stream in the account, as the role that sees the most of it describes it."""
    found: dict[Name, LiveStream] = {}
    for role in roles:
        listed = list_streams(session.as_role(role))
        found |= {name: live for name, live in listed.items() if not (name in found and found[name].stream)}
    return found


def views_seen(session: Session, roles: Iterable[str | None]) -> dict[Name, str]:
    """The text of every view in the account. That of another role's secure view is empty."""
    found: dict[Name, str] = {}
    for role in roles:
        for key, row in list_objects(session.as_role(role), "VIEW", ACCOUNT).items():
            found[key.name] = row["text"] or found.get(key.name, "")
    return found


def behind(names: Iterable[Name], views: Mapping[Name, str]) -> set[Name]:
    """The names, and all that the views among them read, at any depth."""
    found, queue = set(), list(names)
    for name in queue:
        if name not in found:
            found.add(name)
            with suppress(SqlError):
                reads = mentions(Cursor(views[name])).reads if views.get(name) else ()
                queue += [name.context.resolve(parts) for parts in reads]
    return found


class Functions:
    """The CREATE statements of functions: the files' own, else the account's, read when needed."""

    def __init__(
        self, project: Project, connection: Connection | None = None, roles: Iterable[str | None] = ()
    ) -> None:
        self.connection, self.roles = connection, list(roles)
        self.given: dict[Name, list[str]] = defaultdict(list)
        for each in project.definitions:
            if each.kind == "FUNCTION":
                self.given[Name(*each.name)].append(each.create.text)

    def texts(self, name: Name) -> list[str]:
        if name in self.given or not self.connection:
            return self.given.get(name, [])
        if not (keys := [key for key in self._live if key.name == name]):
            return []
        with Session(self.connection) as session:
            return [get_ddl(session.as_role(self._live[key]), key) for key in keys]

    @cached_property
    def _live(self) -> dict[Key, str | None]:
        assert self.connection
        with Session(self.connection) as session:
            return {
                key: role
                for role in reversed(self.roles)
                for key in list_objects(session.as_role(role), "FUNCTION", ACCOUNT)
            }


def read_by(text: str, context: Context, views: Mapping[Name, str], functions: Functions) -> set[Name]:
    """All that a statement reads, through views and functions at any depth."""
    found, called, queue = set[Name](), set[Name](), [(text, context)]
    for sql, where in queue:
        with suppress(SqlError):
            used = mentions(Cursor(sql))
            reads = set(map(where.resolve, used.reads)) - found
            found |= reads
            queue += [(views[name], name.context) for name in reads if views.get(name)]
            calls = {where.resolve(parts) for kind, parts in used.others if kind == "FUNCTION"} - called
            called |= calls
            queue += [
                (f"SELECT ({routine_body(each)}\n)", name.context)
                for name in calls
                for each in functions.texts(name)
            ]
    return found


def rests_on(live: LiveStream, views: Mapping[Name, str]) -> set[Name]:
    """The objects that cannot be dropped or replaced without breaking a stream (S-SRC-1, S-VIEW-3)."""
    return behind([live.stream.source, *live.base_tables], views) if live.stream else set()


class Users:
    """Tells whether a task may use some objects. It goes by bare names, so it errs towards yes."""

    def __init__(self, project: Project, names: Iterable[Name]) -> None:
        self.resolver = Resolver(project)
        self.words = {name.name for name in names}
        wrappers = [each for each in project.definitions if each.kind in ("VIEW", *ROUTINES)]
        while more := {each.name[-1] for each in wrappers if self._mentioned(each.create.text)} - self.words:
            self.words |= more

    def _mentioned(self, text: str) -> bool:
        words = "|".join(re.escape(word.replace('"', '""')) for word in sorted(self.words))
        return bool(words and re.search(rf"(?<![\w$])(?:{words})(?![\w$])", text, re.IGNORECASE))

    def include(self, task: Task, hidden: bool = False) -> bool:
        """With `hidden`, so does any task that runs SQL which cannot be seen."""
        if self._mentioned(f"{task.when.text if task.when else ''}\n{task.body}"):
            return True
        return bool(hidden and self.words and self.resolver.task(task).unseen)
