"""A live table only ever grows: a new column, or a wider one."""

from __future__ import annotations

from typing import NamedTuple

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.steps import PlanStep
from flake_orch.model.names import quote
from flake_orch.model.project import Definition
from flake_orch.sql.syntax.datatypes import DataType, read_type
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import WORD, Cursor
from flake_orch.warehouse.objects import Key

_ADD = "add column"
_CONSTRAINTS = ("CONSTRAINT", "UNIQUE", "CHECK")
_NOT_COLUMNS = ("SEARCH", "ROW", "DATA", "STORAGE")  # what else can follow ADD


class _Column(NamedTuple):
    type: DataType
    text: str  # all that follows its name
    former: tuple[str, ...] = ()  # its names before the files renamed it


def adds_column(step: PlanStep) -> bool:
    return step.reason.startswith(_ADD)


def column_steps(draft: Draft, key: Key, definition: Definition) -> list[PlanStep]:
    live, wanted = draft.live.columns[key.name], _columns(definition)
    if not wanted:  # it takes its columns from a query or another table
        return []
    changes, others = [], [name for name in live if name not in wanted]
    for name, column in wanted.items():
        if name not in live and (old := next((each for each in others if each in column.former), None)):
            draft.obstacles.append(
                f"the files rename column {old} of {key} to {name}, and a new one would be empty. "
                f"First run: ALTER TABLE {key.name} RENAME COLUMN {quote(old)} TO {quote(name)}"
            )
        elif name not in live:
            changes.append((f"{_ADD} {name}", f"ADD COLUMN {quote(name)} {column.text}"))
        elif name in live and _widens(live[name], column.type):
            changes.append(
                (f"widen column {name}", f"ALTER COLUMN {quote(name)} SET DATA TYPE {column.type}")
            )
        elif name in live and not column.type.admits(live[name]):
            draft.notes.append(f"column {name} of {key} stays {live[name]}; the files say {column.type}")
    if others:
        draft.notes.append(f"{key} keeps columns that the files do not have: {', '.join(others)}")
    context = draft.context_of(definition.create, draft.live.objects[key]["owner"])
    return [
        PlanStep(str(key), reason, f"ALTER TABLE {key.name} {change}", context=context, alters=(key.name,))
        for reason, change in changes
    ]


def _widens(live: DataType, wanted: DataType) -> bool:
    alike = live.name == wanted.name in ("VARCHAR", "NUMBER") and live.sizes[1:] == wanted.sizes[1:]
    return alike and wanted.sizes[:1] > live.sizes[:1]


def _columns(definition: Definition) -> dict[str, _Column]:
    """The declared columns, after the files' own ALTERs."""
    cursor, columns = Cursor(definition.create.text), dict[str, _Column]()
    read_header(cursor)
    cursor.accept("COPY", "GRANTS")
    if cursor.accept("CLUSTER", "BY"):
        cursor.parenthesized()
    if not cursor.accept("(") or cursor.peek().key in ("SELECT", "WITH") or cursor.peek(1).key in (",", ")"):
        return {}
    _read_columns(cursor, columns)
    for alter in definition.alters:
        cursor = Cursor(alter.text)
        read_header(cursor)
        if cursor.accept("RENAME", "COLUMN") and (old := cursor.identifier()) in columns:
            cursor.expect("TO")
            column = columns.pop(old)
            columns[cursor.identifier()] = column._replace(former=(*column.former, old))
        elif cursor.accept("ADD") and cursor.peek().key not in _NOT_COLUMNS:
            cursor.accept("(")
            _read_columns(cursor, columns)
        elif cursor.accept("DROP"):
            while not cursor.done:
                cursor.accept("COLUMN")
                cursor.accept("IF", "EXISTS")
                columns.pop(cursor.identifier(), None)
                cursor.until(",")
                cursor.accept(",")
    return columns


def _read_columns(cursor: Cursor, into: dict[str, _Column]) -> None:
    def item() -> None:
        cursor.accept("COLUMN")
        cursor.accept("IF", "NOT", "EXISTS")
        if cursor.peek().key in _CONSTRAINTS or cursor.peek(1).key == "KEY" or cursor.peek(1).kind != WORD:
            cursor.until(",")
            return
        name, first = cursor.identifier(), cursor.index
        written = read_type(cursor)
        cursor.until(",")
        into[name] = _Column(written, cursor.since(first))

    cursor.several(item)
