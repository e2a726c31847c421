"""The names that one plain statement mentions, found from its tokens without parsing it in full."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from flake_orch.errors import SqlError
from flake_orch.model.names import RESERVED, split_name
from flake_orch.sql.syntax.header import Header, namespace, read_header
from flake_orch.sql.syntax.tokens import PATH, QUOTED, STRING, WORD, Cursor, string_value

Parts = tuple[str, ...]

_ENDS_FROM = frozenset(
    """WHERE GROUP ORDER HAVING QUALIFY LIMIT UNION INTERSECT EXCEPT MINUS WHEN SET VALUES START CONNECT
    FILE_FORMAT""".split()  # noqa: SIM905
)
_NOTABLE = _ENDS_FROM | {"(", ")", ",", "SELECT", "WITH", "FROM", "JOIN", "USING", "INTO", "NEXTVAL"}


@dataclass
class Mentions:
    header: Header
    reads: list[Parts] = field(default_factory=list)  # tables, views and streams
    writes: list[Parts] = field(default_factory=list)
    stages: list[Parts] = field(default_factory=list)
    calls: list[Parts] = field(default_factory=list)
    # By kind: sequences, file formats, and every name that is called, built-in functions among them.
    others: list[tuple[str, Parts]] = field(default_factory=list)
    computed: bool = False  # some name is only known when the statement runs


@dataclass
class _Level:
    """The inside of one pair of parentheses."""

    query: bool
    clause: str = ""  # FROM or WITH, in which a comma starts another item
    defines: Parts = ()  # the common table expression that this is


def mentions(cursor: Cursor) -> Mentions:
    """For a cursor at the start of a statement that is no block. Bodies are not looked into."""
    scan = _Scan(cursor)
    with suppress(SqlError):  # what comes before a mistake still counts
        scan.statement()
    return scan.found


def stage_parts(location: str) -> Parts | None:
    """The named stage in `@db.schema.stage/path`. A user's or table's own stage has no name."""
    with suppress(SqlError):
        return split_name(location[1:].partition("/")[0]) if location.startswith("@") else None
    return None


class _Scan:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.found = Mentions(Header(""))
        self.levels = [_Level(True)]
        self.common: set[Parts] = set()

    def statement(self) -> None:
        cursor, found = self.cursor, self.found
        found.header = header = read_header(cursor)
        if header.verb == "SELECT":
            cursor.index = 0
        elif header.verb == "CALL" and not header.kind:
            found.calls.append(cursor.name())
        elif header.verb in ("UPDATE", "TRUNCATE") or (header.verb == "DELETE" and cursor.accept("FROM")):
            cursor.accept("TABLE")
            cursor.accept("IF", "EXISTS")
            self.name(found.writes)
        elif header.kind in ("TASK", "PROCEDURE") or header.verb in ("GRANT", "REVOKE", "SHOW", "BLOCK"):
            return
        elif header.name and header.verb != "DESCRIBE":
            self.subject(header)
        while not cursor.done:
            self.token()

    def subject(self, header: Header) -> None:
        cursor, found = self.cursor, self.found
        if header.kind == "STAGE" and header.verb != "CREATE":
            found.stages.append(header.name)
        elif namespace(header.kind) == "RELATION":
            found.writes.append(header.name)
            if cursor.accept("LIKE") or cursor.accept("CLONE"):
                self.name(found.reads)
            elif cursor.accept("SWAP", "WITH") or cursor.accept("RENAME", "TO"):
                self.name(found.writes)

    def token(self) -> None:
        cursor, found = self.cursor, self.found
        token, before = cursor.next(), cursor.tokens[max(cursor.index - 2, 0)]
        if token.kind == PATH or (token.kind == STRING and before.key in ("FROM", "INTO", "=")):
            if stage := stage_parts(token.key if token.kind == PATH else string_value(token)):
                found.stages.append(stage)
        elif token.key in ("FORMAT_NAME", "FILE_FORMAT") and cursor.peek(1).key != "(":
            self.levels[-1].clause = ""
            if cursor.accept("=") or cursor.accept("=>"):
                name = split_name(cursor.string()) if cursor.peek().kind == STRING else cursor.name()
                found.others.append(("FILE FORMAT", name))
        elif token.key == "REFERENCES" and found.header.kind == "TABLE":
            found.others.append(("TABLE", cursor.name()))
        elif token.key == "NEXTVAL" and before.key == ".":
            if name := self.name_before(cursor.index - 2):
                found.others.append(("SEQUENCE", name))
        elif token.key in _NOTABLE and (token.kind != WORD or before.key not in (".", ":")):
            self.structure(token.key, before.key)

    def structure(self, key: str, before: str) -> None:
        cursor, level = self.cursor, self.levels[-1]
        if key == "(":
            if name := self.name_before(cursor.index - 1):
                self.found.others.append(("FUNCTION", name))
            self.levels.append(_Level(False))
        elif key == ")":
            if len(self.levels) > 1:
                self.common.add(self.levels.pop().defines)
        elif key == "SELECT":
            level.query, level.clause = True, ""
        elif key == "WITH" or (key == "," and level.clause == "WITH"):
            self.common_table()
        elif key == "INTO":
            self.name(self.found.writes)
        elif key in _ENDS_FROM:
            level.clause = ""
        elif (
            key == "JOIN"
            or (key == "," and level.clause == "FROM")
            or (key == "FROM" and level.query and before != "DISTINCT" and not self.picks_row())
            or (key == "USING" and self.found.header.verb in ("MERGE", "DELETE") and not level.clause)
        ):
            self.relation()

    def picks_row(self) -> bool:
        """NTH_VALUE(...) FROM FIRST."""
        cursor = self.cursor
        return cursor.peek().key in ("FIRST", "LAST") and cursor.peek(1).key in ("OVER", "IGNORE", "RESPECT")

    def common_table(self) -> None:
        cursor = self.cursor
        start, recursive = cursor.index, cursor.accept("RECURSIVE")
        if cursor.peek().kind in (WORD, QUOTED):
            name = (cursor.identifier(),)
            if cursor.at("("):
                cursor.parenthesized()
            if cursor.accept("AS", "("):
                self.levels[-1].clause = "WITH"
                self.levels.append(_Level(False, defines=name))
                self.common.add(name if recursive else ())
                return
        cursor.index = start

    def relation(self) -> None:
        cursor = self.cursor
        self.levels[-1].clause = "FROM"
        while cursor.accept("("):
            self.levels.append(_Level(True, "FROM"))
        start, names = cursor.index, list[Parts]()
        self.name(names)
        if cursor.at("("):  # a table function
            cursor.index = start
        else:
            self.found.reads += [name for name in names if name not in self.common and name != ("DUAL",)]

    def name(self, into: list[Parts]) -> None:
        cursor = self.cursor
        token, argument = cursor.peek(), cursor.peek(2)
        if token.key in ("IDENTIFIER", "TABLE") and cursor.peek(1).key == "(":
            if argument.kind == STRING:
                into.append(split_name(string_value(argument)))
                cursor.index += 4
            elif token.key == "IDENTIFIER" or argument.kind not in (WORD, QUOTED):
                self.found.computed = True
        elif token.kind in (WORD, QUOTED) and token.key not in RESERVED:
            into.append(cursor.name())

    def name_before(self, index: int) -> Parts:
        tokens, start = self.cursor.tokens, index - 1
        if start < 0 or tokens[start].kind not in (WORD, QUOTED) or tokens[start].key in RESERVED:
            return ()
        while start >= 2 and tokens[start - 1].key == "." and tokens[start - 2].kind in (WORD, QUOTED):
            start -= 2
        return Cursor(self.cursor.text, [*tokens[start:index], tokens[-1]]).name()
