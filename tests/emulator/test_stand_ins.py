import pytest
from snowflake.connector.errors import ProgrammingError

from flake_orch.emulator.objects.routines.stand_ins import StandIns
from flake_orch.model.project import StandIn


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("VECTOR_INNER_PRODUCT", [41.2, 6, 0, None]),
        ("VECTOR_COSINE_SIMILARITY", [0.9930, 0.6, 0, None]),
        ("VECTOR_L1_DISTANCE", [11.8, 5, 1, None]),
        ("VECTOR_L2_DISTANCE", [6.9599, 17**0.5, 1, None]),
    ],
)
def test_vectors_are_compared_as_the_arrays_that_stand_in_for_them(account, sql, name, expected):
    sql("""CREATE TABLE t AS SELECT 1 n, [1, 2.2, 3] pair, [4, 6, 8] total UNION ALL SELECT 2, [2], [3, 4]
        UNION ALL SELECT 3, [0], [1] UNION ALL SELECT 4, NULL, [1]""")
    query = f"SELECT {name}(pair, total::VECTOR(FLOAT, 3)) FROM t ORDER BY n"
    with pytest.raises(ProgrammingError, match=r"unsupported.*VECTOR"):
        sql(query)
    account.engine.service(StandIns).add(StandIn("function", name))
    assert [value for (value,) in sql(query)] == pytest.approx(expected, abs=1e-3)
