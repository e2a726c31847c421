"""Casts."""

from __future__ import annotations

from flake_orch.emulator.core.types import MAX_LENGTH, NUMERIC, SEMI_STRUCTURED, VARCHAR
from flake_orch.emulator.query.forms.site import UNZONED, Site, form_of
from flake_orch.emulator.query.library import conversions, time_formats
from flake_orch.emulator.query.values import Value
from flake_orch.emulator.storage.duck import text_literal

_DAY = r"[1-9]\d\d\d-\d\d-\d\d"


def cast(site: Site, value: Value, model: Value | None = None) -> str | None:
    source, to, given = value.type.name, site.returns, value.sql
    if source in UNZONED and to.name == "VARCHAR":
        return _written(site, value, model)
    if model:
        encodes = (source, to.name, model.constant) == ("VARCHAR", "BINARY", "UTF-8")
        return f"encode({given})" if encodes else None
    if source in SEMI_STRUCTURED and to.name == "VARCHAR":  # only what has an escape is not shown as stored
        long = f" OR strlen({given}) > {to.precision}" * ((to.precision or 0) < MAX_LENGTH)
        return site.unless(rf"contains({given}, '\u00'){long}", f"json_extract_string({given}, '$')")
    if source == "VARIANT":
        text, quoted = f"CAST({given} AS VARCHAR)", _plain(site)
        bare = f"TRY_CAST({text} AS {to.storage}), " * (to.name in NUMERIC)  # a stored number is always plain
        inside = f"""regexp_extract({text}, '^"?({quoted})"?$', 1)"""
        return quoted and f"""coalesce({bare}{site.tried(inside, f"{text} <> 'null'")})"""
    if source == to.name == "VARCHAR":
        return site.unless(f"length({given}) > {to.precision}", given)
    if source == "VARCHAR" and (plain := _plain(site)):
        sure = f"CASE WHEN regexp_full_match({given}, '{plain}') THEN {given} END"
        return site.tried(sure, f"{given} IS NOT NULL")
    if (source, to.name) == ("FLOAT", "NUMBER"):
        # DuckDB multiplies before it rounds, which is sure only well away from a half.
        shifted = f"abs({given}) * 1e{to.scale}"
        sure = f"CASE WHEN {shifted} < 1e12 AND abs({shifted} % 1 - 0.5) > 0.001 THEN {given} END"
        return site.tried(sure, f"{given} IS NOT NULL")
    if source in UNZONED and to.name == "TIMESTAMP_LTZ" and (to.precision or 0) >= 6:
        # The two differ around a change of the clocks, and in the rules that they know for distant years.
        before, after = (f"epoch_us(CAST({given} {sign} INTERVAL 1 DAY AS TIMESTAMPTZ))" for sign in "-+")
        changing = f"{after} - {before} <> {2 * 86_400 * 10**6}"
        return site.unless(f"year({given}) NOT BETWEEN 1971 AND 2036 OR {changing}", given)
    return None


@form_of(conversions.beside)
def _beside(site: Site, value: Value, scale: Value) -> str:
    text = f"CAST({value.sql} AS VARCHAR)"
    return site.tried(
        rf"regexp_replace({text}, '(\.\d{{{scale.constant - 1}}})\d+$', '\15')", f"{text} <> 'null'"
    )


def _written(site: Site, value: Value, model: Value | None) -> str | None:
    settings = site.settings
    default = getattr(settings, f"{value.type.name.lower()}_output_format")
    written = (model and model.constant) or default or settings.timestamp_output_format
    if not isinstance(written, str) or not (codes := time_formats.as_strftime(written)):
        return None
    text = f"strftime(CAST({value.sql} AS TIMESTAMP), {text_literal(codes)})"
    long = "" if site.returns == VARCHAR else f" OR length({text}) > {site.returns.precision}"
    return site.unless(f"{value.sql} < '1000-01-01'{long}", text)


def _plain(site: Site) -> str | None:
    """A pattern for the texts that DuckDB reads as Snowflake does."""
    settings, to = site.settings, site.returns
    if to.name in NUMERIC:
        return r"-?\d+(?:\.\d+)?"
    if to.name == "BOOLEAN":
        return "true|false|True|False|TRUE|FALSE"
    if to.name == "DATE" and settings.date_input_format.upper() == "AUTO":
        return _DAY
    if to.name == "TIMESTAMP_NTZ" and settings.timestamp_input_format.upper() == "AUTO":
        fraction = rf"(?:\.\d{{1,{min(to.precision, 6)}}})?" if to.precision else ""
        return rf"{_DAY}(?:[ T](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d{fraction}Z?)?"
    return None
