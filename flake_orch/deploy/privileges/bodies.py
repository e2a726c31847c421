"""The privileges that a task's WHEN and body, or an object's definition, take of their role."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

from flake_orch.deploy.privileges.needs import tags_of, to_create, to_reach, to_read_source, to_use
from flake_orch.model import Context, Name, Project, Task
from flake_orch.model.project import Definition
from flake_orch.sql.references import Resolver, StatementUse
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.references.views import Views, resolved
from flake_orch.sql.syntax.header import namespace, read_header
from flake_orch.sql.syntax.labels import read_labels
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.grants import OWNERSHIP, UNKNOWN_SIGNATURE, Need
from flake_orch.warehouse.streams import LiveStream

_SYSTEM_SCHEMAS = ("INFORMATION_SCHEMA", "ACCOUNT_USAGE")
_POLICIES = ("MASKING POLICY", "ROW ACCESS POLICY")


class Bodies:
    def __init__(self, project: Project, live_stream: Callable[[str, Name], LiveStream | None]) -> None:
        whole, self.live_stream = project.whole, live_stream
        self.resolver, self.streams = Resolver(whole), {each.name: each for each in whole.streams}
        relations = (each for each in whole.definitions if namespace(each.kind) == "RELATION")
        self.kinds = {Name(*each.name): each.kind for each in relations}
        streams = [*self.streams, *(name for task in whole.tasks for name in task.when_streams)]
        self.kinds |= dict.fromkeys(streams, "STREAM")
        self.signatures = {
            (each.kind, each.name): f"({', '.join(each.signature)})"
            for each in whole.definitions
            if each.kind in ("PROCEDURE", "FUNCTION")
        }
        self.unseen: dict[Name, str] = {}  # the objects that may need more, and why

    def needs(self, role: str, task: Task) -> Iterator[Need]:
        found, why = self.resolver.task(task), f"{task.name} needs"
        if found.unseen:
            self.unseen[task.name] = found.unseen[0]
        yield from to_reach(role, task.name[:2], why)
        for name in task.when_streams:
            yield from self.to_read(role, name, why)
            if name not in self.streams and not self.live_stream(role, name):
                self.unseen.setdefault(task.name, f"SELECT on the source of {name}, which the files lack")
        own: set[Name] = set()  # what the body itself creates
        for step in found.steps:
            header = step.header
            if header.verb == "CREATE" and header.kind in ("TABLE", "VIEW", "STREAM"):
                own.add(name := step.context.resolve(header.name))
                yield from () if header.temporary else to_create(role, header.kind, name)
            elif header.verb in ("ALTER", "EXECUTE") and header.kind == "TASK":
                for name in resolved([header.name], step.context):
                    yield from to_use(role, ("OPERATE",), "TASK", name, why)
            used = self._mentioned(role, step.mentions, step.context, why)
            yield from (need for need in used if need.path not in own)
            for name in (each for each in step.writes if each not in own):
                for privilege in _to_write(step):
                    yield from to_use(role, (privilege,), self.kinds.get(name, "TABLE"), name, why)
            for name in filter(_is_users, step.calls):
                yield from self._to_call(role, "PROCEDURE", name, why)

    def to_define(self, role: str, definition: Definition) -> Iterator[Need]:
        """What a CREATE statement reads, and the policies and tags that it attaches."""
        name, text, context = Name(*definition.name), definition.create.text, definition.create.context
        why, found = f"{name} needs", Mentions(Cursor(text))
        if found.unread:
            self.unseen[name] = "SQL that could not be read"
        if definition.kind == "FUNCTION":
            alone = Views({}, lambda called: [text] * (called == name))
            for each in filter(_is_users, alone.read_by(Mentions(Cursor(f"SELECT {name}()")), context)):
                yield from self.to_read(role, each, why)
        elif definition.kind != "PROCEDURE":  # its body counts where it is called
            yield from self._mentioned(
                role, found, context if definition.kind == "TABLE" else name.context, why
            )
            for kind, applied in _attached(text, name, context):
                yield from to_use(role, ("APPLY",), kind, applied, why)

    def _mentioned(self, role: str, found: Mentions, context: Context, why: str) -> Iterator[Need]:
        for name in filter(_is_users, resolved(found.reads, context)):
            yield from self.to_read(role, name, why)
        for name in resolved(found.stages, context):
            yield from to_use(role, ("READ", "USAGE", "WRITE"), "STAGE", name, why)
        no_functions = (*found.reads, *found.writes, *found.calls)  # a bracket follows these too
        for kind, parts in found.others:
            for name in filter(_is_users, resolved([parts], context)):
                if kind in ("SEQUENCE", "FILE FORMAT"):
                    yield from to_use(role, ("USAGE",), kind, name, why)
                # A bare name that the files do not define is taken for a built-in function's.
                elif parts not in no_functions and (
                    (kind == "FUNCTION" and parts[1:]) or (kind, name) in self.signatures
                ):
                    yield from self._to_call(role, kind, name, why)

    def _to_call(self, role: str, kind: str, name: Name, why: str) -> Iterator[Need]:
        yield from to_reach(role, name[:2], why)
        yield Need(role, ("USAGE",), kind, name, why, self.signatures.get((kind, name), UNKNOWN_SIGNATURE))

    def to_read(self, role: str, name: Name, why: str) -> Iterator[Need]:
        other = name not in self.streams and self.kinds.get(name, "STREAM") == "STREAM"
        live = self.live_stream(role, name) if other else None
        yield from to_use(role, ("SELECT",), "STREAM" if live else self.kinds.get(name, "TABLE"), name, why)
        if stream := live.stream if live else self.streams.get(name):
            yield from to_read_source(role, stream)
        elif live:  # SHOW names no source that the role may not read
            yield Need(role, ("SELECT",), "TABLE", (), f"stream {name} needs", f"<the source of {name}>")


def _is_users(name: Name) -> bool:
    """And not one of Snowflake's own."""
    built_in = name.database == "SNOWFLAKE" or name.schema in _SYSTEM_SCHEMAS
    return not (built_in or name.name.startswith("SYSTEM$"))


def _attached(create: str, of: Name, context: Context) -> Iterator[tuple[str, Name]]:
    """The policies and tags that a CREATE names before its query."""
    cursor = Cursor(create)
    read_header(cursor)
    while not (cursor.done or cursor.at("AS")):
        if kind := next((each for each in _POLICIES if cursor.accept(*each.split())), None):
            yield kind, context.resolve(cursor.name())
        elif cursor.at("TAG", "(") and cursor.peek(3).key in (".", "="):
            yield from (("TAG", name) for name in tags_of(of, read_labels(cursor, of, context)))
        else:
            cursor.next()


def _to_write(step: StatementUse) -> list[str]:
    verb, keys = step.header.verb, [token.key for token in Cursor(step.text).tokens]
    if verb == "MERGE":
        return [b for a, b in pairwise(keys) if a == "THEN" and b in ("INSERT", "UPDATE", "DELETE")]
    if verb in ("INSERT", "COPY"):
        return ["INSERT", "DELETE"] if keys[1] == "OVERWRITE" else ["INSERT"]
    return [verb if verb in ("UPDATE", "DELETE", "TRUNCATE") else OWNERSHIP]
