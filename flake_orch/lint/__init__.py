"""Mistakes that can be seen without running anything."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.lint import advice, streams, tables, tasks, text
from flake_orch.lint.codes import FIXES, REFUSED
from flake_orch.lint.facts import Facts
from flake_orch.lint.suppression import unsuppressed
from flake_orch.model import Diagnostic, Project

RULES = (
    tasks.never_resumed,
    tasks.daylight_saving,
    streams.two_consumers,
    streams.read_twice,
    streams.when_never_consumed,
    streams.consumer_without_when,
    streams.half_update,
    streams.limited_batch,
    streams.outlives_retention,
    streams.replaced_source,
    streams.wrong_kind,
    tables.delete_then_insert,
    tables.run_behind,
    tables.replaced_base,
    text.wrong_names,
    advice.append_only,
    advice.dynamic_table,
)


def lint(project: Project) -> list[Diagnostic]:
    """The loader's diagnostics and the rules', each with a fix, in the order of the files."""
    facts = Facts(project)
    found = [
        replace(each, severity="error") if each.code in REFUSED else each for each in project.diagnostics
    ]
    found += [each for rule in RULES for each in rule(facts)]
    kept = unsuppressed(dict.fromkeys(found), project.settings)
    ordered = sorted(kept, key=lambda each: each.source or ("", 0))
    return [replace(each, fix=each.fix or FIXES[each.code]) for each in ordered]
