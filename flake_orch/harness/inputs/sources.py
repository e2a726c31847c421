"""The tables and stages that a pipeline is fed through, each with rows that get through it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial

from sqlglot import exp

from flake_orch.emulator.core.types import NUMERIC
from flake_orch.emulator.objects.dynamic_tables.table import DynamicTable
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.errors import SqlError
from flake_orch.files.needs import Needs as ProjectNeeds
from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.inputs.fields import Field, Groups, Seeds, describe
from flake_orch.harness.inputs.files import FileFeed, file_keys, file_keys_from, file_name
from flake_orch.harness.inputs.reading.drops import Drop
from flake_orch.harness.inputs.reading.needs import Needs, Role
from flake_orch.harness.inputs.reading.statements import Said
from flake_orch.harness.inputs.reading.terms import FILE_NAME, Owner, Slot
from flake_orch.harness.inputs.rows import Rows, TableFeed
from flake_orch.harness.inputs.solver import Answers, Profile, Solver
from flake_orch.harness.inputs.values import always
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Name, Project, StreamMode
from flake_orch.model.project import StandIn
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.tree import parse
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor


def feeds(project: Project, resolver: Resolver) -> list[Feed]:
    return list(Inputs(project, statements(project, resolver)).feeds)


def statements(project: Project, resolver: Resolver) -> list[Said]:
    """Parents' before their children's."""
    tasks = (task for graph in project.graphs for task in graph.tasks)
    return [Said(s.text, s.context, task.name, s.source) for task in tasks for s in resolver.task(task).steps]


class Inputs:
    """Rows for `said`. With `only`, they are for those statements alone, and go straight into `direct`.

    `beside` is another version of the SQL, which is to be told apart from `said`.
    What was tried for `earlier`, of the same project, is not tried again.
    """

    def __init__(
        self,
        project: Project,
        said: Iterable[Said],
        direct: Collection[Name] = (),
        only: Collection[Said] = (),
        beside: Iterable[Said] = (),
        earlier: Inputs | None = None,
    ) -> None:
        self.said = list(said)
        world = World(project, Scenario("", 0))
        with world.account:
            world.build()
            self.seeds, self._catalog = Seeds(world), world.engine.catalog
            self._make_formats()
            self.needs = needs = Needs(
                world.admin, [*self.said, *beside], direct, only or set(self.said), only
            )
            self._streams = [*self._catalog.each(StreamObject)]
            self._dynamic = [*self._catalog.each(DynamicTable)]
            if self._dynamic:  # the others are left to their own lag
                needed = ProjectNeeds(project).of(project.tasks, [each.name for each in self._streams])
                self._dynamic = [each for each in self._dynamic if needed.includes("TABLE", each.name)]
            self._joined, self._fields = Groups(needs.joins), dict[Slot, Field]()
            self._add_unread(Resolver(project))
            self._once = self._choose()
            self._slots: dict[Owner, list[Slot]] = defaultdict(list)
            for slot in needs.uses:
                self._slots[slot.owner].append(slot)
            layouts = {owner: self._layout(owner) for owner in self._once}
            self._places = {slot: n for slots in layouts.values() for n, slot in self._numbered(slots)}
            answers: Answers = earlier.solver.answers if earlier else {}
            self.solver: Solver = Solver(
                self.seeds, needs.inliner, self.field, _function_bodies(project), bool(only), answers
            )
            self.feeds: list[Rows] = []
            for owners, profiles in self._solve():
                self.feeds += [
                    self._feed(each, layouts[each], profiles) for each in owners if layouts.get(each)
                ]

    @property
    def invented(self) -> list[StandIn]:
        files = (feed for feed in self.feeds if isinstance(feed, FileFeed))
        return [StandIn("file", f"{each.drop.root}/{each.named(0)}") for each in files]

    def _make_formats(self) -> None:
        """Those that bodies make for themselves, as Snowpark's readers do, tell the shape of files too."""
        session, home = self.seeds.session, self.seeds.session.context
        for said in self.said:
            with suppress(SqlError):
                if read_header(Cursor(said.text))[:2] == ("CREATE", "FILE FORMAT"):
                    session.context = said.context._replace(role="ACCOUNTADMIN")
                    self.seeds.query(said.text)
        session.context = home

    def _watchers(self, owner: Owner) -> tuple[set[StreamMode], tuple[Name, ...]]:
        """The modes of the streams on it, and the dynamic tables that rest on it."""
        names = {owner.name, *owner.loads} if isinstance(owner, Drop) else {owner}
        fed = tuple(each.name for each in self._dynamic if names & _beneath(each))
        modes = {s.mode for s in self._streams if any(t.name in names or t.name in fed for t in s.tables)}
        return modes, fed

    def _behind_tasks(self) -> tuple[Name, ...]:
        """The streamed dynamic tables that only tasks feed. The first feed's changes refresh them too."""
        fed = {name for owner in self._once for name in self._watchers(owner)[1]}
        streamed = {table.name for stream in self._streams for table in stream.tables}
        return tuple(each.name for each in self._dynamic if each.name in streamed - fed)

    def _add_unread(self, resolver: Resolver) -> None:
        """The tables behind SQL that could not be followed get plain rows."""
        for stream in self._streams:
            for table in stream.tables:
                self.needs.roles[table.name] |= Role.ASIDE
        for said in self.said:
            reads = (name for step in resolver.sql(said.text, said.context).steps for name in step.reads)
            for name in (name for name in reads if not self.needs.roles[name]):
                self.needs.roles[name] = Role.ASIDE

    def _choose(self) -> dict[Owner, bool]:
        """What to feed, and whether one row is all that it should get."""
        found: dict[Owner, bool] = dict.fromkeys(self._drops(), False)
        for owner, role in list(self.needs.roles.items()):
            if not self.seeds.table(owner) or not self.needs.lineage.is_fed(owner):
                continue
            many = Role.JOINED in role or (Role.DRIVING in role and Role.SINGLE not in role)
            if many or self._watchers(owner)[0]:
                found[owner] = False
            elif role & ~Role.ABSENT and not self.seeds.of(owner):
                found[owner] = role is not Role.UPDATED
        return found

    def _drops(self) -> list[Drop]:
        drops = self.needs.lineage.drops
        for drop in drops.found.values():
            drop.refreshes += drops.refreshes(drop)
        return drops.unsupplied()

    def _layout(self, owner: Owner) -> list[Slot]:
        """The slots to fill, with a key among them."""
        used = self._slots[owner]
        if table := self.seeds.table(owner):
            needed = {s.column for s in used if self.needs.uses[s].key or s in self.needs.inliner.names}
            names = [
                c.name for c in table.columns if not c.sequence or c.name in needed or not table.columns[1:]
            ]
        else:
            assert isinstance(owner, Drop)
            numbered = (f"${n + 1}" for n in range(owner.width if owner.format["TYPE"] == "CSV" else 1))
            names = list(dict.fromkeys([*numbered, *(slot.column for slot in used)]))
            names = names if {*names} - {FILE_NAME} else ["$1", *names]
            used = used + [Slot(owner, "$1", ("c1",))] * owner.numbered
        inner = {slot._replace(path=slot.path[:n]) for slot in used for n in range(len(slot.path))}
        leaves: dict[str, dict[Slot, None]] = defaultdict(dict)
        for slot in sorted(used, key=lambda slot: [isinstance(step, int) for step in slot.path]):
            leaves[slot.column] |= {} if slot in inner else {slot: None}
        slots = [slot for name in names for slot in leaves[name] or [Slot(owner, name)]]
        if slots[1:] and not any(self.needs.uses[slot].key for slot in slots):
            declared = [key.columns[0] for key in table.keys if key.kind == "PRIMARY KEY"] if table else []
            self.needs.uses[min(slots, key=lambda slot: self._unlikeliness(slot, declared))].key = True
        return slots

    def _numbered(self, slots: list[Slot]) -> Iterator[tuple[int, Slot]]:
        """Among those of their type, apart from keys."""
        seen = Counter[object]()
        for slot in (slot for slot in slots if not self.needs.uses[slot].key):
            kind = (self.seeds.type_of(slot).name, *(each.name for each in self.needs.uses[slot].types[:1]))
            yield seen[kind if kind[0] in ("VARCHAR", "VARIANT") else kind[0]], slot
            seen.update([kind, kind[0]])

    def _unlikeliness(self, slot: Slot, declared: list[str]) -> tuple[bool, ...]:
        name = str((slot.column, *slot.path)[-1]).upper()
        countable = self.seeds.type_of(slot).name in ("NUMBER", "VARCHAR", "VARIANT")
        return slot.column not in declared, not name.endswith(("ID", "KEY")), not countable

    def field(self, slot: Slot) -> Field:
        if slot not in self._fields:
            slots = self._joined[slot]
            uses = [self.needs.uses[each] for each in slots]
            kind = self.seeds.type_of(slot).name
            once = all(self._once.get(each.owner) for each in slots)
            once &= kind not in NUMERIC or slot[:2] in self.needs.inliner.moving
            found = describe(slots, uses, self.seeds, self._places.get(slot, 0), once)
            for each in slots:
                if each.column == FILE_NAME and isinstance(each.owner, Drop):
                    found.options = file_keys(each.owner)
                    found.options_with = partial(file_keys_from, each.owner)
                    found.key, found.default = True, found.options[0]
            if not any(each.owner in self._once for each in slots):
                found.fixed, found.default = True, always(next(iter(found.seeds), None))
            self._fields |= dict.fromkeys(slots, found)
        return self._fields[slot]

    def _solve(self) -> Iterator[tuple[list[Owner], list[Profile]]]:
        """Apart for each set of feeds that meet in some statement."""
        goals = [(goal, [s.owner for check in goal.checks for s in check.slots]) for goal in self.needs.goals]
        pairs = [(first.owner, second.owner) for first, second in self.needs.joins]
        sets = Groups([*pairs, *((owners[0], each) for _, owners in goals for each in dict.fromkeys(owners))])
        members, wanted = defaultdict(list), defaultdict(list)
        for owner in self._once:
            members[id(sets[owner])].append(owner)
        for goal, owners in goals:
            wanted[id(sets[owners[0]])].append(goal)
        return ((owners, self.solver.profiles(wanted[key])) for key, owners in members.items())

    def _feed(self, owner: Owner, slots: list[Slot], profiles: list[Profile]) -> Rows:
        modes, dynamic = self._watchers(owner)
        if owner == next(iter(self._once)):
            dynamic += self._behind_tasks()
        fields, now = {slot: self.field(slot) for slot in slots}, self.seeds.now
        if isinstance(owner, Drop):
            return FileFeed(
                name=owner.name,
                streamed=bool(modes),
                replaces=file_name(owner, 0) == file_name(owner, 1),
                fields=fields,
                profiles=profiles,
                now=now,
                dynamic=dynamic,
                drop=owner,
            )
        once, role, unique = self._once[owner], self.needs.roles[owner], None
        if once:
            chosen = {each for profile in profiles for check in profile.held for each in check.slots}
            unique = [slot for slot in slots if slot in chosen and fields[slot].kind == "VARCHAR"]
        elif not modes and Role.JOINED in role and Role.DRIVING not in role:
            unique = [slot for slot in slots if self._joined[slot][1:] or slot in self.needs.computed]
        return TableFeed(
            name=owner,
            streamed=bool(modes),
            changeable=StreamMode.DEFAULT in modes,
            fields=fields,
            profiles=profiles,
            now=now,
            dynamic=dynamic,
            types={slot.column: self.seeds.type_of(slot._replace(path=())) for slot in slots},
            unique=None if unique is None else tuple(dict.fromkeys(slot.column for slot in unique)),
            once=once,
        )


def _function_bodies(project: Project) -> dict[str, exp.Expr]:
    """Of SQL functions, by their last names."""
    found = {}
    for definition in (each for each in project.definitions if each.kind == "FUNCTION"):
        cursor = Cursor(definition.create.text)
        cursor.until("AS")
        with suppress(SqlError):
            if cursor.accept("AS") and (body := parse(f"SELECT ({cursor.string()}\n)")):
                found[definition.name[-1]] = body
    return found


def _beneath(dynamic: DynamicTable) -> set[Name]:
    try:
        return {table.name for each in (dynamic, *dynamic.upstream()) for table in each.bound().tables}
    except SqlError:
        return set()
