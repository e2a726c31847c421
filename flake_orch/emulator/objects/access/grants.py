"""GRANT and REVOKE (X-PRIV)."""

from __future__ import annotations

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT, Grant, Grants, Securable, Target
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.access import securables
from flake_orch.emulator.objects.tasks.ddl import before_transfer
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.rights import insufficient
from flake_orch.emulator.sessions.session import Session
from flake_orch.sql.syntax.tokens import Cursor


def _words(cursor: Cursor, *stop: str) -> str:
    return " ".join(cursor.until(*stop).upper().split())


def _require_grantor(session: Session, named: Securable, target: Target, privileges: list[str]) -> None:
    """X-PRIV-5: in a managed access schema its owner decides, and not the object's."""
    rights = session.rights
    if (roles := rights.roles) is None or rights.holds(ACCOUNT, "MANAGE GRANTS"):
        return
    securables.require_visible(session, named, target)
    if isinstance(target, Object) and (schema := session.catalog.schema(*target.name[:2])).managed:
        allowed = rights.holds(schema)
    else:
        held = session.access.grants.get(target, {}).items()
        options = {privilege for (privilege, role), grant in held if grant.grant_option and role in roles}
        allowed = rights.holds(target) or options.issuperset(privileges)
    if not allowed:
        raise insufficient(named.kind, "".join(named.name[-1:]) or "EMULATOR")


@handles("GRANT")
@handles("REVOKE")
def grant_or_revoke(request: Request) -> Result:
    cursor, session = request.cursor, request.session
    granting = request.header.verb == "GRANT"
    preposition, only_option = "TO" if granting else "FROM", cursor.accept("GRANT", "OPTION", "FOR")
    for kind in ("ROLE", "DATABASE ROLE", "APPLICATION ROLE"):
        if cursor.accept(*kind.split()):
            return _grant_roles(request, kind, preposition)
    given = cursor.several(lambda: _words(cursor, ",", "ON").replace("ALL PRIVILEGES", "ALL"))
    cursor.expect("ON")
    future, several = cursor.at("FUTURE"), cursor.peek().key in ("ALL", "FUTURE")
    kind = ""
    if several:
        cursor.next()
        kind = _words(cursor, "IN").removesuffix("S").replace("POLICIE", "POLICY")
        cursor.expect("IN")
    named, target = securables.read_object(session, cursor)
    if named.kind == "TASK" and not isinstance(target, TaskObject):
        raise errors.missing("task", ".".join(named.name))
    cursor.expect(preposition)
    grantee, (role,) = securables.read_grantee(session, cursor)
    grant = Grant(session.clock.now, session.role, cursor.accept("WITH", "GRANT", "OPTION"))
    if grantee != "ROLE" or only_option:  # neither changes what a role may do
        return status()
    privileges = securables.all_privileges(kind or named.kind) if "ALL" in given else given

    def change(grants: Grants) -> None:
        for key in [k for k in grants if k[1] == role and (k[0] in given or "ALL" in given)]:
            del grants[key]
        grants.update({(privilege, role): grant for privilege in privileges if granting})

    if future:
        if not (getattr(target, "managed", False) and session.rights.holds(target)):
            _require_grantor(session, ACCOUNT, ACCOUNT, ["MANAGE GRANTS"])
        change(session.access.future[kind, target])
        return status()
    targets = [(named, target)]
    if several:
        inside = ((n, t) for n, t in securables.everything(session) if not isinstance(t, Securable))
        targets = [(n, t) for n, t in inside if n.kind == kind and n.name[: len(named.name)] == named.name]
    for each in targets:
        _require_grantor(session, *each, privileges)
    for _, target in targets:
        if granting and given == ["OWNERSHIP"]:
            if isinstance(target, TaskObject) and target.owner != role:
                before_transfer(session, target, several)
            if cursor.at("REVOKE", "CURRENT", "GRANTS"):
                session.access.grants.pop(target, None)
            securables.give(session, target, role)
        else:
            change(session.access.grants[target])
    return status()


def _grant_roles(request: Request, kind: str, preposition: str) -> Result:
    cursor, session = request.cursor, request.session
    roles = cursor.several(lambda: securables.read_role(session, cursor, kind))
    cursor.expect(preposition)
    held = session.access.granted_roles[securables.read_grantee(session, cursor)]
    for role in roles:
        named = Securable("ROLE", (role,))
        _require_grantor(session, named, named, ["OWNERSHIP"])
        held.pop(role, None)
        if preposition == "TO":
            held[role] = Grant(session.clock.now, session.role)
    return status()
