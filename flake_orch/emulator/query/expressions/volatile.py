"""The clock and random numbers, which are the same whenever a run is repeated.

A random value is a hash of the statement's seed, the call's place in it and the row's number.
"""

from __future__ import annotations

from datetime import UTC

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.types import (
    DATE,
    FLOAT,
    TIME,
    TIMESTAMP_LTZ,
    TIMESTAMP_NTZ,
    TIMESTAMPS,
    SqlType,
    at_micros,
    sized,
)
from flake_orch.emulator.query.coercion import cast, unify
from flake_orch.emulator.query.expressions.calls import converted, invoke, special
from flake_orch.emulator.query.library import FUNCTIONS
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value, native
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.duck import literal
from flake_orch.sql.syntax.tokens import tokenize

CLOCK = ("CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "GETDATE", "SYSTIMESTAMP", "SYSDATE")


def _now(scope: Scope, kind: SqlType, precision: Value | None = None) -> Value:
    zone = UTC if kind == TIMESTAMP_NTZ else scope.planner.settings.zone

    def fill(read: Read) -> str:
        session, writing = read.session, read.transaction is not None
        marking = kind.name in TIMESTAMPS and not writing and _sets_variables(session)
        now = at_micros(session.transactions.history.read_clock(session.id, writing, marking), zone)
        local = {DATE: now.date(), TIME: now.time(), TIMESTAMP_NTZ: now.replace(tzinfo=None)}
        return literal(local.get(kind, now), kind)

    value = Value(scope.planner.slot(fill), kind)
    if precision and type(precision.constant) is not int:
        raise errors.not_constant("CURRENT_TIMESTAMP")
    return cast(scope, value, sized(kind, precision.constant)) if precision else value


def _sets_variables(session: Session) -> bool:
    job = session.jobs.current
    return job is not None and tokenize(job.query.text)[0].key == "SET"


special(" ".join(CLOCK[:-1]), 0, 1)(lambda scope, *precision: _now(scope, TIMESTAMP_LTZ, *precision))
special("CURRENT_TIME LOCALTIME", 0, 1)(lambda scope, *precision: _now(scope, TIME, *precision))
special("CURRENT_DATE", 0)(lambda scope: _now(scope, DATE))
special("SYSDATE", 0)(lambda scope: _now(scope, TIMESTAMP_NTZ))


def draw(scope: Scope, seed: Value | None = None) -> str:
    """SQL for a text that differs from draw to draw."""
    start = seed.sql if seed else scope.planner.seed()
    return f"({start} || ':' || {scope.row_number()})"


def _bits(of: str) -> str:
    """Hashed twice, as one round leaves a pattern in texts that are alike."""
    return f"list_transform([CAST({of} AS VARCHAR)], lambda t: if(t IS NULL, NULL, hash(hash(t))))[1]"


def fraction(of: str) -> str:
    """SQL that spreads its input evenly over [0, 1)."""
    return f"(CAST({_bits(of)} >> 11 AS DOUBLE) / {2**53})"


@special("RANDOM", 0, 1)
def _random(scope: Scope, seed: Value | None = None) -> Value:
    seed = seed and converted(scope, "RANDOM", ["int"], [seed])[0]
    return native(f"CAST({_bits(draw(scope, seed))} AS HUGEINT) - {2**63}", SqlType("NUMBER", 19, 0))


@special("UUID_STRING", 0, 2)
def _uuid(scope: Scope, *named: Value) -> Value:
    if named:
        return invoke(scope, "UUID_STRING", FUNCTIONS["UUID_STRING"], named)
    version_4 = r"'(.{8})(.{4}).(.{3}).(.{3})(.{12})', '\1-\2-4\3-8\4-\5'"
    return native(f"regexp_replace(md5({draw(scope)}), {version_4})", SqlType("VARCHAR", 36))


@special("UNIFORM", 3)
def _uniform(scope: Scope, *arguments: Value) -> Value:
    *bounds, generator = converted(scope, "UNIFORM", ["Number"] * 3, arguments)
    low, high = unify(scope, bounds)
    width, share = f"(CAST({high.sql} AS DOUBLE) - {low.sql})", fraction(generator.sql)
    if low.type == FLOAT:
        return native(f"{low.sql} + {width} * {share}", FLOAT)
    steps = 10 ** (low.type.scale or 0)
    return native(f"{low.sql} + floor(({width} * {steps} + 1) * {share}) / {steps}", low.type)


@special("NORMAL", 3)
def _normal(scope: Scope, *arguments: Value) -> Value:
    mean, deviation, generator = (
        v.sql for v in converted(scope, "NORMAL", ["float", "float", "Number"], arguments)
    )
    radius, angle = fraction(generator), fraction(f"'angle' || {generator}")
    return native(f"{mean} + {deviation} * sqrt(-2 * ln(1 - {radius})) * cos(2 * pi() * {angle})", FLOAT)


def _offer_sequence(size: int, digits: int) -> None:
    @special(f"SEQ{size}", 0, 1)
    def sequence(scope: Scope, signed: Value | None = None) -> Value:
        half = 2 ** (8 * size - 1) if signed and signed.constant else 0
        wrapped = f"(CAST({scope.row_number()} AS HUGEINT) - 1 + {half}) % {2 ** (8 * size)} - {half}"
        return native(wrapped, SqlType("NUMBER", digits, 0))


for _size, _digits in ((1, 3), (2, 5), (4, 10), (8, 19)):
    _offer_sequence(_size, _digits)
