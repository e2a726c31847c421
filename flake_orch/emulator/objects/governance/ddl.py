"""CREATE, ALTER, DROP and SHOW for policies and tags (X-POLICY, X-TAG)."""

from __future__ import annotations

import json
from contextlib import suppress

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.governance import MaskingPolicy, Policy, RowAccessPolicy, Tag
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.core.types import read_type
from flake_orch.emulator.objects.common import lifecycle
from flake_orch.emulator.objects.common.show import Entry, listing, table_of
from flake_orch.emulator.query import Planner
from flake_orch.emulator.query.clauses.protection import evaluate
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name
from flake_orch.sql.syntax.parameters import read_value
from flake_orch.sql.syntax.tokens import Cursor

KINDS: dict[str, type[Policy]] = {kind.kind: kind for kind in (MaskingPolicy, RowAccessPolicy)}
_COLUMNS = "created_on name database_name schema_name kind owner comment options owner_role_type"


def _read_body(session: Session, cursor: Cursor, policy: Policy) -> None:
    """A mistake refuses the policy now. A gap in the emulator waits for a query."""
    cursor.accept("->") or cursor.expect("-", ">")  # type: ignore[func-returns-value]
    first = cursor.index
    while not cursor.done and not (
        cursor.peek().key in ("COMMENT", "EXEMPT_OTHER_POLICIES") and cursor.peek(1).key == "="
    ):
        cursor.next()
    old, policy.body = policy.body, cursor.since(first)
    try:
        with suppress(Unsupported):
            evaluate(
                Scope.of(Planner(session)), policy, [Value("NULL", each.type) for each in policy.arguments]
            )
    except SqlError:
        policy.body = old
        raise


def _read_options(cursor: Cursor, to: Object) -> None:
    while not cursor.done:
        if isinstance(to, Tag) and cursor.accept("ALLOWED_VALUES"):
            to.allowed_values = tuple(cursor.several(cursor.string))
            continue
        key = cursor.choice("COMMENT", "EXEMPT_OTHER_POLICIES", "PROPAGATE")
        cursor.expect("=")
        if key == "PROPAGATE":
            raise Unsupported("tags that propagate")
        if key == "COMMENT":
            to.comment = cursor.comment()
        else:
            read_value(cursor)


def _require_unused(session: Session, policy: Object | None) -> None:
    """X-POLICY-3."""
    attached = session.access.attached.items()
    direct = (
        use.policy
        for on, each in attached
        if not getattr(on, "dropped", None)
        for use in each.policies.values()
    )
    if isinstance(policy, Tag) and policy.masks:
        detail = f"Tag {policy.name.name} cannot be dropped/replaced as it is associated with policies."
        raise errors.compilation(detail, 3531, "23001")
    if policy and policy in (*direct, *(mask for tag in session.catalog.each(Tag) for mask in tag.masks)):
        detail = f"Policy {policy.name.name} cannot be dropped/replaced as it is associated with entities."
        raise errors.compilation(detail, 3531, "23001")


@handles("CREATE", *KINDS)
def create_policy(request: Request) -> Result:
    cursor, session, kind = request.cursor, request.session, KINDS[request.header.kind]

    def read(name: Name) -> Policy:
        cursor.expect("AS")
        arguments = cursor.bracketed(lambda: Field(cursor.identifier(), read_type(cursor).unbounded))
        cursor.expect("RETURNS")
        returns = Field("", read_type(cursor).unbounded)
        if returns.type.name != (arguments[0].type.name if kind is MaskingPolicy else "BOOLEAN"):
            raise errors.compilation(f"{kind.kind.capitalize()} function argument and return type mismatch.")
        new = kind(name=name, arguments=tuple(arguments), returns=returns, body="", owner=session.role)
        _read_body(session, cursor, new)
        _read_options(cursor, new)
        return new

    def build(name: Name) -> Policy:
        _require_unused(session, lifecycle.existing(request, kind, name))
        return read(name)

    def alter(old: Policy) -> None:
        if (new := read(old.name)).signature != old.signature:
            raise errors.compilation(f"The signature of policy {old.name.name} cannot be changed.")
        old.body, old.comment = new.body, new.comment

    return lifecycle.create(request, kind, build, alter)


@handles("CREATE", "TAG")
def create_tag(request: Request) -> Result:
    def read(name: Name) -> Tag:
        _read_options(request.cursor, new := Tag(name=name))
        return new

    def build(name: Name) -> Tag:
        _require_unused(request.session, lifecycle.existing(request, Tag, name))
        return read(name)

    def alter(old: Tag) -> None:
        new = read(old.name)
        old.allowed_values, old.comment = new.allowed_values, new.comment

    return lifecycle.create(request, Tag, build, alter)


@lifecycle.alters(*KINDS.values(), Tag, renames=True)
def alter(request: Request, found: Object) -> None:
    cursor, session = request.cursor, request.session
    action = cursor.choice("SET", "UNSET", "ADD", "DROP")
    if isinstance(found, Policy) and cursor.accept("BODY"):
        _read_body(session, cursor, found)
    elif isinstance(found, Tag) and cursor.at("MASKING"):
        _alter_masks(request, found, action == "SET")
    elif action == "SET":
        _read_options(cursor, found)
    elif isinstance(found, Tag) and cursor.accept("ALLOWED_VALUES"):
        given = found.allowed_values if action == "UNSET" else tuple(cursor.several(cursor.string))
        kept = tuple(each for each in found.allowed_values if each not in given)
        found.allowed_values = kept + given * (action == "ADD")
    else:
        cursor.expect("COMMENT")
        found.comment = None
    cursor.finish()


def _alter_masks(request: Request, tag: Tag, setting: bool) -> None:
    cursor = request.cursor

    def read() -> Policy:
        cursor.expect("MASKING", "POLICY")
        return request.session.get(MaskingPolicy, cursor.name())

    given = cursor.several(read)
    types = {each.returns.type.name for each in given}
    others = tuple(each for each in tag.masks if each not in given)
    kept = tuple(each for each in others if not (setting and each.returns.type.name in types))
    if kept != others and not cursor.accept("FORCE"):
        raise errors.compilation(f"Tag {tag.name.name} already has a masking policy for that data type.")
    cursor.accept("FORCE")
    tag.masks = kept + tuple(given) * setting


for _kind in (*KINDS.values(), Tag):
    lifecycle.droppable(_kind, _require_unused)


@handles("DESCRIBE", *KINDS)
def describe(request: Request) -> Result:
    found = request.session.get(KINDS[request.header.kind], request.header.name)
    entry = {"name": found.name.name, "signature": found.signature, "return_type": str(found.returns.type)}
    return table_of((*entry, "body"), [entry | {"body": found.body}])


@listing("MASKING POLICIES", KINDS["MASKING POLICY"], _COLUMNS)
@listing("ROW ACCESS POLICIES", KINDS["ROW ACCESS POLICY"], _COLUMNS)
def _show_policy(request: Request, policy: Policy) -> Entry:
    return {"kind": policy.kind.replace(" ", "_"), "options": ""}


@listing(
    "TAGS", Tag, "created_on name database_name schema_name owner comment allowed_values owner_role_type"
)
def _show_tag(request: Request, tag: Tag) -> Entry:
    return {
        "allowed_values": json.dumps(tag.allowed_values, separators=(",", ":"))
        if tag.allowed_values
        else None
    }
