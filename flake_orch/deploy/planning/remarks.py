"""What a plan leaves as it is, and the user should know of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.groups import Group
from flake_orch.deploy.planning.renames.coverage import MAY_HIDE_OBJECTS
from flake_orch.deploy.planning.renames.heirs import Heirs
from flake_orch.deploy.planning.survey import CONTAINERS, KINDS, project_keys
from flake_orch.files.reading.reader import ENABLE
from flake_orch.model import Project
from flake_orch.warehouse.objects import Key


def remark(draft: Draft, heirs: Heirs, groups: list[Group], elsewhere: set[Key]) -> None:
    doubts = [each for each in draft.project.diagnostics if each.code in MAY_HIDE_OBJECTS]
    if draft.leftovers and draft.options.prune and doubts:
        draft.obstacles.append(f"--prune needs the files to be understood in full: {doubts[0]}")
    if elsewhere:
        draft.notes.append(
            f"left alone, as they belong to files that were not read: {_listed(sorted(elsewhere))}"
        )
    if draft.leftovers and not draft.options.prune:
        draft.notes.append(f"no longer in the files, and kept without --prune: {_listed(draft.leftovers)}")
    if running := [name for name in heirs.left if name not in heirs.retiring and heirs.active(name)]:
        draft.notes.append(
            f"still in service, since a file that was not read in full may define them: {_listed(running)}"
        )
    deployed = draft.live.records.deployed_tasks()
    for graph in (graph for group in groups if group.ours for graph in group.graphs):
        if foreign := [name for name in graph.by_name if name not in heirs.wanted and name not in deployed]:
            draft.notes.append(
                f"in the graph of {graph.root.name}, but in no project's files: {_listed(foreign)}. "
                "Add them to the files, or drop them."
            )
    tagged = [task.name for task in draft.project.tasks if task.labels and task.name in draft.live.tasks]
    tagged += [each.name for each in draft.project.streams if each.labels and each.name in draft.live.streams]
    if tagged:
        draft.notes.append(f"tags and contacts are set at creation, and not compared: {_listed(tagged)}")
    draft.notes += _passed_over(draft.project)


def _listed(things: Iterable[object]) -> str:
    return ", ".join(map(str, things))


def _passed_over(project: Project) -> Iterator[str]:
    found: dict[str, list[str]] = {}
    defined, deployed = {key.name for key in project_keys(project)}, ("TASK", "STREAM", *KINDS, *CONTAINERS)
    for each in project.script:
        foreign = each.verb == "ALTER" and each.name and each.name not in defined
        if (foreign or each.kind not in deployed) and ENABLE not in each.text.upper():
            found.setdefault(f"{each.verb} {each.kind}".strip(), []).append(str(each.source))
    for what, places in found.items():
        more = f" and {len(places) - 3} more" if len(places) > 3 else ""
        yield f"{what} is not deployed: {', '.join(places[:3])}{more}"
