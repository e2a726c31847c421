"""Snowflake's commonest errors, worded as it words them."""

from __future__ import annotations

from collections.abc import Iterable

from flake_orch.errors import CANCELLED_ERRNO, SqlError, Unsupported


class Aborted(SqlError):
    """A cancellation or timeout. It ends the whole statement: no exception handler can catch it."""


TIMED_OUT, INVALID_IDENTIFIER = 630, 904


def cancelled() -> Aborted:
    return Aborted("SQL execution canceled", CANCELLED_ERRNO, "57014")


def timed_out(seconds: float) -> Aborted:
    message = (
        f"Statement reached its statement or warehouse timeout of {seconds:g} second(s) and was canceled."
    )
    return Aborted(message, TIMED_OUT, "57014")


def no_session() -> SqlError:
    return SqlError("Session no longer exists. New login required to access the service.", 390111, "08001")


def unexpected(error: BaseException) -> Unsupported:
    if isinstance(error, RecursionError):
        return Unsupported("SQL that is nested too deeply, or whose recursion never ends")
    if isinstance(error, MemoryError):
        return Unsupported("this statement, for which there is not enough memory")
    return Unsupported(f"the emulator failed on this statement ({error!r})")


def compilation(detail: str, errno: int = 1003, sqlstate: str = "42000") -> SqlError:
    return SqlError(f"SQL compilation error:\n{detail}", errno, sqlstate)


def missing(kind: str, name: object) -> SqlError:
    return compilation(f"{kind.capitalize()} '{name}' does not exist or not authorized.", 2003, "42S02")


def exists(name: object) -> SqlError:
    return compilation(f"Object '{name}' already exists.", 2002, "42710")


def invalid_identifier(name: str) -> SqlError:
    return compilation(f"invalid identifier '{name}'", INVALID_IDENTIFIER)


def division_by_zero() -> SqlError:
    return SqlError("Division by zero", 100051, "22012")


def argument_types(function: str, types: Iterable[object]) -> SqlError:
    detail = f"Invalid argument types for function '{function}': ({', '.join(map(str, types))})"
    return compilation(detail, 1044, "42P13")


def not_constant(function: str) -> SqlError:
    return SqlError(f"An argument to function '{function}' needs to be constant.", 1015, "22023")
