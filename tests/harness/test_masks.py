import json
from uuid import UUID

import pytest

from flake_orch.harness.compare.data import table_differences
from flake_orch.harness.trace import Contents, Trace
from flake_orch.model import Name


def trace(tables):
    return Trace(
        tables={
            Name("D", "S", name): Contents(("A", "B"), json.dumps([[*map(str, row)] for row in rows]))
            for name, rows in tables.items()
        }
    )


def differing(native, twin, other):
    return [each.table.name for each in table_differences(trace(native), trace(other), lambda: trace(twin))]


@pytest.mark.parametrize("form", ['{{"amount":{1},"id":"{0}"}}', "order {0} of {1}", "{1}-{0}"])
def test_an_id_hides_nothing_beside_it(form):
    def rows(seed, factor=1):
        return {"T": [(n, form.format(UUID(int=seed * 10**30 + n), n * factor)) for n in (1, 2, 3)]}

    assert differing(rows(1), rows(2), rows(3)) == []
    assert differing(rows(1), rows(2), rows(3, factor=100)) == ["T"]


def star(keys, facts):
    return {"DIM": [*zip(keys, "abc", strict=True)], "FACT": [*zip("abc", facts, strict=True)]}


def test_a_foreign_key_must_point_to_the_same_row():
    runs = star((1, 2, 3), (1, 2, 3)), star((8, 9, 10), (8, 9, 10))
    assert differing(*runs, star((7, 5, 6), (7, 5, 6))) == []
    assert "FACT" in differing(*runs, star((1, 2, 3), (1, 1, 1)))
    assert "FACT" in differing(*runs, star((3, 2, 1), (1, 2, 3)))


def test_ids_that_only_coincide_may_be_in_any_order_but_not_repeat():
    runs = star((1, 2, 3), (1, 2, 3)), star((8, 9, 10), (19, 20, 21))
    assert differing(*runs, star((1, 2, 3), (3, 4, 1))) == []
    assert differing(*runs, star((1, 2, 3), (4, 4, 4))) == ["FACT"]
