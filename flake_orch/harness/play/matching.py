"""Which task a step of the user's own code stands for, and which of its statements are the body."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from flake_orch.errors import SqlError
from flake_orch.model import Name, Project
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.sql.syntax.split import opens_block, split
from flake_orch.sql.syntax.tokens import Cursor, tokenize

_SETTINGS = frozenset(
    {"USE", "SET", "UNSET", "BEGIN", "START", "COMMIT", "ROLLBACK", "SHOW", "DESC", "DESCRIBE", ""}
)
_WRITES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY", "CALL", "CREATE", "EXECUTE"})
_FLUSH = re.compile(r"\bWHERE\s+(0\s*=\s*1|1\s*=\s*[02]|FALSE)\b|\bLIMIT\s+0\b", re.IGNORECASE)


def match_step(project: Project, step_id: str, statements: Iterable[str] = ()) -> Name | None:
    """By the settings' mapping, then by name, then by SQL. `step_id` may be dotted: `dag.group.step`."""
    parts = step_id.split(".")
    for key in (".".join(parts[index:]) for index in range(len(parts))):
        if key in project.settings.check_tasks:
            return project.task(project.settings.check_tasks[key]).name
    named = [task.name for task in project.tasks if _plain(task.name.name) == _plain(parts[-1])]
    return named[0] if len(named) == 1 else match_sql(project, ";".join(statements))


def match_sql(project: Project, text: str) -> Name | None:
    """The one task whose body is this SQL, whatever its layout and qualifiers."""
    wanted = fingerprint(text)
    found = [task.name for task in project.tasks if wanted and fingerprint(task.body) == wanted]
    return found[0] if len(found) == 1 else None


def is_part_of(statement: str, body: str) -> bool:
    return " ".join(fingerprint(statement)) in " ".join(fingerprint(body))


def is_flush(statement: str) -> bool:
    """Whether it reads a stream only to clear it (S-CONSUME-2)."""
    return bool(_FLUSH.search(statement))


def passed_over(project: Project, step_id: str) -> bool:
    """Whether the user has marked a step that reaches another system as safe not to run."""
    return any(step_id == key or step_id.endswith(f".{key}") for key in project.settings.pass_over)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower())


@lru_cache(maxsize=4096)
def fingerprint(text: str) -> tuple[str, ...]:
    try:
        keys = [token.key for token in tokenize(text)]
    except SqlError:
        return ()
    noise = (".", ";", "", "BEGIN", "END", "TRANSACTION", "COMMIT")
    return tuple(key for key, after in pairwise(keys) if key not in noise and after != ".")


@lru_cache(maxsize=4096)
def role_of(text: str) -> str:
    """`setting` for statements that only prepare or ask about a stream; else `write` or `read`."""
    try:
        roles = {_role(cursor) for cursor in split(text)}
    except SqlError:
        return "write"
    return next((role for role in ("write", "read") if role in roles), "setting")


def _role(cursor: Cursor) -> str:
    verb = cursor.peek().key
    if opens_block(cursor.peek(), cursor.peek(1)) or verb in _WRITES:
        return "write"
    if (
        verb in _SETTINGS
        or cursor.at("ALTER", "SESSION")
        or any(t.key == STREAM_HAS_DATA for t in cursor.tokens)
    ):
        return "setting"
    return "read" if verb in ("SELECT", "WITH", "(") else "write"


@lru_cache(maxsize=4096)
def writes_in(body: str) -> int:
    """How many writing statements a body has, were they sent one by one."""
    keys = [";", *(token.key for token in tokenize(body))]
    return sum(key in _WRITES and before in (";", "BEGIN") for before, key in pairwise(keys))
