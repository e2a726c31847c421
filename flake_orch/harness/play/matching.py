"""Which task a step of the user's own code stands for, and which of its statements are the body."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from sqlglot import exp

from flake_orch.errors import SqlError
from flake_orch.model import Name, Project
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.sql.references import tree
from flake_orch.sql.syntax.header import QUERY_VERBS, read_header
from flake_orch.sql.syntax.scripting.blocks import parse_body
from flake_orch.sql.syntax.scripting.nodes import Block, Immediate, Node, Sql
from flake_orch.sql.syntax.scripting.statements import sql_statements
from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.sql.syntax.tokens import Cursor, tokenize

_SETTINGS = frozenset({"USE", "SET", "UNSET", "BEGIN", "START", "COMMIT", "ROLLBACK"})


def match_step(project: Project, step_id: str, statements: Iterable[str] = ()) -> Name | None:
    """By the settings' mapping, then by name, then by SQL. `step_id` may be dotted: `dag.group.step`."""
    parts = step_id.split(".")
    keys = [".".join(parts[index:]) for index in range(len(parts))]
    for key in keys:
        if key in project.settings.check_tasks:
            return project.task(project.settings.check_tasks[key]).name
    for key in map(_plain, keys):  # `import` joins the parts, and puts T_ before what would need quotes
        for name in (key, f"t_{key}"):
            if len(named := [task.name for task in project.tasks if _plain(task.name.name) == name]) == 1:
                return named[0]
    return match_sql(project, "\n;".join(statements))


def match_sql(project: Project, text: str) -> Name | None:
    """The one task whose body runs these statements, whatever their layout and qualifiers."""
    wanted = _shapes(text)
    found = [task.name for task in project.tasks if wanted and _shapes(task.body) == wanted]
    return found[0] if len(found) == 1 else None


def is_part_of(text: str, body: str) -> bool:
    return set(_shapes(text)) <= set(_shapes(body))


def passed_over(project: Project, step_id: str) -> bool:
    """Whether the user has marked a step that reaches another system as safe not to run."""
    return any(step_id == key or step_id.endswith(f".{key}") for key in project.settings.pass_over)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower())


@lru_cache(maxsize=4096)
def _shapes(text: str) -> tuple[object, ...]:
    """Of the statements that do the work, in blocks too."""
    try:
        found = [each.text for cursor in split(text) for each in sql_statements(statement_text(cursor))]
    except SqlError:
        return ()
    return tuple(_shape(each) for each in found if role_of(each) != "setting")


def _shape(statement: str) -> object:
    """What sqlglot does not parse, such as CALL, goes by its tokens."""
    if (parsed := tree.parse(statement)) is None:
        keys = [token.key for token in tokenize(statement)]
        return tuple(key for key, after in pairwise(keys) if "." not in (key, after))
    parsed = parsed.copy()
    for node in list(parsed.walk()):
        if isinstance(node, exp.Table | exp.Column):
            for qualifier in ("catalog", "db", "table"):
                node.set(qualifier, None)
        elif isinstance(node, exp.Identifier):
            node.set("quoted", True)
        elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):
            node.replace(node.expression)
    return parsed.sql("snowflake", comments=False)


@lru_cache(maxsize=4096)
def role_of(text: str) -> str:
    """`setting` for statements that only prepare or ask about a stream; else `write` or `read`."""
    try:
        roles = {_role(statement_text(cursor)) for cursor in split(text)}
    except SqlError:
        return "write"
    return next((role for role in ("write", "read") if role in roles), "setting")


def _role(statement: str) -> str:
    header = read_header(Cursor(statement))
    if header.verb != "SELECT":
        return "setting" if header.verb in _SETTINGS | QUERY_VERBS or header.kind == "SESSION" else "write"
    parsed = tree.parse(statement)
    calls = parsed.find_all(exp.Anonymous) if parsed else ()
    return "setting" if any(each.name.upper() == STREAM_HAS_DATA for each in calls) else "read"


@lru_cache(maxsize=4096)
def writes_in(body: str) -> int:
    """How many writing statements a body is sure to run, were they sent one by one."""
    try:
        return sum(sum(_writes(parse_body(statement_text(cursor)))) for cursor in split(body))
    except SqlError:
        return 1


def _writes(node: Node) -> Iterator[bool]:
    for each in node.body if isinstance(node, Block) else ():
        yield from _writes(each)
    yield isinstance(node, Immediate) or (isinstance(node, Sql) and role_of(node.text) == "write")
