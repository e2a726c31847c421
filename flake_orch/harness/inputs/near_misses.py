"""Rows on which SQL that is nearly right gives other results: NULLs, duplicates, edges and misses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from itertools import count, islice, permutations
from typing import Any

from sqlglot import exp

from flake_orch.harness.inputs.feed import Actions
from flake_orch.harness.inputs.fields import Field
from flake_orch.harness.inputs.reading.checks import Check
from flake_orch.harness.inputs.reading.terms import Slot
from flake_orch.harness.inputs.rows import Row, Rows, TableFeed
from flake_orch.harness.inputs.sources import Inputs
from flake_orch.harness.inputs.values import DAY, START, Now, constants, plain
from flake_orch.sql.references import tree

FIRST = 10  # the number of the first row that is used here
MAX_ALONE = 24  # fields that are varied one at a time; more than that share rows
MAX_NEIGHBOURS = 80
MAX_CROWD, OUTLIER_GROUP = 120, 30
MAX_MARK, MAX_MARKS = 8, 24
MAX_STATES = 3
_SPREADS = (exp.Stddev, exp.StddevPop, exp.StddevSamp)
_LEAPS = (1, 9, 9000, 1)
_STEPS = (0, -1, 1, Decimal("-0.25"), Decimal("0.25"))
_LONG = " Mixed Case, o'Neil & Co. " + "long text " * 30
_MOMENT = START - timedelta(days=59, seconds=0.25)  # the last second of a year
_EDGES: dict[str, dict[str, Callable[[int], Any]]] = {
    "zero or empty": {"NUMBER": lambda _: 0, "VARCHAR": lambda _: "", "BOOLEAN": lambda _: False},
    "negative": {"NUMBER": lambda i: -7 - i, "DATE": lambda _: (START - 9000 * DAY).date()},
    "fractions": {"NUMBER": lambda i: Decimal("2.567") + i, "TIMESTAMP": lambda i: _MOMENT - i * DAY},
    "fractions that round up": {"NUMBER": lambda i: Decimal("3.789") + i},
    "large": {"NUMBER": lambda i: 98_765_432 + i, "TIMESTAMP": lambda _: START + 9000 * DAY},
    "long text": {"VARCHAR": lambda i: f" {i}{_LONG}"},
}


@dataclass
class Case:
    label: str
    rows: dict[Rows, list[Row]]
    later: Actions = field(default_factory=list)  # once those have been processed
    last: Actions = field(default_factory=list)  # and those


def cases(inputs: Inputs) -> list[Case]:
    tests: dict[Field, list[Check]] = defaultdict(list)
    for check in dict.fromkeys(inputs.needs.predicates()):
        for each in (
            each for feed in inputs.feeds for slot in check.slots if (each := feed.fields.get(slot))
        ):
            tests[each].append(check)
    joined: dict[int, list[Rows]] = defaultdict(list)
    for feed in inputs.feeds:
        if not (isinstance(feed, TableFeed) and feed.once):
            joined[id(feed.profiles)].append(feed)
    crowd, written = _crowd(inputs), _written(inputs)
    lagged, found = _lagged(inputs), list[Case]()
    spread = any(e.find(*_SPREADS) for scope in inputs.needs.lineage.scopes for e in scope.expressions)
    for maker in (_Cases(feeds, tests) for feeds in joined.values()):
        found += [*maker.all(crowd, written), *maker.sequences(lagged), *maker.outliers(spread)]
    return sorted(found, key=lambda case: case.label)


def _crowd(inputs: Inputs) -> int:
    """More rows than any count is compared with."""
    counted = (node for node, _ in inputs.needs.uses.predicates if node.find(exp.Count, exp.CountIf))
    return max((int(n) + 1 for n in constants(counted).numbers if 1 < n < MAX_CROWD), default=0)


def _lagged(inputs: Inputs) -> dict[Slot, list[str]]:
    """The slots that LAG or LEAD reads, with the texts that its statement compares anything with."""
    found: dict[Slot, list[str]] = {}
    for scope in inputs.needs.lineage.scopes:
        for node in (node for each in scope.expressions for node in each.find_all(exp.Lag, exp.Lead)):
            texts = constants(node.root().find_all(exp.Predicate)).texts
            found |= dict.fromkeys(scope.places(node.this), texts[:MAX_STATES])
    return found


def _written(inputs: Inputs) -> list[str]:
    """The short texts in the SQL, wherever they stand: a function may look for one inside a value."""
    trees = filter(None, (tree.parse(each.said.text) for each in inputs.needs.statements))
    texts = (node.name for each in trees for node in each.find_all(exp.Literal) if node.is_string)
    return sorted({each for each in texts if 0 < len(each) <= MAX_MARK}, key=lambda each: (len(each), each))


def arrivals(chosen: Sequence[Case]) -> Actions:
    rows: dict[Rows, list[Row]] = defaultdict(list)
    for case in chosen:
        for feed, own in case.rows.items():
            rows[feed] += own
    return [action for feed, own in rows.items() if own for action in feed.add(own, FIRST)]


class _Cases:
    """For feeds that are joined. Each case is a row of each that would get through, but for one thing."""

    def __init__(self, feeds: list[Rows], tests: Mapping[Field, list[Check]]) -> None:
        self.feeds, self.tests, self.numbers = feeds, tests, count(FIRST)
        self.fields = list(dict.fromkeys(each for feed in feeds for each in feed.fields.values()))
        shaped = {each for profile in feeds[0].profiles for each in profile.chosen}
        self.free = [
            each for each in self.fields if not each.key and each not in shaped and each not in tests
        ]

    def all(self, crowd: int, written: list[str]) -> Iterator[Case]:
        yield from self._crowds(crowd)
        yield from self._values()
        yield from islice(self._neighbours(), MAX_NEIGHBOURS)
        yield from self._repeats()
        yield from self._changes()
        yield from self._gaps()
        yield from self._marked(written[:MAX_MARKS])
        yield from self._empty_arrays()

    def sequences(self, lagged: Mapping[Slot, list[str]]) -> Iterator[Case]:
        """Rows of one key, days apart, in which each state follows each other, and numbers leap and fall."""
        for feed in (feed for feed in self.feeds if lagged.keys() & feed.fields.keys()):
            states: dict[Slot, Sequence[Any]] = {}
            for slot in (slot for slot in feed.fields if slot in lagged and not feed.fields[slot].key):
                pairs = [text for pair in permutations(lagged[slot], 2) for text in pair] or lagged[slot] * 2
                kinds = {"NUMBER": _LEAPS, "FLOAT": _LEAPS, "VARCHAR": pairs, "VARIANT": pairs}
                states[slot] = [v for v in kinds.get(feed.fields[slot].kind, ()) if feed.fields[slot].fits(v)]
            rows, length = self._rows(number := next(self.numbers), {}), max([2, *map(len, states.values())])
            for n in range(length):
                row = feed.rows(number, n + 1)[0] | {s: own[n % len(own)] for s, own in states.items() if own}
                for slot in (s for s in row if isinstance(row[s], date) and not feed.fields[s].key):
                    row[slot] -= 2 * (length - n) * DAY
                rows[feed].append(row)
            yield Case("rows that follow each other", rows)

    def outliers(self, wanted: bool) -> Iterator[Case]:
        """A large group, whose last row has numbers five deviations above the others'."""
        numbers = [each for each in self.fields if each.kind in ("NUMBER", "FLOAT") and not each.key]
        for case in self._crowds(OUTLIER_GROUP if wanted and numbers else 0):
            for feed, rows in case.rows.items():
                own = ((slot, each) for slot, each in feed.fields.items() if each in numbers)
                rows[-1] |= {slot: 10 ** min(each.digits, 6) - 1 for slot, each in own}
            yield Case("outliers", case.rows)

    def _rows(self, number: int, values: Mapping[Field, Any], twist: int = 0) -> dict[Rows, list[Row]]:
        return {
            feed: [
                {slot: values.get(feed.fields[slot], value) for slot, value in row.items()}
                for row in feed.rows(number, twist)
            ]
            for feed in self.feeds
        }

    def _case(self, label: str, values: Mapping[Field, Any]) -> Iterator[Case]:
        if fitting := {each: value for each, value in values.items() if each.fits(value)}:
            rows = self._rows(next(self.numbers), fitting)
            for feed in (feed for feed in rows if any(feed.fields[s].key for s in feed.fields)):
                if any(each.key and each in fitting for each in feed.fields.values()):
                    del rows[feed][1:]  # or they would share that key
            yield Case(label, rows)

    def _values(self) -> Iterator[Case]:
        for start in range(MAX_ALONE):
            yield from self._case("NULLs", dict.fromkeys(self.fields[start::MAX_ALONE]))
        yield from self._case(
            "distinct", {each: plain(each.kind)(2 + 3 * i) for i, each in enumerate(self.free)}
        )
        others = [[each] for each in self.fields if each not in self.free][:MAX_ALONE]
        for label, kinds in _EDGES.items():
            for together in [self.free, *others]:
                yield from self._case(label, dict(_edges(together, kinds)))

    def _neighbours(self) -> Iterator[Case]:
        for each in (each for each in self.fields if each in self.tests):
            given, values = constants(check.tree for check in self.tests[each]), list[Any]()
            if each.kind in ("DATE", "TIMESTAMP"):
                step = DAY if each.kind == "DATE" else timedelta(seconds=1)
                values += [
                    moment + n * step
                    for moment in given.moments
                    for n in (0, -1, 1)
                    if 1 < moment.year < 9999
                ]
                values += [
                    Now(-(int(n) + half) * DAY)
                    for n in given.numbers
                    if -4000 < n < 4000
                    for half in (-0.5, 0.5)
                ]
            elif each.kind == "BOOLEAN":
                values += [True, False]
            elif each.kind in ("NUMBER", "FLOAT", "VARCHAR", "VARIANT"):
                values += [n + step for n in given.numbers for step in _STEPS[: 3 if each.key else None]]
            if each.kind in ("VARCHAR", "VARIANT"):
                texts = [*given.texts, *(series(0) for series in given.shaped)]
                values += [near for t in texts for near in (t, t.swapcase(), f"{t}x", f" {t}")] + ["other"]
            for value in dict.fromkeys(values):
                yield from self._case("constants and their neighbours", {each: value})

    def _repeats(self) -> Iterator[Case]:
        for feed in self.feeds:
            for label, twist in (("exact duplicates", 0), ("a key twice in a batch", 1)):
                rows = self._rows(number := next(self.numbers), {})
                rows[feed] += feed.rows(number, twist)
                yield Case(label, rows)
            if self.feeds[1:]:
                yield Case("rows that miss a join", self._rows(next(self.numbers), {}) | {feed: []})
        plain_fields = [each for each in self.fields if not each.key]
        for varied in [None, *plain_fields[: MAX_ALONE // 2]] if plain_fields else ():
            first, second = (self._rows(next(self.numbers), {}) for _ in range(2))
            for feed in self.feeds:
                for model, row in zip(first[feed], second[feed], strict=True):
                    row |= {
                        s: model[s] for s, each in feed.fields.items() if not each.key and each is not varied
                    }
            yield Case("rows that are alike", {feed: first[feed] + second[feed] for feed in self.feeds})

    def _gaps(self) -> Iterator[Case]:
        """A group in which one row lacks a value, to show where NULLs sort and whether they count."""
        nullable = [each for each in self.fields if not each.key and each.fits(None)]
        for varied in nullable[: MAX_ALONE // 2]:
            for label, same_key in (("NULLs", False), ("a key twice, once with a NULL", True)):
                first = self._rows(number := next(self.numbers), {})
                second = self._rows(number if same_key else next(self.numbers), {})
                for feed in self.feeds:
                    for model, row in zip(first[feed], second[feed], strict=True):
                        own = ((s, each) for s, each in feed.fields.items() if not each.key)
                        row |= {s: None if each is varied else model[s] for s, each in own}
                    if same_key and varied not in feed.fields.values():
                        second[feed] = []
                yield Case(label, {feed: first[feed] + second[feed] for feed in self.feeds})

    def _marked(self, marks: list[str]) -> Iterator[Case]:
        texts = [each for each in self.free if each.kind == "VARCHAR"]
        for start in range(0, len(marks), 4):
            text = "q".join(["", *marks[start : start + 4], ""])
            yield from self._case(
                "the SQL's texts inside values", {each: text[: each.length] for each in texts}
            )

    def _empty_arrays(self) -> Iterator[Case]:
        for feed in self.feeds:
            arrays = (
                slot._replace(path=slot.path[:n])
                for slot in feed.fields
                for n, step in enumerate(slot.path)
                if isinstance(step, int)
            )
            for array in islice(dict.fromkeys(arrays), MAX_ALONE):
                rows = self._rows(next(self.numbers), {})
                yield Case("empty arrays", rows | {feed: [row | {array: []} for row in rows[feed]]})

    def _crowds(self, size: int) -> Iterator[Case]:
        """One large group, whether it is formed by the key or by the other columns."""
        for shared in (False, True) if size else ():
            model = self._rows(number := next(self.numbers), {})
            rest = [self._rows(number if shared else next(self.numbers), {}, n) for n in range(1, size)]
            for feed in self.feeds:
                own = model[feed][0]
                same = (
                    {} if shared else {slot: own[slot] for slot, each in feed.fields.items() if not each.key}
                )
                model[feed] += [each[feed][0] | same for each in rest]
            yield Case("large groups", model)

    def _changes(self) -> Iterator[Case]:
        for feed in self.feeds:
            number = next(self.numbers)
            yield Case(
                "a key that comes again", self._rows(number, {}), feed.add(feed.rows(number, 1), number)
            )
            if not isinstance(feed, TableFeed):
                continue
            number = next(self.numbers)
            yield Case("deletes", self._rows(number, {}), feed.delete(number))
            own = [each for each in dict.fromkeys(feed.fields.values()) if not each.key]
            for varied in own[: MAX_ALONE // 2]:  # a change that a comparison leaves out would go unseen
                old, new = feed.rows(number := next(self.numbers)), feed.rows(number, 1)
                new = [
                    a | {s: b[s] for s in b if feed.fields[s] is varied}
                    for a, b in zip(old, new, strict=True)
                ]
                yield Case("updates", self._rows(number, {}), feed.change(old, new))
            if own:  # history that is closed once must stay closed
                number = next(self.numbers)
                updates = (feed.change(feed.rows(number, n), feed.rows(number, n + 1)) for n in (0, 1))
                yield Case("two updates", self._rows(number, {}), *updates)
            empty = dict.fromkeys(each for each in own if each.nullable and each in self.free)
            for before, after in (({}, empty), (empty, {})) if empty else ():
                rows = self._rows(number := next(self.numbers), before)
                yield Case(
                    "updates with NULLs", rows, feed.change(rows[feed], self._rows(number, after)[feed])
                )


def _edges(fields: list[Field], kinds: Mapping[str, Callable[[int], Any]]) -> Iterator[tuple[Field, Any]]:
    for index, each in enumerate(fields):
        kind = {"FLOAT": "NUMBER", "VARIANT": "NUMBER"}.get(each.kind, each.kind)
        if kind in kinds:
            value = kinds[kind](index)
            if isinstance(value, str):
                value = value[: each.length]
            elif type(value) is int and value > 0:
                value %= 10**each.digits
            yield each, value
