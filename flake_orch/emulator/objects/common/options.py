"""The options of databases, schemas, tables and views."""

from __future__ import annotations

from collections.abc import Collection

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import DEFAULTS, EXTENSION, RETENTION, Container, Object
from flake_orch.emulator.sessions.parameters import parameter_value
from flake_orch.errors import Unsupported
from flake_orch.model import Value
from flake_orch.sql.syntax.parameters import like, read_value
from flake_orch.sql.syntax.tasks import alters_tags, skip_tags
from flake_orch.sql.syntax.tokens import Cursor

Options = dict[str, Value | None]  # None unsets
CLUSTER_BY = "CLUSTER BY"
_FLAGS = ("CHANGE_TRACKING", "ENABLE_SCHEMA_EVOLUTION")
TABLE_OPTIONS = frozenset({RETENTION, EXTENSION, CLUSTER_BY, *_FLAGS})
# Accepted and forgotten, as they have no effect on results.
_INERT = frozenset(
    """BASE_LOCATION_PREFIX CATALOG CATALOG_SYNC CLASSIFICATION_PROFILE DATA_METRIC_SCHEDULE EVENT_TABLE
    EXTERNAL_VOLUME INITIALIZATION_WAREHOUSE OBJECT_VISIBILITY REQUIRE_USER
    STORAGE_SERIALIZATION_POLICY""".split()  # noqa: SIM905
)
MAX_RETENTION = 90


def read_options(cursor: Cursor, allowed: Collection[str]) -> Options:
    """As far as a column list, AS, LIKE, CLONE or the end. A COMMENT is always allowed."""
    found: Options = {}
    while not cursor.done and cursor.peek().key not in ("(", "AS", "LIKE", "CLONE"):
        if skip_tags(cursor) or cursor.accept("COPY", "GRANTS") or cursor.accept("COPY", "TAGS"):
            continue
        if cursor.accept(",") or cursor.accept("WITH"):
            continue
        if CLUSTER_BY in allowed and cursor.accept("CLUSTER", "BY"):
            cursor.accept("LINEAR")
            found[CLUSTER_BY] = cursor.parenthesized()
        elif "MANAGED" in allowed and cursor.accept("MANAGED", "ACCESS"):
            found["MANAGED"] = True
        elif cursor.accept("DEFAULT_DDL_COLLATION", "=", "''"):
            continue
        else:
            key = _key(cursor, allowed)
            cursor.accept("=") if key == "COMMENT" else cursor.expect("=")
            if key in _INERT:
                cursor.string() if cursor.peek().key.startswith("'") else cursor.name()
            elif key == "WAREHOUSE" and cursor.at("IDENTIFIER"):
                found[key] = cursor.name()[-1]
            else:
                found[key] = _value(key, (cursor.comment() or "") if key == "COMMENT" else read_value(cursor))
    return found


def read_changes(cursor: Cursor, allowed: Collection[str]) -> Options:
    """SET or UNSET, to the end of an ALTER statement."""
    if alters_tags(cursor):
        return {}
    if cursor.peek().key not in ("SET", "UNSET"):
        raise Unsupported(f"ALTER with {cursor.rest()[:40]}") if not cursor.done else cursor.error()
    if cursor.next().key == "SET":
        found = read_options(cursor, allowed)
    else:
        found = {key: None for key in cursor.several(lambda: _key(cursor, allowed)) if key not in _INERT}
    cursor.finish()
    return found


def apply(options: Options, to: Object | Container) -> None:
    """Take the comment and the parameters. Other options are for the caller."""
    for key, value in options.items():
        if key == "COMMENT":
            to.comment = str(value) if value else None
        elif value is None:
            to.parameters.pop(key, None)
        elif key in DEFAULTS or key == "ENABLE_SCHEMA_EVOLUTION":
            to.parameters[key] = value


def _key(cursor: Cursor, allowed: Collection[str]) -> str:
    start, key = cursor.peek().start, cursor.identifier()
    if key not in allowed and key not in _INERT and key != "COMMENT":
        raise Unsupported(f"the option {key} here", start)
    return key


def _value(key: str, given: Value) -> Value:
    value = parameter_value(key, given) if key in DEFAULTS else like(False, given) if key in _FLAGS else given
    if value is None or (key in (RETENTION, EXTENSION) and int(value) > MAX_RETENTION):
        raise errors.compilation(f"invalid value [{given}] for parameter '{key}'", 1008, "22023")
    return value
