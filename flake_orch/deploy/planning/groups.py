"""Tasks that are linked now or will be: how they are to be left, and who schedules them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from flake_orch.deploy.planning.draft import Draft
from flake_orch.errors import SqlError
from flake_orch.model import Graph, Name, Project, Task
from flake_orch.model.links import check_resumable
from flake_orch.warehouse.ownership import NATIVE, Ownership


@dataclass
class Group:
    """A graph, or several that this deployment joins or splits."""

    live: dict[Name, Task] = field(default_factory=dict)
    wanted: dict[Name, Task] = field(default_factory=dict)  # as the files define them
    pruned: list[Name] = field(default_factory=list)
    records: dict[Name, Ownership] = field(default_factory=dict)
    ours: bool = False
    # Worked out by `settle`:
    graphs: tuple[Graph, ...] = ()  # afterwards
    schedulers: dict[Name, str] = field(default_factory=dict)  # afterwards, by root
    states: dict[Name, bool] = field(default_factory=dict)  # afterwards
    owners: dict[Name, str | None] = field(default_factory=dict)  # afterwards
    restore: dict[Name, bool] = field(
        default_factory=dict
    )  # what a rerun should take the states to have been

    @property
    def interrupted(self) -> bool:
        return any(record.applying for record in self.records.values())

    @property
    def live_roots(self) -> list[Name]:
        return [name for name, task in self.live.items() if task.is_root]

    def scheduler(self, root: Name) -> str:
        return self.records[root].scheduler if root in self.records else NATIVE


def find_groups(draft: Draft, recorded: set[Name]) -> list[Group]:
    """Every group in the project's schemas. `recorded` are the tasks that it is known to have deployed."""
    live = {name: each.task for name, each in draft.live.tasks.items()}
    wanted, records = {task.name: task for task in draft.project.tasks}, draft.live.records.graphs
    pruned = {key.name for key in draft.pruned("TASK")}
    pairs = [(task.name, other) for task in (*live.values(), *wanted.values()) for other in task.links]
    pairs += [(root, root._replace(name=name)) for root, record in records.items() for name in record.restore]
    groups = []
    for names in _components([*wanted, *live, *records], pairs):
        group = Group(
            {name: live[name] for name in names if name in live},
            {name: wanted[name] for name in names if name in wanted},
            [name for name in names if name in pruned],
            {name: records[name] for name in names if name in records},
        )
        group.ours = bool(group.wanted or recorded.intersection(names))
        groups.append(group)
    return groups


def _components(names: list[Name], pairs: Iterable[tuple[Name, Name]]) -> Iterable[list[Name]]:
    beside: dict[Name, list[Name]] = defaultdict(list)
    for one, other in pairs:
        beside[one].append(other)
        beside[other].append(one)
    seen: set[Name] = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            members = [name]
            for member in members:
                new = [each for each in dict.fromkeys(beside[member]) if each not in seen]
                seen.update(new)
                members += new
            yield sorted(members)


def settle(group: Group, draft: Draft) -> None:
    """Work out the graphs, schedulers, states and owners that the deployment is to leave."""
    final = {name: task for name, task in group.live.items() if name not in group.pruned} | group.wanted
    after = Project(tuple(final.values()))
    if group.ours:
        for error in after.graph_errors():
            draft.obstacles.append(
                "together with the live tasks that the files do not define, the graph would be invalid: "
                f"{error.message} Add them to the files, or drop them (--prune drops the project's own)."
            )
    group.graphs = after.graphs
    before = {name: bool(task.started) for name, task in group.live.items()}
    recorded = {
        root._replace(name=n): on
        for root, r in group.records.items()
        if r.applying
        for n, on in r.restore.items()
    }
    before |= recorded
    root_of = {
        task.name: graph.root.name
        for graph in Project(tuple(group.live.values())).graphs
        for task in graph.tasks
    }
    serving = {name for name, root in root_of.items() if before[name] and before[root]}
    for graph in group.graphs:
        root = graph.root
        former = (
            [root.name] if root.name in group.records else [root_of[n] for n in graph.by_name if n in root_of]
        )
        inherited = next(
            (group.scheduler(each) for each in former if group.scheduler(each) != NATIVE), NATIVE
        )
        scheduler = group.schedulers[root.name] = (group.ours and draft.options.scheduler) or inherited
        owner = next((group.live[name].owner for name in graph.by_name if name in group.live), root.owner)
        for task in reversed(graph.tasks):
            said = group.wanted[task.name].started if task.name in group.wanted else None
            if said is not None:
                state = said
            elif task.name in before:
                promoted = task.is_root and task.name in root_of and task.name not in recorded
                state = task.name in serving if promoted else before[task.name]
            else:  # it arrives suspended, unless that would stop tasks below it that are in service
                below = (child.name for child in graph.children(task.name))
                state = root.started is None and any(name in serving for name in below)
                serving |= {task.name} if state else set()
            if task.is_root and state:
                state = scheduler == NATIVE and _resumable(task, said, draft)
            group.states[task.name] = state
            group.restore[task.name] = state if said is None else before.get(task.name, state)
            # T-DDL-6: a graph has one owner.
            group.owners[task.name] = group.live[task.name].owner if task.name in group.live else owner
        _remark(group, graph, draft)
    group.restore = before | group.restore


def _resumable(root: Task, said: bool | None, draft: Draft) -> bool:
    try:
        check_resumable(root)
    except SqlError as error:
        if said:
            error.source = root.defined_at
            raise
        draft.notes.append(f"{root.name} is left suspended: {error.message}")
        return False
    return True


def _remark(group: Group, graph: Graph, draft: Draft) -> None:
    root, ours = graph.root.name, [group.wanted[name] for name in graph.by_name if name in group.wanted]
    if (scheduler := group.schedulers[root]) != NATIVE and ours:
        draft.notes.append(f"{root} is driven by {scheduler}, so its native root stays suspended")
    silent = [
        t.name for t in ours if t.started is None and t.name not in group.live and not group.states[t.name]
    ]
    if silent and scheduler == NATIVE:
        draft.notes.append(
            f"suspended, as new tasks are until the files RESUME them: {', '.join(map(str, silent))}"
        )
    for task in ours:
        if task.owner and task.owner != (owner := group.owners[task.name]):
            draft.notes.append(
                f"{task.name} is owned by {owner}, as its graph is; the files say {task.owner}"
            )
