"""How two versions' traces of one scenario differ."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest

from flake_orch.harness.compare.data import table_differences
from flake_orch.harness.diff.comparison import Row, RunChange, TableChange
from flake_orch.harness.scenario import span
from flake_orch.harness.trace import Trace
from flake_orch.model import Name

VIEW_ROWS = "$VIEW_ROWS"  # ends the name of a table that a scenario fills from a view
_SHOWN_RUNS = 3


def table_changes(scenario: str, old: Trace, new: Trace, twin: Callable[[], Trace]) -> Iterator[TableChange]:
    for found in table_differences(old, new, twin):
        name = str(found.table._replace(name=found.table.name.removesuffix(VIEW_ROWS)))
        before, after = old.tables.get(found.table), new.tables.get(found.table)
        if not (before and after):
            yield TableChange(name, scenario, "is gone" if before else "is new", [])
        elif not found.rows:
            odd = [
                each
                for each in (*before.columns, *after.columns)
                if (each in before.columns) != (each in after.columns)
            ]
            yield TableChange(name, scenario, found.summary, odd)
        else:
            header, missing, extra = found.rows
            columns = _changed_columns(header, missing, extra)
            sizes = [len(json.loads(each.rows)) for each in (before, after)]
            parts = [f"other values in {', '.join(columns)}"] * bool(columns)
            parts += [f"{sizes[1]} rows where it had {sizes[0]}"] * (sizes[0] != sizes[1])
            summary = "has " + (", and ".join(parts) or "other rows")
            yield TableChange(name, scenario, summary, columns, header, tuple(missing), tuple(extra))


def _changed_columns(header: tuple[str, ...], missing: list[Row], extra: list[Row]) -> list[str]:
    """Each row that went is taken to have become the new one that is most like it."""
    changed: set[int] = set()
    for row in missing if extra else ():
        options = ([n for n, value in enumerate(other) if value != row[n]] for other in extra)
        fewest = min(options, key=lambda places: (len(places), 0 in places))
        changed.update(fewest if len(fewest) < len(header) or len(header) == 1 else ())
    return [header[n] for n in sorted(changed)]


def run_changes(scenario: str, old: Trace, new: Trace) -> Iterator[RunChange]:
    before, after = _runs(old), _runs(new)
    for task in sorted(before.keys() | after.keys()):
        if before[task] != after[task]:
            first = next(n for n, (a, b) in enumerate(zip_longest(before[task], after[task])) if a != b)
            yield RunChange(str(task), scenario, _shown(before[task][first:]), _shown(after[task][first:]))


def _runs(trace: Trace) -> dict[Name, list[tuple[float, str]]]:
    found: dict[Name, list[tuple[float, str]]] = defaultdict(list)
    for run in (run for graph in trace.graph_runs for run in graph.runs):
        found[run.task].append((run.start, run.state))
    return found


def _shown(runs: list[tuple[float, str]]) -> str:
    shown = [f"{state.lower()} at {span(start)}" for start, state in runs[:_SHOWN_RUNS]]
    return ", ".join(shown + [f"and {len(runs) - _SHOWN_RUNS} more"] * (len(runs) > _SHOWN_RUNS)) or "no run"
