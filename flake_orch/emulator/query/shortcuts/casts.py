"""Shortcuts for casts."""

from __future__ import annotations

from flake_orch.emulator.core.types import FLOAT, NUMERIC, VARCHAR, SqlType
from flake_orch.emulator.query.library import (
    time_formats,
)
from flake_orch.emulator.query.shortcuts.site import UNZONED, Site
from flake_orch.emulator.query.values import Value
from flake_orch.emulator.storage.duck import text_literal

_DAY = r"[1-9]\d{3}-\d\d-\d\d"


def cast(site: Site, value: Value, model: Value | None = None) -> str | None:
    source, to = value.type.name, site.returns
    if source in UNZONED and to.name == "VARCHAR":
        return _written(site, value, model)
    if model:
        return _encoded(value, model) if (source, to.name) == ("VARCHAR", "BINARY") else None
    if source == "VARIANT":
        return _from_variant(site, value)
    if source == "VARCHAR":
        return _read(site, value, value.sql)
    if (source, to.name) == ("FLOAT", "NUMBER"):
        return site.tried(_nearest(value, to), value)
    if source in UNZONED and to.name == "TIMESTAMP_LTZ" and (to.precision or 0) >= 6:
        # The two differ around a change of the clocks, and in the rules that they know for distant years.
        before, after = (f"epoch_us(CAST({value.sql} {sign} INTERVAL 1 DAY AS TIMESTAMPTZ))" for sign in "-+")
        steady = f"year({value.sql}) BETWEEN 1971 AND 2036 AND {after} - {before} = {2 * 86_400 * 10**6}"
        return site.where(steady, value.sql)
    return None


def _encoded(value: Value, model: Value) -> str | None:
    return f"encode({value.sql})" if model.constant == "UTF-8" else None


def _written(site: Site, value: Value, model: Value | None) -> str | None:
    settings = site.settings
    default = getattr(settings, f"{value.type.name.lower()}_output_format")
    written = (model and model.constant) or default or settings.timestamp_output_format
    if not isinstance(written, str) or not (codes := time_formats.as_strftime(written)):
        return None
    text = f"strftime(CAST({value.sql} AS TIMESTAMP), {text_literal(codes)})"
    fits = "" if site.returns == VARCHAR else f" AND length({text}) <= {site.returns.precision}"
    return site.where(f"year({value.sql}) > 999{fits}", text)


def _from_variant(site: Site, value: Value) -> str | None:
    to, stored = site.returns, f"CAST({value.sql} AS VARCHAR)"
    unquoted = f"json_extract_string({value.sql}, '$')"
    if to.name == "VARCHAR":  # a string, or else what is stored as it is shown
        shown = f"CASE WHEN regexp_full_match({stored}, '-?[\\d.]+|true|false') THEN {stored} END"
        text = f"CASE WHEN {stored}[1] = '\"' THEN {unquoted} ELSE {shown} END"
        found: str | None = site.tried(f"CASE WHEN length({text}) <= {to.precision} THEN {text} END", value)
    else:
        found = _read(site, value, f"trim({stored}, '\"')")
    return found and f"CASE WHEN {stored} <> 'null' THEN {found} END"


def _read(site: Site, value: Value, text: str) -> str | None:
    """For the texts that DuckDB reads as Snowflake does."""
    settings, to = site.settings, site.returns
    if to.name in NUMERIC:
        plain = r"-?\d{1,18}(\.\d{1,18})?"
    elif to.name == "BOOLEAN":
        plain = "true|false|True|False|TRUE|FALSE"
    elif to.name == "DATE" and settings.date_input_format.upper() == "AUTO":
        plain = _DAY
    elif to.name == "TIMESTAMP_NTZ" and settings.timestamp_input_format.upper() == "AUTO":
        fraction = rf"(\.\d{{1,{min(to.precision, 6)}}})?" if to.precision else ""
        plain = rf"{_DAY}([ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d{fraction}Z?)?"
    else:
        return None
    return site.tried(f"CASE WHEN regexp_full_match({text}, '{plain}') THEN {text} END", value)


def _nearest(value: Value, to: SqlType) -> str:
    """DuckDB multiplies a FLOAT before it rounds, which is sure only well away from a half."""
    shifted = f"abs({value.sql}) * 1e{to.scale}"
    return f"CASE WHEN {shifted} < 1e12 AND abs({shifted} % 1 - 0.5) > 0.001 THEN {value.sql} END"


def cast_at_path(found: Value, otherwise: Value) -> Value:
    """`column:path::type` in one step, where the path leads to a plain string or number."""
    to = otherwise.type
    if not found.path or not (to.name in NUMERIC or to == VARCHAR):
        return otherwise
    text = f"json_extract_string({found.path[0]}, {text_literal(found.path[1])})"
    if to == VARCHAR:  # anything but a string that DuckDB would respell begins in one of these ways
        unsure = text_literal(r"^([[{]|-?(\d+[.e]|Inf)|NaN)")
        plain = f"list_transform([{text}], lambda t: if(regexp_matches(t, {unsure}), NULL, t))[1]"
    else:
        digits = r"-?\d{1,15}" + r"(\.\d+)?" * (to == FLOAT)  # other fractions may have been read as floats
        plain = f"TRY_CAST(regexp_extract({text}, '^{digits}$') AS {to.storage})"
    return Value(f"coalesce({plain}, {otherwise.sql})", to)
