"""Statements that have no effect on results, and so are accepted and forgotten."""

from __future__ import annotations

from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.errors import Unsupported

_INTEGRATIONS = ("API", "CATALOG", "EXTERNAL ACCESS", "NOTIFICATION", "SECURITY", "STORAGE")
# A policy that changes results does so only once it is put on a table or view.
_POLICIES = "AGGREGATION,AUTHENTICATION,NETWORK,PASSWORD,PROJECTION,SESSION"
KINDS = (
    *(f"{kind} INTEGRATION" for kind in _INTEGRATIONS),
    *(f"{kind} POLICY" for kind in _POLICIES.split(",")),
    "AGENT",
    "ALERT",
    "APPLICATION ROLE",
    "COMPUTE POOL",
    "CONTACT",
    "CORTEX SEARCH SERVICE",
    "DBT PROJECT",
    "EXTERNAL VOLUME",
    "GIT REPOSITORY",
    "IMAGE REPOSITORY",
    "INTEGRATION",
    "NETWORK RULE",
    "NOTEBOOK",
    "RESOURCE MONITOR",
    "SECRET",
    "SEMANTIC VIEW",
    "SHARE",
    "STREAMLIT",
)
# The changes that would put one of them to work.
_EFFECTIVE = {"ALERT": ["RESUME"]}


@handles("CREATE", *KINDS)
@handles("ALTER", *KINDS)
@handles("DROP", *KINDS)
def accept(request: Request) -> Result:
    verb, kind, name = request.header[:3]
    if verb == "ALTER":
        if any(request.cursor.at(*words.split()) for words in _EFFECTIVE.get(kind, ())):
            raise Unsupported(f"ALTER {kind} {request.cursor.until('=')}")
        return status()
    done = f"{name[-1]} successfully"
    return status(f"{kind.capitalize()} {done} created." if verb == "CREATE" else f"{done} dropped.")
