"""Charge each fault to the graphs that depend on it. One that none depends on is only a warning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import Source, SqlError
from flake_orch.files.needs import Needs, words
from flake_orch.files.reading.entries import key_of, schema_object
from flake_orch.model import Diagnostic, Name, Project, Statement, Task
from flake_orch.model.names import did_you_mean
from flake_orch.model.project import LeftOut
from flake_orch.sql.syntax.header import namespace, read_header
from flake_orch.sql.syntax.tokens import WORD, Cursor, Token, end_at, tokenize

_DEFINING = ("CREATE", "DEFINE", "ALTER")


def charge(project: Project, lost: Mapping[Diagnostic, Statement], files: Sequence[str]) -> Project:
    """`lost` holds the text that each fault of reading spoilt. The graphs at fault stay, as `left_out`."""
    errors = [each for each in project.diagnostics if each.severity == "error" or each in lost]
    if not errors:
        return project
    tasks = {task.name: task for task in project.tasks}
    broken: dict[Name, list[Diagnostic]] = {}
    needs, rank = Needs(project), {file: n for n, file in enumerate(files)}
    needed = {graph.root.name: needs.of(graph.tasks) for graph in project.graphs}
    defined: dict[tuple[str, ...], Source | None] = {
        **{each.name: each.create.source for each in project.definitions},
        **{each.name: each.defined_at for each in project.streams},
        **{name: each.defined_at for name, each in tasks.items()},
    }
    created = {each.source for each in project.script if (each.verb, each.kind) == ("CREATE", "TASK")}

    def order(source: Source | None) -> tuple[int, int]:
        return (rank.get(source.file, 0), source.line) if source else (0, 0)

    def victims(error: Diagnostic) -> Iterator[Name]:
        if not (statement := lost.get(error)):  # the links of the tasks that are left
            yield from (name for name, task in tasks.items() if task.defined_at == error.source)
            return
        for verb, kind, name in _subjects(statement):
            if name in defined and order(defined[name]) > order(statement.source):
                continue  # it is defined again further on
            if kind != "TASK":
                if namespace(kind) in ("RELATION", "PROCEDURE", "FUNCTION"):
                    yield from (root for root, each in needed.items() if each.includes(kind, name))
            elif name in tasks:
                yield name
            elif verb != "ALTER" and statement.source not in created:
                yield name
                if words(statement.text) & {"AFTER", "FINALIZE"}:
                    yield from (each for each in tasks if each.name.upper() in words(statement.text))

    for error in errors:
        for name in victims(error):
            broken.setdefault(name, []).append(error)
    left_out = _by_graph(project, broken)
    if not (left_out or project.graphs):  # a DAG may drive the streams, if they could be read
        kinds = {kind for each in lost.values() for _, kind, _ in _subjects(each)}
        if not project.streams or "STREAM" in kinds:
            return project
    faults = set(errors)
    kept = {error for errors in broken.values() for error in errors}
    diagnostics = tuple(
        replace(each, severity="error" if each in kept else "warning") if each in faults else each
        for each in project.diagnostics
    )
    return replace(project, diagnostics=diagnostics, left_out=left_out)


def _by_graph(project: Project, broken: Mapping[Name, list[Diagnostic]]) -> tuple[LeftOut, ...]:
    found: dict[Name, Diagnostic] = {}
    rooted: dict[Name, Task] = {}
    for graph in project.graphs:
        rooted |= graph.by_name
        if errors := [error for task in graph.tasks for error in broken.get(task.name, ())]:
            found[graph.root.name] = errors[0]
    for name, errors in broken.items():
        if name not in rooted and errors[0] not in found.values():
            found[name] = errors[0]
    return tuple(LeftOut(name, str(error)) for name, error in found.items())


def _subjects(statement: Statement) -> Iterator[tuple[str, str, Name]]:
    """The verb, kind and name of each thing that a spoilt text seems to define or alter."""
    text, tokens = statement.text, _tokens(statement.text)
    if tokens[0].kind == WORD and did_you_mean(tokens[0].key, ["CREATE"]):
        tokens[0].key = "CREATE"
    for index, token in enumerate(tokens):
        if token.key not in _DEFINING:
            continue
        cursor, name = Cursor(text, tokens), None
        cursor.index = index
        is_task = "TASK" in (each.key for each in tokens[index + 1 : index + 4])
        with suppress(SqlError):
            header = read_header(cursor)
            is_task = header.kind in ("TASK", "TASK GRAPH")
            name = schema_object(key_of(header.kind, header.name, statement.context)) if header.name else None
        before = tokens[index - 1]
        if (before.kind == WORD or before.key == ",") and "\n" not in text[before.end : token.start]:
            continue  # in the middle of a sentence, or of a GRANT
        if is_task:
            yield token.key, "TASK", name or statement.context.resolve((f"at {statement.source}",))
        elif name:
            yield token.key, header.kind, name


def _tokens(text: str) -> list[Token]:
    """Failing the whole, line by line, so that a quote which is never closed hides no more than its own."""
    with suppress(SqlError):
        return tokenize(text)
    found, start = [], 0
    for line in text.splitlines(keepends=True):
        try:
            found += tokenize(text, start, start + len(line))[:-1]
        except SqlError as error:
            with suppress(SqlError):
                found += tokenize(text, start, error.offset)[:-1]
        start += len(line)
    return [*found, end_at(len(text))]
