"""GRANT OWNERSHIP, as far as it bears on tasks."""

from __future__ import annotations

from typing import NamedTuple

from flake_orch.files.reading.entries import key_of
from flake_orch.model import Context, Name
from flake_orch.sql.syntax.tokens import Cursor


class Transfer(NamedTuple):
    path: tuple[str, ...]  # of the task, or of the schema or database that holds the tasks
    role: str

    def covers(self, task: Name) -> bool:
        return task[: len(self.path)] == self.path


def read_transfer(cursor: Cursor, context: Context) -> Transfer | None:
    """What follows GRANT, if it gives existing tasks to an account role."""
    if cursor.accept("OWNERSHIP", "ON", "TASK"):
        kind = "TASK"
    elif cursor.accept("OWNERSHIP", "ON", "ALL", "TASKS", "IN"):
        kind = cursor.choice("SCHEMA", "DATABASE")
    else:
        return None
    path = key_of(kind, cursor.name(), context).name
    cursor.expect("TO")
    if cursor.at("DATABASE", "ROLE"):
        return None
    cursor.accept("ROLE")
    return Transfer(path, cursor.name()[-1])
