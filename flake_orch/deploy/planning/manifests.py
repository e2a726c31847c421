"""Which of the account's objects are this project's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.survey import PRUNABLE, project_keys
from flake_orch.deploy.steps import Phase, PlanStep
from flake_orch.model import Context, Name
from flake_orch.warehouse.objects import Key
from flake_orch.warehouse.ownership import MANIFEST_PREFIX, Manifest, digest, record_sql
from flake_orch.warehouse.show import Scope


def _keys(sequence: Name, manifest: Manifest) -> set[Key]:
    return {Key(kind, sequence._replace(name=name), tuple(types)) for kind, name, *types in manifest.objects}


class Manifests:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.name = draft.project.settings.name or ""
        self.wanted = {key for key in project_keys(draft.project) if key.kind in PRUNABLE}
        paths = {each.source.file for each in draft.project.script if each.source and draft.project.root}
        self.files = sorted(digest(str(Path(path).resolve())) for path in paths)
        self.recorded: dict[str, set[Key]] = defaultdict(set)  # by the project's id
        self.found: dict[str, Manifest] = {}
        for sequence, manifest in draft.live.records.manifests.items():
            self.recorded[manifest.id] |= _keys(sequence, manifest)
            self.found[manifest.id] = manifest
        likeness = {id_: self._likeness(id_) for id_ in sorted(self.found)}
        best = max(likeness, key=likeness.__getitem__, default=None)
        fresh = digest(repr((self.name, self.files, sorted(self.wanted))))
        self.id = best if best and any(likeness[best]) else fresh
        self.ours = self.recorded.pop(self.id, set())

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
        return sorted((self.ours & present).difference(self.wanted, *self.recorded.values()))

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

    def steps(self) -> tuple[list[PlanStep], list[PlanStep]]:
        """Before the changes, and after: an object is on record for as long as it may exist."""
        during = self.wanted | set(self.draft.leftovers)
        after = self.wanted if self.draft.options.prune else during
        stored = {
            Scope.of(name) for name, each in self.draft.live.records.manifests.items() if each.id == self.id
        }
        first, last = [], []
        for scope in sorted(stored | {Scope.of(key.name) for key in during}):
            sequence = Name(str(scope.database), str(scope.schema), MANIFEST_PREFIX + self.id)
            old = self.draft.live.records.manifests.get(sequence)
            opening, closing = (self._manifest(scope, keys) for keys in (during, after))
            # Another checkout's paths alone are not worth a write.
            if old is None or replace(old, files=self.files) != opening:
                first.append(self._step(sequence, opening, old is not None, Phase.RECORD))
            if closing != opening:
                last.append(self._step(sequence, closing, True, Phase.CLOSE))
        return first, last

    def _manifest(self, scope: Scope, keys: set[Key]) -> Manifest:
        objects = [[key.kind, key.name.name, *key.signature] for key in sorted(keys) if scope.holds(key.name)]
        return Manifest(self.id, self.name, self.files, objects)

    def _step(self, sequence: Name, manifest: Manifest, exists: bool, phase: Phase) -> PlanStep:
        scope = Scope.of(sequence)
        role = self.draft.live.records.owners.get(sequence) or self.draft.scopes.get(scope)
        sql, reason = record_sql(sequence, manifest, exists), "record which objects are this project's"
        return PlanStep(
            f"schema {scope.path}", reason, sql, context=Context(role=role), phase=phase, bookkeeping=True
        )
