"""Statements that have no effect on results, and so are accepted, and kept only for SHOW."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common.properties import Property, read_properties
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.header import namespace
from flake_orch.sql.syntax.tokens import Cursor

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
OF_ACCOUNT = ("COMPUTE POOL", "EXTERNAL VOLUME", "INTEGRATION", "NETWORK POLICY", "RESOURCE MONITOR", "SHARE")
_TRIGGERS = {"NOTIFY": "NOTIFY_AT", "SUSPEND": "SUSPEND_AT", "SUSPEND_IMMEDIATE": "SUSPEND_IMMEDIATELY_AT"}
# The changes that would put one of them to work.
_EFFECTIVE = {"ALERT": ["RESUME"]}


@dataclass
class Made:
    kind: str
    created: float
    owner: str
    properties: dict[str, Property] = field(default_factory=dict)


class Accepted(dict[tuple[str, tuple[str, ...]], Made]):
    """By namespace and name."""


@handles("CREATE", *KINDS)
@handles("ALTER", *KINDS)
@handles("DROP", *KINDS)
def accept(request: Request) -> Result:
    verb, kind, name = request.header[:3]
    if verb == "ALTER" and any(request.cursor.at(*words.split()) for words in _EFFECTIVE.get(kind, ())):
        raise Unsupported(f"ALTER {kind} {request.cursor.until('=')}")
    if kind in KINDS and name:
        with suppress(SqlError):  # these statements are not checked
            _keep(request)
    if verb == "ALTER":
        return status()
    done = f"{name[-1]} successfully"
    return status(f"{kind.capitalize()} {done} created." if verb == "CREATE" else f"{done} dropped.")


def _keep(request: Request) -> None:
    header, cursor, session = request.header, request.cursor, request.session
    kept, space = session.service(Accepted), namespace(header.kind)

    def key(name: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
        return space, name[-1:] if space in OF_ACCOUNT else tuple(session.context.resolve(name))

    own = key(header.name)
    if header.verb == "DROP":
        kept.pop(own, None)
    elif header.verb == "CREATE" and not (header.if_clause and own in kept):
        kept[own] = Made(header.kind, session.clock.now, session.role)
        kept[own].properties = _properties(cursor)
    elif header.verb == "ALTER" and own in kept:
        if cursor.accept("RENAME", "TO"):
            kept[key(cursor.name())] = kept.pop(own)
        elif cursor.accept("UNSET"):
            for each in cursor.several(cursor.identifier):
                kept[own].properties.pop(each, None)
        elif cursor.peek().key in ("SET", "TRIGGERS"):
            kept[own].properties |= _properties(cursor)


def _properties(cursor: Cursor) -> dict[str, Property]:
    """With a monitor's triggers and an alert's SQL, under the names of their columns."""
    triggers = list(zip(cursor.after("ON"), cursor.after("PERCENT", "DO"), strict=False))
    found = read_properties(cursor)
    for action, column in _TRIGGERS.items() if triggers else ():
        found[column] = ",".join(f"{at.key}%" for at, do in triggers if do.key == action)
    if cursor.accept("IF", "(", "EXISTS"):
        found["CONDITION"] = cursor.parenthesized()
        cursor.expect(")", "THEN")
        found["ACTION"] = cursor.rest()
    return {key: value for key, value in found.items() if value != ""}
