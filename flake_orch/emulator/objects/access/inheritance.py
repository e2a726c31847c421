"""What a new object starts with: future grants, or the grants, policies and tags of another (X-PRIV-9)."""

from __future__ import annotations

from itertools import pairwise

from flake_orch.emulator.core.access import Securable, Target
from flake_orch.emulator.core.catalog import Container, Object
from flake_orch.emulator.core.governance import Attached
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.access import securables
from flake_orch.emulator.objects.account import accepted
from flake_orch.emulator.objects.routines.procedure import namespace, read_signature
from flake_orch.emulator.sessions.dispatch import Handler, Request, intercepts
from flake_orch.emulator.sessions.session import Session
from flake_orch.sql.syntax.scripting import read_procedure
from flake_orch.sql.syntax.tokens import Cursor


def named_objects(request: Request, at: int | None = None) -> list[Target]:
    """What a DDL statement's name stands for, if it exists. `at` is where its header ends."""
    header, signature = request.header, None
    if header.kind == "PROCEDURE":
        cursor = Cursor(request.text)
        cursor.index = request.cursor.index if at is None else at
        if header.verb == "CREATE":
            signature = namespace([each.type for each in read_procedure(cursor, header.name).parameters])
        else:
            signature = read_signature(cursor)
    found = securables.locate(request.session, header.kind, header.name, signature)[1]
    return [] if isinstance(found, Securable) else [found]


@intercepts(rank=0)
def inherit(handler: Handler, request: Request) -> Result:
    session, header, access = request.session, request.header, request.session.access
    if (
        header.verb != "CREATE"
        or header.kind in accepted.KINDS
        or not (access.grants or access.future or access.attached)
    ):
        return handler(request)
    at = request.cursor.index
    cursor = Cursor(request.text, request.cursor.tokens)
    cursor.index = at
    copied = cursor.peek().key if cursor.at("CLONE") or cursor.at("LIKE") else ""
    source = securables.locate(session, header.kind, (cursor.next(), cursor.name())[1]) if copied else None
    first = cursor.index
    cursor.until("AS") if header.kind != "PROCEDURE" else cursor.rest()
    copies = {b.key for a, b in pairwise(cursor.tokens[first : cursor.index]) if a.key == "COPY"}
    old = next(iter(named_objects(request, at)), None)
    result = handler(request)
    named, _ = securables.locate(session, header.kind, header.name)
    for new in named_objects(request, at):
        if new is not old and isinstance(new, Object | Container):
            if isinstance(old, Object) and header.or_alter:
                securables.give(session, new, old.owner)
                _copy(session, old, new)
                continue
            if source:
                _copy(session, source[1], new, grants=False)
                if isinstance(new, Container):
                    _copy_members(session, source[0], named)
            if "TAGS" in copies and old in access.attached:
                access.attached[new] = Attached(tags=access.attached[old].copy().tags)
            if "GRANTS" in copies and (origin := old or (source and source[1])):
                access.grants[new] = dict(access.grants.get(origin, {}))
            elif not header.temporary:
                _grant_future(session, named, new)
    return result


def _copy(session: Session, old: Target, new: Target, grants: bool = True) -> None:
    access = session.access
    if grants and old in access.grants:
        access.grants[new] = dict(access.grants[old])
    if old in access.attached:
        access.attached[new] = access.attached[old].copy()


def _copy_members(session: Session, source: Securable, clone: Securable) -> None:
    """The clones in a cloned schema or database keep the grants of their originals."""
    depth = len(source.name)

    def members(of: Securable) -> dict[object, Target]:
        return {
            (getattr(target, "namespace", ""), named.name[depth:]): target
            for named, target in securables.everything(session)
            if named.name[:depth] == of.name and named.name[depth:] and not isinstance(target, Securable)
        }

    originals = members(source)
    for key, new in members(clone).items():
        if key in originals:
            _copy(session, originals[key], new)


def _grant_future(session: Session, named: Securable, new: Target) -> None:
    """Those of its schema, or else of its database."""
    for depth in reversed(range(1, len(named.name))):
        container = securables.locate(session, ("DATABASE", "SCHEMA")[depth - 1], named.name[:depth])[1]
        if grants := session.access.future.get((named.kind, container)):
            for (privilege, role), grant in grants.items():
                if privilege == "OWNERSHIP":
                    securables.give(session, new, role)
                else:
                    session.access.grants[new][privilege, role] = grant
            return
