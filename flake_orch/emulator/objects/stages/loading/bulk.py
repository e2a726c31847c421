"""Large files with a record on each line, which DuckDB splits far faster than our readers do.

Whatever is unusual in a file makes this decline it or fail. The readers then take it, and find its faults.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from flake_orch.emulator.objects.stages.formats.delimited import Dialect
from flake_orch.emulator.objects.stages.options import Options
from flake_orch.emulator.query.forms import MISREAD
from flake_orch.emulator.storage.duck import raising, text_literal

SMALLEST = 20_000  # bytes, as staged
_SAMPLE, _LONGEST_PATTERN = 16_000, 20_000  # characters
_UNUSUAL = raising(100080, "22000", "'This file is for the readers'")


def lines_of(text: str, form: Options) -> str | None:
    """The file's records, with a line break between each two."""
    text = text.replace("\r\n", "\n") if "\r" in text else text
    if "\n" not in text:  # its lines may end in another way
        return None
    if form["TYPE"] == "JSON":
        if form["STRIP_NULL_VALUES"] or form["ALLOW_DUPLICATE"] or not text.startswith("{"):
            return None
    elif form["TYPE"] == "CSV":
        dialect = Dialect(form)
        if dialect.newline != "\n" or len(dialect.comma) != 1 or form["TRIM_SPACE"]:
            return None
        *skipped, text = text.split("\n", form["SKIP_HEADER"])
        escapes = {dialect.escape, dialect.bare_escape} - {"", dialect.quote}
        plain = text
        if "\\" in text and dialect.escape != "\\":
            plain = text.replace("\\N", "")  # that only stands for NULL
        if (
            len(skipped) < form["SKIP_HEADER"]
            or any(each in plain for each in escapes)
            or dialect.bare_escape not in ("", "\\")
        ):
            return None
    else:
        return None
    unusual = not text or text[0] == "\n" or "\n\n" in text or "\0" in text
    return None if unusual else text.removesuffix("\n")


def fields_sql(lines: str, form: Options, width: int, expected: int | None, quoted: bool) -> str:
    """A query for `width` fields of each `line` and its `number`. `expected` is how many a line must have."""
    if form["TYPE"] == "JSON":
        return f"SELECT if(starts_with(line, '{{'), line, {_UNUSUAL}), number FROM ({lines})"
    dialect = Dialect(form)
    fields, tests = f"string_split(line, {text_literal(dialect.comma)})", ["true"]
    if quoted:
        quote, comma = re.escape(dialect.quote), rf"\x{{{ord(dialect.comma):x}}}"
        field = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{comma}]*){comma}"
        line = f"line || {text_literal(dialect.comma)}"
        fields = f"regexp_extract_all({line}, {text_literal(f'({field[: -len(comma)]}){comma}')}, 1)"
        tests.append(f"regexp_full_match({line}, {text_literal(f'(?:{field})*')})")
    tests += [f"len(fields) = {expected}"] if expected else []
    columns = ", ".join(_value(f"fields[{n}]", dialect, quoted) for n in range(1, width + 1))
    rows = f"SELECT {fields} AS fields, * FROM ({lines})"
    return f"SELECT {columns}, number FROM ({rows}) WHERE if({' AND '.join(tests)}, true, {_UNUSUAL})"


def document_sql(line: str, text: str, parsed: str) -> str:
    """A `line` of `text` as a VARIANT. Looking for repeated keys is most of the work of `parsed`.

    A line has none if its keys come in the order that those of the first lines do.
    """
    with suppress(ValueError, RecursionError):
        pattern = _shape([json.loads(each) for each in text[:_SAMPLE].split("\n")[:-1]])
        if len(pattern) < _LONGEST_PATTERN:
            usual = f"regexp_full_match({line}, {text_literal(pattern)})"
            usual += f" AND NOT regexp_matches({line}, {MISREAD})"
            return f"coalesce(CASE WHEN {usual} THEN try(CAST(json_normalize({line}) AS JSON)) END, {parsed})"
    return parsed


def _shape(values: list[object]) -> str:
    """A pattern for JSON like these values. Any key may be missing, but none may come twice."""
    members: dict[str, list[object]] = {}
    for value in sorted((each for each in values if isinstance(each, dict)), key=len, reverse=True):
        for key in filter(str.isprintable, value):
            members.setdefault(key, []).append(value[key])
    pairs = (
        f"(?:{re.escape(json.dumps(key, ensure_ascii=False))} *: *{_shape(each)}[ ,]*)?"
        for key, each in members.items()
    )
    items = [item for each in values if isinstance(each, list) for item in each]
    array = f"(?:{_shape(items)}[ ,]*)*" if items else ""
    return rf"""(?:"(?:[^"\\]|\\.)*"|[-.\w]+|\[ *{array}\]|\{{ *{"".join(pairs)}\}})"""


def _value(field: str, dialect: Dialect, quoted: bool) -> str:
    bare = _unless(field, sorted(dialect.bare_nulls))
    if not quoted:
        return bare
    quote = text_literal(dialect.quote)
    inside = _unless(f"replace({field}[2:-2], {quote} || {quote}, {quote})", sorted(dialect.nulls))
    return f"if(starts_with({field}, {quote}), {inside}, {bare})"


def _unless(value: str, nulls: Sequence[str]) -> str:
    return f"if({value} IN ({', '.join(map(text_literal, nulls))}), NULL, {value})" if nulls else value
