"""Views that SELECT *. Snowflake fixes a view's columns, so it fails once what it selects from gains one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from flake_orch.errors import SqlError
from flake_orch.model import Name
from flake_orch.sql.references.mentions import mentions
from flake_orch.sql.syntax.tokens import Cursor

if TYPE_CHECKING:
    from sqlglot import exp


def outgrown(widened: Iterable[Name], views: Mapping[Name, str]) -> set[Name]:
    """The views that stop working when these tables gain a column, at any depth."""
    found, queue = set[Name](), list(widened)
    for source in queue:
        word = source.name.replace('"', '""').upper()
        for view, text in views.items():
            if view not in found and "*" in text and word in text.upper() and source in _starred(view, text):
                found.add(view)
                queue.append(view)
    return found


def _starred(view: Name, text: str) -> set[Name]:
    """What it hands on every column of. Where the query cannot be parsed, that may be all that it reads."""
    import sqlglot
    from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

    cursor = Cursor(text)
    cursor.until("AS")
    cursor.accept("AS")
    with suppress(sqlglot.errors.SqlglotError, SqlError):
        query = normalize_identifiers(sqlglot.parse_one(cursor.rest(), "snowflake"), "snowflake")
        return set(map(view.context.resolve, _expanded(query, {})))
    return set(map(view.context.resolve, mentions(Cursor(text)).reads))


def _expanded(query: exp.Expr, ctes: Mapping[str, exp.Expr]) -> Iterator[tuple[str, ...]]:
    from sqlglot import exp

    if isinstance(query, exp.Query):
        ctes = {**ctes, **{each.alias: each.this for each in query.ctes}}
    if isinstance(query, exp.Table) and not query.db and query.name in ctes:
        yield from _expanded(
            ctes[query.name], {name: each for name, each in ctes.items() if name != query.name}
        )
    elif isinstance(query, exp.Table) and query.name:
        yield tuple(part.name for part in query.parts)
    elif isinstance(query, exp.Subquery | exp.SetOperation):
        for arm in filter(None, (query.this, query.expression)):
            yield from _expanded(arm, ctes)
    elif isinstance(query, exp.Select):
        stars = {each.text("table") for each in query.selects if each.is_star}
        for clause in query.iter_expressions():
            if isinstance(clause, exp.From | exp.Join) and stars & {"", clause.this.alias_or_name}:
                yield from _expanded(clause.this, ctes)
