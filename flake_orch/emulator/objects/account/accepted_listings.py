"""SHOW for the kinds that are only accepted."""

from __future__ import annotations

from functools import partial

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.account.accepted import KINDS, OF_ACCOUNT, Accepted, Made
from flake_orch.emulator.objects.common.properties import as_shown
from flake_orch.emulator.objects.common.show import Entry, page, read_like, scope, table_of
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.sql.syntax.header import namespace

_IN_SCHEMA = "created_on name database_name schema_name"
# A column is filled by the property of its name. What follows `=` is its default.
_COLUMNS = {
    "ALERT": f"""{_IN_SCHEMA} owner comment warehouse schedule state=suspended condition action
        owner_role_type runbook config was_auto_suspended""",
    "COMPUTE POOL": """name state=SUSPENDED min_nodes:int max_nodes:int instance_family num_services:int=0
        num_jobs:int=0 auto_suspend_secs:int=3600 auto_resume=true active_nodes:int=0 idle_nodes:int=0
        target_nodes:int=0 created_on resumed_on updated_on owner comment is_exclusive=false application
        placement_group backup_instance_families""",
    "GIT REPOSITORY": f"{_IN_SCHEMA} origin api_integration git_credentials owner owner_role_type comment",
    "INTEGRATION": "name type category enabled=true comment created_on",
    "NETWORK POLICY": """created_on name comment= entries_in_allowed_ip_list:int=0
        entries_in_blocked_ip_list:int=0 entries_in_allowed_network_rules:int=0
        entries_in_blocked_network_rules:int=0""",
    "NETWORK RULE": f"""{_IN_SCHEMA} owner comment type mode=INGRESS entries_in_valuelist:int=0
        owner_role_type""",
    "RESOURCE MONITOR": """name credit_quota used_credits=0 remaining_credits level frequency=MONTHLY
        start_time:time end_time:time notify_at suspend_at suspend_immediately_at created_on owner comment=
        notify_users=""",
    "SECRET": """created_on name schema_name database_name owner comment secret_type oauth_scopes
        owner_role_type""",
    "SHARE": """created_on kind=OUTBOUND owner_account=LOCAL.EMULATOR name database_name= to= owner comment=
        listing_global_name=""",
    "STREAMLIT": f"{_IN_SCHEMA} title comment owner query_warehouse url_id owner_role_type",
}
_PROPERTIES = {  # that fill a column of another name
    "ENTRIES_IN_ALLOWED_IP_LIST": "ALLOWED_IP_LIST",
    "ENTRIES_IN_BLOCKED_IP_LIST": "BLOCKED_IP_LIST",
    "ENTRIES_IN_ALLOWED_NETWORK_RULES": "ALLOWED_NETWORK_RULE_LIST",
    "ENTRIES_IN_BLOCKED_NETWORK_RULES": "BLOCKED_NETWORK_RULE_LIST",
    "ENTRIES_IN_VALUELIST": "VALUE_LIST",
    "REMAINING_CREDITS": "CREDIT_QUOTA",
    "SECRET_TYPE": "TYPE",
}


def _show(kind: str, request: Request) -> Result:
    session, like = request.session, read_like(request.cursor)
    within = () if namespace(kind) in OF_ACCOUNT else tuple(filter(None, scope(request)))
    declared = [each.partition("=") for each in _COLUMNS[namespace(kind)].split()]
    names = [name for name, _, _ in declared]
    defaults = {name.partition(":")[0]: default for name, has, default in declared if has}
    entries = [
        _entry(session, name, made) | as_shown(defaults | _filling(made), " ".join(names))
        for (space, name), made in sorted(session.service(Accepted).items())
        if kind in (space, made.kind) and name[: len(within)] == within and like.fullmatch(name[-1])
    ]
    return table_of(names, page(request.cursor, entries))


def _filling(made: Made) -> Entry:
    own = made.properties
    return own | {column: own[key] for column, key in _PROPERTIES.items() if key in own}


def _entry(session: Session, name: tuple[str, ...], made: Made) -> Entry:
    monitors = (each.properties.get("RESOURCE_MONITOR") for each in session.access.warehouses.values())
    return {
        **dict(zip(("name", "schema_name", "database_name"), reversed(name), strict=False)),
        **dict.fromkeys(("created_on", "updated_on", "start_time"), instant(made.created)),
        **session.access.shown_owner(made.owner),
        "category": made.kind.removesuffix(" INTEGRATION").replace(" ", "_"),
        "level": "WAREHOUSE" if name[-1] in monitors else None,
    }


LISTED = {(f"{k[:-1]}IES" if k.endswith("Y") else f"{k}S"): k for k in KINDS if namespace(k) in _COLUMNS}
for _plural, _kind in LISTED.items():
    handles("SHOW", _plural)(partial(_show, _kind))
