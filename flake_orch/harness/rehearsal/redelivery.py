"""Whether a stream's consumers can take all of its source's rows a second time."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import FlakeOrchError
from flake_orch.harness.inputs.sources import Inputs, statements
from flake_orch.harness.inputs.stand_ins import for_simulation
from flake_orch.harness.rehearsal.account import RehearsedAccount
from flake_orch.harness.scenarios.generate import in_order
from flake_orch.model import Name, Project
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.render import render_stream

_CLOCKS = ("TIMESTAMP", "DATE", "TIME")


def harm_of_redelivery(project: Project, name: Name) -> str | None:
    """None only if rows went through twice on the emulator, and left every table as it was after once."""
    project = for_simulation(project)
    resolver, stream = Resolver(project), project.stream(name)
    below = _below(project, resolver, name)
    rounds = in_order(project, resolver)[1] + 2 if project.graphs else 0
    try:
        inputs = Inputs(project, statements(project, resolver), direct=resolver.sources([name]))
        with RehearsedAccount(project, inputs.feeds) as account:
            empty = _contents(account, below)
            for numbers in ((0, 1), (2,)):
                account.insert(*numbers)
                account.drain(project, rounds)
            once = _contents(account, below)
            again = replace(stream, show_initial_rows=True, at=None)
            account.world.run_sql(render_stream(again, "CREATE OR REPLACE STREAM"))
            account.drain(project, rounds)
            twice, runs = _contents(account, below), account.world.account.scheduler.history
    except FlakeOrchError as error:
        return f"it could not be tried on the emulator: {error}"
    if failed := next((row for row in runs if row.error), None):
        return f"on the emulator {failed.task.name} failed: {failed.error}"
    if once == empty:
        return "no row got through them on the emulator, so nothing shows that they would double none"
    if harmed := [str(table) for table in sorted(twice) if twice[table] != once.get(table)]:
        return f"on the emulator that doubled or changed rows of {', '.join(harmed)}"
    for table in sorted(_appended_to(project, resolver, below) & once.keys()):
        if once[table] == empty.get(table):
            return f"no row got into {table} on the emulator, so nothing shows that it would get none twice"
    return None


def _appended_to(project: Project, resolver: Resolver, below: set[Name]) -> set[Name]:
    """The tables that get those changes by INSERT, and that no other kind of statement writes."""
    steps = [step for task in project.tasks for step in resolver.task(task).steps]
    inserts = (step for step in steps if step.header.verb == "INSERT" and below & set(step.reads))
    others = {name for step in steps if step.header.verb != "INSERT" for name in step.writes}
    return {name for step in inserts for name in step.writes} - others


def _below(project: Project, resolver: Resolver, stream: Name) -> set[Name]:
    """The tables that its changes can reach. A log of runs is not among them."""
    found, size = {stream}, 0
    while size < len(found):
        size = len(found)
        for used in map(resolver.task, project.tasks):
            for step in used.steps:
                reads = {*step.reads, *resolver.sources(step.streams)}
                if found & reads:
                    # What a query takes into variables may be written by any statement.
                    found.update(step.writes or used.writes if step.header.verb == "SELECT" else step.writes)
            if used.unseen:
                found.update(Name(*each.name) for each in project.definitions if each.kind == "TABLE")
    return found


def _contents(account: RehearsedAccount, names: set[Name]) -> dict[Name, list[str]]:
    """Without the times, since a row that is merged again is stamped again."""
    tables, found = account.tables(), {}
    for table in account.world.engine.catalog.each(Table):
        if table.name in names and table.name in tables:
            kept = [n for n, each in enumerate(table.fields) if not each.type.name.startswith(_CLOCKS)]
            found[table.name] = sorted(repr([row[n] for n in kept]) for row in tables[table.name])
    return found
