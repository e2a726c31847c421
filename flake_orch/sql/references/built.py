"""SQL that a block puts together from strings, where the pieces show all that it can touch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from flake_orch.errors import SqlError
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.references.tree import UNKNOWN
from flake_orch.sql.syntax.scripting import nodes
from flake_orch.sql.syntax.tokens import STRING, Cursor

_LONGEST = 100_000


def fixed_variables(block: nodes.Node) -> dict[str, str]:
    """The expression of each variable that is declared once, and that nothing can set again."""
    values, sets = {}, Counter[str]()
    for node in nodes.walk(block):
        sets.update([node.name] if hasattr(node, "name") else getattr(node, "into", ()))
        if isinstance(node, nodes.Fetch):
            sets.update(node.into)
        elif isinstance(node, nodes.Sql) and (call := Cursor(node.text)).at("CALL"):  # an OUT argument
            sets.update(token.key for token in call.tokens)
        elif isinstance(node, nodes.DeclareVariable) and isinstance(node.value, nodes.Expression):
            values[node.name] = node.value.text
    return {name: text for name, text in values.items() if sets[name] == 1}


def built_sql(expression: str, variables: Mapping[str, str]) -> str | None:
    """None unless every piece is constant, or the rest are values of an INSERT that reads nothing."""
    with suppress(SqlError):
        if UNKNOWN not in (text := _joined(expression, variables)):
            return text
        found = Mentions(cursor := Cursor(text))
        quoted = all(each.kind == STRING or UNKNOWN not in each.key for each in cursor.tokens)
        if (
            quoted
            and found.header.verb == "INSERT"
            and not found.queries
            and UNKNOWN not in str(found.writes)
        ):
            return text
    return None


def _joined(expression: str, variables: Mapping[str, str]) -> str:
    cursor, text = Cursor(expression), ""
    while not cursor.done and len(text) < _LONGEST:
        piece = Cursor(cursor.until("||"))
        piece.accept(":")
        token, alone = piece.peek(), not piece.peek(1).key
        if alone and token.kind == STRING:
            text += piece.string()
        elif alone and token.key in variables:
            text += _joined(variables[token.key], {k: v for k, v in variables.items() if k != token.key})
        else:
            text += f"_{UNKNOWN}"
        if not cursor.accept("||"):
            break
    return text if cursor.done else f"_{UNKNOWN}"
