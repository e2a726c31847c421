"""Something to put after FROM that is not in the catalog."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from flake_orch.emulator.query.relations import Relation, resolver
from flake_orch.emulator.sessions.session import Session
from flake_orch.model import Context

SUPPLIED = "relation"  # in a table node's meta: a function that gives what the node stands for


def supplied(name: str, relation: Callable[[], Relation]) -> exp.Table:
    node = exp.Table(this=exp.to_identifier(name, quoted=True))
    node.meta[SUPPLIED] = lambda: relation()  # copying a tree leaves a plain function shared
    return node


@resolver
def _resolve(session: Session, node: exp.Table, context: Context) -> Relation | None:
    return node.meta[SUPPLIED]() if SUPPLIED in node.meta else None
