"""Tasks that are linked now or will be: how they are to be left, and who schedules them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.renames.heirs import Heirs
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
    retiring: list[Name] = field(default_factory=list)  # they have left the files, and are to stop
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


def find_groups(draft: Draft, heirs: Heirs, recorded: set[Name]) -> list[Group]:
    """Every group in the project's schemas. `recorded` are the tasks that it is known to have deployed."""
    live = {name: each.task for name, each in draft.live.tasks.items()}
    wanted, records = {task.name: task for task in draft.project.tasks}, draft.live.records.graphs
    pruned = {key.name for key in draft.pruned("TASK")}
    pairs = [(task.name, other) for task in (*live.values(), *wanted.values()) for other in task.links]
    pairs += [(root, root._replace(name=name)) for root, record in records.items() for name in record.restore]
    pairs += [(new, old) for new, old in heirs.handovers if new[:2] == old[:2]]
    groups = []
    for names in _components([*wanted, *live, *records], pairs):
        group = Group(
            {name: live[name] for name in names if name in live},
            {name: wanted[name] for name in names if name in wanted},
            [name for name in names if name in pruned],
            {name: records[name] for name in names if name in records},
            [name for name in names if name in heirs.retiring],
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


def settle(group: Group, draft: Draft, heirs: Heirs) -> None:
    """Work out the graphs, schedulers, states and owners that the deployment is to leave."""
    final = {name: task for name, task in group.live.items() if name not in group.pruned} | group.wanted
    # A root takes only one finalizer, so one that retires makes room.
    final |= {name: replace(final[name], finalizes=None) for name in group.retiring if name in final}
    after = Project(tuple(final.values()))
    if group.ours:
        for error in after.graph_errors():
            draft.obstacles.append(
                "together with the live tasks that the files do not define, the graph would be invalid: "
                f"{error.message} Add them to the files, or drop them (--prune drops the project's own)."
            )
    group.graphs = after.graphs
    recorded = {root.beside([n]) for root, r in group.records.items() if r.applying for n in r.restore}
    before = {name: heirs.started[name] for name in (*group.live, *recorded)}
    root_of = {name: root for name, root in heirs.root_of.items() if name in group.live}
    serving = {name for name, root in root_of.items() if before[name] and before[root]}
    taking_over = {new for new, old in heirs.handovers if heirs.started[old]}
    for graph in group.graphs:
        root = graph.root
        former = _former_roots(group, graph, heirs)
        inherited = next(
            (group.scheduler(each) for each in former if group.scheduler(each) != NATIVE), NATIVE
        )
        scheduler = group.schedulers[root.name] = (group.ours and draft.options.scheduler) or inherited
        owner = next((group.live[name].owner for name in graph.by_name if name in group.live), root.owner)
        for task in reversed(graph.tasks):
            said = group.wanted[task.name].started if task.name in group.wanted else None
            said = False if task.name in group.retiring else said
            if said is not None:
                state = said
            elif task.name in taking_over or heirs.relieves(task.name):
                state = True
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


def _former_roots(group: Group, graph: Graph, heirs: Heirs) -> list[Name]:
    """The roots whose scheduler it inherits: its own, else those that its tasks' work has run under."""
    name = graph.root.name
    own = [name] if name in group.records else []
    if own and (name in group.retiring or not group.records[name].retired):
        return own
    tasks = [*graph.by_name, *(old for new, old in heirs.handovers if new in graph.by_name)]
    roots = [heirs.root_of[each] for each in tasks if each in heirs.root_of]
    return [each for each in roots if each not in own] or [each for each in own if each in group.live]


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
