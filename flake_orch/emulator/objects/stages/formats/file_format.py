"""File formats: their options, and which one a statement uses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.stages.options import Options, checked, invalid, render_options
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import comment_ddl
from flake_orch.model import Context
from flake_orch.model.names import quote

_COMMON: Options = {
    "COMPRESSION": "AUTO",
    "TRIM_SPACE": False,
    "NULL_IF": [],
    "REPLACE_INVALID_CHARACTERS": False,
}
_TEXT: Options = {
    **_COMMON,
    "FILE_EXTENSION": "",
    "DATE_FORMAT": "AUTO",
    "TIME_FORMAT": "AUTO",
    "TIMESTAMP_FORMAT": "AUTO",
    "BINARY_FORMAT": "HEX",
    "MULTI_LINE": True,
    "SKIP_BYTE_ORDER_MARK": True,
}
DEFAULTS: dict[str, Options] = {
    "CSV": {
        **_TEXT,
        "RECORD_DELIMITER": "\n",
        "FIELD_DELIMITER": ",",
        "SKIP_HEADER": 0,
        "PARSE_HEADER": False,
        "ESCAPE": "NONE",
        "ESCAPE_UNENCLOSED_FIELD": "\\",
        "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
        "NULL_IF": ["\\N"],
        "ERROR_ON_COLUMN_COUNT_MISMATCH": True,
        "VALIDATE_UTF8": True,
        "SKIP_BLANK_LINES": False,
        "EMPTY_FIELD_AS_NULL": True,
        "ENCODING": "UTF8",
    },
    "JSON": _TEXT
    | dict.fromkeys(("ENABLE_OCTAL", "ALLOW_DUPLICATE", "STRIP_OUTER_ARRAY", "STRIP_NULL_VALUES"), False)
    | {"IGNORE_UTF8_ERRORS": False},
    "PARQUET": _COMMON
    | dict.fromkeys(("USE_LOGICAL_TYPE", "USE_VECTORIZED_SCANNER"), False)
    | dict.fromkeys(("BINARY_AS_TEXT", "SNAPPY_COMPRESSION"), True),
    "AVRO": _COMMON,
    "ORC": _COMMON,
    "XML": _COMMON
    | dict.fromkeys(("IGNORE_UTF8_ERRORS", "PRESERVE_SPACE", "STRIP_OUTER_ELEMENT"), False)
    | {"DISABLE_AUTO_CONVERT": False, "DISABLE_SNOWFLAKE_DATA": False, "SKIP_BYTE_ORDER_MARK": True},
}


@dataclass(eq=False, kw_only=True)
class FileFormat(Object):
    kind: ClassVar[str] = "FILE FORMAT"
    namespace: ClassVar[str] = "FILE FORMAT"
    stateless: ClassVar[bool] = True

    options: Options = field(default_factory=dict)  # those that were given

    def ddl(self) -> str:
        lines = render_options(self.options, "\n\t")
        return (
            f"CREATE OR REPLACE FILE FORMAT {quote(self.name.name)}\n\t{lines}\n{comment_ddl(self.comment)};"
        )


def format_options(given: Options) -> Options:
    """Checked against what the type of file allows."""
    kind = str(given.get("TYPE", "CSV")).upper()
    if kind not in DEFAULTS:
        raise invalid("TYPE", kind)
    return checked(given, {"TYPE": kind, **DEFAULTS[kind]}) | {"TYPE": kind}


def with_defaults(options: Options) -> Options:
    kind = options.get("TYPE", "CSV")
    return {"TYPE": kind, **DEFAULTS[kind], **options}


def resolve_format(session: Session, given: Any, context: Context) -> Options:
    """Every option, from the value of FILE_FORMAT: a name, options, or a name with options over it."""
    if isinstance(given, list) and len(given) < 2:
        given = given[0] if given else {}
    if isinstance(given, str):
        given = {"FORMAT_NAME": given}
    if not isinstance(given, dict):
        raise invalid("FILE_FORMAT", given)
    options = dict(given)
    if name := options.pop("FORMAT_NAME", None):
        options = session.get(FileFormat, context.resolve(str(name))).options | options
    return with_defaults(format_options(options))
