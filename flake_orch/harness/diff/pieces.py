"""The statements and expressions that only one version has, and the constants in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from sqlglot import exp

from flake_orch.errors import SqlError
from flake_orch.harness.diff.reach import DERIVED, Edit
from flake_orch.model import Context, Name, Project
from flake_orch.sql.references.handlers import embedded_sql, numbers
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.references.tree import name_parts, parse, relations
from flake_orch.sql.syntax.header import DML_VERBS, read_header
from flake_orch.sql.syntax.scripting import nodes, parse_body, read_procedure
from flake_orch.sql.syntax.tokens import NUMBER, STRING, Cursor, Token, string_value

Constant = tuple[str, bool | None]  # its value and, for a bound, whether it falls with what is below it
_FALLS_BELOW = {exp.GT: True, exp.LTE: True, exp.GTE: False, exp.LT: False}


@dataclass(frozen=True)
class Piece:
    edit: Edit
    body: str  # of the task, routine or view
    offset: int
    text: str
    is_statement: bool = True

    @cached_property
    def trees(self) -> list[exp.Expr]:
        if self.is_statement and self.verb != "CALL":
            found = [parse(self.text)] if self.verb in DML_VERBS else Mentions(Cursor(self.text)).trees
        else:
            found = [parse(f"SELECT ({Cursor(self.text).rest()[len(self.verb) :]}\n)")]
        return list(filter(None, found))

    @property
    def verb(self) -> str:
        return Mentions(Cursor(self.text)).header.verb if self.is_statement else ""

    @cached_property
    def meaning(self) -> tuple[str, ...]:
        """The same for two spellings, such as a bare name and a qualified one."""
        return tuple(_qualified(tree, Name(*self.edit.name).context) for tree in self.trees)

    @cached_property
    def constants(self) -> set[Constant]:
        found = (each for tree in self.trees for each in tree.find_all(exp.Literal, exp.Boolean))
        return {(_value(each), _side(each)) for each in found if not _is_inert(each)}

    @cached_property
    def aggregates(self) -> Counter[str]:
        return Counter(_kind(each) for tree in self.trees for each in _aggregates(tree))

    def blinded(self, project: Project, kind: str) -> Iterator[Project]:
        """With each such aggregate NULL for a group of several values. Of one or none, most give the same."""
        whole = parse(self.text) if self.verb in DML_VERBS or self.edit.kind in DERIVED else None
        for index, tree in enumerate([whole.copy() for _ in _aggregates(whole)] if whole else []):
            if _kind(node := _aggregates(tree)[index]) == kind:
                column = node.find(exp.Column)
                counted = exp.Distinct(expressions=[column.copy()]) if column else exp.Star()
                call = node.parent if isinstance(node.parent, exp.WithinGroup) else node
                call.replace(exp.If(this=exp.Count(this=counted) > 1, true=exp.null(), false=call.copy()))
                before, after = self.body[: self.offset], self.body[self.offset + len(self.text) :]
                yield self._replaced(project, before + tree.sql("snowflake") + after)

    @property
    def options(self) -> frozenset[str]:
        """The words of a COPY, from its first option on."""
        cursor = Cursor(self.text if self.verb == "COPY" else "")
        cursor.until("=")
        return frozenset(each.key for each in cursor.tokens[cursor.index - 1 : -1] if not cursor.done)

    def nudged(self, project: Project, value: str) -> Iterator[Project]:
        """With that constant a little off, in each way and at each place."""
        for token in Cursor(self.text).tokens:
            if (f"'{string_value(token)}'" if token.kind == STRING else token.key) == value:
                start, end = self.offset + token.start, self.offset + token.end
                for other in _neighbours(token, self.body[start:end]):
                    yield self._replaced(project, self.body[:start] + other + self.body[end:])

    def _replaced(self, project: Project, body: str) -> Project:
        def edited(text: str) -> str:
            old, new = (each if self.body in text else each.replace("'", "''") for each in (self.body, body))
            return text.replace(old, new)

        name, project = self.edit.name, project.whole
        return replace(
            project,
            tasks=tuple(replace(e, body=edited(e.body)) if e.name == name else e for e in project.tasks),
            script=tuple(replace(e, text=edited(e.text)) if e.name == name else e for e in project.script),
        )


def pieces(project: Project, edits: list[Edit]) -> Iterator[Piece]:
    for edit in edits:
        with suppress(SqlError):
            for body in (e.body for e in project.tasks if (edit.kind, edit.name) == ("TASK", e.name)):
                yield from _of_body(edit, body, 0, body)
            for each in project.whole.definitions:
                if (edit.kind, edit.name) == (each.kind, each.name):
                    yield from _of_definition(edit, each.create.text)


def _of_definition(edit: Edit, create: str) -> Iterator[Piece]:
    cursor = Cursor(create)
    if edit.kind in DERIVED:
        for query in Mentions(cursor).queries:
            yield Piece(edit, create, query.peek().start, query.rest(), is_statement=False)
    elif edit.kind in ("PROCEDURE", "FUNCTION"):
        routine = read_procedure(cursor, read_header(cursor).name)
        body = routine.body or ""
        if routine.language != "SQL":
            texts = (text for _, text in embedded_sql(body, routine.language) if text in body)
            yield from (Piece(edit, body, body.index(text), text) for text in texts)
            yield from (Piece(edit, body, *e, is_statement=False) for e in numbers(body, routine.language))
        elif edit.kind == "PROCEDURE":
            yield from _of_body(edit, body, 0, body)
        else:
            yield Piece(edit, body, 0, body, is_statement=False)


def _of_body(edit: Edit, body: str, start: int, text: str) -> Iterator[Piece]:
    every = list(nodes.walk(parse_body(text)))
    results = [node.value for node in every if isinstance(node, nodes.Return)]
    scripts = [node.source for node in every if isinstance(node, nodes.Immediate)]
    for node in every:
        if isinstance(node, nodes.Sql):
            yield Piece(edit, body, start + node.offset, node.text)
        elif isinstance(node, nodes.Expression) and node not in results:
            if node in scripts and node.text.startswith("$$") and len(Cursor(node.text).tokens) == 2:
                yield from _of_body(edit, body, start + node.offset + 2, Cursor(node.text).string())
            else:
                yield Piece(edit, body, start + node.offset, node.text, is_statement=False)


def _qualified(tree: exp.Expr, context: Context) -> str:
    reads, writes = relations(tree := tree.copy())
    for table in (*reads, *writes):
        with suppress(SqlError):
            for key, part in zip(("catalog", "db", "this"), context.resolve(name_parts(table)), strict=True):
                table.set(key, exp.to_identifier(part))
    return tree.sql("snowflake", comments=False)


def _aggregates(tree: exp.Expr) -> list[exp.AggFunc]:
    return [each for each in tree.find_all(exp.AggFunc) if not each.find_ancestor(exp.Window)]


def _kind(aggregate: exp.AggFunc) -> str:
    return aggregate.sql_name() + " DISTINCT" * isinstance(aggregate.this, exp.Distinct)


def _value(constant: exp.Expr) -> str:
    return f"'{constant.this}'" if constant.is_string else str(constant.this).upper()


def _side(constant: exp.Expr) -> bool | None:
    node = constant.parent if isinstance(constant.parent, exp.Neg) else constant
    if isinstance(node.parent, exp.Between):
        return node.arg_key == "high"
    below = _FALLS_BELOW.get(type(node.parent))  # type: ignore[arg-type]
    return below if below is None or node.arg_key == "expression" else not below


def _is_inert(constant: exp.Expr) -> bool:
    """A size, a position or a filler; or a value that is selected as it is, and shows in any row."""
    holders = (exp.DataTypeParam, exp.Group, exp.Ordered, exp.Count, exp.Select, exp.Alias)
    return isinstance(constant.parent, holders)


def _neighbours(token: Token, written: str) -> list[str]:
    if token.kind == NUMBER:
        return [str(near) for step in (1, -1) if (near := Decimal(written) + step) >= 0]
    if token.kind == STRING:
        width = 2 if written.startswith("$$") else 1
        return [f"{written[:width]}x{written[width:]}"]
    return ["FALSE" if token.key == "TRUE" else "TRUE"]
