"""Whether the tasks that an orchestrator has loaded still fit what `apply` has deployed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import Refused, SqlError
from flake_orch.model import Name, Project, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.tokens import tokenize
from flake_orch.warehouse.ownership import Ownership, digest


def version_of(task: Task) -> str:
    """A hash of its name and its work. Spacing, case and comments do not count."""
    words = task.body.split()
    with suppress(SqlError):
        words = [token.key for token in tokenize(task.body) if token.key not in ("", ";")]
    return digest(repr((task.name.name, words, sorted(name.name for name in task.when_streams))))


def require_fit(record: Ownership | None, root: Name, tasks: Iterable[Task], under_way: bool = False) -> None:
    """Old code would write by the old columns, or deliver again what a stream's successor delivers.

    A run that is `under_way` may finish on its own version, or what its first tasks took would be lost.
    """
    if record and under_way:
        record = replace(record, retired=False, outdated=())
    if record and (cause := next(_misfits(record, root, tasks), None)):
        raise Refused(
            f"The loaded definitions of {root} no longer fit what was deployed: {cause}. Reload "
            f"{record.scheduler} with the files that were last applied, or apply the ones that it has."
        )


def _misfits(record: Ownership, root: Name, tasks: Iterable[Task]) -> Iterator[str]:
    if record.retired:
        yield f"{root.name} is no longer the root of a deployed graph"
    for task in tasks:
        if record.outdated and version_of(task) in record.outdated:
            yield f"task {task.name.name} has since been changed or removed"
        reads = Resolver(Project()).task(task).reads if record.superseded else ()
        for name in reads:
            if str(name) in record.superseded:
                yield f"task {task.name.name} reads stream {name}, whose place another has taken"
