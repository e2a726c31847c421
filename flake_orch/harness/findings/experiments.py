"""Find lost and doubled changes by experiment, and report each cause once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.verdict import Outcome
from flake_orch.model import Project
from flake_orch.sql.references import Resolver


def experiment(
    project: Project,
    resolver: Resolver,
    outcomes: Sequence[Outcome],
    feeds: Sequence[Feed] | None,
    progress: Callable[[str], object] = lambda _: None,
) -> list[Outcome]:
    """The experiments that show a fault. There are none yet."""
    return []
