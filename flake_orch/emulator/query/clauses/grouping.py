"""GROUP BY, DISTINCT and set operations, on values that can be equal and yet be stored differently."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from flake_orch.emulator.query.coercion import group_key, has_spellings
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Query, Value, listed


def distinct(scope: Scope, values: Sequence[Value]) -> str:
    if not any(has_spellings(each.type) for each in values):
        return "DISTINCT "
    return f"DISTINCT ON ({listed([group_key(scope, each) for each in values])}) "


def representing(scope: Scope, keys: Sequence[Value]) -> Callable[[str], str]:
    """What rewrites SQL that is computed for each group, to use one of the group's spellings of each key."""
    chosen = {
        each.sql: f"if(grouping({group_key(scope, each).sql}) = 0, min({each.sql}), NULL)"
        for each in keys
        if has_spellings(each.type) and not each.known
    }
    if not chosen:
        return str
    pieces = sorted([*chosen, *scope.summaries], key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, pieces))})(?!\w)")
    return lambda sql: pattern.sub(lambda found: chosen.get(found[0], found[0]), sql)


def combine(scope: Scope, operator: str, parts: Sequence[Query]) -> Query:
    """UNION, INTERSECT or EXCEPT, without ALL."""
    keys = [[group_key(scope, each.value) for each in part.columns] for part in parts]
    rows, tests = parts[0].sql, ["true"]
    for part, theirs in zip(parts[1:], keys[1:], strict=True):
        if operator == "UNION":
            rows += f" UNION ALL {part.sql}"
        else:
            same = " AND ".join(
                f"{a.sql} IS NOT DISTINCT FROM {b.sql}" for a, b in zip(keys[0], theirs, strict=True)
            )
            tests.append(f"{'NOT ' * (operator == 'EXCEPT')}EXISTS (FROM ({part.sql}) WHERE {same})")
    sql = f"SELECT DISTINCT ON ({listed(keys[0])}) * FROM ({rows}) WHERE {' AND '.join(tests)}"
    return Query(sql, parts[0].columns)
