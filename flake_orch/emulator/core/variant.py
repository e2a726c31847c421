"""VARIANT values, in Python and as the canonical JSON that is stored: equal values have equal text.

SQL's NULL is None, which an array shows as `undefined`; JSON's null is NULL. What JSON has no type for,
such as a date, is stored as an object whose one key is a NUL character. A real key that begins
with one is stored with one more. So are the numbers that DuckDB would round or respell, such as a DOUBLE:
its JSON functions give back every stored value exactly as it was.
"""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from flake_orch.emulator.core.datatypes import xml
from flake_orch.emulator.core.datatypes.moments import nanosecond, with_nanosecond
from flake_orch.errors import SqlError

Variant: TypeAlias = Any
Array: TypeAlias = list[Any]
Object: TypeAlias = dict[str, Any]


class Null(Enum):
    NULL = "null"


NULL = Null.NULL
_TAG = "\0"
UNDEFINED = '{"\\u0000":["UNDEFINED",""]}'
TAGGED = '{"\\u0000":'
LONG_DECIMAL = re.compile(r"^-?0\.000000|^[-\d.]{17}")  # with a fraction, it may not survive as a double
TAGGED_NUMBER = r'\{"\\u0000":\["(?:DOUBLE|DECIMAL)","([^"]*)"\]\}'
TAGGED_VALUE = r'\{"\\u0000":\["(\w+)",((?:"(?:[^"\\]|\\.)*"|[^]"])*)\]\}'
_ESCAPE = re.compile(r"\\\\|\\u(00[01][a-f])")
_TAGGED: dict[str, Callable[..., Variant]] = {
    "UNDEFINED": lambda _: None,
    "XML": lambda text, converted: xml.parse(text, converted, keep_space=True)[0],
    "NANOSECOND": lambda digits, tag, *rest: with_nanosecond(_TAGGED[tag](*rest), digits),
    "DOUBLE": float,
    "DECIMAL": Decimal,
    "BINARY": bytes.fromhex,
    "DATE": date.fromisoformat,
    "TIME": time.fromisoformat,
    "TIMESTAMP_NTZ": datetime.fromisoformat,
    "TIMESTAMP_TZ": datetime.fromisoformat,
    "TIMESTAMP_LTZ": lambda text, zone, fold: datetime.fromisoformat(text).replace(
        tzinfo=ZoneInfo(zone), fold=fold
    ),
}
_KINDS = {
    Null: "NULL_VALUE",
    bool: "BOOLEAN",
    int: "INTEGER",
    float: "DOUBLE",
    str: "VARCHAR",
    bytes: "BINARY",
    date: "DATE",
    time: "TIME",
    list: "ARRAY",
    dict: "OBJECT",
    xml.Element: "XML",
}
# Snowflake also reads single quotes, bare keys, `undefined`, elisions and trailing commas.
_LENIENT = re.compile(
    r""" "(?:[^"\\]|\\.)*+" | '(?P<single>(?:[^'\\]|\\.)*+)' | (?P<key>[\w$]++)(?=\s*:)
    | (?P<word>\b[A-Za-z]++) | (?P<hole>(?<=[\[,])\s*(?=,) | (?<=,)\s*(?=\])) | (?P<trailing>,(?=\s*\}))""",
    re.VERBOSE | re.DOTALL,
)
_HOLE = '{"\\udc00":0}'  # `undefined` in repaired text; half a character is in no user's key
_WORDS = {"undefined": _HOLE, "nan": "NaN", "inf": "Infinity", "infinity": "Infinity"}


def kind(value: Variant) -> str:
    """What TYPEOF says."""
    if isinstance(value, Decimal):
        return "INTEGER" if value == int(value) else "DECIMAL"
    if isinstance(value, datetime):
        zone = value.tzinfo
        return f"TIMESTAMP_{'LTZ' if isinstance(zone, ZoneInfo) else 'TZ' if zone else 'NTZ'}"
    return "TIME" if isinstance(value, time) else _KINDS[type(value)]


def _object(pairs: list[tuple[str, Variant]]) -> Object:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f'duplicate object attribute "{repeated}"')
    for key, value in pairs:
        if type(value) in _UNFINISHED:
            found[key] = _element(value)
    return found


def _stored_object(pairs: list[tuple[str, Variant]]) -> Variant:
    if pairs and pairs[0][0] == _TAG:
        return _Tagged(pairs[0][1])
    return {key.removeprefix(_TAG): _element(value) for key, value in pairs}


class _Tagged(tuple[str, ...]):
    """Not decoded at once, because `undefined` would then look like the parser's null."""


_UNFINISHED = {list, _Tagged, type(None)}  # what `_element` changes; a call for each value is slow


def _element(value: Variant) -> Variant:
    if type(value) is list:
        return [_element(each) if type(each) in _UNFINISHED else each for each in value]
    if type(value) is _Tagged:
        return _TAGGED[value[0]](*value[1:])
    return NULL if value is None else value


def _fraction(text: str) -> Decimal | float:
    """Trailing zeros are dropped now, as they would be when it is stored."""
    if "e" in text or "E" in text or len(text := text.rstrip("0")) > 40:
        return float(text)
    return Decimal(text) or Decimal(0)


_STORED = json.JSONDecoder(object_pairs_hook=_stored_object, parse_float=_fraction, strict=False)


@lru_cache
def _decoder(duplicates: bool, repaired: bool) -> json.JSONDecoder:
    def hook(pairs: list[tuple[str, Variant]]) -> Variant:
        if repaired and pairs == [("\udc00", 0)]:
            return _Tagged(("UNDEFINED", ""))
        return _object(list(dict(pairs).items()) if duplicates else pairs)

    return json.JSONDecoder(
        object_pairs_hook=hook if duplicates or repaired else _object, parse_float=_fraction, strict=False
    )


@lru_cache(maxsize=4096)  # DuckDB evaluates one path at a time over 2,048 rows
def loads(text: str) -> Variant:
    """Stored text as a value, which is shared and must not be changed."""
    return _element(_STORED.decode(text))


def parse(text: str, duplicates: bool = False) -> Variant:
    """A user's JSON. With `duplicates`, a key may be repeated, and its last value counts."""
    if not text.strip():
        return None
    try:
        try:
            return _element(_decoder(duplicates, False).decode(text))
        except json.JSONDecodeError:
            return _element(_decoder(duplicates, True).decode(_LENIENT.sub(_strict, text)))
    except (ValueError, RecursionError) as error:
        detail = f"{error.msg}, pos {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise SqlError(f"Error parsing JSON: {detail}", 100069, "22P02") from None


def _strict(match: re.Match[str]) -> str:
    match match.lastgroup:
        case "single":
            return '"' + re.sub(r"\\.|\"", _requote, match["single"]) + '"'
        case "key":
            return f'"{match[0]}"'
        case "word":
            return _WORDS.get(match[0].lower(), match[0].lower())
        case "hole":
            return _HOLE
        case "trailing":
            return ""
    return match[0]


def _requote(match: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(match[0], match[0])


def dumps(value: Variant) -> str:
    """The text to store."""
    text = _write(value, _stored, 0, "")
    if "\\u00" in text:  # DuckDB writes the digits in capitals
        return _ESCAPE.sub(lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], text)
    return text


def show(value: Variant, indent: int = 0, strict: bool = False) -> str:
    """The text that users see. `strict` is STRICT_JSON_OUTPUT."""
    return _write(value, _standard if strict else _shown, indent, "\n" if indent else "")


def display(value: Variant, indent: int = 2, strict: bool = False) -> str:
    """The text that a client gets."""
    return xml.write(value, "\n") if isinstance(value, xml.Element) else show(value, indent, strict)


def _write(value: Variant, other: Callable[[Variant], str], indent: int, margin: str) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, dict):
        if other is _stored and isinstance(value, xml.Element):
            return _tagged("XML", xml.write(value), value.converted)
        inner, colon = (margin + " " * indent, ": ") if indent else ("", ":")
        items = []
        for key in sorted(value):
            name = encode_basestring(_TAG + key if other is _stored and key[:1] == _TAG else key)
            items.append(f"{name}{colon}{_write(value[key], other, indent, inner)}")
        return f"{{{inner}{(',' + inner).join(items)}{margin}}}" if items else "{}"
    if isinstance(value, list):
        inner = margin + " " * indent if indent else ""
        items = [_write(each, other, indent, inner) for each in value]
        return f"[{inner}{(',' + inner).join(items)}{margin}]" if items else "[]"
    if isinstance(value, Decimal):
        text = f"{value:f}" if value else "0"
        text = text.rstrip("0").rstrip(".") if "." in text else text
        long = other is _stored and "." in text and LONG_DECIMAL.match(text)
        return _tagged("DECIMAL", text) if long else text
    return "null" if value is NULL else other(value)


def _tagged(*parts: object) -> str:
    return json.dumps({_TAG: parts}, separators=(",", ":"), ensure_ascii=False)


def _stored(value: Variant) -> str:
    if value is None or isinstance(value, float):
        return UNDEFINED if value is None else _tagged("DOUBLE", f"{value:.16e}")
    parts: list[Any] = [kind(value), value.hex() if isinstance(value, bytes) else value.isoformat()]
    if parts[0] == "TIMESTAMP_LTZ":
        parts += [value.tzinfo.key, bool(value.fold)]
    if digits := nanosecond(value):
        parts[:0] = ["NANOSECOND", digits]
    return _tagged(*parts)


def _standard(value: Variant) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{_shown(value)}"'
    return "null" if value is None else _shown(value)


def _shown(value: Variant) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if value is None or isinstance(value, float):
        return "undefined" if value is None else f"{value:.15e}"
    if isinstance(value, datetime):
        return '"' + f"{value.replace(tzinfo=None).isoformat(' ', 'milliseconds')} {value:%z}".strip() + '"'
    if isinstance(value, time):
        return f'"{value:%H:%M:%S}"'
    return f'"{value.hex().upper() if isinstance(value, bytes) else value}"'
