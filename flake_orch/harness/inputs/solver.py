"""Choose values that pass the SQL's conditions. The emulator itself says which do."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp

from flake_orch.emulator.core.types import SEMI_STRUCTURED
from flake_orch.errors import SqlError, Unsupported
from flake_orch.harness.inputs.fields import Field, Seeds
from flake_orch.harness.inputs.reading.checks import Check, Inliner
from flake_orch.harness.inputs.reading.needs import Goal, is_set
from flake_orch.harness.inputs.reading.terms import Slot, conjuncts
from flake_orch.harness.inputs.values import (
    Series,
    always,
    as_json,
    as_text,
    candidates,
    constants,
    cycle,
    format_of,
)
from flake_orch.model import Context
from flake_orch.sql.syntax.tokens import string_literal

SAMPLES = (0, 1, 2, 5, 80)  # the places in a series at which it is tried
MAX_PROFILES = 8
MAX_ARMS = 6  # of an OR or a CASE
MAX_FIELDS = 4  # of one check, that are varied in turn
MAX_QUERIES = 1500  # for one set of feeds
BATCH = 12  # candidates in one query
COMPUTED_ROWS = 251  # after which a computed key repeats
Answers = dict[tuple[str, Context], list[int]]  # by query
Trial = tuple[int, int, Series | None]  # its number, the place in each series, and the series that is tried


@dataclass
class Profile:
    """One sort of row. Statements whose filters exclude each other each need their own."""

    chosen: dict[Field, Series] = field(default_factory=dict)
    held: dict[Check, None] = field(default_factory=dict)  # the checks that it passes, and must go on passing

    def series(self, each: Field) -> Series:
        return self.chosen.get(each, each.default)

    def copy(self) -> Profile:
        return Profile(dict(self.chosen), dict(self.held))


class Solver:
    def __init__(
        self,
        seeds: Seeds,
        inliner: Inliner,
        field_of: Callable[[Slot], Field],
        functions: Mapping[str, exp.Expr],
        bold: bool,
        answers: Answers,
    ) -> None:
        """Only if `bold` may a key be NULL."""
        self._seeds, self._inliner, self._field, self._bold = seeds, inliner, field_of, bold
        self._functions = functions
        self.hopeless: set[Check] = set()
        self.queries = self._limit = 0
        self.answers = answers

    def profiles(self, goals: Iterable[Goal]) -> list[Profile]:
        found, self._limit = [Profile()], self.queries + MAX_QUERIES
        for given, firm in dict.fromkeys(goals):
            # A formula, or a comparison of fields, is worked out once the single fields are settled.
            checks = sorted(given, key=lambda check: (any(self._formulas(check)), len(check.slots) > 1))
            if not firm:
                for profile, check in itertools.product(found, checks):
                    self._pass(profile, check)
            elif not any(self._extend(found, index, checks) for index in range(len(found))):
                fresh = Profile()
                self.hopeless |= {check for check in checks if not self._pass(fresh, check)}
                if not any(self._extend(found, index, checks) for index in range(len(found))):
                    found += [fresh] if len(found) < MAX_PROFILES else []
        return found

    def _extend(self, found: list[Profile], index: int, checks: Sequence[Check]) -> bool:
        tried = found[index].copy()
        if passed := all(self._pass(tried, check) for check in checks if check not in self.hopeless):
            found[index] = tried
        return passed

    def _pass(self, profile: Profile, check: Check) -> bool:
        """Change one field, if need be, so that the check passes and those held still do."""
        if check in profile.held:
            return True
        if self._holds(profile, check) or self._mend(profile, check):
            profile.held[check] = None
        return check in profile.held

    def _holds(self, profile: Profile, check: Check) -> bool:
        return bool(self._first([check], profile, None, [always(None)]))

    def _mend(self, profile: Profile, check: Check) -> bool:
        fields = [each for each in dict.fromkeys(map(self._field, check.slots)) if not each.fixed]
        formulas = dict(self._formulas(check)) if self.queries < self._limit else {}
        wide = len(fields) > MAX_FIELDS and isinstance(check.tree.unnest(), exp.Or)  # its arms cost far less
        for each in () if wide else sorted(fields, key=lambda f: (f not in formulas, f.key))[:MAX_FIELDS]:
            related = [check, *(held for held in profile.held if each in map(self._field, held.slots))]
            options = self._computed(profile, formulas[each]) if each in formulas else []
            options = _fitting(each, options) + self._candidates(each, related, profile)
            if series := self._first(related, profile, each, options):
                profile.chosen[each] = series
                return True
        return len(fields) > 1 and (self._by_parts(profile, check) or self._once_readable(profile, check))

    def _once_readable(self, profile: Profile, check: Check) -> bool:
        """Where it compares texts that each have to be in a format first."""
        converted = (each for each in check.tree.find_all(exp.Func) if format_of(each))
        parts = [self._inliner.of_tree(is_set(each), check.context) for each in converted]
        tried = profile.copy()
        fresh = [part for part in parts if len(part.slots) == 1 and part not in profile.held]
        if passed := bool(fresh) and all(self._pass(tried, part) for part in [*fresh, check]):
            profile.chosen, profile.held = tried.chosen, tried.held
        return passed

    def _formulas(self, check: Check) -> Iterator[tuple[Field, Check]]:
        """The sides of `key = formula`, such as a date dimension's key or a hash."""
        tree = check.tree.unnest()
        for key, side in itertools.permutations(tree.iter_expressions(), 2) if type(tree) is exp.EQ else ():
            if isinstance(key, exp.Column) and (formula := self._inliner.of_tree(side, check.context)).slots:
                each = self._field(self._inliner.of_tree(key, check.context).slots[0])
                if each.key and each not in map(self._field, formula.slots):
                    yield each, formula

    def _computed(self, profile: Profile, formula: Check) -> list[Series]:
        """What it gives for each row, unless that fails."""
        rows = ((k, k, None) for k in range(COMPUTED_ROWS))
        with suppress(SqlError):
            query = f"SELECT {formula.text} FROM {self._table([formula], profile, None, rows)} ORDER BY n"
            return [cycle([value for (value,) in self._seeds.query(query)])]
        return []

    def _by_parts(self, profile: Profile, check: Check) -> bool:
        """Where several fields have to change at once."""
        tree = check.tree.unnest()
        arms = list(tree.flatten()) if isinstance(tree, exp.Or) else [tree]
        for arm in [*arms, *(each.this for each in tree.find_all(exp.If))][:MAX_ARMS]:
            parts = [self._inliner.of_tree(each, check.context) for each in conjuncts(arm)]
            tried = profile.copy()
            if (
                (arm is not tree or parts[1:])
                and all(self._pass(tried, part) for part in parts)
                and self._holds(tried, check)
            ):
                profile.chosen, profile.held = tried.chosen, tried.held
                return True
        return False

    def _candidates(self, each: Field, checks: list[Check], profile: Profile) -> list[Series]:
        calls = (call.name.upper() for check in checks for call in check.tree.find_all(exp.Anonymous))
        given = constants([*(check.tree for check in checks), *filter(None, map(self._functions.get, calls))])
        if each.options:
            texts = [*given.texts, *map(str.lower, given.texts)]
            return [*each.options, *each.options_with([*given.shaped, *map(always, dict.fromkeys(texts))])]
        for other in (other for other in map(self._field, checks[0].slots) if other is not each):
            given.add(profile.series(other)(0))
        found = list(candidates(each.kind, given, each.first))
        if each.seeds and not each.key:
            found = [cycle(each.seeds), *found, *map(always, each.seeds[:5])]
        return _fitting(each, found) + [always(None)] * (self._bold or (each.nullable and not each.key))

    def _first(
        self, checks: list[Check], profile: Profile, varied: Field | None, options: list[Series]
    ) -> Series | None:
        """The first option with which all the checks pass."""
        pending = [options[start : start + BATCH] for start in range(0, len(options), BATCH)]
        while pending and self.queries < self._limit:
            batch = pending.pop(0)
            try:
                if passing := self._passing(checks, profile, varied, batch):
                    return batch[min(passing)]
            except Unsupported:  # perhaps only for some values, and the first is the likeliest
                pending = [batch[:1]] if batch[1:] else []
            except SqlError as error:  # a value that one of them cannot take, or a fault of the SQL
                if "compilation error" in error.message:
                    return None
                pending[:0] = [[each] for each in batch] if batch[1:] else []
        return None

    def _passing(
        self, checks: list[Check], profile: Profile, varied: Field | None, batch: list[Series]
    ) -> list[int]:
        rows = [(index, k, option) for index, option in enumerate(batch) for k in SAMPLES]
        passes = " AND ".join(f"({check.text})" for check in checks)
        table = self._table(checks, profile, varied, rows)
        query = f"SELECT n FROM {table} GROUP BY n HAVING COUNT_IF({passes}) = COUNT(*)"
        if (key := (query, checks[0].context)) not in self.answers:
            self.answers[key] = [int(index) for (index,) in self._seeds.query(query)]
        return self.answers[key]

    def _table(
        self, checks: list[Check], profile: Profile, varied: Field | None, rows: Iterable[Trial]
    ) -> str:
        """A subquery with `n` and the checks' slots. The session is made ready to send it."""
        slots = list(dict.fromkeys(slot for check in checks for slot in check.slots))
        types, fields, now = [*map(self._seeds.type_of, slots)], [*map(self._field, slots)], self._seeds.now
        values = []
        for index, k, option in rows:
            cells = [str(index)]
            for kind, each in zip(types, fields, strict=True):
                value = (option if option and each is varied else profile.series(each))(k)
                write = as_json if kind.name in SEMI_STRUCTURED else as_text
                cells.append("NULL" if value is None else string_literal(write(value, now)))
            values.append(f"({', '.join(cells)})")
        columns = "".join(
            f", {'PARSE_JSON' * (kind.name in SEMI_STRUCTURED)}(column{n}::VARCHAR)::{kind.name}"
            + (f"(38, {kind.scale})" if kind.name == "NUMBER" else "")
            + f" AS {self._inliner.names[slot]}"
            for n, (slot, kind) in enumerate(zip(slots, types, strict=True), 2)
        )
        self.queries += 1
        self._seeds.session.context = checks[0].context._replace(role="ACCOUNTADMIN")
        return f"(SELECT column1 AS n{columns} FROM VALUES {', '.join(dict.fromkeys(values))})"


def _fitting(each: Field, options: list[Series]) -> list[Series]:
    return [series for series in options if all(each.fits(series(k)) for k in SAMPLES)]
