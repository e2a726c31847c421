"""The ids and keys by which a graph's parts are known in Airflow."""

from __future__ import annotations

import hashlib
import re

from flake_orch.model import Name

# No task's own id has a hyphen.
START, END = "graph-start", "graph-end"

# XCom keys.
ATTEMPT = "attempt"  # of START
OUTCOME = "outcome"  # of each task that was scheduled
LINK = "query_link"  # of each task that sent a query, on Airflow 2
NEXT_ATTEMPT = "next_attempt"  # of END
# Those that the scheduler and the API server read, and that therefore bypass any XCom backend.
SKIPPED_BECAUSE = "skipped_because"  # of START
FINAL = "final"  # of END, in a last attempt: the run's state, group id, scheduled time and inheritance

# An automatic retry is a run of its own, marked in its id and its conf.
RETRY_MARK, RETRY_OF, ROOT_SETTLED = "__attempt_", "flake_orch_retry_of", "flake_orch_root_settled"
# In the conf of each run that the listener has let start, with the run's own id.
ADMITTED = "flake_orch_admitted"

_PLAIN = re.compile(r"[A-Z0-9_]{1,80}")


def identifier(part: str) -> str:
    """A name in lower case. One that Airflow would refuse, or that lower case could confuse, gets a hash."""
    if _PLAIN.fullmatch(part):
        return part.lower()
    readable = re.sub(r"[^a-z0-9_]+", "_", part.lower())[:70]
    return f"{readable}_{hashlib.sha256(part.encode()).hexdigest()[:6]}"


def default_dag_id(root: Name) -> str:
    return ".".join(map(identifier, root))
