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


def stand_in(account, *names):
    account.connect().session.service(StandIns).update(StandIn("function", name) for name in names)


def test_points_are_measured_as_the_text_that_stands_in_for_them(account, sql):
    with pytest.raises(ProgrammingError, match=r"unsupported.*ST_X"):
        sql("SELECT ST_X('POINT(1 2)')")
    stand_in(account, "ST_MAKEPOINT", "ST_DISTANCE", "ST_DWITHIN", "ST_X", "ST_Y", "ST_ASWKT")
    sql("""CREATE TABLE t AS SELECT $1 n, $2 g FROM VALUES (1, 'SRID=4326;POINT(1 0)'),
        (2, '{"coordinates": [-1.5, 2e-1], "type": "Point"}'), (3, 'no point'), (4, NULL)""")
    assert sql(
        "SELECT ST_X(g), ST_Y(g::GEOGRAPHY), ST_DWITHIN(g, ST_MAKEPOINT(0, 0), 120000) FROM t ORDER BY n"
    ) == [(1, 0, True), (-1.5, 0.2, False), (0, 0, True), (None, None, None)]
    assert sql("SELECT ST_ASWKT(g) FROM t WHERE n = 2") == [("POINT(-1.5 0.2)",)]
    assert sql("SELECT ST_DISTANCE(ST_MAKEPOINT(0, 0), ST_MAKEPOINT(1, 1))") == [
        (pytest.approx(157249.628092508),)
    ]


@pytest.fixture
def read(account, sql):
    """Run `SnowflakeFile.open(url, ...)` and what follows it, in a function."""
    sql("CREATE STAGE st DIRECTORY = (ENABLE = TRUE)")
    sql("COPY INTO '@st/a b/%41.csv' FROM (SELECT 'é') SINGLE = TRUE FILE_FORMAT = (COMPRESSION = NONE)")
    sql("ALTER STAGE st REFRESH")
    stand_in(account, "BUILD_SCOPED_FILE_URL", "BUILD_STAGE_FILE_URL")

    def read(url, rest, kind="FUNCTION"):
        sql(f"""CREATE OR REPLACE {kind} f(url STRING) RETURNS STRING LANGUAGE PYTHON RUNTIME_VERSION = 3.11
            HANDLER = 'run' AS $$from snowflake.snowpark.files import SnowflakeFile
run = lambda *given: SnowflakeFile.open(given[-1], {rest}$$""")
        return sql(f"CALL f({url})" if kind == "PROCEDURE" else f"SELECT f({url}) FROM DIRECTORY(@st)")[0][0]

    return read


def test_snowflakefile_reads_a_staged_file(read):
    assert read("BUILD_SCOPED_FILE_URL(@st, relative_path)", "'r').readall()") == "é\n"
    assert read("BUILD_SCOPED_FILE_URL('@s.st', 'a b/%41.csv')", "'rb').read(1).hex()", "PROCEDURE") == "c3"
    for url in ("BUILD_STAGE_FILE_URL(@lab.s.st, relative_path)", "file_url", "'@st/' || relative_path"):
        assert read(url, "require_scoped_url=False).readline()") == "é\n"


@pytest.mark.parametrize(
    ("url", "rest", "why"),
    [
        ("'pyproject.toml'", "require_scoped_url=False)", "no staged file's URL"),
        ("BUILD_SCOPED_FILE_URL(@st, '../../pyproject.toml')", ")", "not in its stage"),
        ("BUILD_SCOPED_FILE_URL(@nowhere, 'a')", ")", "stage is not there"),
        ("file_url", ")", "not scoped"),
        ("file_url", "'w')", "writing"),
    ],
)
def test_what_snowflakefile_cannot_open_is_unsupported(read, url, rest, why):
    with pytest.raises(ProgrammingError, match=f"unsupported.*{why}"):
        read(url, rest)


def test_a_failure_on_a_made_up_file_is_not_the_pipelines(account, read):
    call = ("BUILD_SCOPED_FILE_URL(@st, relative_path)", "'r').read().index('%PDF')")
    with pytest.raises(ProgrammingError, match="Python Interpreter Error"):
        read(*call)
    account.engine.access.enforced = False
    with pytest.raises(ProgrammingError, match=r"unsupported.*made-up file.*ValueError: substring not found"):
        read(*call)
