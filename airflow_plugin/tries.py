"""Airflow's tries of a task: a retry follows a lost worker, and a clear is a person's request."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from airflow_plugin import compat

_RECOVERY = {"retries": 3, "retry_delay": timedelta(seconds=10)}


def recovery(default_args: Mapping[str, Any] | None) -> dict[str, Any]:
    """Airflow's own retries serve only a step that broke, as when its worker is lost; never a failed body."""
    return {key: value for key, value in _RECOVERY.items() if key not in (default_args or ())}


def first_try(ti: Any, retries: int | None) -> int:
    """The number of the first try since the task was last cleared. A clear gives it all its retries again."""
    return min(int(ti.max_tries - (retries or 0) + 1), int(ti.try_number))


def forget_on_success(operator: Any, key: str) -> None:
    """Drop what is kept under `key` only when the task has succeeded: until then its worker may be lost."""
    given = operator.on_success_callback or []
    operator.on_success_callback = [
        *([given] if callable(given) else given),
        lambda context: compat.store(context).delete(key),
    ]
