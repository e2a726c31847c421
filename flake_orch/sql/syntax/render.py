"""The model as SQL. Names are always qualified and texts always quoted."""

from __future__ import annotations

from flake_orch.model import OverlapPolicy, Stream, StreamMode, Task
from flake_orch.model.names import quote
from flake_orch.sql.syntax.labels import label_clauses
from flake_orch.sql.syntax.parameters import render_value
from flake_orch.sql.syntax.tokens import string_literal


def task_properties(task: Task) -> dict[str, str]:
    """Each property that is set, with its value as SQL."""
    names = {
        "WAREHOUSE": task.warehouse,
        "ERROR_INTEGRATION": task.error_integration,
        "SUCCESS_INTEGRATION": task.success_integration,
    }
    texts = {
        "SCHEDULE": task.schedule.text if task.schedule else None,
        "CONFIG": task.config,
        "TARGET_COMPLETION_INTERVAL": task.target_completion_interval,
        "COMMENT": task.comment,
    }
    rendered = {key: quote(value) for key, value in names.items() if value is not None}
    rendered |= {key: string_literal(value) for key, value in texts.items() if value is not None}
    if task.overlap_policy is not OverlapPolicy.NO_OVERLAP:
        rendered["OVERLAP_POLICY"] = task.overlap_policy.value
    rendered |= {key: render_value(value) for key, value in sorted(task.parameters.items())}
    if task.finalizes:
        rendered["FINALIZE"] = str(task.finalizes)
    return rendered


def render_task(task: Task, create: str = "CREATE TASK") -> str:
    clauses = [f"{key} = {value}" for key, value in task_properties(task).items()]
    if task.after:
        clauses.append("AFTER " + ", ".join(map(str, task.after)))
    if task.execute_as_user:
        clauses.append(f"EXECUTE AS USER {quote(task.execute_as_user)}")
    if task.when:
        clauses.append(f"WHEN {task.when.text}")
    labels = "" if "ALTER" in create else label_clauses(task.name, task.labels)
    return "\n  ".join([f"{create} {task.name}{labels}", *clauses]) + f"\nAS\n{task.body}"


def render_stream(stream: Stream, create: str = "CREATE STREAM") -> str:
    labels = label_clauses(stream.name, stream.labels)
    clauses = [f"{create} {stream.name}{labels} ON {stream.source_type} {stream.source}"]
    if stream.at:
        clauses.append(stream.at)
    if stream.mode is not StreamMode.DEFAULT:
        clauses.append(f"{stream.mode} = TRUE")
    if stream.show_initial_rows:
        clauses.append("SHOW_INITIAL_ROWS = TRUE")
    if stream.comment is not None:
        clauses.append(f"COMMENT = {string_literal(stream.comment)}")
    return "\n  ".join(clauses)
