"""Steps for everything but tasks and streams: create what is missing, and update views and routines."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from flake_orch.deploy.compare import same_routine, same_sql
from flake_orch.deploy.planning import drift
from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.streams import StreamSteps
from flake_orch.deploy.planning.survey import CONTAINERS, deployed_definitions, project_scopes
from flake_orch.deploy.planning.tables import adds_column, column_steps
from flake_orch.deploy.stars import outgrown
from flake_orch.deploy.steps import PlanStep, Risk
from flake_orch.errors import FlakeOrchError
from flake_orch.model import Context, Name, Project
from flake_orch.model.names import quote
from flake_orch.model.project import Definition, Statement
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor, string_literal
from flake_orch.warehouse.grants import read_owner
from flake_orch.warehouse.objects import ROUTINES, Key
from flake_orch.warehouse.show import Scope


def restate(statement: Statement, name: str, replacing: bool = False) -> str:
    """One of the files' statements under its qualified name, and never OR REPLACE unless we say so."""
    cursor = Cursor(statement.text)
    header = read_header(cursor)
    words = [header.verb, *(["OR REPLACE"] if replacing else [])]
    words += [token.key for token in cursor.tokens[: cursor.index - 1] if token.key in header.modifiers]
    first = cursor.index
    if cursor.at("(") and header.kind in ROUTINES:
        cursor.parenthesized()
    arguments, first = cursor.since(first), cursor.index
    stop = "RETURNS" if header.kind in ROUTINES and cursor.at("RETURNS") else "AS"
    options = cursor.until(stop, "COPY") if header.verb == "CREATE" else ""
    copies = cursor.accept("COPY", "GRANTS")
    if not (replacing or copies):
        options, cursor.index = "", first
    parts = [*words, header.kind, name + arguments, options, "COPY GRANTS" * replacing, cursor.rest()]
    return " ".join(filter(None, parts))


def container_steps(draft: Draft) -> list[PlanStep]:
    """Warehouses, databases and schemas. A database is never created unless the files say so."""
    steps = []
    draft.scopes = dict(draft.live.scopes)
    defined = [each for each in draft.project.definitions if each.kind in CONTAINERS]
    for each in sorted(defined, key=lambda each: CONTAINERS.index(each.kind)):
        path, role = ".".join(map(quote, each.name)), each.create.context.role
        if (
            each.name[0] in draft.live.warehouses
            if each.kind == "WAREHOUSE"
            else Scope(*each.name) in draft.scopes
        ):
            continue
        if each.kind != "WAREHOUSE":
            draft.scopes |= dict.fromkeys([Scope(*each.name), Scope(*(*each.name, "PUBLIC")[:2])], role)
        steps += [
            PlanStep(
                f"{each.kind.lower()} {path}", "create", restate(statement, path), context=Context(role=role)
            )
            for statement in (each.create, *each.alters)
        ]
    for scope in project_scopes(draft.project):
        if Scope(scope.database) not in draft.scopes:
            raise FlakeOrchError(
                f"database {quote(str(scope.database))} does not exist, or this role may not use it"
            )
        if scope not in draft.scopes:
            draft.scopes[scope] = role = draft.project.context.role
            steps.append(
                PlanStep(f"schema {scope.path}", "create", f"CREATE {scope}", context=Context(role=role))
            )
    return steps


class ObjectSteps:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.definitions = deployed_definitions(draft.project)
        self.streams = StreamSteps(draft)
        self.outgrown: set[Name] = set()  # the views that a new column breaks
        self.renames = _table_renames(draft.project)
        self.views = {
            key.name: each.create.text for key, each in self.definitions.items() if key.kind == "VIEW"
        }

    def steps(self) -> list[PlanStep]:
        """Streams among them, since a view can read a stream and a stream can watch a view."""
        tables = {
            key: self._steps(key, each) for key, each in self.definitions.items() if key.kind == "TABLE"
        }
        own = {
            key: tables[key] if key in tables else self._steps(key, each)
            for key, each in self.definitions.items()
        }
        drops = [self._drop(key) for kind in ("VIEW", *ROUTINES) for key in self.draft.pruned(kind)]
        waiting, steps = dict(self.streams.wanted), []
        for key, each in self.definitions.items():
            for name in _reads(each) if own[key] and waiting else ():
                steps += self.streams.steps(waiting.pop(name)) if name in waiting else []
            steps += own[key]
        steps += [step for stream in waiting.values() for step in self.streams.steps(stream)]
        steps += [*(self.streams.drop(key.name) for key in self.draft.pruned("STREAM")), *drops]
        self.streams.note_deserted(steps)
        return steps

    def _steps(self, key: Key, definition: Definition) -> list[PlanStep]:
        live = self.draft.live
        if key not in live.objects:
            return [self._create(key, definition), *self._alters(key, definition)]
        if key.kind == "TABLE":
            return self._update_table(key, definition)
        if key.kind == "VIEW":
            return self._update_view(key, definition)
        if key.kind in ROUTINES and not same_routine(
            live.routines[key], definition.create.text, bool(definition.alters)
        ):
            return [self._replace(key, definition), *self._alters(key, definition)]
        if key.kind in drift.COMPARED and (found := drift.differences(definition, live.objects[key])):
            self.draft.notes.append(
                f"{key} is left as it is, but differs from the files in {', '.join(found)}"
            )
        return []

    def _create(self, key: Key, definition: Definition) -> PlanStep:
        create = definition.create
        step = PlanStep(
            str(key), "create", restate(create, str(key.name)), context=self.draft.context_of(create)
        )
        if old := self._live_name(key):
            refusal = (
                f"the files rename {old} to {key.name}, and a new table would not have its rows. "
                f"First run: ALTER TABLE {old.name} RENAME TO {key.name}"
            )
            return replace(step, refusal=refusal)
        cursor = Cursor(create.text)
        cursor.until("AS")
        if cursor.done or key.kind not in ("TABLE", "DYNAMIC TABLE", "MATERIALIZED VIEW"):
            return step
        context = step.context._replace(warehouse=create.context.warehouse)
        step = replace(step, reason="create, and fill from its query", risk=Risk.EXPENSIVE, context=context)
        reads = set(self.draft.after.views.read_by(Mentions(Cursor(create.text)), create.context))
        if streams := sorted(reads & {*self.streams.wanted, *self.draft.all_streams}):  # S-CONSUME-1
            reason = f"its query would consume stream {', '.join(map(str, streams))}"
            refusal = f"{create.source}: {key} cannot be created, since {reason}. List its columns instead."
            return replace(step, reason=reason, risk=Risk.UNRECOVERABLE, refusal=refusal)
        return step

    def _live_name(self, key: Key) -> Key | None:
        """A table that the account still has under a name that the files have since changed."""
        former = [key]
        for each in former:
            former += [old for old in self.renames.get(each, ()) if old not in former]
        return next((k for k in former if k in self.draft.live.objects and k not in self.definitions), None)

    def _alters(self, key: Key, definition: Definition) -> list[PlanStep]:
        owner, steps = self._owner(key), []
        for alter in definition.alters:
            if any(
                token.key == "SWAP" for token in Cursor(alter.text).tokens
            ):  # it would touch a live table too
                self.draft.notes.append(f"{alter.source}: a SWAP is not deployed")
            else:
                sql, context = restate(alter, str(key.name)), self.draft.context_of(alter, owner)
                steps.append(PlanStep(str(key), "alter it as the files do", sql, context=context))
        return steps

    def _owner(self, key: Key) -> str | None:
        if key.kind in ROUTINES and key in self.draft.live.objects:  # SHOW does not say who owns these
            connection = self.draft.as_reader(self.draft.scopes[Scope.of(key.name)])
            return read_owner(connection, key.kind, key.path)
        return self.draft.live.objects.get(key, {}).get("owner")

    def _replace(self, key: Key, definition: Definition) -> PlanStep:
        sql = restate(definition.create, str(key.name), replacing=True)
        context = self.draft.context_of(definition.create, self._owner(key))
        return PlanStep(str(key), "replace it, keeping its grants", sql, context=context, alters=(key.name,))

    def _update_table(self, key: Key, definition: Definition) -> list[PlanStep]:
        draft, steps = self.draft, column_steps(self.draft, key, definition)
        if at := [position for position, step in enumerate(steps) if adds_column(step)][:1]:
            broken = outgrown([key.name], draft.before.views)
            self.outgrown |= broken
            for view in sorted(broken - set(self.views)):
                draft.notes.append(
                    f"view {view} selects *, so it fails once {key} has a new column: recreate it"
                )
                steps[at[0]] = self.streams.guard_view(steps[at[0]], Key("VIEW", view))
        return steps

    def _update_view(self, key: Key, definition: Definition) -> list[PlanStep]:
        row = self.draft.live.objects[key]
        if not row["text"]:
            self.draft.notes.append(f"{key} is not compared, since only its owner may see its text")
            return []
        live, wanted = _View.read(row["text"]), _View.read(definition.create.text)
        same_columns = not wanted.columns or wanted.columns == live.columns
        same = same_columns and same_sql(live.query, wanted.query, comments=False)
        if not same or key.name in self.outgrown:
            step = self._replace(key, definition)
            step = replace(step, reason=f"{step.reason}, since its * gains a column") if same else step
            return [self.streams.guard_view(step, key), *self._alters(key, definition)]
        changes = []
        if (row["comment"] or "") != wanted.comment:
            changes.append(
                f"SET COMMENT = {string_literal(wanted.comment)}" if wanted.comment else "UNSET COMMENT"
            )
        if (str(row["is_secure"]).lower() == "true") != wanted.secure:
            changes.append("SET SECURE" if wanted.secure else "UNSET SECURE")
        context = Context(role=self._owner(key))
        # The files' own ALTERs may have set either.
        return (
            []
            if definition.alters
            else [
                PlanStep(str(key), "alter it in place", f"ALTER VIEW {key.name} {change}", context=context)
                for change in changes
            ]
        )

    def _drop(self, key: Key) -> PlanStep:
        reason, context = "drop it, since the files no longer define it", Context(role=self._owner(key))
        step = PlanStep(
            str(key), reason, f"DROP {key.kind} {key.path}", Risk.DESTRUCTIVE, context, alters=(key.name,)
        )
        return self.streams.guard_view(step, key) if key.kind == "VIEW" else step


def _table_renames(project: Project) -> dict[Key, list[Key]]:
    """By the new name."""
    found = defaultdict(list)
    for each in project.script:
        if (each.verb, each.kind) == ("ALTER", "TABLE") and each.name:
            read_header(cursor := Cursor(each.text))
            if cursor.accept("RENAME", "TO"):
                found[Key("TABLE", each.context.resolve(cursor.name()))].append(Key("TABLE", each.name))
    return found


def _reads(definition: Definition) -> list[Name]:
    create = definition.create
    context = Name(*definition.name).context if definition.kind == "VIEW" else create.context
    return [context.resolve(parts) for parts in Mentions(Cursor(create.text)).reads]


class _View(NamedTuple):
    columns: tuple[str, ...]
    query: str
    comment: str
    secure: bool

    @classmethod
    def read(cls, text: str) -> _View:
        cursor = Cursor(text)
        secure, columns, comment = "SECURE" in read_header(cursor).modifiers, [], ""

        def column() -> str:
            name = cursor.identifier()
            cursor.until(",")
            return name

        if cursor.accept("("):
            columns = cursor.several(column)
            cursor.expect(")")
        while cursor.until("AS", "COMMENT") is not None and cursor.accept("COMMENT"):
            cursor.accept("=")
            comment = cursor.comment() or ""
        cursor.expect("AS")
        return cls(tuple(columns), cursor.rest(), comment, secure)
