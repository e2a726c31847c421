"""A report for the terminal: the backends' timelines side by side, then the verdict."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from flake_orch.harness.compare.coverage import ASSUMED
from flake_orch.harness.report.estimates import estimates
from flake_orch.harness.report.rules import in_words
from flake_orch.harness.scenario import span
from flake_orch.harness.trace import SKIPPED
from flake_orch.harness.verdict import EQUIVALENT, INCONCLUSIVE, Outcome, Results
from flake_orch.model import Name

WIDTH = 120
MAX_LINES = 40
MAX_DIFFERENCES = 10


class _Line(NamedTuple):
    start: float
    task: str
    cells: tuple[str, ...]

    @property
    def differs(self) -> bool:
        # A skip that only one side records is no difference.
        return len({"-" if cell == SKIPPED.lower() else cell for cell in self.cells}) > 1


def report_text(report: Results) -> str:
    shown: set[object] = set()
    lines = [
        line for index, each in enumerate(report.outcomes) for line in _scenario(report, each, index, shown)
    ]
    coverage = report.coverage
    rules = {
        "Rules exercised": coverage.rules,
        "Rules never exercised": coverage.idle_rules,
        "Assumed, as Snowflake does not document them": [
            each for each in report.assumptions if each in ASSUMED
        ],
    }
    facts = {
        **{title: [in_words(rule) for rule in own] for title, own in rules.items()},
        "Assumed of your code": [each for each in report.assumptions if each not in ASSUMED],
        "Tasks that never succeeded": coverage.idle_tasks,
        "Invented": [f"{kind} {name}" for kind, name in dict.fromkeys(report.invented)],
        "Rows written": [f"{table} {rows:,}" for table, rows in report.written.items()],
    }
    lines += ["", *(_listed(title, items) for title, items in facts.items() if items)]
    lines += [each[0].upper() + each[1:] for each in report.left_out]
    if len(graphs := report.graphs) > 1:
        alone = {EQUIVALENT: "simulated"} if len(report.backends) == 1 else {}
        lines += [f"Graph {root}: {alone.get(verdict, verdict)}" for root, verdict in graphs.items()]
    lines += [f"Inconclusive: {reason}" for reason in report.reasons]
    return "\n".join([*lines, "", _verdict(report)]).replace("\n\n\n", "\n\n").lstrip("\n")


def _listed(title: str, items: list[str]) -> str:
    lines = [f"{title}:"]
    for item in (*(f"{each};" for each in items[:-1]), items[-1]):
        if len(lines[-1]) + len(item) >= WIDTH:
            lines.append(" ")
        lines[-1] += f" {item}"
    return "\n".join(lines)


def _estimates(report: Results, outcome: Outcome) -> Iterator[str]:
    for name, found in estimates(report.project, outcome).items():
        parts = []
        if found.mean_wait is not None and found.longest_wait is not None:
            mean, longest = span(round(found.mean_wait)), span(round(found.longest_wait))
            parts.append(f"changes wait {mean} on average and {longest} at most")
        times = {"warehouse": found.warehouse_time, "serverless": found.serverless_time}
        parts += [f"{span(round(seconds))} of {kind} time" for kind, seconds in times.items() if seconds]
        if idle := found.idle_runs:
            parts.append(f"{idle} run{'s' * (idle > 1)} found nothing to do")
        yield from [f"  estimate, {name}: {'; '.join(parts)}"] if parts else ()


def _verdict(report: Results) -> str:
    faults = len({f.identity for each in report.outcomes for f in each.findings if not f.accepted})
    found = f"{faults} finding{'s' * (faults != 1)}"
    count = f"{len(report.outcomes)} scenario{'s' * (len(report.outcomes) != 1)}"
    if len(report.backends) == 1 and report.verdict == EQUIVALENT:
        line = f"simulated {count}: {found if faults else 'no findings'}"
    else:
        line = f"{report.verdict}: {', '.join(report.backends)} ({count})" + (f"; {found}" if faults else "")
    return line + ", but the search for faults is incomplete" * bool(report.left_out)


def _scenario(report: Results, outcome: Outcome, index: int, shown: set[object]) -> Iterator[str]:
    alone = len(outcome.traces) == 1 and outcome.verdict != INCONCLUSIVE
    findings = [each for each in outcome.findings if each.identity not in shown]
    shown.update(each.identity for each in findings)
    detailed = not (outcome.scenario.generated and index) or outcome.differences or findings
    yield (
        "\n" * bool(detailed)
        + f"Scenario {outcome.scenario.name}"
        + ("" if alone else f": {outcome.verdict}")
    )
    if not detailed:
        return
    yield from _timeline(outcome)
    if not (outcome.scenario.generated and index):
        yield from _estimates(report, outcome)
    for difference in outcome.differences[:MAX_DIFFERENCES]:
        yield f"  difference ({difference.kind}): {difference.message}"
        if difference.cure and difference.cure not in shown:
            shown.add(difference.cure)
            yield f"    cure: {difference.cure} ({difference.rule})"
    if more := len(outcome.differences[MAX_DIFFERENCES:]):
        yield f"  and {more} more differences, which --json lists"
    for finding in findings:
        yield f"  finding ({finding.kind}): {finding.message}"
        yield from (f"    {line}" for line in finding.details())
        if finding.accepted or finding.cure:
            yield f"    accepted: {finding.accepted}" if finding.accepted else f"    cure: {finding.cure}"
        if finding.scenario and not finding.accepted:
            yield "    replay with --scenario:"
            yield from (f"      {line}" for line in finding.scenario.splitlines())
    yield ""


def _lines(outcome: Outcome) -> list[_Line]:
    cells: dict[tuple[float, int, Name], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for backend, trace in outcome.traces.items():
        for graph in trace.graph_runs:
            for run in graph.runs:
                took = "" if run.state == SKIPPED else f" {span(run.end - run.start)}"
                cells[run.start, graph.attempt, run.task][backend].append(run.state.lower() + took)
    return [
        _Line(
            start,
            task.name + (f" (attempt {attempt})" if attempt > 1 else ""),
            tuple(", ".join(sorted(found[name])) or "-" for name in outcome.traces),
        )
        for (start, attempt, task), found in sorted(cells.items())
    ]


def _timeline(outcome: Outcome) -> Iterator[str]:
    rows = []
    for _, group in itertools.groupby(_lines(outcome), key=lambda line: (line.task, line.cells)):
        first, *rest = group
        repeats = f"and {len(rest)} more, to {span(rest[-1].start)}" if rest else ""
        rows.append(
            (
                first,
                [
                    "!" * (first.differs and bool(outcome.differences)),
                    span(first.start),
                    first.task,
                    *first.cells,
                    repeats,
                ],
            )
        )
    # A long timeline is shown from just before its first difference.
    skip = (
        max(next((i for i, (line, _) in enumerate(rows) if line.differs), 0) - 5, 0)
        if len(rows) > MAX_LINES
        else 0
    )
    table = [["", "start", "task", *outcome.traces, ""], *(row for _, row in rows[skip : skip + MAX_LINES])]
    widths = [max(1, *map(len, column)) for column in zip(*table, strict=True)]
    for row in table if rows else ():
        yield (row[0].ljust(2) + "  ".join(map(str.ljust, row[1:], widths[1:]))).rstrip()
    if hidden := len(rows) + 1 - len(table):
        yield f"  and {hidden} more lines, which --json lists"
