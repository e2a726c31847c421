"""What a query reads and writes, from its tokens alone. For asset lineage only: nothing is judged by it.

A DAG file reads every body at every parse, which sqlglot would make five times as slow. A test holds this
to the tree.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from flake_orch.errors import SqlError
from flake_orch.model.names import RESERVED, split_name
from flake_orch.sql.references.mentions import Relations
from flake_orch.sql.references.tree import Parts
from flake_orch.sql.syntax.tokens import QUOTED, STRING, WORD, Cursor

_ENDS_FROM = frozenset(
    "WHERE GROUP ORDER HAVING QUALIFY LIMIT UNION INTERSECT EXCEPT MINUS SET MATCHED START CONNECT".split()  # noqa: SIM905
)
_NOTABLE = _ENDS_FROM | {"(", ")", ",", "SELECT", "WITH", "FROM", "JOIN", "USING", "INTO"}


@dataclass
class _Level:
    """The inside of one pair of parentheses."""

    common: tuple[Parts, ...]  # the WITH queries that it sees
    query: bool = False
    clause: str = ""  # FROM or WITH, in which a comma starts another item
    defines: Parts = ()  # the WITH query that this is


def from_tokens(cursor: Cursor) -> Relations:
    scan = _Scan(cursor)
    with suppress(SqlError):
        if cursor.accept("UPDATE") or cursor.accept("DELETE", "FROM"):
            scan.writes += scan.name()
        tokens = cursor.tokens
        while key := tokens[cursor.index].key:
            cursor.index += 1
            if key in _NOTABLE and ((before := tokens[cursor.index - 2].key) not in (".", ":")):
                scan.structure(key, before)
    return scan.reads, scan.writes


class _Scan:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.verb = cursor, cursor.peek().key
        self.reads: list[Parts] = []
        self.writes: list[Parts] = []
        self.levels = [_Level((("DUAL",),), True)]

    def structure(self, key: str, before: str) -> None:
        cursor, level = self.cursor, self.levels[-1]
        picks_row = cursor.peek(1).key in ("OVER", "IGNORE", "RESPECT")  # NTH_VALUE(...) FROM FIRST
        if key == "(":
            self.levels.append(_Level(level.common))
        elif key == ")" and len(self.levels) > 1:
            self.levels.pop()
            self.levels[-1].common += (level.defines,)
        elif key == "SELECT":
            level.query, level.clause = True, ""
        elif key == "WITH" or (key == "," and level.clause == "WITH"):
            self.common_table(level)
        elif key == "INTO" and self.verb in ("INSERT", "MERGE"):
            self.writes += self.name()
        elif key in _ENDS_FROM:
            level.clause = ""
            level.common += (level.defines,) * (
                key == "UNION" and cursor.at("ALL")
            )  # what follows may be recursive
        elif (
            key == "JOIN"
            or (key == "," and level.clause == "FROM")
            or (key == "FROM" and level.query and before != "DISTINCT" and not picks_row)
            or (key == "USING" and self.verb in ("MERGE", "DELETE") and not level.clause)
        ):
            self.relation(level)

    def common_table(self, level: _Level) -> None:
        cursor = self.cursor
        start, recursive = cursor.index, cursor.accept("RECURSIVE")
        if cursor.peek().kind in (WORD, QUOTED):
            name = (cursor.identifier(),)
            if cursor.at("("):
                cursor.parenthesized()
            if cursor.accept("AS", "("):
                level.clause = "WITH"
                self.levels.append(_Level(level.common + (name,) * recursive, defines=name))
                return
        cursor.index = start

    def relation(self, level: _Level) -> None:
        cursor, level.clause = self.cursor, "FROM"
        if cursor.accept("VALUES"):
            while cursor.at("(") or (cursor.at(",", "(") and cursor.peek(2).key != "SELECT"):
                cursor.accept(",") or cursor.parenthesized()
            return
        while cursor.accept("("):
            self.levels.append(_Level(level.common, True, "FROM"))
        if cursor.at("VALUES"):
            self.levels[-1].clause = ""
        start, names = cursor.index, self.name()
        if cursor.at("("):  # a table function
            cursor.index = start
        else:
            self.reads += [name for name in names if name not in level.common]

    def name(self) -> list[Parts]:
        cursor, token = self.cursor, self.cursor.peek()
        if token.key in ("IDENTIFIER", "TABLE") and cursor.peek(1).key == "(":
            if cursor.peek(2).kind != STRING:
                return []
            cursor.index += 2
            name = split_name(cursor.string())
            cursor.expect(")")
            return [name]
        return [cursor.name()] if token.kind in (WORD, QUOTED) and token.key not in RESERVED else []
