"""The emulator's speed beside fakesnow's.

    python benchmarks/emulator.py PEER_PYTHON

PEER_PYTHON is the interpreter of an environment with `fakesnow[server]`. The two take turns, each run in
a new process. Times are medians of CPU time, all threads together, so over HTTP they cover both ends.
"""

import argparse
import compileall
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

MERGE = """MERGE INTO orders o USING {source} s ON o.id = s.id
    WHEN MATCHED THEN UPDATE SET amount = s.amount, status = s.status
    WHEN NOT MATCHED THEN INSERT (id, amount, status) VALUES (s.id, s.amount, s.status)"""
TABLE = "CREATE OR REPLACE TABLE {} (id INT, amount NUMBER(12, 2), status VARCHAR)"


def connect(side, stack, http=False):
    if side == "ours":
        from flake_orch.emulator import Emulator

        account = stack.enter_context(Emulator())
        if not http:
            return account.connect()
        parameters = stack.enter_context(account.serve())
    else:
        import fakesnow

        parameters = stack.enter_context(fakesnow.server() if http else fakesnow.patch()) or {}
    import snowflake.connector

    return stack.enter_context(snowflake.connector.connect(**parameters))


def lab(side, stack, http=False):
    cursor = connect(side, stack, http).cursor()
    for statement in ("CREATE DATABASE lab", "USE DATABASE lab", "CREATE SCHEMA s", "USE SCHEMA s"):
        cursor.execute(statement)
    cursor.execute(TABLE.format("orders"))
    return cursor


def milliseconds(cursor, statements):
    start = time.process_time()
    for statement in statements:
        cursor.execute(statement).fetchall()
    return (time.process_time() - start) * 1000 / len(statements)


def fill(cursor, table, count, first=0):
    numbers = (
        f"SELECT ROW_NUMBER() OVER (ORDER BY 1) + {first} AS n FROM TABLE(GENERATOR(ROWCOUNT => {count}))"
    )
    cursor.execute(f"INSERT INTO {table} SELECT n, n % 1000, 'new' FROM ({numbers})")


def first_result(side, stack):
    start = time.process_time()
    connect(side, stack).cursor().execute("SELECT 1").fetchall()
    return {"import to first result": (time.process_time() - start) * 1000}


def small(side, stack, http=False):
    cursor, draw = lab(side, stack, http), random.Random(7)

    def row():
        return draw.randrange(10**6), f"{draw.uniform(1, 999):.2f}", f"'s{draw.randrange(10**6)}'"

    def select():
        columns = ", ".join(draw.sample(["id", "amount", "status", "UPPER(status)", "amount * 2"], 2))
        return f"SELECT {columns} FROM orders WHERE id {draw.choice('<=')} {draw.randrange(50_000)}"

    makers = {
        "INSERT": lambda: "INSERT INTO orders VALUES ({}, {}, {})".format(*row()),
        "SELECT": select,
        "MERGE": lambda: MERGE.format(source="(SELECT {} AS id, {} AS amount, {} AS status)".format(*row())),
        "UPDATE": lambda: "UPDATE orders SET amount = {1}, status = {2} WHERE id < {0} / 20".format(*row()),
        "DELETE": lambda: f"DELETE FROM orders WHERE id < {draw.randrange(50_000)}",
    }
    found = {}
    for name, make in makers.items():
        milliseconds(cursor, [make() for _ in range(3)])
        found[f"small {name}{' over HTTP' * http}"] = milliseconds(cursor, [make() for _ in range(100)])
    return found


def small_over_http(side, stack):
    return small(side, stack, http=True)


def large_merge(side, stack):
    cursor = lab(side, stack)
    cursor.execute(TABLE.format("staged"))
    fill(cursor, "orders", 10**6)
    fill(cursor, "staged", 10**6, first=500_000)
    return {"1M-row MERGE": milliseconds(cursor, [MERGE.format(source="staged")])}


def transformations(side, stack):
    cursor = lab(side, stack)
    fill(cursor, "orders", 200_000)
    cursor.execute("""CREATE TABLE events AS SELECT id, amount, status || '-' || id AS label,
        DATEADD(minute, id, '2026-01-01'::TIMESTAMP_NTZ) AS moment,
        PARSE_JSON('{"n": ' || id || ', "user": {"name": "' || status || '"}}') AS doc FROM orders""")
    lists = {
        "numbers": "ROUND(amount / 7, 2) AS a, FLOOR(amount) AS b",
        "dates": "DATE_TRUNC('month', moment) AS a, DATEADD(day, 7, moment) AS b, moment::STRING AS c",
        "strings": "SPLIT_PART(label, '-', 2) AS a, LPAD(label, 12, '0') AS b, MD5(label) AS c",
        "VARIANT paths": "doc:n::INT AS a, doc:user.name::STRING AS b",
        "OBJECT_CONSTRUCT, regex": "OBJECT_CONSTRUCT('id', id) AS a, REGEXP_REPLACE(label, '[0-9]', '') AS b",
    }
    return {
        f"200,000 rows: {name}": milliseconds(
            cursor, [f"CREATE OR REPLACE TABLE o AS SELECT {each} FROM events"]
        )
        for name, each in lists.items()
    }


def loads(side, stack):
    cursor, folder = lab(side, stack), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    lines = {"csv": "{0},1.25,s{0}\n", "json": '{{"id": {0}, "user": {{"name": "s{0}"}}, "tags": [1, 2]}}\n'}
    cursor.execute("CREATE STAGE files")
    cursor.execute("CREATE TABLE documents (v VARIANT)")
    (first := folder / "first.csv").write_text(
        "1,2,s"
    )  # what either side imports for its first load is not timed
    milliseconds(cursor, [f"PUT file://{first} @files", f"COPY INTO orders FROM @files/{first.name}"])
    found = {}
    for (kind, line), table in zip(lines.items(), ("orders", "documents"), strict=True):
        (file := folder / f"rows.{kind}").write_text("".join(map(line.format, range(100_000))))
        copy = f"COPY INTO {table} FROM @files/{file.name} FILE_FORMAT = (TYPE = {kind})"
        both = [f"PUT file://{file} @files", copy]
        found[f"PUT and COPY, 100,000 rows of {kind}"] = milliseconds(cursor, both) * len(both)
    flatten = "CREATE TABLE o AS SELECT t.value::INT AS tag FROM documents, LATERAL FLATTEN(v:tags) t"
    return found | {"FLATTEN of 100,000 arrays": milliseconds(cursor, [flatten])}


def bulk(side, stack, http=False):
    cursor, where = lab(side, stack, http), " over HTTP" * http
    rows = [(n, n / 4, f"s{n}") for n in range(1000)]
    start = time.process_time()
    cursor.executemany("INSERT INTO orders VALUES (%s, %s, %s)", rows)
    found = {f"executemany, 1,000 rows{where}": (time.process_time() - start) * 1000}
    fill(cursor, "orders", 10**6 - len(rows))
    return found | {f"fetching 1M rows{where}": milliseconds(cursor, ["SELECT * FROM orders"])}


def bulk_over_http(side, stack):
    return bulk(side, stack, http=True)


def consume(side, stack):
    """Both sides are ours: the peer is a table of 10,000 rows."""
    cursor, size = lab("ours", stack), 10**7 if side == "ours" else 10**4
    cursor.execute(TABLE.format("copied"))
    fill(cursor, "orders", size)
    cursor.execute("CREATE STREAM changes ON TABLE orders")
    times = []
    for turn in range(9):
        cursor.execute(f"UPDATE orders SET amount = amount + 1 WHERE id % {size // 1000} = {turn}")
        times.append(milliseconds(cursor, ["INSERT INTO copied SELECT id, amount, status FROM changes"]))
    return {"1,000 changes from 10M rows, beside 10,000": statistics.median(times)}


WORK = {
    each.__name__: each
    for each in (
        first_result,
        small,
        small_over_http,
        large_merge,
        transformations,
        loads,
        bulk,
        bulk_over_http,
        consume,
    )
}


def measure(python, side, work):
    environment = {**os.environ, "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}
    command = [python, __file__, "--run", side, work]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)  # the peer logs a lot
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer_python")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    options = parser.parse_args()
    compileall.compile_dir(Path(__file__).parents[1] / "flake_orch", quiet=1)  # as installing the peer did
    print(f"{'':44}{'ours ms':>10}{'peer ms':>10}{'speed-up':>10}")
    for work in options.only:
        peer = sys.executable if work == "consume" else options.peer_python
        turns = [
            (measure(sys.executable, "ours", work), measure(peer, "peer", work))
            for _ in range(options.rounds)
        ]
        for name in turns[0][0]:
            ours, theirs = (statistics.median(turn[side][name] for turn in turns) for side in (0, 1))
            print(f"{name:44}{ours:10.2f}{theirs:10.2f}{theirs / ours:9.2f}x", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        with ExitStack() as resources:
            print(json.dumps(WORK[sys.argv[3]](sys.argv[2], resources)))
    else:
        main()
