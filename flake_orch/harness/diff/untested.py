"""Edits that the scenarios did not put to the test, so that equal tables say nothing of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from flake_orch.deploy.compare import same_sql
from flake_orch.errors import FlakeOrchError
from flake_orch.harness.diff.pieces import Piece
from flake_orch.harness.diff.reach import DERIVED
from flake_orch.harness.diff.traces import VIEW_ROWS, run_changes, table_changes
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Trace
from flake_orch.model import Name, Project
from flake_orch.sql.redaction import redact
from flake_orch.sql.syntax.header import DML_VERBS

FILES_FIT = "made-up files are too clean to test the options"
_NUDGES = 4  # of one constant or aggregate
_CURE = "Write a scenario with such a row"


class Played(NamedTuple):
    scenario: Scenario
    trace: Trace


def untested(
    project: Project, played: Sequence[Played], ours: Sequence[Piece], theirs: Sequence[Piece]
) -> Iterator[str]:
    """A statement that only this version has must move a row, and such a constant must matter to one."""
    own, others = _only(ours, theirs), _only(theirs, ours)
    known = {constant for piece in others for constant in piece.constants}
    twins = [cache(partial(run_native, project, each.scenario, Variant(other_ids=True))) for each in played]
    fresh = _aggregates(own) - _aggregates(others)

    def unnoticed(variants: Iterator[Project]) -> bool:
        tried = list(islice(variants, _NUDGES))
        trials = ((other, *pair) for other in tried for pair in zip(played, twins, strict=True))
        return bool(tried) and not any(_differs(*each) for each in trials)

    for piece in ours:
        if piece.options and piece.options not in {each.options for each in theirs}:
            yield f"{piece.edit}, but {FILES_FIT} of its COPY"
    for piece in own:
        if not _moves_rows(piece, [each.trace for each in played]):
            verb = "its query gave" if piece.edit.kind in DERIVED else f"`{_opening(piece.text)}` moved"
            yield f"{piece.edit}, but {verb} no row. {_CURE}"
            continue
        for value in sorted({value for value, _ in piece.constants - known}):
            if unnoticed(piece.nudged(project, value)):
                shown = f"the constant {value}" if value in redact(piece.body) else "a constant"
                yield f"{piece.edit}, but no row showed the effect of {shown}. {_CURE}"
        for kind in sorted(piece.aggregates.keys() & fresh.keys()):
            if unnoticed(piece.blinded(project, kind)):
                yield f"{piece.edit}, but its {kind} never got a group of several values. {_CURE}"


def _aggregates(pieces: Sequence[Piece]) -> Counter[str]:
    return sum((piece.aggregates for piece in pieces), Counter())


def _only(ours: Sequence[Piece], theirs: Sequence[Piece]) -> list[Piece]:
    meanings = {piece.meaning for piece in theirs}
    return [piece for piece in ours if piece.trees and piece.meaning not in meanings]


def _opening(text: str) -> str:
    return " ".join(redact(text).split()[:4]) + " ..."


def _moves_rows(piece: Piece, traces: Sequence[Trace]) -> bool:
    if piece.edit.kind in DERIVED:
        name = Name(*piece.edit.name)
        names = (name, name._replace(name=name.name + VIEW_ROWS))
        copies = (trace.tables.get(each) for trace in traces for each in names)
        return any(each and each.rows != "[]" for each in copies)
    steps = (step for trace in traces for execution in trace.executions for step in execution.steps)
    return piece.verb not in DML_VERBS or any(
        (any(step.counts.values()) or not (step.counts or step.error))  # TRUNCATE counts none
        and same_sql(step.text, piece.text, comments=False)
        for step in steps
    )


def _differs(project: Project, played: Played, twin: Callable[[], Trace]) -> bool:
    try:
        trace = run_native(project, played.scenario)
    except FlakeOrchError:  # the constant is read when the object is made
        return True
    return bool(
        trace.gaps
        or any(run_changes("", played.trace, trace))
        or any(table_changes("", played.trace, trace, twin))
    )
