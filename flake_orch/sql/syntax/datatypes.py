"""Data types as written, under the names and default sizes that Snowflake reports them by."""

from __future__ import annotations

from typing import NamedTuple

from flake_orch.sql.syntax.tokens import Cursor

SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "NUMBER": "DECIMAL DEC NUMERIC INT INTEGER BIGINT SMALLINT TINYINT BYTEINT",
        "FLOAT": "FLOAT4 FLOAT8 DOUBLE REAL",
        "VARCHAR": "VARCHAR2 STRING TEXT NVARCHAR NVARCHAR2 CHAR CHARACTER NCHAR",
        "BINARY": "VARBINARY",
        "TIMESTAMP_NTZ": "TIMESTAMP TIMESTAMPNTZ DATETIME",
        "TIMESTAMP_LTZ": "TIMESTAMPLTZ",
        "TIMESTAMP_TZ": "TIMESTAMPTZ",
    }.items()
    for synonym in synonyms.split()
}
_ZONES = {
    "WITH TIME ZONE": "TIMESTAMP_TZ",
    "WITH LOCAL TIME ZONE": "TIMESTAMP_LTZ",
    "WITHOUT TIME ZONE": "TIMESTAMP_NTZ",
}
ONE_CHARACTER = ("CHAR", "CHARACTER", "NCHAR")  # unless they are given a length
_DEFAULT_SIZES = {"NUMBER": (38, 0), "VARCHAR": (16_777_216,)}


class DataType(NamedTuple):
    name: str
    sizes: tuple[int, ...] = ()  # a NUMBER's precision and scale, or a VARCHAR's length

    def __str__(self) -> str:
        return f"{self.name}({','.join(map(str, self.sizes))})" if self.sizes else self.name

    def admits(self, reported: DataType) -> bool:
        """Whether Snowflake may report this type so. An unsized VARCHAR's length differs by release."""
        longer = self.sizes == _DEFAULT_SIZES["VARCHAR"] and reported.sizes > self.sizes
        return self.name == reported.name and (not self.sizes or self.sizes == reported.sizes or longer)


def read_zone(cursor: Cursor) -> str | None:
    """The type that WITH TIME ZONE or the like makes of a TIMESTAMP."""
    return next((name for words, name in _ZONES.items() if cursor.accept(*words.split())), None)


def read_type(cursor: Cursor) -> DataType:
    word = cursor.next().key
    name, sizes = SYNONYMS.get(word, word), []
    fixed = word in ONE_CHARACTER and not cursor.accept("VARYING")
    cursor.accept("PRECISION")
    if cursor.at("("):
        sizes = [int(each.key) for each in Cursor(cursor.parenthesized()).tokens if each.key.isdecimal()]
    name = read_zone(cursor) or name
    defaults = (1,) if fixed else _DEFAULT_SIZES.get(name, ())
    return DataType(
        name, (*sizes, *(0 if sizes else size for size in defaults[len(sizes) :]))[: len(defaults)]
    )


def parse_type(text: str) -> DataType:
    return read_type(Cursor(text))
