"""What `*` stands for."""

from __future__ import annotations

import re

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only, qualifier
from flake_orch.emulator.query.values import Visible


def is_star(node: exp.Expr) -> bool:
    return type(node) is exp.Star or (type(node) is exp.Column and type(node.this) is exp.Star)


def expand(scope: Scope, node: exp.Expr) -> list[Visible]:
    star, table = node.this if isinstance(node, exp.Column) else node, qualifier(node)
    only(star, "except_", "replace", "rename", "ilike")
    columns = [c for c in scope.columns if c.starred and c.under(table)]
    if not columns:
        raise (
            errors.missing("object", ".".join(table))
            if table
            else errors.compilation("SELECT * has no columns to select.")
        )
    excluded = [each.name for each in star.args.get("except_") or ()]
    replaced = {each.alias: scope.value(each.this) for each in star.args.get("replace") or ()}
    renamed = {each.this.name: each.alias for each in star.args.get("rename") or ()}
    for name in (*excluded, *replaced, *renamed):
        if not any(each.name == name for each in columns):
            raise errors.invalid_identifier(name)
    if like := star.args.get("ilike"):
        pattern = re.escape(like.name).replace("%", ".*").replace("_", ".")
        columns = [each for each in columns if re.fullmatch(pattern, each.name, re.IGNORECASE)]
    return [
        Visible(renamed.get(each.name, each.name), replaced.get(each.name, each.value))
        for each in columns
        if each.name not in excluded
    ]
