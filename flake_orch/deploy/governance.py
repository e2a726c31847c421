"""What replacing a view takes off it (X-POLICY-3). `plan` and `guard` both go by this."""

from __future__ import annotations

from flake_orch.model import Name, Statement
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.labels import read_labels
from flake_orch.sql.syntax.tokens import Cursor


def attached(create: str) -> set[str]:
    """The policies and tags in a CREATE VIEW. GET_DDL marks even those that a role may not see."""
    cursor, found = Cursor(create), set[str]()
    read_header(cursor)

    def clauses(place: str, end: str) -> None:
        while cursor.until("POLICY", "TAG", end) is not None and cursor.peek().key in ("POLICY", "TAG"):
            kind = cursor.tokens[cursor.index - 1].key.lower().replace("access", "row access")
            found.add("tags" if cursor.next().key == "TAG" else f"the {kind} policy{place}")

    if cursor.accept("("):
        cursor.several(lambda: clauses(f" of column {cursor.identifier()}", ","))
        cursor.expect(")")
    clauses("", "AS")
    return found


def tags_in(create: Statement, of: Name) -> dict[tuple[str | None, Name], str]:
    """The value of each tag that a CREATE TABLE or VIEW sets, by its column, if any, and its name."""
    cursor, found = Cursor(create.text), dict[tuple[str | None, Name], str]()
    read_header(cursor)

    def clauses(column: str | None, end: str) -> None:
        while cursor.until("TAG", end) is not None and cursor.at("TAG"):
            if not (labels := read_labels(cursor, of, create.context)):
                cursor.next()
            found.update({(column, of.context.resolve(each.name)): each.value for each in labels})

    cursor.accept("COPY", "GRANTS")
    if cursor.accept("(") and cursor.peek().key not in ("SELECT", "WITH", "("):
        cursor.several(lambda: clauses(cursor.identifier(), ","))
        cursor.expect(")")
    clauses(None, "AS")
    return found


def unprotects(live: str, replacement: str) -> str | None:
    """Why the replacement would show its readers what a policy now hides."""
    lost = attached(live) - attached(replacement) - {"tags"}
    return f"replacing it removes {' and '.join(sorted(lost))}" if lost else None
