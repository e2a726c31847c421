"""A step's statements, checks and run dates as the body of one task."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from flake_orch.errors import SqlError
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.flows.run_dates import CLOCK, declarations
from flake_orch.migrate.flows.transactions import COMMIT, Transactions
from flake_orch.migrate.output import Stems
from flake_orch.migrate.report import Note, changed, exact
from flake_orch.model import Context
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.model.names import quote
from flake_orch.sql.syntax.condition import parse_condition
from flake_orch.sql.syntax.header import DML_VERBS, QUERY_VERBS, Header, read_header
from flake_orch.sql.syntax.split import single_statement, split, statement_text
from flake_orch.sql.syntax.tokens import STRING, Cursor, string_literal, string_value, tokenize
from flake_orch.sql.syntax.use import read_use
from flake_orch.sql.syntax.variables import apply_edits
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, is_marked, readable, require_computable

_BINDING = (DML_VERBS - {"TRUNCATE"}) | {"SELECT", "CALL"}  # these take :variables wherever a value goes
_TYPED = ("DATE", "TIME", "TIMESTAMP")


def literal(value: object) -> str:
    """A Python value as the connector binds it."""
    if is_marked(value) and not isinstance(value, list | tuple | dict):
        return string_literal(str.__str__(f"{value}"))
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    if isinstance(value, int | float | Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(literal, value))
    if isinstance(value, str | date):
        return string_literal(str(value))
    raise NotConvertible(f"it binds a {type(value).__name__}")


def bound(sql: str, values: Any) -> str:
    """With its `%s`, `%(name)s` or `?` filled in."""
    if not values:
        return sql
    try:
        places = [token for token in tokenize(sql) if token.key == "?"] if "?" in sql else []
        if places and isinstance(values, list | tuple):
            pairs = zip(places, values, strict=True)
            return apply_edits(sql, [(token.start, token.end, literal(each)) for token, each in pairs])
        if isinstance(values, dict):
            return sql % {key: literal(each) for key, each in values.items()}
        return sql % tuple(map(literal, values if isinstance(values, list | tuple) else [values]))
    except (KeyError, TypeError, ValueError, SqlError) as error:
        raise NotConvertible(f"its parameters do not fit its SQL: {error}") from None


def stream_condition(sql: str) -> str | None:
    """The WHEN that a query asks, if it does nothing but ask whether streams have data."""
    try:
        cursor = Cursor(single_statement(sql))
        if is_marked(sql) or not cursor.accept("SELECT"):
            return None
        condition = parse_condition(cursor.until("AS"))
    except SqlError:
        return None
    alone = cursor.done or cursor.peek(2).key == ""
    return condition.text if alone and condition.calls(STREAM_HAS_DATA) else None


def statements(step: FlowStep) -> list[tuple[Header, str]]:
    for text in (*step.sql, *(each.query for each in step.assertions)):
        require_computable(text)
    try:
        found = [(statement_text(each), each) for text in step.sql for each in split(text)]
        return [(_header(text, cursor), text) for text, cursor in found]
    except SqlError as error:
        raise NotConvertible(f"its SQL cannot be read: {readable(error.message)}") from None


def _header(text: str, cursor: Cursor) -> Header:
    return read_header(Cursor(MARK.sub("x", text)) if is_marked(text) else cursor)


def ends_in_query(step: FlowStep) -> bool:
    """Whether its result may be what a later step is after."""
    return any(header.verb in QUERY_VERBS for header, _ in statements(step)[-1:])


class Body:
    """`home` is the task's own schema, and `step.context` the one in which the statements ran."""

    def __init__(self, step: FlowStep, home: Context) -> None:
        self.notes: list[Note] = []
        self.context = step.context
        self._variables: dict[Mark, str] = {}
        self._stems, self._worked = Stems(), False
        self._own, self._alone = step.declared, False
        lines = _use(home, step.context)
        if step.layout:
            lines.append("\n  ".join(self._laid_out(step)).removesuffix(";"))
        else:
            found = [each for each in statements(step) if not self._absorbed(*each)]
            if step.sql and not found and self.context == step.context:
                raise NotConvertible("its SQL holds no statement")
            self._alone = len(found) == 1
            lines += self._lines(found, step.autocommit)
        failures = [f"{name} {kind}" for name, kind in step.declared.items()]
        for number, (query, message) in enumerate(step.assertions, 1):
            if (inline := self._with_binds(query)) is None:
                raise NotConvertible("its query has the run's date in a name")
            failures.append(f"check_{number} EXCEPTION (-20001, {string_literal(readable(message))})")
            lines.append(f"IF (NOT COALESCE(({inline}), FALSE)) THEN\n    RAISE check_{number};\n  END IF")
        declared = [f"{name} VARCHAR DEFAULT (SELECT {mark.sql})" for mark, name in self._variables.items()]
        of_the_run = [mark.sql for mark in self._variables if CLOCK not in mark.sql]
        self.dates = declarations("".join(of_the_run), step.interval_start) if of_the_run else {}
        if len(of_the_run) < len(declared):
            declared.insert(0, f"{CLOCK[1:]} TIMESTAMP_NTZ DEFAULT (SELECT SYSDATE())")
        if of_the_run:
            how = "they come from CONFIG, or else from the time for which the graph was scheduled"
            self.notes.append(exact("run dates", how))
        self.text = _block(
            [*self.dates.values(), *declared, *failures],
            lines or ["SELECT CURRENT_WAREHOUSE()"],
            bool(step.layout),
        )

    def _absorbed(self, header: Header, text: str) -> bool:
        """A task's role and warehouse are its own properties."""
        if header.verb in ("PUT", "GET"):
            raise NotConvertible(f"{header.verb} moves files of the worker's disk, and a task has none")
        cursor = Cursor(text)
        if not (cursor.accept("USE") and cursor.peek().key in ("ROLE", "WAREHOUSE")):
            self._worked |= header.verb != "USE"
            return False
        try:
            before, self.context = self.context, read_use(cursor, self.context)
        except SqlError as error:
            raise NotConvertible(f"its USE cannot be read: {readable(error.message)}") from None
        if before != self.context and self._worked:
            raise NotConvertible("it changes its role or warehouse midway, and a task has one of each")
        return True

    def _lines(self, found: list[tuple[Header, str]], autocommit: bool) -> Iterator[str]:
        session = Transactions(autocommit)
        for each in session.explicit(found, then_commits=True):
            yield each if isinstance(each, str) else self._statement(*each)
        if session.implied:
            self.notes.append(exact("autocommit", "it is off, so the statements share a transaction"))
        if session.open and session.autocommit:
            self.notes.append(changed("transaction", "it left one open, and now commits it"))
        yield from session.end(COMMIT)

    def _laid_out(self, step: FlowStep) -> Iterator[str]:
        found = iter(statements(step))
        for depth, text in step.layout:
            if text is None:
                each = next(found)
                text = "NULL;" if self._absorbed(*each) else f"{self._statement(*each)};"
            yield "  " * depth + text

    def _statement(self, header: Header, text: str) -> str:
        # Within the task's own block, a block's RETURN would end the task.
        returns = header.verb == "BLOCK" and any(token.key == "RETURN" for token in tokenize(text))
        if not (is_marked(text) or (returns and not self._alone)):
            return text
        binds = header.verb in _BINDING or (header.verb, header.kind) == ("CREATE", "TABLE")
        if binds and "DEFAULT" not in text.upper() and (inline := self._with_binds(text)):
            return inline
        return f"EXECUTE IMMEDIATE {self._joined(text, '')}"

    def _with_binds(self, text: str) -> str | None:
        """None if a run date is anywhere but in a string that stands for a value."""
        edits, tokens = [], tokenize(text)
        for before, token in itertools.pairwise(tokens):
            if not is_marked(token.key):
                continue
            if token.kind != STRING or before.key in ("INTERVAL", "=>", "FROM"):
                return None
            value = self._joined(string_value(token), ":")
            value = f"({value})" if "||" in value else value
            typed = before.key in _TYPED
            edits.append(
                (before.start, token.end, f"{value}::{before.key}")
                if typed
                else (
                    token.start,
                    token.end,
                    " " * (before.end == token.start and before.key not in "(,=<>") + value,
                )
            )
        return readable(apply_edits(text, edits))  # what is left is in comments

    def _joined(self, text: str, colon: str) -> str:
        """An expression for `text` with the value of each mark in its place."""
        parts, marks = MARK.split(text), [Mark.read(each) for each in MARK.findall(text)]
        for mark in marks:
            if mark not in self._variables and mark.label not in self._own:
                self._variables[mark] = self._stems.take(f"run_{mark.label}")
        values = [colon + self._variables.get(mark, mark.label) for mark in marks]
        pairs = itertools.zip_longest((part and string_literal(part) for part in parts), values)
        return " || ".join(filter(None, itertools.chain(*pairs)))


def _use(home: Context, wanted: Context) -> list[str]:
    if wanted.schema and (wanted.database or home.database, wanted.schema) != home[:2]:
        return [f"USE SCHEMA {'.'.join(quote(part) for part in wanted[:2] if part)}"]
    elsewhere = wanted.database != home.database
    return [f"USE DATABASE {quote(wanted.database)}"] if wanted.database and elsewhere else []


def _block(declared: list[str], lines: list[str], scripted: bool) -> str:
    if len(lines) == 1 and not (declared or scripted):
        return lines[0]
    # Only first lines are indented, since a later one may be inside a string.
    declare = ["DECLARE", *(f"  {each};" for each in declared)] if declared else []
    return "\n".join([*declare, "BEGIN", *(f"  {line};" for line in lines), "END"])
