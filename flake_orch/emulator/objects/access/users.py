"""Users. Any name may log in; what is kept is how a user's new sessions begin."""

from __future__ import annotations

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.account.accepted import accept
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.parameters import parameter_value
from flake_orch.model import Value
from flake_orch.model.names import quote
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, read_value
from flake_orch.sql.syntax.tokens import STRING, Cursor

_CONTEXT = ("DEFAULT_ROLE", "DEFAULT_WAREHOUSE", "DEFAULT_NAMESPACE")


def _settings(cursor: Cursor) -> dict[str, Value]:
    found: dict[str, Value] = {}
    while not cursor.done:
        key = cursor.next().key
        if key in SESSION_PARAMETERS and cursor.accept("="):
            found[key] = parameter_value(key, read_value(cursor))
        elif key in _CONTEXT and cursor.accept("="):
            found[key] = (
                cursor.string() if cursor.peek().kind == STRING else ".".join(map(quote, cursor.name()))
            )
    return found


@handles("CREATE", "USER")
@handles("ALTER", "USER")
@handles("DROP", "USER")
def user(request: Request) -> Result:
    header, cursor, users = request.header, request.cursor, request.session.access.users
    name = header.name[-1] if header.name else request.session.user
    if header.verb == "DROP":
        users.pop(name, None)
    elif header.verb == "CREATE":
        if not (header.if_clause and name in users):
            users[name] = _settings(cursor)
    elif name in ("SET", "UNSET") or cursor.at("SET") or cursor.at("UNSET"):
        unnamed = name in ("SET", "UNSET")  # it alters the session's own user
        own = users.setdefault(request.session.user if unnamed else name, {})
        if (name if unnamed else cursor.next().key) == "SET":
            own.update(_settings(cursor))
        else:
            for token in cursor.tokens[cursor.index :]:
                own.pop(token.key, None)
    elif cursor.accept("RENAME", "TO"):
        users[cursor.identifier()] = users.pop(name, {})
    return accept(request)
