"""Keep passwords, tokens and keys out of what is shown. What runs is never passed through here.

A secret is known by the name that it is given, by its place in a URL or header, or by its value, once a
project's files or the environment have given that away.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"
_NAME = r"""(?:PASS[-_]?(?:WORD|WD|PHRASE|CODE)|PWD|SECRET|TOKEN|CREDENTIAL|AUTHORI[SZ]ATION|BEARER
    |(?<![A-Z])(?:PASS|PW|AUTH|CREDS|SALT|SAS|JWT)(?![A-Z])
    |(?:AWS|MASTER|PRIVATE|API|ACCESS|ENCRYPTION|SIGNING|SUBSCRIPTION|LICENSE|SSH|HMAC|SHARED)[-_\ ]?KEY
    |ACCOUNTKEY)[\w-]{0,60}+"""
_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL
_IS_NAME = re.compile(_NAME, _FLAGS)
_GAP = r"(?:\s|/\*.{0,200}?\*/|--[^\n]{0,200}\n)*+"
_LITERAL = r"""[fbr]{0,2}
    (?: "{3}(?P<h>.*?)"{3} | ''(?P<a>[^'\s][^']*)'' | \\'(?P<b>.*?)\\' | \\"(?P<c>.*?)\\"
      | '(?P<d>(?:[^'\\]|\\.|'')*+)' | "(?P<e>(?:[^"\\]|\\.)*+)" | `(?P<f>[^`]*+)` | \$\$(?P<g>.*?)\$\$ )"""
_QUOTED = re.compile(
    rf"""{_NAME}
    (?: (?:\\?["'])*\]?{_GAP}(?:=>|:=|==?|:(?!:))          # a property, argument, assignment or key
      | (?:\\?["'])+\s*,(?<!",)                            # a key among OBJECT_CONSTRUCT's arguments
      | "?(?:\s+\w+(?:\(\d+\))?)?{_GAP}(?::=|\bDEFAULT)    # a declaration
      | :\ ?(?:str|string|bytes)\s*=                       # one in Python
    ){_GAP}(?:\[\s*|(?:TRIM|UPPER|LOWER|CONCAT|TO_\w+|BASE64_\w+)\(\s*){{0,3}}{_LITERAL}""",
    _FLAGS,
)
_JOINED = re.compile(rf"\s*(?:\|\||\+)\s*{_LITERAL}", _FLAGS)
_ALIASED = re.compile(rf"""(?<![\w'])'(?P<value>[^'\s]{{8,}}+)'\s+AS\s+"?\w{{0,40}}?{_NAME}""", _FLAGS)
_VALUE = r"""[^\s'"`&;<>\\|]++"""
_BARE = re.compile(
    rf"""://[^\s/:@'"]*+:(?P<password>[^\s/'"]+)@
    | (?:(?<=https)|(?<=http))://(?P<user>[\w-]{{8,}}+)@
    | (?<=['"])(?:PASSWORD|PWD|TOKEN|SECRET)=(?P<first>{_VALUE})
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
    "cred",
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
_derived: dict[str, set[str]] = {}  # what templates have made of each value from the environment


def is_secret(name: str) -> bool:
    return bool(_IS_NAME.search(name))


def hide(value: str, *, certain: bool = True) -> None:
    """Mask a value from now on. One that could be an everyday word is masked only as a whole string."""
    wordlike = len(value) < 6 or (len(value) < 12 and not certain and (value.isalpha() or value.isdigit()))
    if value.strip(" *") and not (certain and value in _public):
        for each in escaped(value):
            _known[each] = _known.get(each, False) or not wordlike


def hide_derived(value: str, subject: str, result: object) -> None:
    """A template made `result` of `subject`. If that held the value, this is a form of it, as for a URL."""
    if any(len(each) >= 6 and each in subject for each in forms(value)):
        for form in result if isinstance(result, list | tuple) else [result]:
            if isinstance(form, str) and len(form) >= 6 and value not in form:
                _derived.setdefault(value, set()).add(str(form))
                if value not in _public:
                    hide(str(form))


def forms(value: str) -> set[str]:
    return {value, *_derived.get(value, ())}


def escaped(value: str) -> set[str]:
    """As it stands in a string of SQL or JSON, or in a string within one."""
    found = {value}
    for _ in range(2 if re.search(r"[^ !#-&(-\[\]-~]", value) else 0):
        slashed = {each.replace("\\", "\\\\") for each in found}
        found |= {json.dumps(each)[1:-1] for each in found}
        found |= {each.replace("'", quote) for each in slashed for quote in ("''", "\\'")}
    return found


def reveal(value: str) -> None:
    """It turned out to be a name, say, and no secret."""
    _public.update(forms(value))
    for each in set().union(*map(escaped, forms(value))):
        _known.pop(each, None)


def learn(text: str, variables: Mapping[str, object] | None = None) -> None:
    """Remember the secrets that a file names, since a bound value or a row shows one without its name."""
    for start, end in _spans(text):
        hide(text[start:end], certain=False)
    for name, value in (variables or {}).items():
        if is_secret(name):
            hide(str(value))


def _spans(text: str) -> Iterable[tuple[int, int]]:
    lower = text.lower()
    if not any(hint in lower for hint in _HINTS):
        return ()
    matches = list(_QUOTED.finditer(text))
    for found in matches:  # and the strings that are joined on
        matches += filter(None, [_JOINED.match(text, found.end())])
    matches += [*_BARE.finditer(text), *_ALIASED.finditer(text)]
    return sorted(found.span(found.lastgroup or 0) for found in matches)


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
