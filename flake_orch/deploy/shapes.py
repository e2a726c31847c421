"""Whether a task still works once a table has other columns. `plan` and `guard` both go by this."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from flake_orch.deploy.lineage import Usage
from flake_orch.deploy.select_star import copied, expanded, outgrown
from flake_orch.model import Name, Task
from flake_orch.sql.references import StatementUse, tree
from flake_orch.sql.references.views import resolved
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor

if TYPE_CHECKING:
    from sqlglot import exp


def misfit(usage: Usage, task: Task, table: Name, meant: Sequence[str], found: Sequence[str]) -> str | None:
    """Why a task that was written for the columns `meant` goes wrong on the columns `found`."""
    if list(meant) == list(found) or not usage.uses(task, [table]):
        return None
    if by_position(usage, task, table):
        return f"task {task.name} goes by the position of its columns"
    if lost := names_used(usage, task, table).intersection(meant).difference(found):
        return f"task {task.name} uses its column {', '.join(sorted(lost))}"
    return None


def writes(usage: Usage, task: Task, table: Name) -> bool:
    return table in usage.references(task).writes or usage.hints_at(task, table)


def by_position(usage: Usage, task: Task, table: Name) -> bool:
    """As INSERT without a list of columns does, and INSERT from SELECT *. So may SQL that is not seen."""
    if table not in usage.needs(task):
        return usage.hints_at(task, table)
    alike = {table, *outgrown([table], usage.views)}  # all that has the table's columns
    alike |= {stream for stream, source in usage.sources.items() if source in alike}
    for view in usage.needs(task).intersection(usage.views.texts):
        text, context = usage.views.texts[view], view.context
        query = tree.parse(_query_of(text)) if "*" in text else None
        if query and alike.intersection(resolved(_relabelled(query, _lists_columns(text)), context)):
            return True
    for step in usage.references(task).steps:
        if step.header.verb == "CREATE" and alike & copied(step.mentions, step.context):
            if _lists_columns(step.text):
                return True
            alike.update(step.writes)
        elif not alike.isdisjoint((*step.reads, *step.writes)) and _positional(step, alike):
            return True
    return False


def _positional(step: StatementUse, alike: set[Name]) -> bool:
    from sqlglot import exp

    def among(names: Iterable[tree.Parts]) -> bool:
        return not alike.isdisjoint(resolved(names, step.context))

    if step.header.verb == "COPY":
        cursor = Cursor(step.text)
        cursor.until("FROM")
        listed = cursor.tokens[cursor.index - 1].key == ")" or " MATCH_BY_COLUMN_NAME " in cursor.spaced()
        return not (listed or alike.isdisjoint(step.writes))
    queries = _trees(step)
    for query in filter(None, queries):
        for insert in query.find_all(exp.Insert):
            merging = insert.find_ancestor(exp.Merge)
            target = merging.this if merging and not insert.this else insert.this
            if isinstance(target, exp.Table) and among([tree.name_parts(target)]):
                return True
            many = insert.find_ancestor(exp.MultitableInserts)
            if (source := many.args.get("source") if many else insert.expression) and among(expanded(source)):
                return True
        numbered = any(each.name.isdecimal() for each in query.find_all(exp.Parameter))  # $1
        if (numbered and not alike.isdisjoint(step.reads)) or among(_relabelled(query)):
            return True
    return None in queries


def _relabelled(query: exp.Expr, whole: bool = False) -> Iterator[tree.Parts]:
    """What is selected with *, and has its columns named by position: by a UNION, or a list of aliases."""
    from sqlglot import exp

    aliased = (each.parent for each in query.find_all(exp.TableAlias) if each.columns and each.parent)
    for each in (*query.find_all(exp.SetOperation), *aliased, *[query] * whole):
        yield from expanded(each.this if isinstance(each, exp.CTE) else each)


def _lists_columns(create: str) -> bool:
    read_header(cursor := Cursor(create))
    cursor.accept("COPY", "GRANTS")
    return cursor.at("(") and cursor.peek(1).key not in ("SELECT", "WITH", "(")


def names_used(usage: Usage, task: Task, table: Name) -> set[str]:
    """Every name in the statements that reach the table, and in the views on their way to it."""
    from sqlglot import exp

    found: set[str] = set()
    for step in usage.references(task).steps:
        reached = {*step.reads, *step.writes}.union(*map(usage.origins, step.reads))
        if table in reached:
            views = (usage.views.texts.get(name) for name in reached)
            queries = [*_trees(step), *(tree.parse(_query_of(text)) for text in views if text)]
            found |= {name.name for query in filter(None, queries) for name in query.find_all(exp.Identifier)}
    return found


def ambiguous(
    usage: Usage, task: Task, table: Name, added: set[str], columns: Callable[[Name], Collection[str]]
) -> str | None:
    """Whether a join names a column bare that, once added to the table, is on both sides."""
    from sqlglot import exp

    alike = {table, *(stream for stream, source in usage.sources.items() if source == table)}
    for step in usage.references(task).steps if added else ():
        for join in (each for query in filter(None, _trees(step)) for each in query.find_all(exp.Join)):
            select = join.parent
            if not isinstance(select, exp.Select) or join.args.get("using") or join.method:
                continue
            tables = (each for each in select.find_all(exp.Table) if each.parent_select is select)
            sides = set(resolved(map(tree.name_parts, tables), step.context))
            bare = {c.name for c in select.find_all(exp.Column) if not c.table and c.parent_select is select}
            for other in sides - alike if sides & alike and added & bare else ():
                if both := (added & bare).intersection(columns(usage.sources.get(other, other))):
                    return f"task {task.name} could not tell its {min(both)} from that of {other}"
    return None


def _trees(step: StatementUse) -> list[exp.Expr | None]:
    if step.header.verb == "INSERT":  # one of constants has no query
        return [tree.parse(step.text)]
    return step.mentions.trees


def _query_of(view: str) -> str:
    cursor = Cursor(view)
    cursor.until("AS")
    cursor.accept("AS")
    return cursor.rest()
