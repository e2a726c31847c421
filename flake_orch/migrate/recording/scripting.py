"""A recorded program as the statements of a step, and the Scripting around them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.flows.transactions import require_in_sequence
from flake_orch.migrate.recording.paths import ERROR, RAISES, RETURNS, End, If, Node, Send, Try
from flake_orch.migrate.recording.values import ROW_COUNT, Fact
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, is_marked, readable, require_computable

_SCAN = "SELECT {} INTO {} FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())) LIMIT 1"


def _texts(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, If | Try):
            yield from [node.condition] if isinstance(node, If) else ()
            yield from _texts([*node[-2], *node[-1]])
        elif isinstance(node, Send):
            yield node.sql


def _ends(nodes: list[Node]) -> bool:
    return bool(nodes) and isinstance(nodes[-1], End)


def _choice(skipped: frozenset[str]) -> str:
    return f"skip {', '.join(sorted(skipped)) or 'nothing'}"


def _returning(nodes: list[Node]) -> Iterator[Node]:
    """With the step's choice as the task's return value."""
    for node in nodes:
        if isinstance(node, If | Try):
            yield type(node)(*node[:-2], list(_returning(node[-2])), list(_returning(node[-1])))  # type: ignore[call-arg]
        elif isinstance(node, End) and node.how == RETURNS:
            yield Send(f"CALL SYSTEM$SET_RETURN_VALUE({string_literal(_choice(node.skipped))})")
            yield End(RETURNS)
        else:
            yield node


class Writer:
    def __init__(self, program: list[Node], step: FlowStep, skips: set[frozenset[str]]) -> None:
        self._step = step
        if any(skips):
            step.skips = {_choice(each): sorted(each) for each in sorted(skips, key=sorted) if each}
            program = list(_returning(program))
        facts = (Fact.read(mark) for text in _texts(program) for mark in MARK.findall(text))
        self._names = {fact: f"result_{n}" for n, fact in enumerate(dict.fromkeys(filter(None, facts)), 1)}
        step.sql, step.layout = [], []
        step.declared = {name: fact.type for fact, name in self._names.items()}
        self._write(program, 0, last=True, handling=False)
        if any(not fact.key.startswith(ERROR) and fact.sql != ROW_COUNT for fact in self._names):
            require_in_sequence(*step.sql)

    def _line(self, depth: int, text: str | None) -> None:
        self._step.layout.append((depth, text))

    def _named(self, mark: re.Match[str], form: str) -> str:
        name = self._names.get(Fact.read(mark[0]))  # type: ignore[arg-type]
        return mark[0] if not name else name if form == "bare" else str(Mark(name, f":{name}"))

    def _write(self, nodes: list[Node], depth: int, last: bool, handling: bool) -> None:
        """`last` if the step ends with them, and `handling` inside an exception handler."""
        before = len(self._step.layout)
        for index, node in enumerate(nodes):
            final = last and all(each == End(RETURNS) for each in nodes[index + 1 :])
            if isinstance(node, Send):
                self._step.sql.append(MARK.sub(lambda mark: self._named(mark, "mark"), node.sql))
                self._line(depth, None)
                self._keep(node.key, depth)
            elif isinstance(node, If):
                self._decide(node, depth, final, handling)
            elif isinstance(node, Try):
                self._line(depth, "BEGIN")
                self._write(node.body, depth + 1, False, handling)
                self._line(depth, "EXCEPTION WHEN OTHER THEN")
                for key in ("", *(each.key for each in node.body if isinstance(each, Send) and each.key)):
                    self._keep(ERROR + key, depth + 1)
                self._write(node.handler, depth + 1, final, True)
                self._line(depth, "END;")
            elif node.how == RAISES:
                self._line(depth, "RAISE;" if handling and not node.message else self._raise(node.message))
            elif not last:
                self._line(depth, "RETURN NULL;")
        if depth and len(self._step.layout) == before:
            self._line(depth, "NULL;")

    def _decide(self, node: If, depth: int, last: bool, handling: bool) -> None:
        condition = MARK.sub(lambda mark: self._named(mark, "bare"), node.condition)
        require_computable(condition)
        if is_marked(condition):
            raise NotConvertible("it takes a decision by a value that is only known when it runs")
        then, otherwise = node.then, node.otherwise
        if not then or (_ends(otherwise) and len(otherwise) < len(then)):
            then, otherwise = otherwise, then
            plain = not condition.isidentifier()  # a comparison of counts is never NULL
            condition = f"NOT ({condition})" if plain else f"NOT COALESCE({condition}, FALSE)"
        flat = _ends(then) and (not last or then[-1] == End(RAISES))
        self._line(depth, f"IF ({condition}) THEN")
        self._write(then, depth + 1, last and not flat, handling)
        if otherwise and not flat and not (last and otherwise == [End(RETURNS)]):
            self._line(depth, "ELSE")
            self._write(otherwise, depth + 1, last, handling)
        self._line(depth, "END IF;")
        if flat and otherwise:
            self._write(otherwise, depth, last, handling)

    def _keep(self, key: str, depth: int) -> None:
        facts = {name: fact.sql for fact, name in self._names.items() if fact.key == key}
        for name in [name for name, sql in facts.items() if key.startswith(ERROR) or sql == ROW_COUNT]:
            self._line(depth, f"{name} := {facts.pop(name)};")
        if facts:
            self._line(
                depth, _SCAN.format(", ".join(facts.values()), ", ".join(f":{n}" for n in facts)) + ";"
            )

    def _raise(self, message: str) -> str:
        kind, declared = f"EXCEPTION (-20001, {string_literal(readable(message))})", self._step.declared
        name = next((key for key in declared if declared[key] == kind), f"failure_{len(declared) + 1}")
        declared[name] = kind
        return f"RAISE {name};"
