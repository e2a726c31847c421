"""What an orchestrator may be running, unknown to Snowflake's own scheduler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.groups import Group
from flake_orch.deploy.planning.renames.heirs import Heirs
from flake_orch.deploy.privileges import unwatched_warehouses
from flake_orch.model import Graph, Name
from flake_orch.model.graph import graphs_of
from flake_orch.model.names import quote
from flake_orch.warehouse.ownership import NATIVE


def watcher(draft: Draft, waits: Sequence[tuple[Graph, str]], owner: str | None) -> str | None:
    """A role that sees the orchestrator's bodies. To any other, a run under way looks like silence."""
    session, driven = draft.session, [(graph, each) for graph, each in waits if each != NATIVE]
    if not driven:
        return owner
    used = {task.warehouse or session.home.warehouse for graph, _ in driven for task in graph.tasks}
    for role in dict.fromkeys([owner, session.home.role]):
        if not (blind := unwatched_warehouses(session, role, sorted(filter(None, used)))):
            return role
    if not draft.options.assume_idle:
        graph, scheduler = driven[0]
        grants = (
            f"GRANT MONITOR ON WAREHOUSE {quote(each)} TO ROLE {quote(role or 'PUBLIC')}" for each in blind
        )
        draft.obstacles.append(
            f"a run of {graph.root.name} has to end first, but this role cannot see {scheduler}'s queries. "
            f"Pause it there, let its runs end, and add --assume-idle. Or: {'; '.join(grants)}"
        )
    return owner


def double_drives(heirs: Heirs, groups: Sequence[Group]) -> Iterator[str]:
    """Only a cutover knows when an orchestrator has let go of work that moves to another scheduler."""
    drivers = {
        name: group.schedulers[graph.root.name]
        for group in groups
        for graph in group.graphs
        for name in graph.by_name
        if name in group.wanted
    }
    for group in groups:
        for graph in graphs_of(group.live.values()):
            root = graph.root.name
            old = group.scheduler(root)
            if old == NATIVE or group.schedulers.get(root, old) != old or not heirs.active(root):
                continue
            others = [name for name, driver in drivers.items() if driver != old]
            for task in graph.tasks:
                if heir := next((each for each in others if _takes_over(heirs, each, task.name)), None):
                    work = "it" if heir == task.name else f"{heir}, which takes over its work,"
                    yield (
                        f"{old} runs {task.name} in the graph of {root}, and would go on doing so while "
                        f"the {drivers[heir]} scheduler runs {work} too. First hand that graph over with "
                        f"`flake-orch cutover`; or take the task out of the files, apply with --prune, "
                        f"reload {old}, and then add it."
                    )


def _takes_over(heirs: Heirs, new: Name, old: Name) -> bool:
    if new == old or (new, old) in heirs.handovers:
        return True
    return any(
        heirs.gives_up(old, stream)
        and heirs.draft.after.reads(heirs.wanted[new], stream)
        and new not in heirs.readers(stream)
        for stream in heirs.draft.live.streams
    )
