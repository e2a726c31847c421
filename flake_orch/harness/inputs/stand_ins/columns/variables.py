"""The declared types of the variables and functions' parameters that statements match columns with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from flake_orch.errors import SqlError
from flake_orch.harness.inputs.stand_ins.columns.shapes import TEXT, family
from flake_orch.model import Statement
from flake_orch.sql.syntax.datatypes import parse_type
from flake_orch.sql.syntax.scripting import nodes, parse_body, read_routine


def variable_types(bodies: Iterable[str], procedures: Iterable[Statement]) -> dict[str, str]:
    """By name. A text is left out, since it converts to anything, and so is a name that has two types."""
    found = defaultdict[str, dict[str, str]](dict)
    for declared in (*map(_in_body, bodies), *map(_in_procedure, procedures)):
        with suppress(SqlError, RecursionError):
            for name, kind in declared:
                found[name][family(kind)] = kind
    return {
        name: kind
        for name, kinds in found.items()
        for kind in kinds.values()
        if len(kinds) == 1 and TEXT not in kinds
    }


def parameter_types(functions: Iterable[Statement]) -> dict[tuple[str, int], list[str]]:
    """By a function's last name and its number of parameters."""
    found = {}
    for create in functions:
        with suppress(SqlError):
            types = [str(parse_type(each.type)) for each in read_routine(create.text).parameters]
            found[create.name.name if create.name else "", len(types)] = types
    return found


def _in_body(text: str) -> Iterator[tuple[str, str]]:
    for node in nodes.walk(parse_body(text)):
        if isinstance(node, nodes.DeclareVariable) and node.type:
            yield node.name, node.type


def _in_procedure(create: Statement) -> Iterator[tuple[str, str]]:
    procedure = read_routine(create.text)
    if procedure.language == "SQL" and procedure.body:
        yield from ((each.name, each.type) for each in procedure.parameters)
        yield from _in_body(procedure.body)
