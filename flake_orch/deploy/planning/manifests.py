"""Which of the account's objects are this project's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.renames.coverage import Coverage
from flake_orch.deploy.planning.survey import PRUNABLE, project_keys, project_scopes
from flake_orch.deploy.steps import Checkout, Phase, PlanStep
from flake_orch.model import Context, Name, Task
from flake_orch.warehouse.objects import Key
from flake_orch.warehouse.ownership import MANIFEST_PREFIX, Manifest, digest, read_records, record_sql
from flake_orch.warehouse.show import Scope, row_name, show
from flake_orch.warehouse.tasks import list_tasks


def _keys(sequence: Name, manifest: Manifest) -> set[Key]:
    return {Key(kind, sequence._replace(name=name), tuple(types)) for kind, name, *types in manifest.objects}


class Manifests:
    def __init__(self, draft: Draft, checkout: Checkout | None) -> None:
        self.draft = draft
        self.name = draft.project.settings.name or ""
        self.wanted = {key for key in project_keys(draft.project) if key.kind in PRUNABLE}
        paths = {each.source.file for each in draft.project.script if each.source and draft.project.root}
        self.files = sorted(digest(str(Path(path).resolve())) for path in paths)
        self.files = list(checkout.files) if checkout else self.files
        self.recorded: dict[str, set[Key]] = defaultdict(set)  # by the project's id
        self.found: dict[str, Manifest] = {}
        for sequence, manifest in draft.live.records.manifests.items():
            self.recorded[manifest.id] |= _keys(sequence, manifest)
            self.found[manifest.id] = manifest
        likeness = {id_: self._likeness(id_) for id_ in sorted(self.found)}
        best = max(likeness, key=likeness.__getitem__, default=None)
        fresh = checkout.id if checkout else digest(repr((self.name, self.files, sorted(self.wanted))))
        self.id = best if best and any(likeness[best]) else fresh
        self.ours = self.recorded.pop(self.id, set())
        # As the steps so far leave them.
        self.stored = {
            name: each for name, each in draft.live.records.manifests.items() if each.id == self.id
        }
        self.as_found = {name: (each, self._role(name)) for name, each in self.stored.items()}
        layout = {path for each in self.stored.values() for path in each.layout}
        same = all(set(each.files) <= set(self.files) for each in self.stored.values())
        self.coverage = Coverage(draft.project, layout, same)
        self.superseded = {
            sequence._replace(name=old): Name.parse(new)
            for sequence, each in self.stored.items()
            for old, new in each.superseded.items()
        }
        self.elsewhere: set[Key] = set()  # in files of the project that were not read

    def _likeness(self, id_: str) -> tuple[bool, bool, float]:
        """A named project is known by its name. Another is known by its files, or by most of its tasks."""
        manifest, keys = self.found[id_], self.recorded[id_]
        if manifest.project:
            return manifest.project == self.name, False, 0
        core = {key for key in keys if key.kind == "TASK"} or keys
        shared = len(core & self.wanted) / max(len(core), 1)
        return False, bool(set(manifest.files) & set(self.files)), shared if shared >= 0.5 else 0

    def leftovers(self) -> list[Key]:
        """The live objects that only this project has deployed, and that its files no longer define."""
        live = self.draft.live
        present = {
            *live.objects,
            *(Key("TASK", n) for n in live.tasks),
            *(Key("STREAM", n) for n in live.streams),
        }
        unread = (self.ours & present).difference(self.wanted, *self.recorded.values())
        self.elsewhere = self.coverage.elsewhere(unread)
        return sorted(unread - self.elsewhere)

    def conflicts(self) -> Iterable[str]:
        for id_, keys in self.recorded.items():
            taken = sorted(
                key for key in keys & self.wanted if key.kind == "TASK" and key.name in self.draft.live.tasks
            )
            if taken and (other := self.found[id_].project):
                yield (
                    f"{', '.join(map(str, taken))} belongs to the project {other!r}. If these are its files, "
                    f"set name = {other!r} in flake-orch.toml. To move it, prune it there first."
                )

    def strays(self) -> Iterable[str]:
        """Its tasks in a schema that the files have left, whose work a new task would do a second time.

        Such a schema is not looked after, since the same files may be deployed there as another environment.
        """
        draft = self.draft
        defined = draft.live.records.deployed_tasks()
        for task in draft.project.tasks:
            if task.name in draft.live.tasks and defined.get(task.name, True):
                continue
            now = draft.after.references(task)
            rows = set[Name]().union(*map(draft.after.origins, now.reads))
            others = [name for name in draft.all_streams if rows & draft.before.origins(name)]
            scopes = {Scope.of(name) for name in others if name not in draft.live.streams}
            for scope in sorted(scopes | (self._task_scopes if others else set())):
                for old in self._tasks_in(scope):
                    was = draft.before.references(old)
                    if set(was.reads).intersection(others) and set(was.writes).intersection(now.writes):
                        yield (
                            f"{task.name} takes over the work of {old.name}, in a schema that the files "
                            f"have left. Add `CREATE {scope}` to them, so that it is stopped first."
                        )

    @cached_property
    def _task_scopes(self) -> set[Scope]:
        """The other schemas that hold tasks, in the project's databases."""
        draft = self.draft
        own = {*project_scopes(draft.project), Scope(*draft.project.context[:2])}
        databases = {Scope(each.database) for each in own}.intersection(draft.live.scopes)
        rows = (row for each in databases for row in show(draft.session.as_role(None), "TASKS", each))
        return {Scope.of(row_name(row)) for row in rows} - own

    def _tasks_in(self, scope: Scope) -> list[Task]:
        connection = self.draft.session.as_role(None)
        names = {
            key.name
            for sequence, each in read_records(connection, scope).manifests.items()
            if (each.project == self.name if each.project else set(each.files) & set(self.files))
            for key in _keys(sequence, each)
            if key.kind == "TASK" and key.name.name not in each.retired
        }
        return (
            [live.task for name, live in list_tasks(connection, scope).items() if name in names]
            if names
            else []
        )

    def opening(self, superseded: Mapping[Name, Name]) -> list[PlanStep]:
        """An object is on record for as long as it may exist."""
        keys = {*self.wanted, *self.elsewhere, *self.draft.leftovers}
        steps = []
        for scope in sorted({Scope.of(name) for name in (*self.stored, *(key.name for key in keys))}):
            sequence = Name(str(scope.database), str(scope.schema), MANIFEST_PREFIX + self.id)
            listed = {"objects": _objects(scope, keys), "superseded": _marks(scope, superseded)}
            steps += self._write(sequence, Phase.RECORD, project=self.name, **listed)
        return steps

    def handover(self, superseded: Mapping[Name, Name]) -> list[PlanStep]:
        """New marks go first: with both streams marked, either may be made from the other."""
        wanted = {sequence: _marks(Scope.of(sequence), superseded) for sequence in self.stored}
        order = sorted(wanted, key=lambda each: set(wanted[each]) <= set(self.stored[each].superseded))
        return [step for each in order for step in self._write(each, Phase.CHANGE, superseded=wanted[each])]

    def closing(self, retired: set[Name]) -> list[PlanStep]:
        keys = {*self.wanted, *self.elsewhere, *(() if self.draft.options.prune else self.draft.leftovers)}
        streams, steps = {key.name for key in keys if key.kind == "STREAM"}, []
        for sequence, old in list(self.stored.items()):
            scope = Scope.of(sequence)
            steps += self._write(
                sequence,
                Phase.CLOSE,
                objects=_objects(scope, keys),
                retired=tuple(sorted(n.name for n in retired if scope.holds(n) and Key("TASK", n) in keys)),
                superseded={n: new for n, new in old.superseded.items() if sequence.beside([n]) in streams},
            )
            steps += self._write(sequence, Phase.CLOSE, layout=self.coverage.layout or old.layout)
        return steps

    def _role(self, sequence: Name) -> str | None:
        return self.draft.live.records.owners.get(sequence) or self.draft.scopes.get(Scope.of(sequence))

    def _write(self, sequence: Name, phase: Phase, **changes: Any) -> list[PlanStep]:
        old, scope = self.stored.get(sequence), Scope.of(sequence)
        new = replace(old or Manifest(self.id), **changes)
        if new == old:  # another checkout's paths alone are not worth a write
            return []
        files = sorted({*self.files, *(new.files if self.coverage.skipped else ())})
        self.stored[sequence] = new = replace(new, files=files)
        role = self._role(sequence)
        sql, reason = record_sql(sequence, new, old is not None), "record which objects are this project's"
        gist = (
            "" if old and old.objects == new.objects else record_sql(sequence, new, bool(old), details=False)
        )
        step = PlanStep(f"schema {scope.path}", reason, sql, context=Context(role=role), phase=phase)
        return [
            replace(
                step,
                bookkeeping=True,
                manifest=(sequence, new),
                gist=None if old and old.project != new.project else gist,
            )
        ]


def _objects(scope: Scope, keys: set[Key]) -> list[list[str]]:
    return [[key.kind, key.name.name, *key.signature] for key in sorted(keys) if scope.holds(key.name)]


def _marks(scope: Scope, superseded: Mapping[Name, Name]) -> dict[str, str]:
    return {old.name: str(new) for old, new in sorted(superseded.items()) if scope.holds(old)}
