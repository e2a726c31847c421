"""Keep passwords, tokens and keys out of what is shown. What runs is never passed through here.

A secret is known by the name that it is given, by its place in a URL or header, or by its value, once a
project's files or the environment have given that away.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"
_NAME = r"""(?:PASS[-_]?(?:WORD|WD|PHRASE|CODE)|PWD|SECRET|TOKEN|CREDENTIAL|AUTHORI[SZ]ATION|BEARER
    |(?<![A-Z])(?:PASS|PW|AUTH|SALT|SAS|JWT)(?![A-Z])
    |(?:AWS|MASTER|PRIVATE|API|ACCESS|ENCRYPTION|SIGNING|SUBSCRIPTION|LICENSE|SSH)[-_\ ]?KEY)[\w-]{0,60}+"""
_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_IS_NAME = re.compile(_NAME, _FLAGS)
_QUOTED = re.compile(
    rf"""{_NAME}
    (?: (?:\\?["'])*\]?\s*(?:=>|:=|==?|:(?!:))             # a property, argument, assignment or key
      | (?:\\?["'])+\s*,(?<!",)                            # a key among OBJECT_CONSTRUCT's arguments
      | (?:\s+\w+(?:\(\d+\))?)?\s*(?::=|\bDEFAULT)         # a declaration
    )\s*[fb]?
    (?: ''(?P<a>[^'\s][^']*)'' | \\'(?P<b>.*?)\\' | \\"(?P<c>.*?)\\" | '(?P<d>(?:[^'\\]|\\.|'')*+)'
      | "(?P<e>(?:[^"\\]|\\.)*+)" | `(?P<f>[^`]*+)` | \$\$(?P<g>.*?)\$\$ )""",
    _FLAGS,
)
_VALUE = r"""[^\s'"`&;<>\\|]++"""
_BARE = re.compile(
    rf"""://[^\s/:@'"]*+:(?P<password>[^\s/'"]+)@
    | (?<=[?&;])(?:[\w-]{{0,40}}?{_NAME}|key|sig|[\w-]{{0,20}}signature|code)=(?P<parameter>{_VALUE})
    | (?:\b(?-i:Bearer)|Authorization:(?:\ *\w+)?|X-Api-Key:)\ +(?P<header>{_VALUE})
    | (?<=['"])Basic\ (?P<basic>[\w+/]{{12,}}+=*)(?=\\?['"])
    | ://hooks\.slack\.com/\w+/(?P<hook>{_VALUE})
    | PRIVATE\ KEY-----(?P<pem>[^-]++)(?=-----END)""",
    _FLAGS,
)
# Most text holds none of these, and needs no closer look.
_HINTS = (
    "pass",
    "pw",
    "secret",
    "token",
    "credential",
    "auth",
    "bearer",
    "basic",
    "salt",
    "sas",
    "jwt",
    "key",
    "://",
)
_known: dict[str, bool] = {}  # for each value, whether it is masked wherever it stands, or only as a string
_public: set[str] = set()


def is_secret(name: str) -> bool:
    return bool(_IS_NAME.search(name))


def hide(value: str, *, certain: bool = True) -> None:
    """Mask a value from now on. One that could be an everyday word is masked only as a whole string."""
    wordlike = len(value) < 6 or (len(value) < 12 and not certain and (value.isalpha() or value.isdigit()))
    if value.strip(" *") and not (certain and value in _public):
        _known[value] = _known.get(value, False) or not wordlike


def reveal(value: str) -> None:
    """It turned out to be a name, say, and no secret."""
    _public.add(value)
    _known.pop(value, None)


def learn(text: str, variables: Mapping[str, object] | None = None) -> None:
    """Remember the secrets that a file names, since a bound value or a row shows one without its name."""
    for start, end in _spans(text):
        hide(text[start:end], certain=False)
    for name, value in (variables or {}).items():
        if is_secret(name):
            hide(str(value))


def _spans(text: str) -> Iterable[tuple[int, int]]:
    lower = text.lower()
    patterns = (_QUOTED, _BARE) if any(hint in lower for hint in _HINTS) else ()
    return sorted(found.span(found.lastgroup or 0) for each in patterns for found in each.finditer(text))


def redact(text: str) -> str:
    """Only values change, so JSON stays JSON."""
    pieces, position = [], 0
    for start, end in _spans(text):
        if position <= start < end:
            pieces += [text[position:start], MASK]
        position = max(position, end) if start < end else position
    text = "".join(pieces) + text[position:]
    for value in sorted((each for each in list(_known) if each in text), key=len, reverse=True):
        text = text.replace(value, MASK) if _known[value] else text.replace(f"'{value}'", f"'{MASK}'")
    return text


def redacted(value: Any) -> Any:
    """The same for every text in a structure that is bound for JSON."""
    if isinstance(value, Mapping):
        return {
            key: MASK if isinstance(each, str) and each and is_secret(str(key)) else redacted(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple) and type(value).__str__ is object.__str__:
        return list(map(redacted, value))
    return redact(value) if isinstance(value, str) else value
