"""One statement as sqlglot's tree. sqlglot is imported on first use, since a DAG file can do without it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from flake_orch.errors import SqlError
from flake_orch.sql.references.respelling import respellings
from flake_orch.sql.syntax.parsing import parser_room
from flake_orch.sql.syntax.tokens import STRING, VARIABLE, Cursor
from flake_orch.sql.syntax.variables import apply_edits, constant_names

if TYPE_CHECKING:
    from sqlglot import exp

Parts = tuple[str, ...]
UNKNOWN = "$UNKNOWN$"  # stands for a name, or a part of one, that is computed as the statement runs


@lru_cache(maxsize=4096)
def parse(text: str) -> exp.Expr | None:
    """None if it does not parse. Unquoted names are in upper case. The tree is shared: copy it to edit it."""
    import sqlglot
    from sqlglot import exp

    try:
        with parser_room():
            trees = list(filter(None, sqlglot.parse(plain(text), "snowflake")))
    except (sqlglot.errors.SqlglotError, SqlError, RecursionError):
        return None
    if len(trees) != 1 or trees[0].find(exp.Command):
        return None
    for name in trees[0].find_all(exp.Identifier):
        if not name.quoted and not is_key(name):
            name.set("this", name.name.upper())
    return trees[0]


def is_key(name: exp.Identifier) -> bool:
    """Whether it is a key in an object, as in `{'key': 1}` and `v[0].key`, which keeps its case."""
    from sqlglot import exp

    parent = name.parent
    if type(parent) is exp.Dot and name.arg_key == "expression":
        while type(parent) is exp.Dot:
            parent = parent.this
        return not isinstance(parent, exp.Identifier | exp.Column)
    return type(parent) is exp.PropertyEQ and name.arg_key == "this"


def plain(text: str) -> str:
    """The statement without the forms that sqlglot refuses or misreads. Its lines stay where they are."""
    cursor = Cursor(text)
    edits = [
        *constant_names(cursor.tokens, len(cursor.tokens)),
        *_computed_names(cursor),
        *respellings(cursor),
    ]
    cursor.index = 0
    if cursor.peek().key in ("SELECT", "WITH"):  # Scripting's INTO
        cursor.until("INTO")
        first = cursor.peek()
        if cursor.accept("INTO"):
            cursor.several(lambda: cursor.accept(":") | bool(cursor.identifier()))
            edits.append((first.start, cursor.peek().start, " "))
    kept = [(start, end, new + "\n" * text.count("\n", start, end)) for start, end, new in sorted(edits)]
    return apply_edits(text, kept)


def _computed_names(cursor: Cursor) -> Iterator[tuple[int, int, str]]:
    cursor.index = 0
    while not cursor.done:
        word, argument = cursor.next(), cursor.peek(1)
        if word.key in ("IDENTIFIER", "TABLE") and cursor.at("("):
            variable = argument.kind == VARIABLE or argument.key in (":", "?")
            if variable or (
                word.key == "IDENTIFIER" and (argument.kind, cursor.peek(2).key) != (STRING, ")")
            ):
                cursor.parenthesized()
                yield word.start, cursor.tokens[cursor.index - 1].end, f'"{UNKNOWN}"'


def name_parts(table: exp.Table) -> Parts:
    parts = (table.catalog, table.db, table.name)
    return parts if table.catalog else parts[1:] if table.db else parts[2:]


def table_function(source: exp.Expr) -> Parts:
    """The name in `TABLE(name(...))`. Empty for any other source, and for those that sqlglot knows."""
    from sqlglot import exp

    call = source.this if isinstance(source, exp.TableFromRows | exp.Lateral) else None
    if isinstance(call, exp.TableFromRows):
        return table_function(call)
    *path, last = call.flatten() if isinstance(call, exp.Dot) else [call or source]
    if not isinstance(last, exp.Anonymous):
        return ()
    own = last.name if isinstance(last.this, exp.Identifier) else last.name.upper()
    return (*(name.name for each in path for name in each.find_all(exp.Identifier, bfs=False)), own)


def common_table(table: exp.Table) -> exp.CTE | None:
    """The WITH query that a name stands for, at its place in the tree."""
    from sqlglot import exp

    node: exp.Expr = table
    while not table.db and (parent := node.parent):
        if isinstance(parent, exp.With):  # RECURSIVE is optional, so a UNION's later arms see it too
            index = next((n for n, each in enumerate(parent.expressions) if each is node), 0)
            visible = parent.expressions[: index + bool(parent.recursive or _after_anchor(table, node))]
        else:
            clause = next((each for each in parent.iter_expressions() if isinstance(each, exp.With)), None)
            visible = clause.expressions if clause and clause is not node else []
        if found := [each for each in visible if each.alias == table.name]:
            return found[-1] if isinstance(found[-1], exp.CTE) else None
        node = parent
    return None


def _after_anchor(table: exp.Table, cte: exp.Expr) -> bool:
    from sqlglot import exp

    union = cte.this
    recurs = isinstance(union, exp.Union) and not union.args.get("distinct")  # only UNION ALL can
    return recurs and any(each is table for each in union.expression.find_all(exp.Table))


def relations(tree: exp.Expr) -> tuple[list[exp.Table], list[exp.Table]]:
    """The tables, views and streams that a query or DML statement reads, and those that it writes."""
    from sqlglot import exp

    reads, writes = [], []
    for table in tree.find_all(exp.Table, bfs=False):
        place = table.parent if isinstance(table.parent, exp.Schema) else table
        if not isinstance(table.this, exp.Identifier) or table.arg_key == "format":
            continue
        if place.arg_key == "this" and isinstance(
            place.parent, exp.Insert | exp.Update | exp.Delete | exp.Merge
        ):
            writes.append(table)
        elif not common_table(table) and name_parts(table) != ("DUAL",):
            reads.append(table)

    def position(table: exp.Table) -> int:
        return int(table.this.meta.get("start", 0))

    return sorted(reads, key=position), sorted(writes, key=position)
