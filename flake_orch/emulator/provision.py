"""Build a project in the emulator, supplying what its files only assume.

Tasks are made last, as the files leave them, so none can run while the other statements are replayed.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flake_orch.emulator.clients.submission import Submission, run_statement
from flake_orch.emulator.objects.routines.stand_ins import StandIns
from flake_orch.emulator.objects.stages.staging import Staging
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.query.clauses.hierarchy import Recursion
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.errors import FlakeOrchError, SqlError, Unsupported
from flake_orch.files.needs import Needed, Needs
from flake_orch.files.reading.entries import key_of
from flake_orch.model import Diagnostic, Name, Project, Statement, Stream, Task
from flake_orch.model.names import is_called
from flake_orch.sql.references import References, Resolver
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.header import DML_VERBS, namespace, read_header
from flake_orch.sql.syntax.render import render_stream, render_task
from flake_orch.sql.syntax.tokens import Cursor, source_at

MAX_SLEEPS = 200  # a statement that sleeps more often is taken never to end, and is cancelled
_EXISTS, _MISSING = 2002, 2003
_FORMATS = {".csv": "CSV", ".json": "JSON", ".jsonl": "JSON", ".ndjson": "JSON", ".parquet": "PARQUET"}
_SHARED = ("SNOWFLAKE", "SNOWFLAKE_SAMPLE_DATA")
_ELSEWHERE = re.compile(r'@|\.[A-Za-z_"]')  # spares long lists of values a second reading
_ON_TASKS = re.compile(r"\bON\s+(?:ALL\s+)?TASKS?\b", re.IGNORECASE)


class Failure(NamedTuple):
    statement: Statement
    error: SqlError

    def placed(self) -> FlakeOrchError:
        """`Unsupported` if the fault is the emulator's."""
        source = source_at(self.statement.source, self.statement.text, self.error.offset)
        if isinstance(self.error, Unsupported):
            self.error.source = source
            return self.error
        return FlakeOrchError(" ".join(self.error.message.split("\n")), source)

    def harms(self, needed: Needed) -> bool:
        statement, error = self
        if statement.name:
            return needed.includes(statement.kind, statement.name)
        if statement.verb not in DML_VERBS:
            return False
        targets = [statement.context.resolve(parts) for parts in Mentions(Cursor(statement.text)).writes]
        absent = error.errno == _MISSING and any(f"{each.name}'" in error.message for each in targets)
        lost = absent or isinstance(error, Unsupported)
        return lost and any(needed.includes("TABLE", each) for each in targets)


def provision(engine: Engine, project: Project) -> list[Diagnostic]:
    """Returns what failed without harm to the tasks and streams, as it might have in a worksheet.

    A failure that they depend on is raised: `Unsupported` if it is the emulator's, else `FlakeOrchError`.
    """
    project = project.whole
    project.require_valid()
    builder = _Builder(engine, project)
    builder.build()
    harmful = [each for each in builder.lasting if each.statement.kind == "TASK"]
    if builder.lasting and not project.simulated:  # or they have been weighed already, graph by graph
        needed = Needs(project, builder.resolver).of(project.tasks, builder.sources)
        harmful = [each for each in builder.lasting if each in harmful or each.harms(needed)]
    if harmful:
        raise harmful[0].placed()
    empty = [(each.statement, each.placed().message) for each in builder.emptied]
    notes = [Diagnostic("unsupported", "note", f"{s.name} starts empty: {why}", s.source) for s, why in empty]
    return [*map(_diagnostic, builder.failures), *notes]


def trial(engine: Engine, project: Project) -> list[Failure]:
    """Build as much as can be built. Returns the failures that nothing later made good."""
    builder = _Builder(engine, project)
    builder.build()
    return builder.lasting


class _Builder:
    def __init__(self, engine: Engine, project: Project) -> None:
        self.engine = engine
        self.project = project
        self.session = engine.sessions.login()
        self.session.real_time = False
        self.failures: list[Failure] = []
        self.emptied: list[Failure] = []
        self.lasting: list[Failure] = []
        self.supplied: set[tuple[str, ...]] = set()
        self.stages = {each.name for each in project.script if (each.verb, each.kind) == ("CREATE", "STAGE")}
        self.sources = {stream.name: stream.source for stream in project.streams}
        self.resolver = Resolver(project)

    def build(self) -> None:
        engine, project = self.engine, self.project
        engine.access.enforced = False
        for name, folder in project.settings.stages.items():
            engine.service(Staging).folders.setdefault(name, folder)
        self.session.service(StandIns).update(project.stand_ins)
        self.session.service(Recursion).limited = project.simulated
        try:
            self.replay()
        finally:
            engine.logout(self.session)

    def replay(self) -> None:
        project, before = self.project, self.existing()
        grants, last_created = [], {}
        for statement in project.script:
            if statement.verb in ("GRANT", "REVOKE") and _ON_TASKS.search(statement.text):
                grants.append(statement)
            elif statement.kind != "TASK" and self.attempt(statement) and statement.verb == "CREATE":
                last_created[statement.name] = len(self.failures)
        last_tried = {
            each.statement.name: n for n, each in enumerate(self.failures) if each.statement.verb == "CREATE"
        }
        for index, (statement, error) in enumerate(self.failures):
            # If Snowflake refuses a statement too, what was there before is right.
            unmade = statement.verb == "CREATE" and (
                statement.name not in last_created or self.is_gone(statement)
            )
            broken = error.errno != _EXISTS and (unmade or isinstance(error, Unsupported))
            since = max(
                last_created.get(statement.name, 0), last_tried.get(statement.name, 0) if unmade else 0
            )
            if not statement.name or (broken and index >= since):
                self.lasting.append(Failure(statement, error))
        run_statement(self.engine, self.session, "COMMIT")
        self.match_project(before)
        for statement in grants:
            if "OWNERSHIP" not in statement.text.upper():  # tasks are made under their last owner
                self.attempt(statement)
        self.supply(project.context[:2])

    def is_gone(self, create: Statement) -> bool:
        """Whether no table, view or stream of that name is left, as after its schema was replaced."""
        relation = create.name if namespace(create.kind) == "RELATION" else None
        return relation is not None and not self.engine.catalog.find("RELATION", relation)

    def existing(self) -> set[tuple[str, Name]]:
        with self.engine.turn():
            catalog = self.engine.catalog
            return {
                (each.kind, each.name) for each in (*catalog.each(TaskObject), *catalog.each(StreamObject))
            }

    def match_project(self, before: set[tuple[str, Name]]) -> None:
        """Blocks and procedures may have made tasks and streams that the project lacks, or the reverse."""
        project, now = self.project, self.existing()
        made = sorted(now - before - {("STREAM", stream.name) for stream in project.streams})
        for text in [f"ALTER TASK {name} SUSPEND" for kind, name in made if kind == "TASK"]:
            with suppress(SqlError):  # a child, while its root is started
                run_statement(self.engine, self.session, text)
        for kind, name in made:
            run_statement(self.engine, self.session, f"DROP {kind} {name}")
        for stream in project.streams:
            if ("STREAM", stream.name) not in now:
                self.require(stream, "CREATE", render_stream(stream))
        tasks = [task for graph in project.graphs for task in graph.tasks]
        for task in tasks:
            self.supply_for(self.resolver.task(task))
            self.require(task, "CREATE", render_task(task, "CREATE OR REPLACE TASK"))
        for task in reversed(tasks):
            if task.started:
                self.require(task, "ALTER", f"ALTER TASK {task.name} RESUME")

    def require(self, subject: Task | Stream, verb: str, text: str) -> None:
        context = subject.name.context._replace(role=subject.owner)
        if not self.attempt(
            Statement(text, verb, type(subject).__name__.upper(), subject.name, context, subject.defined_at)
        ):
            self.lasting.append(failure := self.failures.pop())
            failure.error.offset = 0

    def attempt(self, statement: Statement) -> bool:
        context, container = statement.context, _container(statement)
        if container:
            self.supply(container[:-1] if statement.verb == "CREATE" else container)
        elif statement.name and statement.verb == "CREATE":
            self.supply(statement.name[:2])
        elif statement.verb in ("BLOCK", "CALL", "EXECUTE", "PUT"):
            self.supply(context[:2])
        if statement.kind == "STREAM" and statement.name in self.sources:
            self.supply_around([self.sources[statement.name]])
        elif statement.kind != "TASK" and statement.verb != "DROP" and _ELSEWHERE.search(statement.text):
            self.supply_for(self.resolver.sql(statement.text, context))
        self.session.context = context._replace(role=context.role or "ACCOUNTADMIN")
        try:
            self.run(statement)
        except SqlError as error:
            if not (error.errno == _EXISTS and container in self.supplied):
                self.failures.append(Failure(statement, error))
                return isinstance(error, Unsupported) and self.made_empty(statement)
        return True

    def made_empty(self, statement: Statement) -> bool:
        """A simulation can do with an empty table, where its rows would come from a bucket that we lack."""
        if self.project.simulated and statement.verb == "CREATE" and statement.kind.endswith("TABLE"):
            with suppress(SqlError), self.engine.service(Staging).as_if_empty():
                self.run(statement)
                self.emptied.append(self.failures.pop())
                return True
        return False

    def run(self, statement: Statement) -> None:
        """Its sleeps end at once: the clock stands still until the project is built."""
        folder = Path(statement.source.file).parent if statement.source else Path()
        job = Submission(statement.text, folder=folder).job(self.session)
        with self.engine.turn():
            self.engine.jobs.launch(job)
        for sleeps in itertools.count(1):
            if job.done.is_set():
                break
            if sleeps > MAX_SLEEPS:
                job.abort()
            with self.engine.turn():
                job.wake()
        job.query.outcome()

    def supply_around(self, names: Iterable[Name]) -> None:
        """So that a missing table is reported by its own name, not by its schema's."""
        for database, schema in {name[:2] for name in names}:
            if database not in _SHARED:
                self.supply((database, None if schema == "INFORMATION_SCHEMA" else schema))

    def supply_for(self, found: References) -> None:
        self.supply_around(found.reads + found.writes + found.stages + found.calls)
        for step in (each for each in found.steps if each.header[0] == "CREATE"):
            if step.header.kind in ("DATABASE", "SCHEMA"):
                with suppress(SqlError):
                    read_header(cursor := Cursor(step.text))
                    if cursor.accept("CLONE"):
                        self.supply(key_of(step.header.kind, cursor.name(), step.context).name)
        # A stage that has a folder but no CREATE. The files in the folder tell its format.
        for name in found.stages:
            folders = [path for key, path in self.project.settings.stages.items() if is_called(name, key)]
            if folders and name not in self.stages:
                self.stages.add(name)
                suffixes = {suffix.lower() for file in folders[0].rglob("*") for suffix in file.suffixes}
                kind = next((kind for suffix, kind in _FORMATS.items() if suffix in suffixes), "CSV")
                run_statement(
                    self.engine,
                    self.session,
                    f"CREATE STAGE IF NOT EXISTS {name} FILE_FORMAT = (TYPE = {kind})",
                )

    def supply(self, parts: Iterable[str | None]) -> None:
        if not (names := tuple(filter(None, parts))):
            return
        with self.engine.turn():
            catalog = self.engine.catalog
            if (database := catalog.databases.get(names[0])) is None:
                self.supplied.add(names[:1])
            if database is None or not database.schemas.keys() >= set(names[1:]):
                self.supplied.add(names)
                catalog.supply(*names)


def _container(statement: Statement) -> tuple[str, ...]:
    """The database or schema that the statement creates or alters."""
    if statement.kind not in ("DATABASE", "SCHEMA") or statement.verb not in ("CREATE", "ALTER"):
        return ()
    header = read_header(Cursor(statement.text))
    return key_of(header.kind, header.name, statement.context).name if header.name else ()


def _diagnostic(failure: Failure) -> Diagnostic:
    statement, error = failure
    placed, what = failure.placed(), f"{statement.verb} {statement.kind}".strip()
    if isinstance(error, Unsupported):
        return Diagnostic(
            "unsupported", "warning", f"this {what} was passed over: {placed.message}", placed.source
        )
    # Dropping what is not there, or granting to whom we do not know, changes no result.
    harmless = statement.verb in ("DROP", "GRANT", "REVOKE")
    message = f"this {what} failed, and the replay went on: {placed.message}"
    return Diagnostic("failed-statement", "note" if harmless else "warning", message, placed.source)
