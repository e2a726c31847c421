"""Which graph each job stands for, and which task each of its steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dagster import JobDefinition, RepositoryDefinition

from dagster_plugin.driver.internals import step_keys
from dagster_plugin.jobs.job import translation_of
from flake_orch.harness.play.matching import match_step, passed_over
from flake_orch.model import Name, Project
from flake_orch.runtime.decisions import reachable


class Job:
    def __init__(self, definition: JobDefinition, project: Project) -> None:
        self.name, self.project, self.translation = definition.name, project, translation_of(definition)
        self.tasks: dict[str, Name | None]  # by step; one with no task may yet be known by its SQL
        if self.translation:
            names, steps = {task.name for task in project.tasks}, self.translation.steps
            pairs = ((steps[task.name.name], task.name) for task in reachable(self.translation.graph))
            self.tasks = {key: name if name in names else self._match(key) for key, name in pairs}
        else:
            self.tasks = {key: self._match(key) for key in step_keys(definition)}
        found = [project.task(name) for name in self.tasks.values() if name]
        self.starts = [task.name for task in found if task.is_root]  # the graphs whose runs it begins
        self.root = (
            self.starts[0] if self.starts else project.graph(found[0].name).root.name if found else None
        )

    def _match(self, key: str) -> Name | None:
        """An asset's step is named by its whole key, with `__` between the parts."""
        labels = (f"{self.name}.{key}", key.rpartition("__")[2])
        return next(filter(None, (match_step(self.project, label) for label in labels)), None)


class Subject:
    def __init__(self, repository: RepositoryDefinition, project: Project) -> None:
        self.project = project
        every = sorted(repository.get_all_jobs(), key=lambda job: (job.name.startswith("__"), job.name))
        self.jobs = {job.name: Job(job, project) for job in every}
        self._named = {name for job in self.jobs.values() for name in job.tasks.values()}
        self._wanted = {task.name for graph in project.graphs for task in reachable(graph)}
        if len(project.graphs) == 1 and (root := project.graphs[0].root.name) not in self._named:
            # Its root's step will be known by the SQL that it sends.
            for job in [job for job in self.jobs.values() if job.root] or self.jobs.values():
                job.root, job.starts = root, [root]

    def unrelated(self, job: Job) -> bool:
        """Whether it matches no task, while other jobs match them all."""
        return job.root is None and self._wanted <= self._named

    def notes(self, matched: Mapping[str, Name | None]) -> Iterator[str]:
        """`matched` is what each step that ran turned out to be, by its label."""
        theirs = (job for job in self.jobs.values() if not job.translation and not self.unrelated(job))
        steps = {f"{job.name}.{key}": task for job in theirs for key, task in job.tasks.items()}
        known = {label.partition(".")[2] for label, task in (steps | dict(matched)).items() if task}
        unmatched = [
            label
            for label in steps
            if label.partition(".")[2] not in known
            and not passed_over(self.project, label)
            and (label in matched or not label.startswith("__"))
        ]
        if unmatched:
            yield f"dagster: these steps match no task: {', '.join(unmatched)}"
        if missing := sorted(self._wanted - self._named - set(matched.values())):
            yield f"dagster: no step matches these tasks: {', '.join(map(str, missing))}"
