"""A best guess at the SQL that a JavaScript or Python procedure runs, from its string constants."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flake_orch.sql.references.tree import UNKNOWN

_STRING = r'''"""(?:[^\\]|\\.)*?"""|\'\'\'(?:[^\\]|\\.)*?\'\'\'|`(?:[^`\\]|\\.)*+`'''
_STRING += r"""|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_COMMENTS = {"PYTHON": r"#[^\n]*+"}
_JOINS = re.compile(r"[\s+\\]*f?|;?\s*\w+\s*\+=\s*f?")
_JOINS_A_VALUE = re.compile(r"\s*\+[^;\n]+\+\s*f?")
_SNOWPARK = re.compile(r"\.(table|save_as_table|saveAsTable|call)\(\s*f?\Z")
_AS_SQL = {"table": "SELECT * FROM {}", "call": "CALL {}()"}
_STATEMENT = re.compile(
    r"\s*(?:(?:SELECT|WITH)\b.*\bFROM|(?:INSERT|MERGE|COPY)\s.*\bINTO|UPDATE\s.*\bSET|DELETE\s+FROM|TRUNCATE"
    r"|CALL\s[^(]*(?=\()|(?:CREATE|ALTER|DROP)\s.*\b(?:TABLE|VIEW|STREAM|TASK)"
    r"|(?:BEGIN|START|COMMIT|ROLLBACK)(?=(?:\s+(?:TRANSACTION|WORK))?[\s;]*\Z))\b",
    re.IGNORECASE | re.DOTALL,
)
_INTERPOLATION = re.compile(r"\$?\{[^{}]*\}")


def embedded_sql(code: str, language: str) -> Iterator[tuple[int, str]]:
    """The offset and text of each string that reads like a statement."""
    for offset, text in strings(code, language):
        if _STATEMENT.match(text):
            yield offset, _INTERPOLATION.sub(f"_{UNKNOWN}", text)


def _strings_and_comments(code: str, language: str) -> Iterator[re.Match[str]]:
    comment = _COMMENTS.get(language, r"//[^\n]*+|/\*.*?\*/")
    return re.finditer(f"{comment}|(?P<string>{_STRING})", code, re.DOTALL)


def numbers(code: str, language: str) -> Iterator[tuple[int, str]]:
    """The offset and text of each, in strings too but not in comments."""
    comments = [range(*each.span()) for each in _strings_and_comments(code, language) if not each["string"]]
    for match in re.finditer(r"(?<![\w.$])\d+(?:\.\d+)?\b", code):
        if not any(match.start() in each for each in comments):
            yield match.start(), match[0]


def strings(code: str, language: str) -> Iterator[tuple[int, str]]:
    offset, text, end = 0, "", 0
    for match in _strings_and_comments(code, language):
        if not (written := match["string"]):
            continue
        width = 3 if written[:3] in ('"""', "'''") else 1
        value = re.sub(
            r"\\(.)", lambda m: " " if m[1] in "nrt\n" else m[1], written[width:-width], flags=re.S
        )
        between, end = code[end : match.start()], match.end()
        if text and _JOINS.fullmatch(between):
            text += value
        elif text and _JOINS_A_VALUE.fullmatch(between):
            text += "{}" + value
        else:
            yield offset, text
            offset, text = match.start(), value
            if method := _SNOWPARK.search(between):
                text = _AS_SQL.get(method[1], "INSERT INTO {}").format(value)
    yield offset, text
