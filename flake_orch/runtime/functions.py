"""Supply the functions that only work inside a native task, by writing their values into the SQL."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from flake_orch.errors import FlakeOrchError
from flake_orch.model import Graph, Task
from flake_orch.model.condition import COMPLETION_STATE, PREDECESSORS_STATE, RETURN_VALUE, STREAM_HAS_DATA
from flake_orch.model.config import merged
from flake_orch.runtime.attempt import VALUE_GONE, Attempt, Outcomes
from flake_orch.runtime.decisions import parents, predecessors_state
from flake_orch.sql.syntax.split import opens_block, single_statement
from flake_orch.sql.syntax.tokens import STRING, Cursor, Token, string_literal, string_value
from flake_orch.sql.syntax.variables import apply_edits
from flake_orch.sql.task_context import config_text, runtime_timestamp

SET_RETURN_VALUE = "SYSTEM$SET_RETURN_VALUE"
CONFIG, RUNTIME_INFO = "SYSTEM$GET_TASK_GRAPH_CONFIG", "SYSTEM$TASK_RUNTIME_INFO"
TASK_NAME = "SYSTEM$CURRENT_USER_TASK_NAME"
TASK_FUNCTIONS = (
    SET_RETURN_VALUE,
    RETURN_VALUE,
    CONFIG,
    RUNTIME_INFO,
    TASK_NAME,
    PREDECESSORS_STATE,
    COMPLETION_STATE,
)
_BEFORE_STATEMENT = ("", ";", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT")
_RESULT = "flake_orch_return_value"
LAST_RETURN_VALUE = (
    "SELECT query_id FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY_BY_SESSION(RESULT_LIMIT => 10000)) "
    f"WHERE query_text LIKE 'SELECT % AS {_RESULT}' AND UPPER(execution_status) = 'SUCCESS' "
    "ORDER BY start_time DESC, query_id DESC LIMIT 1"
)
Edit = tuple[int, int, str]


class Use(NamedTuple):
    """One call of a function, from its name to its closing bracket."""

    function: str
    start: int
    end: int
    arguments: str
    constant: str | None  # the argument, if it is one string
    statement: Token | None  # the CALL or SELECT, if the call is a whole statement


def uses(text: str, functions: tuple[str, ...] = TASK_FUNCTIONS) -> Iterator[Use]:
    if "SYSTEM$" not in text.upper():
        return
    cursor = Cursor(text)
    tokens = cursor.tokens
    for index, token in enumerate(tokens):
        if token.key in functions and tokens[index + 1].key == "(":
            cursor.index = index + 1
            arguments = cursor.parenthesized()
            alone = cursor.index == index + 4 and tokens[index + 2].kind == STRING
            verb, before = tokens[index - 1], tokens[index - 2]  # at the start these wrap round to END
            whole = (
                verb.key in ("CALL", "SELECT")
                and before.key in _BEFORE_STATEMENT
                and cursor.peek().key in ("", ";")
            )
            constant = string_value(tokens[index + 2]) if alone else None
            yield Use(
                token.key,
                token.start,
                tokens[cursor.index - 1].end,
                arguments,
                constant,
                verb if whole else None,
            )


@lru_cache(maxsize=4096)
def unwrapped(body: str) -> str:
    """The block inside `EXECUTE IMMEDIATE $$ ... $$` if it calls a task function; else the body itself."""
    if body[:7].upper() == "EXECUTE" and any(function in body.upper() for function in TASK_FUNCTIONS):
        cursor = Cursor(body)
        if cursor.accept("EXECUTE", "IMMEDIATE") and cursor.peek().kind == STRING:
            inner = cursor.string()
            if cursor.done:
                return single_statement(inner).strip()
    return body


def inputs(graph: Graph, task: Task) -> list[str]:
    """The tasks whose outcomes this one's step has to be given."""
    texts = [unwrapped(task.body), task.when.text if task.when else ""]
    named = [use.constant for text in texts for use in uses(text, (RETURN_VALUE, COMPLETION_STATE))]
    names = [graph.root.name.name, *(parent.name for parent in task.after), *filter(None, named)]
    members = (name for name in dict.fromkeys(names) if task.name._replace(name=name) in graph.by_name)
    return [name for name in members if name != task.name.name]


def condition_sql(task: Task) -> str:
    """A root's WHEN as a query that needs no context, warehouse or run."""
    assert task.when
    return f"SELECT ({apply_edits(task.when.text, _stream_edits(task))})::BOOLEAN"


def _stream_edits(task: Task) -> list[Edit]:
    assert task.when
    found = uses(task.when.text, (STREAM_HAS_DATA,))
    named = ((use, str(task.name.context.resolve(use.constant or ""))) for use in found)
    return [(use.start, use.end, f"{STREAM_HAS_DATA}({string_literal(name)})") for use, name in named]


class Supplier:
    """One task's SQL in one attempt."""

    def __init__(self, graph: Graph, task: Task, attempt: Attempt, outcomes: Outcomes) -> None:
        self.graph, self.task, self.attempt = graph, task, attempt
        self.outcomes = {**attempt.settled, **outcomes}

    def condition(self) -> str:
        assert self.task.when
        text = self.task.when.text
        return f"SELECT ({apply_edits(text, sorted(_stream_edits(self.task) + self._edits(text)))})::BOOLEAN"

    def body(self) -> tuple[str, bool]:
        """The statement to send, and whether its result is the task's return value."""
        text = unwrapped(self.task.body)
        text = apply_edits(text, self._edits(text))
        setters = [use for use in uses(text, (SET_RETURN_VALUE,)) if use.statement]
        if not setters:
            return text, False
        cursor = Cursor(text)
        if not opens_block(cursor.peek(), cursor.peek(1)):
            return f"SELECT ({setters[0].arguments})::STRING", True
        # The value is kept in a variable of an outer block, and every way out returns it.
        # It is also selected, which leaves it in the query history should the body then fail.
        keep = f"{_RESULT} := (SELECT ({{}})::STRING); SELECT :{_RESULT} AS {_RESULT}"
        edits = [(u.statement.start, u.end, keep.format(u.arguments)) for u in setters if u.statement]
        while not cursor.done:
            before = cursor.next()
            if before.key in _BEFORE_STATEMENT and cursor.at("RETURN"):
                start, is_table = cursor.next().start, cursor.at("TABLE")
                value = cursor.until(";")
                result = (
                    f"IFF(({value}) IS NULL, {_RESULT}, {_RESULT})" if value and not is_table else _RESULT
                )
                edits.append((start, cursor.peek().start, f"RETURN {result}"))
        block = apply_edits(text, sorted(edits))
        return f"DECLARE {_RESULT} STRING; BEGIN {block};\nRETURN {_RESULT}; END", True

    def _edits(self, text: str) -> list[Edit]:
        edits = []
        for use in uses(text):
            if use.function != SET_RETURN_VALUE and (use.constant is not None or not use.arguments):
                value = self.value(use.function, use.constant)
                sql = (
                    str(value).upper()
                    if isinstance(value, bool)
                    else "NULL::STRING"
                    if value is None
                    else string_literal(value)
                )
                edits.append(
                    (use.statement.start, use.end, f"SELECT {sql}")
                    if use.statement
                    else (use.start, use.end, sql)
                )
        return edits

    def value(self, function: str, argument: str | None) -> str | bool | None:
        above = [parent.name.name for parent in parents(self.graph, self.task)]
        if function == PREDECESSORS_STATE:
            return predecessors_state((argument or "").upper(), (self.outcomes[name].state for name in above))
        if function == COMPLETION_STATE:  # T-BRANCH-6
            if self.task.name._replace(name=argument or "") not in self.graph.by_name:
                raise FlakeOrchError(f"Task {argument} is not part of the task graph.")
            return self.outcomes[argument].state.value if argument in self.outcomes else "NOT_EXECUTED"
        if function == RETURN_VALUE:
            return self._return_value(argument, above)
        if function == CONFIG:
            own = json.loads(self.graph.root.config) if self.graph.root.config else None
            return config_text(
                merged(own or {}, self.attempt.config) if self.attempt.config else own, argument
            )
        return str(self.task.name) if function == TASK_NAME else self._runtime_info((argument or "").upper())

    def _return_value(self, name: str | None, above: list[str]) -> str | None:
        """T-CTX-5."""
        if name is None:
            if len(above) != 1:
                raise FlakeOrchError(
                    f"{RETURN_VALUE} needs a name: the task has {len(above)} started predecessors."
                )
            name = above[0]
        ancestor = self.task.name._replace(name=name)
        if ancestor not in self.graph.ancestors(self.task.name) or not self.graph.started(
            self.graph.by_name[ancestor]
        ):
            raise FlakeOrchError(f"Task {name} is not a started predecessor of {self.task.name.name}.")
        outcome = self.outcomes.get(name)
        if outcome and outcome.message == VALUE_GONE:
            raise FlakeOrchError(f"Task {name} ran over a day ago, or as another user. {VALUE_GONE}")
        return outcome.value if outcome and outcome.value is not None else self.attempt.values.get(name)

    def _runtime_info(self, key: str) -> str | None:
        """T-CTX-7."""
        attempt = self.attempt
        last_group, last_time = attempt.last_success or (None, None)
        info = {
            "CURRENT_TASK_NAME": str(self.task.name),
            "CURRENT_ROOT_TASK_NAME": str(self.graph.root.name),
            "CURRENT_ROOT_TASK_UUID": attempt.root_id,
            "CURRENT_TASK_GRAPH_ID": None,
            "CURRENT_TASK_GRAPH_NAME": None,
            "CURRENT_TASK_GRAPH_RUN_GROUP_ID": attempt.group_id,
            "CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP": attempt.scheduled,
            "LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID": last_group,
            "LAST_SUCCESSFUL_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP": last_time,
        }
        if key not in info:
            raise FlakeOrchError(f"Invalid argument {key!r} for {RUNTIME_INFO}.")
        value = info[key]
        return (
            runtime_timestamp(datetime.fromisoformat(value)) if value and key.endswith("TIMESTAMP") else value
        )
