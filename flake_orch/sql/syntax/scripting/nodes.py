"""The tree of a Scripting block. Fields are in the order of the source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    offset: int  # into the text that was parsed


Body = tuple[Node, ...]


@dataclass(frozen=True)
class Expression(Node):
    text: str


@dataclass(frozen=True)
class Sql(Node):
    """A plain statement. An INTO clause is blanked out of `text`, so offsets still hold."""

    text: str
    into: tuple[str, ...] = ()


@dataclass(frozen=True)
class Immediate(Node):
    source: Expression
    using: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Async(Node):
    statement: Node


@dataclass(frozen=True)
class Await(Node):
    name: str | None  # of a RESULTSET; None for ALL


Value = Expression | Sql | Immediate | Async


@dataclass(frozen=True)
class DeclareVariable(Node):
    name: str
    type: str | None  # as written
    value: Value | None


@dataclass(frozen=True)
class DeclareResultSet(Node):
    name: str
    value: Value | None


@dataclass(frozen=True)
class DeclareCursor(Node):
    name: str
    source: Sql | str  # a query, or the name of a RESULTSET


@dataclass(frozen=True)
class DeclareException(Node):
    name: str
    code: int
    message: str


@dataclass(frozen=True)
class Assign(Node):
    name: str
    value: Value


@dataclass(frozen=True)
class Branch(Node):
    condition: Expression
    body: Body


@dataclass(frozen=True)
class Choice(Node):
    """IF or CASE. With an operand, each branch's condition is a value to compare it with."""

    operand: Expression | None
    branches: tuple[Branch, ...]
    otherwise: Body


@dataclass(frozen=True)
class Loop(Node):
    """WHILE, REPEAT or LOOP."""

    condition: Expression | None
    body: Body
    until: Expression | None
    label: str | None


@dataclass(frozen=True)
class ForCounter(Node):
    name: str
    reverse: bool
    first: Expression
    last: Expression
    body: Body
    label: str | None


@dataclass(frozen=True)
class ForRows(Node):
    name: str
    source: Sql | str  # a query, or the name of a cursor or RESULTSET
    body: Body
    label: str | None


@dataclass(frozen=True)
class Jump(Node):
    """BREAK, or CONTINUE."""

    leaves: bool
    label: str | None


@dataclass(frozen=True)
class Open(Node):
    name: str
    using: tuple[Expression, ...]


@dataclass(frozen=True)
class Fetch(Node):
    name: str
    into: tuple[str, ...]


@dataclass(frozen=True)
class Close(Node):
    name: str


@dataclass(frozen=True)
class Return(Node):
    value: Value | None


@dataclass(frozen=True)
class ReturnTable(Node):
    source: Sql | str  # a query, or the name of a cursor or RESULTSET


@dataclass(frozen=True)
class Raise(Node):
    name: str | None


@dataclass(frozen=True)
class Handler(Node):
    names: tuple[str, ...]
    continues: bool
    body: Body


@dataclass(frozen=True)
class Block(Node):
    declarations: Body = ()
    body: Body = ()
    handlers: tuple[Handler, ...] = ()


def walk(node: Node) -> Iterator[Node]:
    """`node` and everything inside it, in the order of the source."""
    yield node
    for value in vars(node).values():
        for child in value if isinstance(value, tuple) else (value,):
            if isinstance(child, Node):
                yield from walk(child)
