"""Tell the masking of output which values of a project are secrets."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from flake_orch.errors import SqlError
from flake_orch.model import Project
from flake_orch.sql.redaction import forms, hide, is_secret, reveal
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.scripting import read_call, read_procedure
from flake_orch.sql.syntax.tokens import STRING, Cursor, string_value


def remember_secrets(project: Project) -> None:
    """Those that only the whole project shows. The files' own text is learnt as it is read."""
    project = project.whole
    if project.from_environment:
        _reveal_names(project)
    places: dict[str, set[int]] = {}
    for each in project.definitions:
        if each.kind == "PROCEDURE" and is_secret(each.create.text):
            with suppress(SqlError):
                cursor = Cursor(each.create.text)
                parameters = read_procedure(cursor, read_header(cursor).name).parameters
                places[each.name[-1]] = {n for n, one in enumerate(parameters) if is_secret(one.name)}
    for cursor in _texts(project) if any(places.values()) else ():
        with suppress(SqlError):
            while not cursor.done:
                if cursor.next().key == "CALL":
                    call = read_call(cursor)
                    for place in places.get(call.name[-1], set()) & set(range(len(call.arguments))):
                        if (given := Cursor(call.arguments[place].text).peek()).kind == STRING:
                            hide(string_value(given), certain=False)


def _reveal_names(project: Project) -> None:
    """A value from the environment that names an object, or stands in no string, is no secret."""
    groups = (project.tasks, project.streams, project.definitions)
    names = {part.upper() for group in groups for each in group for part in each.name}
    names |= {part.upper() for task in project.tasks for part in (task.warehouse, task.owner) if part}
    strings = [each.key for cursor in _texts(project) for each in cursor.tokens if each.kind == STRING]
    for name, value in project.from_environment.items():
        in_string = any(form in each for form in forms(value) for each in strings)
        if not is_secret(name) and (not in_string or any(value.upper() in each for each in names)):
            reveal(value)


def _texts(project: Project) -> Iterator[Cursor]:
    """Each statement, and the SQL in its `$$` strings."""
    queue = [each.text for each in project.script]
    for text in queue:
        with suppress(SqlError):
            cursor = Cursor(text)
            queue += [string_value(each) for each in cursor.tokens if each.key.startswith("$$")]
            yield cursor
