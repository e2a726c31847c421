"""The key of a graph's CONFIG that tells a run which scheduled time it stands for."""

from __future__ import annotations

from datetime import UTC, datetime

from flake_orch.model import Graph
from flake_orch.sql.syntax.tokens import STRING, string_value, tokenize

SCHEDULED_TIME = "scheduled_time"
GET_CONFIG = "SYSTEM$GET_TASK_GRAPH_CONFIG"


def config_at(time: datetime) -> dict[str, str]:
    return {SCHEDULED_TIME: time.astimezone(UTC).isoformat()}


def reads_scheduled_time(graph: Graph) -> bool:
    """Whether a body asks for that key, as those that `import` writes do."""
    return any(_asks(task.body) for task in graph.tasks)


def _asks(text: str) -> bool:
    if GET_CONFIG not in text.upper():
        return False
    tokens = tokenize(text)
    for index, token in enumerate(tokens):
        before = [each.key for each in tokens[max(index - 2, 0) : index]]
        if token.kind != STRING:
            continue
        if before == [GET_CONFIG, "("] and string_value(token) == SCHEDULED_TIME:
            return True
        if before == ["EXECUTE", "IMMEDIATE"] and _asks(string_value(token)):
            return True
    return False
