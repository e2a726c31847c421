"""A task's statements, as written or as they ran, and what their trees say of their intent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from flake_orch.errors import Source
from flake_orch.harness.trace import Step
from flake_orch.model import Name, Project
from flake_orch.sql.redaction import redact
from flake_orch.sql.references import Resolver, StatementUse, tree

_SHOWN = 100  # characters
_CLOCKS = (exp.CurrentTimestamp, exp.CurrentDate)


@dataclass(frozen=True, eq=False)
class Statement:
    task: Name
    use: StatementUse
    source: Source | None

    @property
    def verb(self) -> str:
        return self.use.header.verb

    @property
    def executes(self) -> bool:
        """Whether it is EXECUTE TASK, with a name that can be read."""
        return self.use.header[:2] == ("EXECUTE", "TASK") and 0 < len(self.use.header.name) <= 3

    @property
    def shown(self) -> str:
        words = " ".join(redact(self.use.text).split())
        return words[:_SHOWN] + "..." * (len(words) > _SHOWN)

    @property
    def fills(self) -> tuple[Name, ...]:
        """The tables that it may add rows to, or change rows of."""
        return () if self.verb in ("DELETE", "TRUNCATE", "DROP") else self.use.writes

    @property
    def empties(self) -> bool:
        return empties(self.use)

    @cached_property
    def _tree(self) -> exp.Expr | None:
        return _tree(self.use)

    @cached_property
    def sums(self) -> bool:
        """Whether it makes one row of several, so that what it stores depends on the batch."""
        nodes = self._tree.find_all(exp.AggFunc, exp.Window, exp.Group) if self._tree else ()
        return any(not node.find_ancestor(exp.Where) and not _is_ranking(node) for node in nodes)

    @property
    def adds_up(self) -> bool:
        """Whether it sums or counts by group."""
        sums = self._tree.find_all(exp.Sum, exp.Count) if self._tree else ()
        selects = ((each.parent, each.parent_select) for each in sums)
        return any(
            (select and select.args.get("group"))
            or (isinstance(over, exp.Window) and over.args.get("partition_by"))
            for over, select in selects
        )

    @property
    def has_window(self) -> bool:
        """Whether it chooses rows by the clock."""
        clocks = self._tree.find_all(*_CLOCKS) if self._tree else ()
        return any(each.find_ancestor(exp.Where) for each in clocks)

    @property
    def stamps(self) -> bool:
        """Whether it is an UPDATE that only notes the time."""
        values = self._tree.expressions if isinstance(self._tree, exp.Update) else ()
        return self.closes and any(each.find(*_CLOCKS) for each in values)

    @cached_property
    def matches(self) -> list[exp.Expr]:
        """What a MERGE does to the rows that it matches."""
        clauses = self._tree.find_all(exp.When) if isinstance(self._tree, exp.Merge) else ()
        return [clause.args["then"] for clause in clauses if clause.args.get("matched")]

    @property
    def _assignments(self) -> list[exp.EQ]:
        """Those of an UPDATE, or of a MERGE's clauses."""
        updates = [self._tree] if isinstance(self._tree, exp.Update) else self.matches
        return [each for update in updates for each in update.expressions if isinstance(each, exp.EQ)]

    @property
    def closes(self) -> bool:
        """Whether it updates rows with nothing but constants and the clock, as one ends a version."""
        values = [each.expression for each in self._assignments]
        return bool(values) and not any(each.find(exp.Column) for each in values)

    @property
    def updated_columns(self) -> set[str]:
        return {each.this.name for each in self._assignments if self.matches}

    @property
    def running_totals(self) -> set[str]:
        """The columns that it adds to, as with SET total = total + amount."""
        return {
            each.this.name
            for each in self._assignments
            for addition in each.expression.find_all(exp.Add)
            if any(column.name == each.this.name for column in addition.find_all(exp.Column))
        }


def _tree(use: StatementUse) -> exp.Expr | None:
    if use.header.verb in ("INSERT", "UPDATE", "DELETE", "MERGE"):
        return tree.parse(use.text)
    return next(iter(use.mentions.trees), None)


def empties(use: StatementUse) -> bool:
    """Whether it may remove rows that it has not read."""
    if use.header.or_replace or use.header.verb in ("DELETE", "TRUNCATE", "DROP"):
        return True
    return isinstance(insert := _tree(use), exp.Insert) and bool(insert.args.get("overwrite"))


def _is_ranking(node: exp.Expr) -> bool:
    """ROW_NUMBER over a whole batch merges no rows: a filter on it is a LIMIT."""
    return (
        isinstance(node, exp.Window)
        and isinstance(node.this, exp.RowNumber)
        and not node.args.get("partition_by")
    )


class Statements:
    def __init__(self, project: Project, resolver: Resolver) -> None:
        self.project, self.resolver = project, resolver
        self._ran: dict[object, Statement | None] = {}

    def written(self, task: Name) -> list[Statement]:
        return [Statement(task, use, use.source) for use in self.resolver.task(self.project.task(task)).steps]

    def ran(self, task: Name, step: Step) -> Statement | None:
        """With its variables filled in, at the place of its text or else of the body. None if unreadable."""
        if (key := (task, step.filled, step.context)) not in self._ran:
            uses = self.resolver.sql(step.filled, step.context).steps
            places = (each.source for each in self.written(task) if step.is_of(each.use.text))
            source = next(places, self.project.task(task).body_at)
            self._ran[key] = Statement(task, uses[0], source) if uses else None
        return self._ran[key]


def declared_keys(project: Project, table: Name) -> list[list[str]]:
    """The columns of each."""
    creates = (tree.parse(each.create.text) for each in project.definitions if each.name == table)
    kinds = (exp.PrimaryKey, exp.PrimaryKeyColumnConstraint, exp.UniqueColumnConstraint)
    keys = (key for create in filter(None, creates) for key in create.find_all(*kinds))
    return [
        [column.name]
        if (column := key.find_ancestor(exp.ColumnDef))
        else [each.name for each in key.find_all(exp.Identifier)]
        for key in keys
    ]
