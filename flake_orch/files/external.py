"""Set apart the objects that others own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from flake_orch.files.reading.entries import Entry, Key
from flake_orch.model import Definition, Diagnostic, Project
from flake_orch.model.names import quote
from flake_orch.model.project import External
from flake_orch.sql.syntax.header import namespace


def set_apart(project: Project, entries: Sequence[Entry], diagnostics: list[Diagnostic]) -> Project:
    """An object is external if an external file creates it, whatever our own files then do to it.

    A database, schema or warehouse that our own files create as well is ours: such files often repeat those.
    """
    if not any(entry.statement.external for entry in entries):
        return project
    ours = {entry.makes: entry for entry in entries if not entry.statement.external}
    theirs: set[Key] = set()
    for entry in entries:
        made = entry.makes
        renamed = entry.header.verb == "ALTER" and entry.key in theirs
        if made and (entry.statement.external or renamed) and (len(made.name) == 3 or made not in ours):
            theirs.add(made)
    script, apart = [], []
    for place, entry in enumerate(each for each in entries if each.scripted):
        statement = entry.statement
        if not (statement.external or entry.key in theirs):
            script.append(statement)
            continue
        apart.append((place, replace(statement, external=True)))
        if not statement.external and entry.key:
            name = ".".join(map(quote, entry.key.name))
            message = f"{name} is external, so this {statement.verb} is simulated but never deployed"
            diagnostics.append(Diagnostic("changes-external", "warning", message, statement.source))

    def key(each: Definition) -> Key:
        return Key(namespace(each.kind), each.name)

    def own(each: Definition) -> Definition:
        create = ours[key(each)].statement if each.create.external and key(each) in ours else each.create
        return replace(each, create=create, alters=tuple(one for one in each.alters if not one.external))

    tasks = {name for space, name in theirs if space == "TASK"}
    streams = {name for space, name in theirs if space == namespace("STREAM")}
    return replace(
        project,
        tasks=tuple(each for each in project.tasks if each.name not in tasks),
        streams=tuple(each for each in project.streams if each.name not in streams),
        definitions=tuple(own(each) for each in project.definitions if key(each) not in theirs),
        script=tuple(script),
        external=External(
            tuple(each for each in project.tasks if each.name in tasks),
            tuple(each for each in project.streams if each.name in streams),
            tuple(each for each in project.definitions if key(each) in theirs),
            tuple(apart),
        ),
    )
