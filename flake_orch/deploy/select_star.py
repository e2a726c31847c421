"""Views that SELECT *. Snowflake fixes a view's columns, so it fails once what it selects from gains one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from flake_orch.model import Context, Name
from flake_orch.sql.references import tree
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.references.views import Views, resolved
from flake_orch.sql.syntax.tokens import Cursor

if TYPE_CHECKING:
    from sqlglot import exp


def outgrown(widened: Iterable[Name], views: Views) -> set[Name]:
    """The views that stop working when these tables gain a column, at any depth."""
    found, queue = set[Name](), list(widened)
    for source in queue:
        word = source.name.replace('"', '""').upper()  # only to spare parsing every view in the account
        for view, text in views.texts.items():
            if view not in found and "*" in text and word in text.upper():
                query = Mentions(Cursor(text))
                if query.unread or source in starred(query, view.context):
                    found.add(view)
                    queue.append(view)
    return found


def starred(found: Mentions, context: Context) -> set[Name]:
    """What a statement's queries hand on every column of."""
    return set(resolved((parts for query in found.trees if query for parts in expanded(query)), context))


def copied(create: Mentions, context: Context) -> set[Name]:
    """What a CREATE TABLE takes its columns from: by LIKE, CLONE or SELECT *."""
    return starred(create, context) if create.queries else set(resolved(create.reads, context))


def expanded(query: exp.Expr) -> Iterator[tree.Parts]:
    from sqlglot import exp

    if isinstance(query, exp.Table):
        if not (common := tree.common_table(query)):
            yield tree.name_parts(query)
        elif not any(table is query for table in common.find_all(exp.Table)):
            yield from expanded(common.this)
    elif isinstance(query, exp.Subquery | exp.SetOperation):
        for arm in filter(None, (query.this, query.expression)):
            yield from expanded(arm)
    elif isinstance(query, exp.Select):
        stars = {each.text("table") for each in query.selects if each.is_star}
        for clause in query.iter_expressions():
            if isinstance(clause, exp.From | exp.Join) and stars & {"", clause.this.alias_or_name}:
                yield from expanded(clause.this)
