"""Walks the tree of one anonymous block, or of one call of a SQL procedure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.core.types import BOOLEAN, INTEGER, VARCHAR, SqlType
from flake_orch.emulator.scripting import frames
from flake_orch.emulator.scripting.children import Children
from flake_orch.emulator.scripting.exceptions import (
    EXPRESSION_ERROR,
    STATEMENT_ERROR,
    Caught,
    Guard,
    Jumped,
    Raised,
    Returned,
)
from flake_orch.emulator.scripting.expressions import binds, equal, evaluate, is_field, passed, positional
from flake_orch.emulator.scripting.values import (
    NULL,
    Misuse,
    Record,
    ResultSet,
    RowCursor,
    Scope,
    Typed,
    Variable,
    convert,
    inferred,
    native,
    parse_type,
    typed_row,
)
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.sql.syntax.scripting import nodes, parse_body
from flake_orch.sql.syntax.scripting.nodes import Body, Expression, Node, Sql
from flake_orch.sql.syntax.split import single_statement
from flake_orch.sql.syntax.tokens import Cursor

_BUILT_IN = {
    **dict.fromkeys(("SQLROWCOUNT", "ACTIVITY_COUNT", "SQLCODE"), INTEGER),
    **dict.fromkeys(("SQLFOUND", "SQLNOTFOUND"), BOOLEAN),
    **dict.fromkeys(("SQLID", "SQLERRM", "SQLSTATE"), VARCHAR),
}


def run_body(
    session: Session, text: str, arguments: Mapping[str, Typed], outputs: Mapping[str, Variable] | None = None
) -> Typed | Result:
    """What the block returns: a value, or a table. `outputs` get the last values of those arguments."""
    interpreter = Interpreter(session)
    scope = Scope(interpreter.built_in)
    scope.update({name: Variable(value) for name, value in arguments.items()})
    returned: Typed | Result = NULL
    try:
        interpreter.run((parse_body(text),), scope, ())
    except Returned as signal:
        returned = signal.value
    except Raised as raised:
        raise raised.uncaught(text) from None
    except Misuse as error:
        raise SqlError(error.message, error.errno, error.sqlstate, error.offset) from None
    except Jumped:
        raise errors.compilation("BREAK or CONTINUE is not inside a loop of that label.") from None
    interpreter.children.finish()
    for name, target in (outputs or {}).items():
        last = scope.named(name, Variable).content
        target.content = convert(session, last, target.content.type or last.type)
    return returned


def execute_immediate(session: Session, node: nodes.Immediate, scope: Scope) -> Result:
    text = convert(session, evaluate(session, scope, node.source.text), VARCHAR).value or ""
    using = positional(evaluate(session, scope, each.text) for each in node.using)
    if ";" in text and _is_control_flow(text):
        text = f"BEGIN {text}\n; END"
    if (statement := single_statement(text)) != text:  # errors count lines from the start of the string
        statement = text[: Cursor(text).peek().start] + statement
    return frames.execute(session, statement, using)


def _is_control_flow(text: str) -> bool:
    """A branch or loop may stand here without a block around it."""
    with suppress(SqlError):
        return isinstance(parse_body(text), nodes.Choice | nodes.Loop | nodes.ForCounter | nodes.ForRows)
    return False


class Interpreter:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.built_in = Scope()
        self.built_in.update({name: Variable(Typed(None, kind)) for name, kind in _BUILT_IN.items()})
        self.children = Children()
        self._handling: Raised | None = None
        self._budget: frames.Budget | None = None

    def run(self, body: Body, scope: Scope, guards: tuple[Guard, ...]) -> None:
        """A handler is sought where the exception arises, for a CONTINUE handler comes back to there."""
        for node in body:
            try:
                self._step(node, scope, guards)
                continue
            except _Failed as failure:
                raised = failure.raised
            except SqlError as error:
                raised = _raised(STATEMENT_ERROR, error, node)
            self._handle(raised, guards)

    def _handle(self, raised: Raised, guards: tuple[Guard, ...]) -> None:
        for depth, guard in reversed(list(enumerate(guards))):
            if handler := guard.handler_for(raised):
                if not handler.continues:
                    raise Caught(guard, handler, raised)
                return self._run_handler(handler, raised, guard.scope, guards[:depth])
        raise raised

    def _run_handler(
        self, handler: nodes.Handler, raised: Raised, outer: Scope, guards: tuple[Guard, ...]
    ) -> None:
        scope = Scope(outer)
        scope["SQLCODE"] = Variable(native(raised.error.errno))
        scope["SQLERRM"] = Variable(native(raised.error.message))
        scope["SQLSTATE"] = Variable(native(raised.error.sqlstate))
        previous, self._handling = self._handling, raised
        try:
            self.run(handler.body, scope, guards)
        finally:
            self._handling = previous

    def _step(self, node: Node, scope: Scope, guards: tuple[Guard, ...]) -> None:
        match node:
            case nodes.Assign():
                self._assign(scope.named(node.name, Variable, ResultSet), node.value, scope)
            case nodes.Sql() | nodes.Immediate():
                self._statement(node, scope)
            case nodes.Expression():
                self._value(node, scope)
            case nodes.Async():
                self._launch(node, None, scope)
            case nodes.Await():
                self.children.collect(scope.named(node.name, ResultSet) if node.name else None)
            case nodes.Choice():
                self.run(self._choose(node, scope), Scope(scope), guards)
            case nodes.Loop() | nodes.ForCounter() | nodes.ForRows():
                self._loop(node, scope, guards)
            case nodes.Block():
                self._block(node, Scope(scope), guards)
            case nodes.Jump():
                raise Jumped(node)
            case nodes.Return():
                raise Returned(self._value(node.value, scope) if node.value else NULL)
            case nodes.ReturnTable():
                raise Returned(self._table(node.source, scope))
            case nodes.Raise():
                raise _Failed(self._exception(node, scope))
            case nodes.Open():
                self._open(
                    scope.named(node.name, RowCursor), [self._value(each, scope) for each in node.using]
                )
            case nodes.Fetch():
                self._fetch(node, scope)
            case nodes.Close():
                scope.named(node.name, RowCursor).result = None
            case _:
                self._declare(node, scope)

    def _block(self, block: nodes.Block, scope: Scope, guards: tuple[Guard, ...]) -> None:
        self.run(block.declarations, scope, guards)  # a block's handlers do not cover its declarations
        guard = Guard(block.handlers, scope)
        try:
            self.run(block.body, Scope(scope), (*guards, guard))  # handlers do not see what LET declares
        except Caught as caught:
            if caught.guard is not guard:
                raise
            self._run_handler(caught.handler, caught.raised, scope, guards)

    def _exception(self, node: nodes.Raise, scope: Scope) -> Raised:
        if node.name:
            declared = scope.named(node.name, nodes.DeclareException)
            return Raised(declared, SqlError(declared.message, declared.code, "P0001"), node.offset)
        if not self._handling:
            raise Misuse.of(errors.compilation("RAISE needs an exception's name outside a handler."))
        return self._handling

    # Variables

    def _declare(self, node: Node, scope: Scope) -> None:
        match node:
            case nodes.DeclareException():
                scope[node.name] = node
            case nodes.DeclareCursor(source=source):
                rows = source if isinstance(source, Sql) else scope.named(source, ResultSet)
                scope[node.name] = RowCursor(rows, scope)
            case nodes.DeclareResultSet():
                self._initialize(node, ResultSet(), scope)
            case nodes.DeclareVariable():
                if not node.type and isinstance(node.value, Expression) and is_field(scope, node.value.text):
                    detail = f"variable '{node.name}' cannot have its type inferred from initializer"
                    raise Misuse.of(errors.compilation(detail, 92228, "P0000"))
                self._initialize(
                    node, Variable(Typed(None, parse_type(node.type) if node.type else None)), scope
                )

    def _initialize(
        self, node: nodes.DeclareVariable | nodes.DeclareResultSet, new: Variable | ResultSet, scope: Scope
    ) -> None:
        try:
            if node.value:
                self._assign(new, node.value, scope)
        finally:  # last, so that its value can name an outer variable that it hides
            scope[node.name] = new

    def _assign(self, target: Variable | ResultSet, value: nodes.Value, scope: Scope) -> None:
        if isinstance(target, Variable):
            self._store(target, self._value(value, scope), value)
        elif isinstance(value, nodes.Async):
            self._launch(value, target, scope)
        elif not isinstance(value, Expression):
            target.result = self._statement(value, scope)
        elif isinstance(other := scope.find(value.text.upper()), ResultSet):
            target.result = other.result
        else:
            target.result = self._statement(Sql(value.offset, value.text), scope)

    def _store(self, target: Variable, given: Typed, at: Node) -> None:
        if to := target.content.type or (given.type and inferred(given.type)):
            target.content = self._as(to, given, at)

    def _as(self, to: SqlType, given: Typed, at: Node) -> Typed:
        try:
            return convert(self.session, given, to)
        except SqlError as error:
            raise _Failed(_raised(EXPRESSION_ERROR, error, at)) from None

    def _value(self, node: nodes.Value, scope: Scope) -> Typed:
        try:
            if isinstance(node, Expression):
                return evaluate(self.session, scope, node.text)
            result = self._query(node, scope)
            if len(result.rows) > 1:
                raise SqlError("Single-row subquery returns more than one row.", 90150, "22000")
            return Typed(result.rows[0][0] if result.rows else None, result.fields[0].type)
        except SqlError as error:
            raise _Failed(_raised(EXPRESSION_ERROR, error, node)) from None

    def _holds(self, condition: Expression, scope: Scope) -> bool:
        return bool(self._as(BOOLEAN, self._value(condition, scope), condition).value)

    # SQL

    def _query(self, node: Node, scope: Scope, using: Sequence[Typed] = (), child: bool = False) -> Result:
        if isinstance(node, nodes.Immediate):
            return execute_immediate(self.session, node, scope)
        if not isinstance(node, Sql):
            raise Misuse.of(errors.compilation("ASYNC takes a statement, and gives a RESULTSET."))
        variables = None if child else passed(scope, node.text)
        return frames.execute(self.session, node.text, binds(scope, node.text) | positional(using), variables)

    def _statement(self, node: Node, scope: Scope) -> Result:
        result = self._query(node, scope)
        changed = frames.rows_changed(result)
        status = {
            "SQLROWCOUNT": changed,
            "SQLFOUND": None if changed is None else changed > 0,
            "SQLNOTFOUND": None if changed is None else changed == 0,
            "ACTIVITY_COUNT": result.rowcount if changed is None else changed,
            "SQLID": self.session.queries[-1].id,
        }
        self.built_in.update(
            {name: Variable(Typed(value, _BUILT_IN[name])) for name, value in status.items()}
        )
        if isinstance(node, Sql) and node.into:
            self._into(node, result, scope)
        return result

    def _launch(self, node: nodes.Async, target: ResultSet | None, scope: Scope) -> None:
        self.children.launch(lambda: self._query(node.statement, scope, child=True), target)

    def _into(self, node: Sql, result: Result, scope: Scope) -> None:
        if len(result.fields) != len(node.into):
            raise errors.compilation(
                f"INTO names {len(node.into)} variables for {len(result.fields)} columns."
            )
        if len(result.rows) > 1:
            message = f"A SELECT INTO statement expects exactly 1 returned row, but got {len(result.rows)}."
            raise SqlError(message, 92217, "P0000")
        row = result.rows[0] if result.rows else (None,) * len(node.into)
        for name, value in zip(node.into, typed_row(result, row), strict=True):
            self._store(scope.named(name, Variable), value, node)

    # Cursors

    def _open(self, cursor: RowCursor, using: Sequence[Typed] = ()) -> Result:
        source = cursor.source
        result = self._query(source, cursor.scope, using) if isinstance(source, Sql) else source.result
        if result is None:
            raise SqlError("The RESULTSET has no query assigned to it.", 92226, "P0000")
        cursor.result, cursor.rows = result, iter(result.rows)
        return result

    def _fetch(self, node: nodes.Fetch, scope: Scope) -> None:
        cursor = scope.named(node.name, RowCursor)
        if cursor.result is None:
            raise SqlError(f"CURSOR '{node.name}' is not open.", 92223, "P0000")
        row = next(cursor.rows, (None,) * len(cursor.result.fields))
        for name, value in zip(node.into, typed_row(cursor.result, row), strict=False):
            self._store(scope.named(name, Variable), value, node)

    def _cursor(self, source: Sql | str, scope: Scope) -> RowCursor:
        found = source if isinstance(source, Sql) else scope.named(source, RowCursor, ResultSet)
        return found if isinstance(found, RowCursor) else RowCursor(found, scope)

    def _table(self, source: Sql | str, scope: Scope) -> Result:
        cursor = self._cursor(source, scope)
        return cursor.result or self._open(cursor)

    # Branches and loops

    def _choose(self, node: nodes.Choice, scope: Scope) -> Body:
        operand = self._value(node.operand, scope) if node.operand else None
        for branch in node.branches:
            if operand is None:
                if self._holds(branch.condition, scope):
                    return branch.body
            elif equal(self.session, operand, self._value(branch.condition, scope)):
                return branch.body
        return node.otherwise

    def _loop(
        self, node: nodes.Loop | nodes.ForCounter | nodes.ForRows, scope: Scope, guards: tuple[Guard, ...]
    ) -> None:
        outer, cursor = self._budget, None
        turns: Iterable[Mapping[str, object]]
        if isinstance(node, nodes.ForRows):  # it surely ends, however long it takes
            cursor = self._cursor(node.source, scope)
            turns = self._rows(node.name, cursor)
        else:
            self._budget = outer or frames.Budget(self.session)
            turns = self._turns(node, scope) if isinstance(node, nodes.Loop) else self._counts(node, scope)
        step = self._budget.step if self._budget else self.session.jobs.job.checkpoint
        try:
            for names in turns:
                step()
                inner = Scope(scope)
                inner.update(names)
                try:
                    self.run(node.body, inner, guards)
                except Jumped as jumped:
                    if jumped.jump.label not in (None, node.label):
                        raise
                    if jumped.jump.leaves:
                        break
        finally:
            self._budget = outer
            if cursor:
                cursor.result = None

    def _turns(self, node: nodes.Loop, scope: Scope) -> Iterator[Mapping[str, object]]:
        while not node.condition or self._holds(node.condition, scope):
            yield {}
            if node.until and self._holds(node.until, scope):
                return

    def _counts(self, node: nodes.ForCounter, scope: Scope) -> Iterator[Mapping[str, object]]:
        first, last = (
            self._as(INTEGER, self._value(end, scope), end).value for end in (node.first, node.last)
        )
        counts = range(0) if first is None or last is None else range(first, last + 1)
        for count in reversed(counts) if node.reverse else counts:
            yield {node.name: Variable(native(count))}

    def _rows(self, name: str, cursor: RowCursor) -> Iterator[Mapping[str, object]]:
        result = cursor.result or self._open(cursor)
        columns = [each.name for each in result.fields]
        for row in cursor.rows:
            yield {name: Record(zip(columns, typed_row(result, row), strict=True))}


class _Failed(Exception):
    """The current statement failed, and no handler has been sought yet."""

    def __init__(self, raised: Raised) -> None:
        self.raised = raised


def _raised(kind: str, error: SqlError, at: Node) -> Raised:
    if isinstance(error, Misuse) or not frames.catchable(error):
        raise error
    return Raised(kind, error, at.offset)
