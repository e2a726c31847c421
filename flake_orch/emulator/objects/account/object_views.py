"""The views of INFORMATION_SCHEMA on constraints, routines and the smaller objects."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.account.information_schema import (
    DATES,
    SIZES,
    identity_of,
    name_columns,
    yes,
)
from flake_orch.emulator.objects.common.listing import Entry, Table, columns, tabulate
from flake_orch.emulator.objects.common.show import LISTINGS
from flake_orch.emulator.objects.common.system_views import information_schema
from flake_orch.emulator.objects.routines.procedure import ProcedureObject, declared, return_type
from flake_orch.emulator.objects.stages.formats.file_format import FileFormat, with_defaults
from flake_orch.emulator.objects.tables.keys import constraint_name, referenced
from flake_orch.emulator.query.user_functions import FunctionObject
from flake_orch.emulator.sessions.dispatch import Request
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage import tables
from flake_orch.emulator.storage.columns import Key
from flake_orch.emulator.storage.sequences import SequenceObject
from flake_orch.sql.syntax.scripting import Procedure


def _constraint(prefix: str, table: tables.Table, key: Key) -> Entry:
    return dict(
        zip(name_columns(prefix).split(), (*table.name[:2], constraint_name(table, key)), strict=True)
    )


def _constraints(name: str, kind: str | None, fields: str) -> None:
    @information_schema(name)
    def view(session: Session, database: str) -> Table:
        def entry(table: tables.Table, key: Key) -> Entry:
            parent, unique = referenced(session, table, key)
            return {
                **identity_of("TABLE", table),
                **_constraint("CONSTRAINT", table, key),
                **(_constraint("UNIQUE_CONSTRAINT", parent, unique) if parent and unique else {}),
                **dict.fromkeys(("IS_DEFERRABLE", "RELY"), "NO"),
                **dict.fromkeys(("UPDATE_RULE", "DELETE_RULE"), "NO ACTION"),
                "CONSTRAINT_TYPE": key.kind,
                "CONSTRAINT_TABLE": table.name.name,
                "CHECK_CLAUSE": key.condition,
                "INITIALLY_DEFERRED": "YES",
                "ENFORCED": yes(key.kind == "CHECK"),
                "MATCH_OPTION": "FULL",
                "COMMENT": None,
            }

        found = session.each(tables.Table, database)
        return tabulate(
            columns(fields), (entry(t, k) for t in found for k in t.keys if kind in (None, k.kind))
        )


_constraints(
    "TABLE_CONSTRAINTS",
    None,
    f"""{name_columns("CONSTRAINT TABLE")} CONSTRAINT_TYPE IS_DEFERRABLE INITIALLY_DEFERRED ENFORCED COMMENT
    CREATED:time LAST_ALTERED:time RELY""",
)
_constraints(
    "REFERENTIAL_CONSTRAINTS",
    "FOREIGN KEY",
    f"""{name_columns("CONSTRAINT UNIQUE_CONSTRAINT")} MATCH_OPTION UPDATE_RULE DELETE_RULE COMMENT
    CREATED:time LAST_ALTERED:time""",
)
_constraints(
    "CHECK_CONSTRAINTS",
    "CHECK",
    "CONSTRAINT_CATALOG CONSTRAINT_SCHEMA CONSTRAINT_TABLE CONSTRAINT_NAME CHECK_CLAUSE",
)


@information_schema("INFORMATION_SCHEMA_CATALOG_NAME")
def catalog_name(session: Session, database: str) -> Table:
    return columns("CATALOG_NAME"), [(database,)]


def _listed_view(kind: str, extra: str, more: Callable[[Any], Entry] = lambda _: {}) -> None:
    """A view of what SHOW lists. In `extra`, `COLUMN=shown` names the column of SHOW that fills one."""
    prefix = kind.replace(" ", "_")
    sources = dict(each.partition("=")[::2] for each in extra.split())
    fields = columns(f"{name_columns(prefix)} {' '.join(sources)}")

    @information_schema(f"{prefix}S")
    def view(session: Session, database: str) -> Table:
        found, request = LISTINGS[f"{kind}S"], Request(session, f"SHOW {kind}S")
        members = list(session.each(found.kind, database))
        entries = (
            identity_of(prefix, each)
            | {
                name: None if shown.get(key) is None else str(shown[key])
                for name, key in sources.items()
                if key
            }
            | more(each)
            for each, shown in zip(members, found.entries(request, members), strict=True)
        )
        return tabulate(fields, entries)


def _sequence(each: SequenceObject) -> Entry:
    limits = {"MINIMUM_VALUE": str(-(2**63)), "MAXIMUM_VALUE": str(2**63 - 1), "CYCLE_OPTION": "NO"}
    sizes = {
        "DATA_TYPE": "NUMBER",
        "NUMERIC_PRECISION": 38,
        "NUMERIC_PRECISION_RADIX": 10,
        "NUMERIC_SCALE": 0,
    }
    return limits | sizes | {"START_VALUE": str(each.counter.start), "ORDERED": yes(each.counter.ordered)}


def _file_format(each: FileFormat) -> Entry:
    options = with_defaults(each.options).items()
    return {key: v if type(v) in (str, int) else json.dumps(v, separators=(",", ":")) for key, v in options}


_listed_view(
    "SEQUENCE",
    """SEQUENCE_OWNER DATA_TYPE NUMERIC_PRECISION:int NUMERIC_PRECISION_RADIX:int NUMERIC_SCALE:int
    START_VALUE MINIMUM_VALUE MAXIMUM_VALUE NEXT_VALUE=next_value INCREMENT=interval CYCLE_OPTION CREATED:time
    LAST_ALTERED:time ORDERED COMMENT""",
    _sequence,
)
_listed_view(
    "STAGE",
    "STAGE_URL=url STAGE_REGION=region STAGE_TYPE STAGE_OWNER COMMENT CREATED:time LAST_ALTERED:time",
    lambda each: {"STAGE_TYPE": "External Named" if each.options.get("URL") else "Internal Named"},
)
_listed_view(
    "FILE FORMAT",
    f"""FILE_FORMAT_OWNER FILE_FORMAT_TYPE=type RECORD_DELIMITER FIELD_DELIMITER SKIP_HEADER:int DATE_FORMAT
    TIME_FORMAT TIMESTAMP_FORMAT BINARY_FORMAT ESCAPE ESCAPE_UNENCLOSED_FIELD TRIM_SPACE
    FIELD_OPTIONALLY_ENCLOSED_BY NULL_IF COMPRESSION ERROR_ON_COLUMN_COUNT_MISMATCH {DATES}""",
    _file_format,
)
_listed_view(
    "PIPE",
    f"""PIPE_OWNER DEFINITION=definition IS_AUTOINGEST_ENABLED NOTIFICATION_CHANNEL_NAME=notification_channel
    {DATES} PATTERN=pattern""",
    lambda each: {"IS_AUTOINGEST_ENABLED": yes(bool(each.options.get("AUTO_INGEST")))},
)


def _routines(kind: str, more: str, routines: Iterable[tuple[Object, Procedure]]) -> Table:
    entries = (
        identity_of(kind, each)
        | {
            **definition.settings,  # HANDLER, PACKAGES and their like are columns too
            **dict.fromkeys(
                ("IS_SECURE", "IS_EXTERNAL", "IS_MEMOIZABLE", "IS_DATA_METRIC", "IS_AGGREGATE"), "NO"
            ),
            "COMMENT": each.comment if kind == "PROCEDURE" else definition.settings.get("COMMENT"),
            "VOLATILITY": "VOLATILE",
            "IS_NULL_CALL": yes(not definition.strict),
            "OWNER_ROLE_TYPE": "ROLE",
            "ARGUMENT_SIGNATURE": declared(definition.parameters),
            "DATA_TYPE": return_type(definition),
            f"{kind}_LANGUAGE": definition.language,
            f"{kind}_DEFINITION": definition.body,
        }
        for each, definition in routines
    )
    fields = columns(
        f"""{kind}_CATALOG {kind}_SCHEMA {kind}_NAME {kind}_OWNER ARGUMENT_SIGNATURE DATA_TYPE
        {SIZES} {kind}_LANGUAGE {kind}_DEFINITION {more}"""
    )
    return tabulate(fields, entries)


@information_schema("PROCEDURES")
def procedures(session: Session, database: str) -> Table:
    return _routines(
        "PROCEDURE",
        f"""{DATES} EXTERNAL_ACCESS_INTEGRATIONS SECRETS RUNTIME_VERSION PACKAGES INSTALLED_PACKAGES
        ARTIFACT_REPOSITORY OWNER_ROLE_TYPE""",
        ((p, p.definition) for p in session.each(ProcedureObject, database)),
    )


@information_schema("FUNCTIONS")
def functions(session: Session, database: str) -> Table:
    found = session.each(FunctionObject, database)
    more = f"""VOLATILITY IS_NULL_CALL IS_SECURE {DATES} IS_EXTERNAL API_INTEGRATION CONTEXT_HEADERS
        MAX_BATCH_ROWS:int REQUEST_TRANSLATOR RESPONSE_TRANSLATOR COMPRESSION IMPORTS HANDLER TARGET_PATH
        RUNTIME_VERSION PACKAGES INSTALLED_PACKAGES IS_MEMOIZABLE EXTERNAL_ACCESS_INTEGRATIONS SECRETS
        IS_DATA_METRIC IS_AGGREGATE ARTIFACT_REPOSITORY"""
    return _routines("FUNCTION", more, ((f, each.definition) for f in found for each in f.overloads.values()))
