"""Apply new files over old ones, with changes pending and a run in flight, and count what arrives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from flake_orch import deploy
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.rehearsal.account import RehearsedAccount, Rows
from flake_orch.model import Name, Project
from flake_orch.model.names import quote
from flake_orch.warehouse.show import Scope


class Version(NamedTuple):
    files: Project  # as `apply` reads it
    played: Project  # with stand-ins, and only the graphs that matter


@dataclass
class Deployment:
    rehearsed: bool = False
    why_not: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    lost: dict[str, int] = field(default_factory=dict)  # rows, by table
    doubled: dict[str, int] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        counts = (("loses", self.lost), ("doubles", self.doubled))
        return self.refusals + [
            f"{table} {verb} {rows} row{'s' * (rows > 1)}"
            for verb, each in counts
            for table, rows in each.items()
        ]


def rehearse(old: Version, new: Version, feeds: Sequence[Feed], depth: int) -> Deployment:
    """A table must end with as many rows as under the old files alone, or the new, or a number between."""
    found = Deployment()
    try:
        old.files.require_valid()
        with RehearsedAccount(old.played, feeds) as account:
            deploy.apply(account, deploy.plan(account, _deployable(old, new)))
            _supply(account, old, new)
            _before(account, old.played, depth)
            try:
                plan = deploy.plan(account, _deployable(new, new))
                found.steps = [step.to_json() for step in plan.steps if not step.bookkeeping]
                found.refusals += plan.refusals
                deploy.apply(account, plan)
            except FlakeOrchError as error:
                found.refusals = (
                    found.refusals if isinstance(error, Refused) and found.refusals else [str(error)]
                )
                return replace(found, rehearsed=True)
            ended = _after(account, new.played, depth)
        alone = [_undisturbed(each.played, feeds, depth) for each in (old, new)]
    except FlakeOrchError as error:
        return Deployment(why_not=" ".join(str(error).split()))
    for name in sorted(ended.keys() & alone[0].keys() & alone[1].keys()):
        fewest, most = sorted(len(each[name]) for each in alone)
        found.lost |= {str(name): fewest - len(ended[name])} if len(ended[name]) < fewest else {}
        found.doubled |= {str(name): len(ended[name]) - most} if len(ended[name]) > most else {}
    return replace(found, rehearsed=True)


def _deployable(version: Version, latest: Version) -> Project:
    """Both versions are one project to the account, wherever the old files were found."""
    files, settings = version.files, latest.files.settings
    played = {task.name: task for task in version.played.tasks}
    return replace(
        files,
        tasks=tuple(
            replace(task, body=played[task.name].body) for task in files.tasks if task.name in played
        ),
        assumed_database=False,
        settings=replace(files.settings, name=settings.name, file=settings.file),
        files=latest.files.files,
        root=latest.files.root,
    )


def _supply(account: RehearsedAccount, old: Version, new: Version) -> None:
    """What only the new files assume is there before they are deployed."""
    there = {each.name for project in (old.played.whole, new.files) for each in project.script}
    for each in new.played.whole.script:
        if each.name and each.name not in there and each.kind != "TASK":
            account.world.run_sql(f"CREATE DATABASE IF NOT EXISTS {quote(each.name.database)}")
            account.world.run_sql(f"CREATE SCHEMA IF NOT EXISTS {Scope.of(each.name).path}")
            with account.world.admin.within(each.name):
                account.world.run_sql(each.text)


def _before(account: RehearsedAccount, project: Project, depth: int) -> None:
    account.insert(0, 1)
    account.drain(project, depth + 1)
    account.insert(2)
    account.start_runs(project)
    account.insert(3)


def _after(account: RehearsedAccount, project: Project, depth: int) -> dict[Name, Rows]:
    account.wait(3600)
    account.insert(4)
    account.drain(project, depth + 2)
    return account.tables()


def _undisturbed(project: Project, feeds: Sequence[Feed], depth: int) -> dict[Name, Rows]:
    with RehearsedAccount(project, feeds) as account:
        _before(account, project, depth)
        return _after(account, project, depth)
