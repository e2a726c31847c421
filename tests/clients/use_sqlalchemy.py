"""Reflection and `to_sql` through snowflake-sqlalchemy."""

import json
import sys

import pandas as pd
import sqlalchemy as sa
from snowflake.connector.pandas_tools import pd_writer

engine = sa.create_engine("snowflake://admin@emulator/LAB/S", connect_args=json.loads(sys.argv[1]))
declared = sa.MetaData()
sa.Table(
    "people",
    declared,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("mail", sa.String(40), unique=True, comment="where to write"),
)
sa.Table(
    "visits", declared, sa.Column("person", sa.ForeignKey("people.id")), sa.Column("spent", sa.Numeric(9, 2))
)
declared.create_all(engine)

(found := sa.MetaData()).reflect(engine)
people, visits = found.tables["people"], found.tables["visits"]
assert [each.name for each in people.primary_key] == ["id"]
assert (people.c.mail.type.length, people.c.mail.comment, visits.c.spent.type.scale) == (
    40,
    "where to write",
    2,
)
assert [each.column for each in visits.foreign_keys] == [people.c.id]
assert [each["column_names"] for each in sa.inspect(engine).get_unique_constraints("people")] == [["mail"]]

frame = pd.DataFrame({"N": range(3000), "LABEL": [f"row {n}" for n in range(3000)]})
frame.to_sql("numbers", engine, index=False)
frame.to_sql("numbers", engine, index=False, if_exists="append", method=pd_writer)
assert pd.read_sql("SELECT n FROM numbers", engine)["n"].sum() == 2 * frame["N"].sum()
frame.head(2).to_sql("numbers", engine, index=False, if_exists="replace")
assert len(pd.read_sql_table("numbers", engine)) == 2
