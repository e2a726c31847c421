"""Count the DAG and Dagster files of some checkouts that `import --record` loads and converts.

    unshare -rn sh -c 'ip link set lo up; python benchmarks/public_dags.py LIST.tsv CHECKOUTS'

LIST.tsv has the columns `kind` (airflow or dagster), `repo` (OWNER/NAME) and `path`, and CHECKOUTS has a
folder OWNER+NAME for each. Two more are optional: `work` says `sql` for a file that does nothing else, and
`vars` has the NAME=VALUE pairs that its report asks for.
"""

from __future__ import annotations

import argparse
import csv
import socket
from collections import Counter
from pathlib import Path

from flake_orch.cli.options import read_variables
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import load
from flake_orch.migrate.checkable import on_disk
from flake_orch.migrate.flows.flow import Reading, Request
from flake_orch.migrate.importing import convert, place_of
from flake_orch.migrate.reading import TIME_LIMIT, serve
from flake_orch.usercode.host import Host


def score(reading: Reading, file: Path) -> tuple[str, list[str]]:
    if reading.failures:
        return "does not load", [f"{where}: {why}" for where, why in reading.failures.items()]
    try:
        conversion = convert(reading, file, place_of(None, None, None))
    except FlakeOrchError as error:
        return "does not load", [str(error)]
    if refusals := list(conversion.refusals()):
        return "refused", refusals
    with on_disk(conversion) as files:
        errors = [str(each) for each in load(files).diagnostics if each.severity == "error"]
    return "cannot be read back" if errors else "converts", errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("list", type=Path)
    parser.add_argument("checkouts", type=Path)
    given = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("this runs other people's code: run it in a network namespace that has only loopback")
    rows = list(csv.DictReader(given.list.read_text().splitlines(), delimiter="\t"))
    for kind in ("airflow", "dagster"):
        files = {
            given.checkouts.resolve() / row["repo"].replace("/", "+") / row["path"]: row
            for row in rows
            if row["kind"] == kind
        }
        every, only_sql = Counter[str](), Counter[str]()
        with Host(kind, serve) as host:
            for file, row in files.items():
                variables = read_variables((row.get("vars") or "").split())
                host.send(Request(file, variables, record=True))
                result, reasons = score(host.answer(TIME_LIMIT), file)
                every[result] += 1
                only_sql[result] += row.get("work") == "sql"
                print(f"{result}: {file.relative_to(given.checkouts.resolve())}", *reasons, sep="\n    ")
        loaded = len(files) - every["does not load"]
        print(f"{kind}: {len(files)} files, {loaded} load, {every['converts']} convert")
        print(f"{kind}: {only_sql['converts']} of the {only_sql.total()} that are only SQL convert\n")


if __name__ == "__main__":
    main()
