"""Finding out what is attached: POLICY_REFERENCES, TAG_REFERENCES, SYSTEM$GET_TAG and GET_DDL's clauses."""

from __future__ import annotations

from collections.abc import Iterator

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT, Securable, Target
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.governance import WHOLE, Policy, Tag, Tags, Use
from flake_orch.emulator.objects.access import securables
from flake_orch.emulator.objects.common.listing import Entry, Table, columns, tabulate
from flake_orch.emulator.objects.governance.attaching import find_tag
from flake_orch.emulator.query.clauses.protection import policies_on, tag_levels
from flake_orch.emulator.sessions.functions import scalar, table_function
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Columnar, View
from flake_orch.errors import Unsupported
from flake_orch.model import Name
from flake_orch.model.names import quote, split_name
from flake_orch.sql.syntax.tokens import Cursor, string_literal

_POLICIES = columns(
    """POLICY_DB POLICY_SCHEMA POLICY_NAME POLICY_KIND REF_DATABASE_NAME REF_SCHEMA_NAME REF_ENTITY_NAME
    REF_ENTITY_DOMAIN REF_COLUMN_NAME REF_ARG_COLUMN_NAMES TAG_DATABASE TAG_SCHEMA TAG_NAME POLICY_STATUS"""
)
_TAGS = columns(
    """TAG_DATABASE TAG_SCHEMA TAG_NAME TAG_VALUE APPLY_METHOD LEVEL OBJECT_DATABASE OBJECT_SCHEMA OBJECT_NAME
    DOMAIN COLUMN_NAME"""
)


def _discloses(session: Session, policy: Policy, on: Object) -> bool:
    """X-POLICY-5."""
    rights = session.rights
    return rights.holds(ACCOUNT, f"APPLY {policy.kind}") or (
        rights.holds(policy, "APPLY") and rights.holds(on)
    )


def _reference(on: Object, column: str, use: Use) -> Entry:
    arguments = ", ".join(f'"{each}"' for each in use.columns[bool(column) :])
    domain = "VIEW" if isinstance(on, View) else "TABLE"
    row = (*use.policy.name, use.policy.kind.replace(" ", "_"), *on.name, domain, column or None)
    rest = (f"[ {arguments} ]" if arguments else None, *(use.tag.name if use.tag else [None] * 3), "ACTIVE")
    return dict(zip((each.name for each in _POLICIES), (*row, *rest), strict=True))


@table_function("POLICY_REFERENCES", _POLICIES)
def policy_references(
    session: Session,
    *,
    policy_name: str | None = None,
    ref_entity_name: str | None = None,
    ref_entity_domain: str | None = None,
) -> Table:
    if policy_name and not (ref_entity_name or ref_entity_domain):
        if not (policy := session.find("POLICY", name := session.context.resolve(policy_name))):
            raise errors.missing("policy", name)
        every = ((on, *each) for on in session.each(Columnar) for each in policies_on(session, on).items())
        found = [each for each in every if each[2].policy is policy]
    elif ref_entity_name and not policy_name and str(ref_entity_domain).upper() in ("TABLE", "VIEW"):
        on = session.get(Columnar, ref_entity_name)
        found = [(on, *each) for each in policies_on(session, on).items()]
    elif ref_entity_name and ref_entity_domain and not policy_name:
        raise Unsupported(f"POLICY_REFERENCES in the domain {ref_entity_domain}")
    else:
        raise errors.compilation("POLICY_REFERENCES takes a policy, or a table or view and its domain.", 939)
    shown = [each for each in found if _discloses(session, each[2].policy, each[0])]
    if found and not shown and ref_entity_name:
        raise errors.missing("policy", "")
    return tabulate(_POLICIES, (_reference(*each) for each in shown))


def _tagged(session: Session, name: str, domain: str) -> tuple[Securable, Target, str]:
    parts, column = split_name(name), WHOLE
    if (domain := domain.upper()) == "COLUMN":
        parts, column, domain = parts[:-1], parts[-1], "TABLE"
    named, target = securables.locate(session, domain, parts)
    securables.require_visible(session, named, target)
    if isinstance(target, Securable) and domain not in ("WAREHOUSE", "ROLE"):
        raise errors.missing(domain, name)
    return named, target, column


def _levels(session: Session, named: Securable, target: Target, column: str) -> list[tuple[str, Tags]]:
    if isinstance(target, Object):
        return tag_levels(session, target, column)
    attached = session.access.attached
    chain = [(named.kind, target)]
    chain += [("DATABASE", session.catalog.database(named.name[0]))] if named.kind == "SCHEMA" else []
    return [(level, attached[each].tags.get(WHOLE, {})) for level, each in chain if each in attached]


def _tag_entries(session: Session, named: Securable, target: Target, column: str) -> Iterator[Entry]:
    seen = set()
    for level, tags in _levels(session, named, target, column):
        method = "MANUAL" if level.endswith("COLUMN" if column else named.kind) else "INHERITED"
        for tag, value in tags.items():
            if tag not in seen and not (isinstance(tag, Tag) and tag.dropped is not None):
                seen.add(tag)
                place = (*named.name[:-1], None, None)[:2]
                about = (named.name[-1], "COLUMN" if column else named.kind, column or None)
                row = (*(tag.name if isinstance(tag, Tag) else tag), value, method, level, *place, *about)
                yield dict(zip((each.name for each in _TAGS), row, strict=True))


@table_function("TAG_REFERENCES", _TAGS)
def tag_references(session: Session, name: str, domain: str) -> Table:
    return tabulate(_TAGS, _tag_entries(session, *_tagged(session, name, domain)))


@table_function("TAG_REFERENCES_ALL_COLUMNS", _TAGS)
def tag_references_all_columns(session: Session, name: str, domain: str) -> Table:
    found = session.get(Columnar, name)
    named = Securable("TABLE", found.name)
    return tabulate(
        _TAGS, (e for each in found.fields for e in _tag_entries(session, named, found, each.name))
    )


@scalar("SYSTEM$GET_TAG")
def get_tag(session: Session, tag: str, name: str, domain: str) -> str | None:
    wanted, levels = find_tag(session, tag), _levels(session, *_tagged(session, name, domain))
    return next((tags[wanted] for _, tags in levels if wanted in tags), None)


def _clauses(session: Session, on: Object, column: str) -> str:
    """X-POLICY-6."""
    attached, rights, text = session.access.attached[on], session.rights, ""

    def known(kind: str, name: Name) -> bool:
        return not isinstance(on, Columnar) or (
            rights.holds(ACCOUNT, f"APPLY {kind}") and rights.uses(*name[:2])
        )

    if use := attached.policies.get(column):
        policy = use.policy.name if known(use.policy.kind, use.policy.name) else "#UNKNOWN_POLICY"
        names = ", ".join(map(quote, use.columns))
        text += f" WITH {use.policy.kind} {policy}"
        text += f" ON ({names})" if not column else f" USING ({names})" if use.columns[1:] else ""
    values = {
        tag.name if isinstance(tag, Tag) else tag: value
        for tag, value in attached.tags.get(column, {}).items()
        if not (isinstance(tag, Tag) and tag.dropped is not None)
    }
    tags = [
        f"{name}={string_literal(value)}" if known("TAG", name) else "#UNKNOWN_TAG='#UNKNOWN_VALUE'"
        for name, value in sorted(values.items(), key=lambda pair: pair[0].name)
    ]
    return text + (f" WITH TAG ({', '.join(tags)})" if tags else "")


def governed_ddl(session: Session, found: Object) -> str:
    """An object's own text, with the clauses of its policies and tags."""
    text = found.ddl()
    if found not in session.access.attached or found.kind == "PROCEDURE":  # whose CREATE has no WITH TAG
        return text
    cursor, places = Cursor(text), []
    if isinstance(found, Columnar):
        cursor.until("(")
        if cursor.peek(-1).key == "BY":
            cursor.parenthesized()
        if not cursor.accept("("):
            return text
        for each in found.fields:
            cursor.until("COMMENT", ",")
            places.append((cursor.peek(-1).end, each.name))
            cursor.until(",")
            cursor.accept(",")
        cursor.until()
        cursor.accept(")")
    else:
        cursor.index = 4  # create or replace KIND
        cursor.name()
    for at, column in reversed([*places, (cursor.peek(-1).end, WHOLE)]):
        text = text[:at] + _clauses(session, found, column) + text[at:]
    return text
