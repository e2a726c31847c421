"""What must hold before a graph is handed over. Each check yields the reasons to refuse."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flake_orch.deploy.compare import task_differences
from flake_orch.deploy.privileges import missing_privileges, unusable_role, usable
from flake_orch.deploy.privileges.audit import Audit
from flake_orch.deploy.privileges.needs import to_create
from flake_orch.errors import SqlError
from flake_orch.migrate.cutover.account import Account
from flake_orch.migrate.cutover.native import has_trigger
from flake_orch.migrate.cutover.remote import Deployed
from flake_orch.model import Context, Graph, Name, Project
from flake_orch.model.links import check_resumable
from flake_orch.model.names import quote
from flake_orch.runtime.decisions import parents, reachable
from flake_orch.runtime.handover import fingerprint
from flake_orch.sql.references import Resolver
from flake_orch.warehouse.grants import unwatched
from flake_orch.warehouse.ownership import record_name
from flake_orch.warehouse.show import Scope
from flake_orch.warehouse.streams import list_streams


def streams(account: Account, project: Project, notes: list[str]) -> Iterator[str]:
    """Whatever the graph reads may be a stream, even if the files do not define it."""
    resolver, tasks, now = Resolver(project), account.graph.tasks, account.now()
    read = {name for task in tasks for name in resolver.task(task).reads}
    needed = (read & resolver.streams) | {name for task in tasks for name in task.when_streams}
    scopes = [
        scope
        for scope in sorted({Scope.of(name) for name in read | needed})
        if scope.schema != "INFORMATION_SCHEMA" and usable(account.session, Context(*scope, account.role))
    ]
    live = {name: each for scope in scopes for name, each in list_streams(account.connection, scope).items()}
    for name in sorted(needed | (read & live.keys())):
        if name not in live:
            grant = f"GRANT SELECT ON STREAM {name} TO ROLE {quote(str(account.role))}"
            yield f"stream {name} does not exist, or role {account.role} may not read it: {grant}"
        elif (health := live[name].health(now)) == "stale-soon":
            notes.append(f"stream {name} {live[name].explain(now)}")
        elif health != "ok":
            yield f"stream {name} {live[name].explain(now)}. Repair it first: cutover recreates none."


def definitions(live: Graph | None, graph: Graph, cure: str) -> Iterator[str]:
    if live is None:
        yield f"task {graph.root.name} does not exist, or this role has no privilege on it. {cure}"
        return
    found = [f"{name} is not in the files" for name in live.by_name if name not in graph.by_name]
    for task in graph.tasks:
        if task.name not in live.by_name:
            found.append(f"{task.name} is not in the account's graph")
        elif changed := [
            each for each in task_differences(live.by_name[task.name], task) if each != "COMMENT"
        ]:
            found.append(f"{task.name} differs in {', '.join(changed)}")
    if found:
        yield f"the account's tasks do not match the files: {'; '.join(found)}. {cure}"


def privileges(account: Account, native: bool) -> Iterator[str]:
    """An orchestrator needs the owner's warehouses too, but neither EXECUTE TASK nor serverless compute."""
    session, graph = account.session, account.graph
    if account.keeper and not usable(session, Context(role=account.keeper)):
        yield f"the graph's record cannot be changed: {unusable_role(account.keeper)}"
    if native and has_trigger(graph.root):
        try:
            check_resumable(graph.root)
        except SqlError as error:
            yield error.message
    tasks = [
        replace(task, owner=account.role, started=native and has_trigger(graph.root))
        for task in graph.tasks
        if native or task.warehouse
    ]
    yield from missing_privileges(session, (), tasks, set())
    if not account.record and account.keeper:
        yield from Audit(session).refusals(to_create(account.keeper, "SEQUENCE", record_name(account.root)))
    if not account.context.warehouse and not any(task.warehouse for task in graph.tasks):
        grant = f"GRANT USAGE ON WAREHOUSE <name> TO ROLE {quote(str(account.role))}"
        yield f"reading the graph's history takes a warehouse. Name one in the connection, and {grant}"


def sight(account: Account, scheduler: str) -> Iterator[str]:
    """X-PRIV-6: without it the history is empty, and a body that is still running would go unnoticed."""
    # An orchestrator runs a serverless task on its connection's warehouse, which is taken to be ours.
    warehouses = filter(None, (task.warehouse or account.context.warehouse for task in account.graph.tasks))
    for need in unwatched(account.connection, warehouses):
        cure = f"{need.grant}. Or see that no statement of {scheduler}'s is running, and add --assume-idle"
        yield f"{need.lack}: {cure}"


def destination(label: str, found: Deployed | None, graph: Graph) -> Iterator[str]:
    if found is None:
        yield not_loaded(label)
        return
    yield from (f"{label} {problem}" for problem in found.problems)
    if found.fingerprint is None:
        yield f"{label} is not a flake-orch translation of {graph.root.name}, so it would heed no record"
    elif found.fingerprint != fingerprint(graph):
        yield f"{label} does not match the files. Deploy the same version there, and let it load."


def not_loaded(label: str) -> str:
    return f"{label} is not loaded. If it has a name of your own, give --dag-id or --job."


def states(graph: Graph, wanted: Mapping[Name, bool]) -> Iterator[str]:
    """An orchestrator can leave a task out, with all below it. It cannot add one, nor rewire a join."""
    runs: set[Name] = set()
    for task in reachable(graph):
        if wanted.get(task.name, True) and all(parent.name in runs for parent in parents(graph, task)):
            runs.add(task.name)
    now = Graph(tuple(replace(task, started=wanted.get(task.name, True)) for task in graph.tasks))
    if changed := runs ^ {task.name for task in reachable(now)}:
        lines = [
            f"ALTER TASK {task.name} {'RESUME' if wanted[task.name] else 'SUSPEND'};"
            for task in graph.tasks[1:]
            if wanted[task.name] != graph.started(task)
        ]
        names = ", ".join(map(str, sorted(changed)))
        yield (
            f"the files give the children other states than they have now, so {names} would stop running. "
            f"Add this to the files, and deploy them to the orchestrator: {' '.join(lines)}"
        )
