"""CREATE PROCEDURE and CALL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from flake_orch.errors import SqlError
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.scripting.blocks import read_body
from flake_orch.sql.syntax.scripting.statements import quote_width
from flake_orch.sql.syntax.tokens import STRING, Cursor

_SETTINGS = (
    "RUNTIME_VERSION",
    "HANDLER",
    "COMMENT",
    "TARGET_PATH",
    "ARTIFACT_REPOSITORY",
    "LOG_LEVEL",
    "SERVICE",
)
_LISTS = ("PACKAGES", "IMPORTS", "EXTERNAL_ACCESS_INTEGRATIONS", "SECRETS", "ARTIFACT_REPOSITORY_PACKAGES")
_FLAGS = (("NULL",), ("COPY", "GRANTS"), ("VOLATILE",), ("IMMUTABLE",), ("CALLED", "ON", "NULL", "INPUT"))
_AFTER_TYPE = ("NOT", "NULL", "LANGUAGE", "CALLED", "RETURNS", "STRICT", "VOLATILE", "IMMUTABLE", "EXECUTE")


class Parameter(NamedTuple):
    name: str
    type: str  # as written
    default: str | None = None
    output: bool = False


@dataclass(frozen=True)
class Procedure:
    name: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    returns: str | tuple[Parameter, ...]  # a type as written, or the columns of a table
    not_null: bool
    language: str
    execute_as: str  # OWNER, CALLER or RESTRICTED CALLER
    strict: bool  # returns NULL on NULL input
    settings: Mapping[str, str]  # HANDLER, COMMENT and the like; lists are as written
    body: str | None  # None if the code is in a staged file
    body_offset: int


class Argument(NamedTuple):
    name: str | None
    text: str


class ProcedureCall(NamedTuple):
    name: tuple[str, ...]
    arguments: tuple[Argument, ...]


def read_procedure(cursor: Cursor, name: tuple[str, ...], execute_as: str = "OWNER") -> Procedure:
    """From the list of parameters, where `read_header` leaves off, to the end of the body."""
    parameters = _parameters(cursor)
    returns: str | tuple[Parameter, ...] | None = None
    language, not_null, strict, settings = "SQL", False, False, {}
    while not (cursor.done or cursor.at("AS") or cursor.at("CALL")):
        key = cursor.peek().key
        if cursor.accept("RETURNS", "NULL", "ON", "NULL", "INPUT") or cursor.accept("STRICT"):
            strict = True
        elif cursor.accept("RETURNS", "TABLE"):
            returns = _parameters(cursor)
        elif cursor.accept("RETURNS"):
            returns = _type(cursor, *_AFTER_TYPE, *_SETTINGS, *_LISTS, "AS", "COPY")
        elif cursor.accept("NOT", "NULL"):
            not_null = True
        elif cursor.accept("LANGUAGE"):
            language = cursor.choice("SQL", "JAVASCRIPT", "PYTHON", "JAVA", "SCALA")
        elif cursor.accept("EXECUTE", "AS"):
            execute_as = read_rights(cursor)
        elif cursor.accept(key, "="):
            settings[key] = _setting(cursor)
            cursor.accept(",")
        elif not any(cursor.accept(*flag) for flag in _FLAGS):
            raise cursor.error("AS")
    if returns is None:
        raise cursor.error("RETURNS")
    if language in ("SQL", "JAVASCRIPT") and not cursor.at("AS"):
        raise cursor.error("AS")
    if any(each.output and (language != "SQL" or each.default) for each in parameters):
        raise SqlError(
            "an OUT argument needs LANGUAGE SQL, and cannot have a DEFAULT.", offset=cursor.peek().start
        )
    body, offset = _body(cursor) if cursor.accept("AS") else (None, 0)
    return Procedure(
        name, parameters, returns, not_null, language, execute_as, strict, settings, body, offset
    )


def read_routine(create: str) -> Procedure:
    """From the whole text of a CREATE PROCEDURE or CREATE FUNCTION."""
    cursor = Cursor(create)
    return read_procedure(cursor, read_header(cursor).name)


def read_rights(cursor: Cursor) -> str:
    """After EXECUTE AS."""
    return "RESTRICTED CALLER" if cursor.accept("RESTRICTED", "CALLER") else cursor.choice("OWNER", "CALLER")


def read_call(cursor: Cursor) -> ProcedureCall:
    """After the word CALL."""
    return ProcedureCall(cursor.name(), read_arguments(cursor))


def read_arguments(cursor: Cursor) -> tuple[Argument, ...]:
    def argument() -> Argument:
        name = None
        if cursor.peek(1).key == "=>":
            name = cursor.identifier()
            cursor.next()
        if not (text := cursor.until() if cursor.at("SELECT") else cursor.until(",")):
            raise cursor.error("an argument")
        return Argument(name, text)

    return tuple(cursor.bracketed(argument, may_be_empty=True))


def _parameters(cursor: Cursor) -> tuple[Parameter, ...]:
    def parameter() -> Parameter:
        name = cursor.identifier()
        output = cursor.peek().key in ("OUT", "OUTPUT")
        if output or cursor.peek().key in ("IN", "INPUT"):
            cursor.next()
        written = _type(cursor, ",", "DEFAULT")
        return Parameter(name, written, cursor.until(",") if cursor.accept("DEFAULT") else None, output)

    offset = cursor.peek().start
    found = tuple(cursor.bracketed(parameter, may_be_empty=True))
    optional = [each.default is not None for each in found]
    if optional != sorted(optional):
        raise SqlError("a required argument cannot follow an optional one.", offset=offset)
    return found


def _type(cursor: Cursor, *stops: str) -> str:
    if not (written := cursor.until(*stops)):
        raise cursor.error("a data type")
    return written


def _setting(cursor: Cursor) -> str:
    if cursor.peek().kind == STRING:
        return cursor.string()
    first = cursor.index
    if cursor.at("("):
        cursor.parenthesized()
    else:
        cursor.next()
        while cursor.accept("."):
            cursor.next()
    return cursor.since(first)


def _body(cursor: Cursor) -> tuple[str, int]:
    token, first = cursor.peek(), cursor.index
    if token.kind == STRING:
        return cursor.string(), token.start + quote_width(token)
    read_body(cursor)
    return cursor.since(first), token.start
