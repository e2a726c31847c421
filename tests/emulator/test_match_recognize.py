"""The prices, and the results of the first test, are those of Snowflake's documentation."""

import pytest
from snowflake.connector.errors import ProgrammingError

PRICES = {"ABCD": (50, 36, 39, 42, 30, 47, 71, 80, 75, 63), "XYZ": (89, 24, 37, 63, 65, 56, 50, 54, 30, 32)}
MOVES = "DEFINE up AS price > LAG(price), down AS price < LAG(price), low AS price < 45.00"
HIGH = "DEFINE high AS price > AVG(price) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
SPAN = "MEASURES MATCH_NUMBER() AS n, FIRST(day) AS since, LAST(day) AS till"


@pytest.fixture
def found(sql):
    """A word for each row, which has its values but the company, with `-` for NULL."""
    rows = [(name, day, price) for name, prices in PRICES.items() for day, price in enumerate(prices, 1)]
    sql(f"CREATE TABLE t (company TEXT, day INT, price INT); INSERT INTO t VALUES {str(rows[::-1])[1:-1]}")

    def run(clauses, company="ABCD", columns="* EXCLUDE company"):
        source = f"t MATCH_RECOGNIZE (PARTITION BY company ORDER BY day {clauses}) m"
        rows = sql(f"SELECT {columns} FROM {source} WHERE m.company = '{company}' ORDER BY 1")
        return " ".join(",".join("-" if each is None else str(each) for each in row) for row in rows)

    return run


def test_the_documented_results(found):
    dips = f"""{SPAN}, COUNT(*) AS size, COUNT(down.*) AS downs, COUNT(up.*) AS ups ONE ROW PER MATCH
        AFTER MATCH SKIP TO LAST up PATTERN (other down+ up+) {MOVES}"""
    assert found(dips) == "1,1,4,4,1,2 2,4,8,5,1,3"
    assert found(dips.replace("TO LAST", "TO"), "XYZ") == "1,1,5,5,1,3 2,5,8,4,2,1 3,8,10,3,1,1"
    twice = f"{SPAN} AFTER MATCH SKIP TO NEXT ROW PATTERN (other down+ up+ down+ up+) {MOVES}"
    assert found(twice, "XYZ") == "1,1,8 2,5,10 3,6,10"
    spikes = f"""{SPAN}, COUNT(up.price) AS ups, LAST(CLASSIFIER()) = 'DOWN' peak
        AFTER MATCH SKIP TO NEXT ROW PATTERN (other PERMUTE(up{{2}}, down+)) {MOVES}"""
    assert found(spikes) == "1,1,4,2,False 2,2,5,2,True 3,4,7,2,False 4,6,10,2,True"

    every = "MEASURES MATCH_NUMBER() AS n, CLASSIFIER AS c, COUNT(*) AS size ALL ROWS PER MATCH"
    rises = f"{every} PATTERN (other {{- down+ -}} up+ {{- down+ -}} up+) {MOVES}"
    assert found(rises, "XYZ", "day, c, size") == "1,OTHER,1 3,UP,3 4,UP,4 5,UP,5 8,UP,8"
    assert (
        found(f"{every} OMIT EMPTY MATCHES PATTERN (high*) {HIGH}", "XYZ", "day, n") == "1,1 4,4 5,4 6,4 8,6"
    )
    unmatched = found(f"{every} WITH UNMATCHED ROWS PATTERN (high+) {HIGH}", "XYZ", "day, n")
    assert unmatched == "1,1 2,- 3,- 4,2 5,2 6,2 7,- 8,3 9,- 10,-"
    assert found(f"{every} PATTERN (^ a) DEFINE a AS price > 60", "XYZ", "day") == "1"
    assert found(f"{every} PATTERN (a $) DEFINE a AS price > 50", columns="day") == "10"
    ends = "MEASURES FINAL FIRST(low.price) AS a, FINAL LAST(low.price) AS b ALL ROWS PER MATCH"
    assert found(f"{ends} PATTERN (low low) {MOVES}") == "2,36,36,39 3,39,36,39 4,42,42,30 5,30,42,30"
    edges = """MEASURES MATCH_NUMBER() * 10 + MATCH_SEQUENCE_NUMBER() AS n, FIRST(day) a, LAG(day) b,
        LEAD(day) c, LAST(day) d ALL ROWS PER MATCH AFTER MATCH SKIP TO NEXT ROW
        PATTERN (x y z) DEFINE x AS TRUE"""
    assert found(edges, columns="n, a, b, c, d").startswith("11,1,-,2,1 12,1,1,3,2 13,1,2,-,3 21,2,-,3,2 ")


@pytest.mark.parametrize(
    ("pattern", "spans"),
    [
        ("low+", "1,2,5"),
        ("low+?", "1,2,2 2,3,3 3,4,4 4,5,5"),
        ("low{2,3}", "1,2,4"),
        ("low{,2} up{3,}", "1,4,8"),
        ("other* low", "1,1,5"),
        ("(low*)* up", "1,2,6 2,7,7 3,8,8"),
        ("(up up) | (down down)", "1,3,4 2,6,7 3,9,10"),
        ("low up | down", "1,2,3 2,4,5"),
        ("(other | other)* ^ low", ""),
    ],
)
def test_which_match_is_preferred(found, pattern, spans):
    assert found(f"{SPAN} PATTERN ({pattern}) {MOVES}") == spans


def test_an_empty_match_has_a_row_but_counts_none(found):
    measures = "MEASURES MATCH_NUMBER() n, COUNT(*) size, LAST(day) till, LISTAGG(day) days, CLASSIFIER() c"
    assert found(f"{measures} PATTERN (low*) {MOVES}").startswith("1,0,-,-,- 2,4,5,2345,LOW 3,0,-,-,- ")


def test_final_and_running_hold_for_one_call(found):
    measures = "MEASURES FINAL SUM(price) - SUM(price) rest, IFF((FINAL LAST(day)) = 5, SUM(up.price), 0) ups"
    clauses = f"{measures} ALL ROWS PER MATCH PATTERN (down up{{2}} {{- down -}}) {MOVES}"
    assert found(clauses) == "2,36,111,- 3,39,72,39 4,42,30,81"


def test_in_a_view_with_a_join_and_without_rows(sql, found):
    query = f"SELECT * FROM t MATCH_RECOGNIZE (ORDER BY company, day {SPAN} PATTERN (down up?) {MOVES})"
    sql(f"CREATE VIEW v AS {query}")
    assert sql("SELECT since, till FROM v JOIN t ON n = day WHERE price = 50 AND n = 1") == [(2, 3)]
    sql(f"CREATE DYNAMIC TABLE d TARGET_LAG = '1 hour' WAREHOUSE = w AS {query}")
    assert sql("SELECT till FROM d WHERE n = 2") == [(6,)]
    assert sql(f"TRUNCATE t; {query}") == []


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ("PATTERN (a b) DEFINE b AS price > a.price", "unsupported.*in the DEFINE"),
        ("PATTERN (a) DEFINE a AS price > PREV(price)", "unsupported.*PREV"),
        ("PATTERN (a+) DEFINE a AS SUM(price) < 99", "unsupported.*SUM"),
        ("MEASURES LAG(a.price) x PATTERN (a) DEFINE a AS TRUE", "unsupported.*LAG"),
        ("MEASURES PREV(LAST(price)) x PATTERN (a) DEFINE a AS TRUE", "unsupported.*LAST"),
        ("MEASURES SUM(a.price - b.price) x PATTERN (a b) DEFINE a AS TRUE", "unsupported.*SUM"),
        ("AFTER MATCH SKIP TO FIRST a PATTERN (a+) DEFINE a AS TRUE", "would not pass the first row"),
        ("AFTER MATCH SKIP TO b PATTERN (a b?) DEFINE b AS FALSE", "finds no row"),
        ("ALL ROWS PER MATCH WITH UNMATCHED ROWS PATTERN ({- a -}) DEFINE a AS TRUE", "exclusion"),
        ("PATTERN (a{3,2}) DEFINE a AS TRUE", "syntax error"),
    ],
)
def test_what_is_refused(found, clauses, message):
    with pytest.raises(ProgrammingError, match=message):
        found(clauses, columns="*")
