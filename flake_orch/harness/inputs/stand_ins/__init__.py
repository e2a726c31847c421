"""Supply what the files only assume. Nothing made here ever reaches an account."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.model import Project


def for_simulation(project: Project) -> Project:
    """The project as `simulate` and `check` play it. Raises if no graph can be read."""
    if project.simulated:
        return project
    project = project.lenient()
    project.require_valid()
    return replace(project, simulated=True)
