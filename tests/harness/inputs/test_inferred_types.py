"""Types that come of trying a function on the emulator, of variables, and of constants."""

import pytest

import flake_orch
from flake_orch.harness.inputs.stand_ins.objects import Supply
from flake_orch.harness.inputs.stand_ins.survey import Survey
from flake_orch.model import Name

VARIANT, TEXT = "VARIANT", "VARCHAR"


def inferred(folder, body, table="SRC"):
    start = "USE SCHEMA lab.etl; CREATE TABLE docs (id INT, note STRING);"
    (folder / "p.sql").write_text(f"{start} CREATE TASK t SCHEDULE = '5 MINUTE' AS BEGIN {body}; END")
    return dict(Supply(Survey(flake_orch.load(folder))).columns(Name("LAB", "ETL", table)))


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("SELECT OBJECT_KEYS(a), ARRAY_TO_STRING(b, c) FROM src", {"A": VARIANT, "B": VARIANT, "C": TEXT}),
        ("SELECT ARRAY_CAT(a, b), REVERSE(c) FROM src", {"A": VARIANT, "B": VARIANT, "C": TEXT}),
        ("SELECT IS_OBJECT(a), AS_INTEGER(b) FROM src", {"A": VARIANT, "B": VARIANT}),
        ("SELECT a - b FROM src WHERE b > CURRENT_DATE - 7", {"A": "DATE", "B": "DATE"}),
        ("INSERT INTO src (a, b) SELECT SPLIT(note, ','), SHA2(note) FROM docs", {"A": VARIANT, "B": TEXT}),
        ("LET w DATE := CURRENT_DATE; SELECT 1 FROM src WHERE a > :w", {"A": "DATE"}),
        ("LET w STRING := ''; SELECT 1 FROM src WHERE made_at > :w", {"MADE_AT": "TIMESTAMP_NTZ"}),
        ("INSERT INTO src (a) SELECT COUNT(*) FROM docs; INSERT INTO src (a) VALUES ('done')", {"A": TEXT}),
        ("COPY INTO @out FROM src PARTITION BY (YEAR(a)) HEADER = TRUE", {"A": "TIMESTAMP_NTZ"}),
        (
            "SELECT COUNT(*) OVER (ORDER BY a RANGE BETWEEN INTERVAL '1 hour' PRECEDING AND CURRENT ROW) "
            "FROM src",
            {"A": "TIMESTAMP_NTZ"},
        ),
        ("SELECT 1 FROM src WHERE a AND a = 'yes'", {"A": "BOOLEAN"}),
    ],
)
def test_types(tmp_path, body, types):
    assert inferred(tmp_path, body) == types


def test_two_missing_tables_that_a_star_copies_between_have_the_same_columns(tmp_path):
    body = "INSERT INTO copied SELECT * FROM src WHERE a > 1; SELECT b FROM copied"
    assert list(inferred(tmp_path, body)) == list(inferred(tmp_path, body, "COPIED")) == ["A", "B"]
