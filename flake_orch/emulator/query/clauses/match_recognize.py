"""MATCH_RECOGNIZE. In Snowflake a DEFINE cannot see the match, so each row's symbols are computed first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.core.types import BOOLEAN, INTEGER, VARCHAR
from flake_orch.emulator.query import bridge, values
from flake_orch.emulator.query.clauses.row_patterns import matches, read_pattern
from flake_orch.emulator.query.coercion import condition, sortable
from flake_orch.emulator.query.expressions import calls, ordering
from flake_orch.emulator.query.expressions.aggregates import aggregate, is_aggregate
from flake_orch.emulator.query.expressions.basic import deferred, raw
from flake_orch.emulator.query.expressions.natives import COUNT
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import column_name, describe, only
from flake_orch.emulator.query.values import Query, Value, Visible, listed
from flake_orch.errors import Unsupported
from flake_orch.sql.references.respelling import FRAMES

NAVIGATION = {"PREV": "LAG", "NEXT": "LEAD", "FIRST": "FIRST_VALUE", "LAST": "LAST_VALUE"}
_ABOUT_MATCH = {"MATCH_NUMBER": COUNT, "MATCH_SEQUENCE_NUMBER": COUNT, "CLASSIFIER": VARCHAR}
_FIELDS = [Field("", kind) for kind in (INTEGER, *_ABOUT_MATCH.values(), BOOLEAN, BOOLEAN)]  # of `matches`
_PICKS = {"FIRST_VALUE": "MIN_BY", "LAST_VALUE": "MAX_BY"}  # which can be kept to one symbol's rows
_AROUND_CALL = (exp.Window, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)


def recognize(scope: Scope, node: exp.Expr) -> Query:
    """Over the scope's source."""
    clauses = ("partition_by", "order", "measures", "rows", "after", "pattern", "define")
    only(node, "this", *clauses, "alias", "joins", "sample")
    pattern, shown = read_pattern(node.text("pattern")), node.text("rows") or "ONE"
    if pattern.excludes and "UNMATCHED" in shown:
        raise errors.compilation("A PATTERN with an exclusion cannot be used WITH UNMATCHED ROWS.")
    part, position, flags, rows, found = map(
        scope.planner.name, ("part", "position", "flags", "rows", "found")
    )
    keys = [Visible(column_name(each), scope.value(each)) for each in node.args.get("partition_by") or ()]
    partition = f"PARTITION BY {listed([sortable(scope, each.value) for each in keys])}" if keys else ""
    order = ordering.order_by(scope, node.args["order"].expressions if node.args.get("order") else ())
    _add(scope, f"row_number() OVER ({partition}{order}) AS {position}")
    _add(scope, f"dense_rank() OVER ({partition.replace('PARTITION', 'ORDER', 1)}) AS {part}")

    defining = _Expressions(scope, pattern.symbols, [part], position)
    tests = {each.alias: condition(scope, defining.read(each.this)) for each in node.args.get("define") or ()}
    digits = " || ".join(f"if({tests.get(each, 'true')}, '1', '0')" for each in pattern.symbols)
    _add(scope, f"{digits or repr('0')} AS {flags}")
    given = [node.text("pattern"), *_skip(node.text("after"), pattern.symbols)]
    words = Value(f"string_agg({flags}, ' ' ORDER BY {position})", VARCHAR)
    search = bridge.rows(scope, matches, [words, *map(values.string, given)], _FIELDS)
    scope.source = (
        f"(WITH {rows} AS MATERIALIZED (FROM {scope.source}) SELECT {rows}.*, {found} FROM {rows} JOIN "
        f"(SELECT {part} AS part, unnest({search}) AS {found} FROM {rows} GROUP BY {part}) "
        f"ON {part} = part AND {position} = {found}.f0 + 1)"
    )

    number, _, symbol, excluded, last = (f"{found}.f{n}" for n in range(1, len(_FIELDS)))
    about = {name: Value(f"{found}.f{n}", kind) for n, (name, kind) in enumerate(_ABOUT_MATCH.items(), 1)}
    single = shown.startswith("ONE")
    measuring = _Expressions(scope, pattern.symbols, [part, number], position, about, single)
    columns = keys if single else [each for each in scope.columns if each.starred and each.bare]
    for measure in node.args.get("measures") or ():
        only(measure, "this")
        value = _unless_null(number, scope.value(measuring.read(measure.this.unalias())))
        columns.append(Visible(column_name(measure.this), value))
    if not columns:
        raise errors.compilation("SELECT with no columns")
    kept = f"{symbol if 'OMIT' in shown else number} IS NOT NULL AND NOT {excluded}"
    kept = last if single else "true" if "UNMATCHED" in shown else kept
    # The measures see the rows that are left out.
    result = scope.select(
        columns, f" QUALIFY row_number() OVER () > 0 AND {kept} ORDER BY {part}, {number}, {position}"
    )
    return Query(result.sql, [each._replace(table=scope.columns[0].table) for each in result.columns])


def _add(scope: Scope, column: str) -> None:
    scope.source, scope.row = f"(SELECT *, {column}{scope.from_clause()})", ""


def _skip(after: str, symbols: Sequence[str]) -> tuple[str, str]:
    """PAST or NEXT; or FIRST or LAST, with a symbol."""
    kind, _, written = after.removeprefix("AFTER MATCH SKIP ").removeprefix("TO ").partition(" ")
    if kind not in ("FIRST", "LAST"):
        return kind, ""
    if (target := written if written in symbols else written.upper()) not in symbols:
        raise errors.invalid_identifier(target)
    return kind, target


def _unless_null(test: str, value: Value) -> Value:
    return Value(f"CASE WHEN {test} IS NOT NULL THEN {value.typed} END", value.type)


@dataclass
class _Expressions:
    """Gives each function the window that is implied: the partition in DEFINE, the match in MEASURES."""

    scope: Scope
    symbols: Sequence[str]
    partition: Sequence[str]
    position: str
    about: dict[str, Value] = field(default_factory=dict)  # empty in DEFINE
    final: bool = False

    def read(self, node: exp.Expr, nested: bool = False) -> exp.Expr:
        def translated(each: exp.Expr) -> exp.Expr:
            if isinstance(each, exp.Query):
                return each.copy()  # `transform` does not enter a new node
            value = self._special(each, nested)
            return deferred(lambda *_: value) if value else each

        return node.transform(translated)

    def _refusal(self, node: exp.Expr) -> Unsupported:
        return Unsupported(
            f"{describe(node)} in the {'MEASURES' if self.about else 'DEFINE'} of MATCH_RECOGNIZE"
        )

    def _special(self, node: exp.Expr, nested: bool) -> Value | None:
        name, arguments = calls.read_call(node)
        if isinstance(node, exp.Column) and node.table in self.symbols:
            return self._windowed(exp.Anonymous(this="LAST", expressions=[node.copy()]), self.final)
        if isinstance(node, exp.Column) and node.name in self.about and not self.scope.find(node.name):
            return self.about[node.name]  # the brackets are optional
        if name in _ABOUT_MATCH:
            if arguments or not self.about:
                raise self._refusal(node)
            return self.about[name]
        if not (name in FRAMES or name in NAVIGATION or isinstance(node, _AROUND_CALL) or is_aggregate(node)):
            return None
        if nested or (FRAMES.get(name) and not self.about):
            raise self._refusal(node)
        return self._windowed(arguments[0] if name in FRAMES else node, FRAMES.get(name, self.final))

    def _windowed(self, written: exp.Expr, final: bool) -> Value:
        window = written.copy() if isinstance(written, exp.Window) else exp.Window(this=written.copy())
        call, framed = window.this, bool(window.args.get("spec"))
        only(window, "this", "spec", "over")
        while isinstance(call, _AROUND_CALL):
            call = call.this
        given, arguments = calls.read_call(call)
        name, symbol = NAVIGATION.get(given, given), self._symbol(call, written)
        neighbour = name in ("LAG", "LEAD")
        if not self.about:
            allowed = (
                not symbol and given not in ("PREV", "FIRST") and (framed or neighbour or name in _PICKS)
            )
        elif name in _PICKS:
            allowed = (final or not symbol) and len(arguments) == 1 and call is window.this
        else:
            allowed = not (symbol and neighbour)
        if not allowed:
            raise self._refusal(written)
        for each in arguments:
            each.replace(self.read(each, nested=True))
        position = raw(self.position, INTEGER)
        if self.about and name in _PICKS:
            name = _PICKS[name]
            call.append("expressions", position.copy())
        if name != given:
            call.set("this", name)
        window.set("partition_by", [raw(each, INTEGER) for each in self.partition])
        window.set("order", exp.Order(expressions=[exp.Ordered(this=position)]))
        if not (framed or neighbour) and (final or given == "LAST"):
            end = {"end": "UNBOUNDED", "end_side": "FOLLOWING"} if final else {}
            window.set("spec", exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", **end))
        value = self._computed(window, name, symbol)
        if self.scope.hoisted:
            raise self._refusal(written)
        return value

    def _computed(self, window: exp.Window, name: str, symbol: str) -> Value:
        if not self.about:
            return aggregate(self.scope, window)
        classifier = self.about["CLASSIFIER"].sql  # NULL in an empty match
        filters = [f"{classifier} = {values.string(symbol).sql}"] if symbol else []
        if name == "COUNT":
            return aggregate(self.scope, window, filters or [f"{classifier} IS NOT NULL"])
        return _unless_null(classifier, aggregate(self.scope, window, filters))

    def _symbol(self, call: exp.Expr, written: exp.Expr) -> str:
        """The one to whose rows the call is kept, if any. It is taken off the columns."""
        nodes = call.walk(prune=lambda each: isinstance(each, exp.Query))
        columns = [each for each in nodes if isinstance(each, exp.Column)]
        marked = [each for each in columns if each.table in self.symbols]
        symbols = {each.table for each in marked}
        # A bare name that is no column is a part of a date, or CLASSIFIER.
        symbols |= {"" for each in columns if each.table not in symbols and self.scope.find(each.name)}
        if len(symbols) > 1:
            raise self._refusal(written)
        for each in marked:
            each.replace(each.this if each.is_star else exp.Column(this=each.this))
        return symbols.pop() if symbols else ""
