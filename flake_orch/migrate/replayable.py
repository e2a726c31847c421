"""A project as scripts that replay on an empty schema and on a live one, and keep every stream's offset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from flake_orch.deploy.planning.objects import restate
from flake_orch.deploy.planning.streams import offset_source
from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.report import Conversion, changed, exact
from flake_orch.migrate.scripts import UNPLACED, Script, task_notes, written
from flake_orch.model import Context, Definition, Name, Project, Statement, Stream
from flake_orch.model.names import quote
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.render import render_stream
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.objects import ROUTINES, Key, get_ddl

OBJECTS = "objects.sql"
_CONTAINERS = ("WAREHOUSE", "DATABASE", "SCHEMA")
_REPEATABLE = ("SET", "UNSET", "CLUSTER", "RESUME", "SUSPEND", "REFRESH")
_KEPT = (
    "Procedures and functions are replaced. Any other object that exists is left as it is, so that no",
    "row and no stream's offset is lost; `flake-orch apply` is what changes those.",
)


def export_sql(project: Project) -> Conversion:
    conversion = Conversion()
    script = Script(
        "Safe to run again, and over the running graphs, whose tasks it alters in place.",
        *_KEPT,
        any_client=True,
    )
    _add_objects(script, project, conversion)
    for graph in sorted(project.graphs, key=lambda graph: (graph.root.owner or "", graph.root.name)):
        script.add_graph(graph)
        for task in graph.tasks:
            conversion.add(f"task {task.name}", *task_notes(task))
        if graph.root.started is None:
            message = "the files never resume it, so the script leaves it suspended, even if it was running"
            conversion.add(f"task {graph.root.name}", changed("state", message))
    conversion.files["pipeline.sql"] = script.text()
    return conversion


def objects_script(project: Project, conversion: Conversion) -> str | None:
    """All but the tasks."""
    if not (project.definitions or project.streams):
        return None
    script = Script("The objects that the tasks use. Safe to run again.", *_KEPT, any_client=True)
    _add_objects(script, project, conversion)
    return script.text()


def _add_objects(script: Script, project: Project, conversion: Conversion) -> None:
    kept = [each for each in project.definitions if not read_header(Cursor(each.create.text)).temporary]
    inside = [each for each in kept if len(each.name) == 3]
    containers = sorted(
        (each for each in kept if each.kind in _CONTAINERS), key=lambda each: _CONTAINERS.index(each.kind)
    )
    for each in containers:
        path = ".".join(map(quote, each.name))
        path = path.removeprefix(f"{UNPLACED.database}.") if project.assumed_database else path
        statements = [
            if_missing(each.create, path),
            *(restate(a, path) for a in each.alters if _repeatable(a)),
        ]
        script.add(*statements, context=Context(role=each.create.context.role))
        conversion.add(f"{each.kind.lower()} {path}", exact("definition"))
    waiting = {stream.name: stream for stream in project.streams}

    def add_streams(names: Iterable[Name]) -> None:
        for stream in (waiting.pop(name) for name in names if name in waiting):
            add_stream(script, stream, conversion)

    for each, statements in _definitions(project, inside, conversion):
        add_streams(_reads(each.create))  # a view may read a stream
        context = each.create.context._replace(warehouse=None)
        script.add(
            *statements, context=Context(role=context.role) if context[:2] == UNPLACED[:2] else context
        )
    add_streams(list(waiting))
    left_out = Counter(
        each.verb for each in project.script if each.verb not in ("CREATE", "ALTER", "DROP") and not each.kind
    )
    left_out += Counter(f"CREATE {e.kind}" for e in kept if len(e.name) < 3 and e.kind not in _CONTAINERS)
    if left_out:
        listed = ", ".join(f"{count} {verb}" for verb, count in left_out.items())
        conversion.add("project", changed("script", f"seed data, roles and grants are left out: {listed}"))


def add_stream(script: Script, stream: Stream, conversion: Conversion) -> None:
    if offset_source(stream, stream.name.context) == stream.name:  # there may be none yet to start from
        stream = replace(stream, at=None)
    shown = replace(stream, name=written(stream.name), source=written(stream.source))
    placed = stream.at and stream.name.context != UNPLACED
    context = (stream.name.context if placed else Context())._replace(role=stream.owner)
    script.add(render_stream(shown, "CREATE STREAM IF NOT EXISTS"), context=context)
    conversion.add(f"stream {stream.name}", exact("definition"))


def _definitions(
    project: Project, definitions: list[Definition], conversion: Conversion
) -> Iterator[tuple[Definition, list[str]]]:
    streams = {stream.name for stream in project.streams}
    tables = [each for each in definitions if each.kind == "TABLE"]
    # Run again, these would fail, drop a column that was put back, or consume a stream.
    consuming = [each for each in tables if streams & set(_reads(each.create))]
    unsafe = [*consuming, *(each for each in tables if not all(map(_repeatable, each.alters)))]
    try:
        shapes = _final_shapes(project, unsafe) if unsafe else {}
    except FlakeOrchError as error:
        if consuming:
            message = (
                f"this table's query would consume a stream, and its columns cannot be worked out: {error}"
            )
            raise FlakeOrchError(message, consuming[0].create.source) from None
        shapes = {}
    for each in definitions:
        name, note = Name(*each.name), exact("definition")
        path, alters = str(written(name)), [alter for alter in each.alters if _repeatable(alter)]
        if each.kind == "TABLE" and name in shapes:
            each = replace(each, create=replace(each.create, text=shapes[name]))
            note = changed("definition", "it is created empty, with the columns that the files leave it with")
        elif len(alters) < len(each.alters):
            note = changed(
                "definition", "its ALTERs that cannot be run twice are left out; fold them in by hand"
            )
        conversion.add(f"{each.kind.lower()} {name}", note)
        yield each, [recreation(each.create, path), *(restate(alter, path) for alter in alters)]


def recreation(create: Statement, path: str) -> str:
    return restate(create, path, replacing=True) if create.kind in ROUTINES else if_missing(create, path)


def if_missing(create: Statement, path: str) -> str:
    return restate(create, f"IF NOT EXISTS {path}")


def _repeatable(alter: Statement) -> bool:
    cursor = Cursor(alter.text)
    if read_header(cursor).kind in ROUTINES and cursor.at("("):
        cursor.parenthesized()
    return cursor.peek().key in _REPEATABLE


def _reads(create: Statement) -> list[Name]:
    return [create.context.resolve(parts) for parts in Mentions(Cursor(create.text)).reads]


def _final_shapes(project: Project, tables: list[Definition]) -> dict[Name, str]:
    from flake_orch.emulator import Emulator

    with Emulator() as account, closing(account.connect()) as connection:
        account.load(project)
        names = (Name(*each.name) for each in tables)
        return {name: get_ddl(connection, Key("TABLE", name)).rstrip("; \n") for name in names}
