"""SET, as far as its values can be known without an account."""

from __future__ import annotations

import re

from flake_orch.errors import SqlError
from flake_orch.model import Context
from flake_orch.sql.syntax.tokens import NUMBER, STRING, Cursor, string_literal
from flake_orch.sql.syntax.variables import substitute

MAX_LENGTH = 1_000_000
_PLAIN_STRING = re.compile(r"'[^'\\]*'")


def read_set(cursor: Cursor, variables: dict[str, str], context: Context) -> bool:
    """Assign what follows SET, and say whether it is all constant. Any other variable stands for itself."""
    several = cursor.accept("(")
    names = cursor.several(cursor.identifier) if several else [cursor.identifier()]
    cursor.expect(*((")", "=", "(") if several else ("=",)))
    cursor.accept("SELECT")
    texts = cursor.several(lambda: cursor.until(",")) if several else [cursor.rest()]
    values = [constant(text, variables, context) for text in texts]
    if len(values) != len(names):
        values = [None] * len(names)
    variables.update({name: value or f"${name}" for name, value in zip(names, values, strict=True)})
    return all(values)


def constant(text: str, variables: dict[str, str], context: Context) -> str | None:
    """An expression's value as an SQL constant, or None if only Snowflake could say."""
    if _PLAIN_STRING.fullmatch(text):
        return text
    try:
        cursor = Cursor(substitute(f"SELECT {text}", variables))
        cursor.next()
        if [each.kind for each in cursor.tokens[1 + cursor.at("-") : -1]] == [NUMBER]:
            return cursor.rest()
        if cursor.peek().key in ("TRUE", "FALSE", "NULL") and len(cursor.tokens) == 3:
            return cursor.rest()
        value = _joined(cursor, context)
        cursor.finish()
    except (SqlError, RecursionError):
        return None
    return string_literal(value) if isinstance(value, str) else str(value)


def _joined(cursor: Cursor, context: Context) -> str | int:
    value = _operand(cursor, context)
    while cursor.accept("||"):
        value = f"{value}{_operand(cursor, context)}"
    if len(str(value)) > MAX_LENGTH:
        raise cursor.error()
    return value


def _operand(cursor: Cursor, context: Context) -> str | int:
    if cursor.peek().kind == STRING:
        return cursor.string()
    if cursor.peek().kind == NUMBER:
        return cursor.integer()
    function = "" if cursor.at("(") else cursor.identifier()
    cursor.expect("(")
    cursor.accept("SELECT")
    values = [] if cursor.at(")") else cursor.several(lambda: _joined(cursor, context))
    cursor.expect(")")
    match function, [str(each) for each in values]:
        case "", [_]:
            return values[0]
        case "CONCAT", texts:
            return "".join(texts)
        case "CONCAT_WS", [separator, *texts]:
            return separator.join(texts)
        case "UPPER", [text]:
            return text.upper()
        case "LOWER", [text]:
            return text.lower()
        case "TO_VARCHAR" | "TO_CHAR", [text]:
            return text
        case "REPLACE", [text, old, new] if old and len(text) * len(new) < MAX_LENGTH:
            return text.replace(old, new)
        case _, [] if current := context._asdict().get(function.lower().partition("current_")[2]):
            return str(current)
    raise cursor.error()
