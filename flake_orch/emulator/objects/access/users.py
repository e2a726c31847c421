"""Users and their access tokens. Any name may log in; what is kept is how a user's sessions begin."""

from __future__ import annotations

import secrets

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import Securable, Token
from flake_orch.emulator.core.result import Field, Result, status
from flake_orch.emulator.objects.account.accepted import accept
from flake_orch.emulator.objects.common.show import Entry, page, read_like, table_of
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.logins import FIRST_USER
from flake_orch.emulator.sessions.parameters import parameter_value
from flake_orch.errors import SqlError
from flake_orch.model import Value
from flake_orch.model.names import quote, split_name
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, read_value
from flake_orch.sql.syntax.tokens import STRING, Cursor

_KEPT = (
    *("DEFAULT_ROLE", "DEFAULT_WAREHOUSE", "DEFAULT_NAMESPACE", "TYPE", "ROLE_RESTRICTION", "LOGIN_NAME"),
    "NETWORK_POLICY",
    *("DISPLAY_NAME", "FIRST_NAME", "LAST_NAME", "EMAIL", "COMMENT", "DISABLED", "MUST_CHANGE_PASSWORD"),
)
_COLUMNS = """name created_on login_name display_name first_name last_name email mins_to_unlock days_to_expiry
comment disabled must_change_password snowflake_lock default_warehouse default_namespace default_role
default_secondary_roles ext_authn_duo ext_authn_uid mins_to_bypass_mfa owner last_success_login
expires_at_time locked_until_time has_password has_rsa_public_key type has_mfa has_pat has_workload_identity
is_from_organization_user"""
_TERSE = """name created_on display_name first_name last_name email org_identity comment has_password
has_rsa_public_key type has_mfa has_pat has_federated_workload_authentication is_from_organization_user"""
_FLAGS = (
    *("disabled", "must_change_password", "snowflake_lock", "ext_authn_duo"),
    *(each for each in (_COLUMNS + " " + _TERSE).split() if each.startswith(("has_", "is_"))),
)


def _settings(cursor: Cursor) -> dict[str, Value]:
    found: dict[str, Value] = {}
    while not cursor.done:
        key = cursor.next().key
        if key in SESSION_PARAMETERS and cursor.accept("="):
            found[key] = parameter_value(key, read_value(cursor))
        elif key in ("PASSWORD", "RSA_PUBLIC_KEY") and cursor.accept("="):
            found[key] = cursor.next().key != "NULL"  # only whether there is one
        elif key.lower() in _FLAGS and cursor.accept("="):
            found[key] = cursor.next().key == "TRUE"
        elif key == "DEFAULT_SECONDARY_ROLES" and cursor.accept("="):  # ('ALL') or ()
            found[key] = not cursor.at("(", ")")
        elif key in _KEPT and cursor.accept("="):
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
    access = request.session.access
    if cursor.peek(1).key in ("PROGRAMMATIC", "PAT"):
        return _alter_tokens(request, name)
    if header.verb == "DROP" or header.or_replace:
        access.forget(Securable("USER", (name,)))
        access.tokens = {secret: each for secret, each in access.tokens.items() if each.user != name}
    if header.verb == "DROP":
        users.pop(name, None)
        access.created_users.discard(name)
    elif header.verb == "CREATE":
        access.created_users.add(name)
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


@handles("SHOW", "USERS")
def show_users(request: Request) -> Result:
    access, like = request.session.access, read_like(request.cursor)
    entries: list[Entry] = []
    for name in sorted(filter(like.fullmatch, {*access.users, FIRST_USER})):
        own = access.users.get(name, {})
        shown = {key.lower(): own[key] for key in _KEPT if key in own}
        shown |= {f"has_{key.lower()}": own.get(key, False) for key in ("PASSWORD", "RSA_PUBLIC_KEY")}
        entries.append(
            dict.fromkeys(_FLAGS, "false")
            | {"name": name, "login_name": name, "display_name": name, "owner": "ACCOUNTADMIN"}
            | {"default_secondary_roles": "[]" if own.get("DEFAULT_SECONDARY_ROLES") is False else '["ALL"]'}
            | {"has_pat": str(any(each.user == name for each in access.tokens.values())).lower()}
            | {"created_on": instant(0)}
            | {key: str(each).lower() if key in _FLAGS else each for key, each in shown.items()}
        )
    terse = request.cursor.tokens[1].key == "TERSE"
    return table_of((_TERSE if terse else _COLUMNS).split(), page(request.cursor, entries))


def _alter_tokens(request: Request, user: str) -> Result:
    """X-PRIV-7."""
    cursor, access = request.cursor, request.session.access
    adding = cursor.choice("ADD", "REMOVE") == "ADD"
    if not cursor.accept("PAT"):
        cursor.expect("PROGRAMMATIC", "ACCESS", "TOKEN")
    if_absent, name = cursor.accept("IF", "NOT", "EXISTS"), cursor.identifier()
    old = next((secret for secret, each in access.tokens.items() if each[:2] == (user, name)), None)
    if not adding:
        if not access.tokens.pop(old or "", None):
            raise errors.missing("programmatic access token", name)
        return status(f"Programmatic access token {name} successfully removed.")
    if old and if_absent:
        return status()
    if old:
        raise errors.exists(name)
    given = _settings(cursor).get("ROLE_RESTRICTION")
    role = split_name(str(given))[-1] if given else None
    if not role and str(access.users.get(user, {}).get("TYPE")).upper().endswith("SERVICE"):
        raise SqlError("A service user's programmatic access token needs a ROLE_RESTRICTION.")
    if role and not access.may_assume(user, role):
        raise SqlError(f"Role {role} is not granted to user {user}.")
    access.tokens[secret := secrets.token_urlsafe(24)] = Token(user, name, role)
    return Result([Field("token_name"), Field("token_secret")], [(name, secret)])
