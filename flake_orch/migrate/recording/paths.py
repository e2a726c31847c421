"""The ways through a function, found by running it again with other answers, and joined into one program."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flake_orch.migrate.flows.clock import DIFFERS
from flake_orch.migrate.flows.transactions import BEGIN, COMMIT, ROLLBACK
from flake_orch.usercode.marks import Mark, NotConvertible

RETURNS, RAISES = "returns", "raises"
ERROR = "error"  # the key of facts about the latest; those about an earlier one add its statement's key
UNLIKELY = "unlikely"  # it tripped over a None that we only gave to see whether it looks for one
_MOST_PATHS, _DEEPEST, _TRIED_IN_ORDER, _TRIED_BY_CHANCE = 1200, 40, 64, 24
_TANGLED = "its errors and results can combine in too many ways to follow"


class Send(NamedTuple):
    """Its answer is whether it fails."""

    sql: str
    key: str = ""  # by which facts about its result name it. BEGIN, COMMIT and ROLLBACK have none


class Ask(NamedTuple):
    condition: str  # SQL, with marks
    usual: bool = True


@dataclass(frozen=True)
class End:
    how: str
    message: str = field(default="", compare=False)
    skipped: frozenset[str] = frozenset()  # the later steps that it keeps from running


Event = Send | Ask | End
Turns = frozenset[int]  # the events whose answer is not the usual one


@dataclass
class Path:
    turn: Callable[[int], bool]
    events: list[Event] = field(default_factory=list)
    turns: Turns = frozenset()
    answers: dict[str, bool] = field(default_factory=dict)
    result: Any = None
    unlikely: bool = False  # whether it was given a None that the code need not expect
    failed: str = ""  # the key of the last statement to fail

    def turns_at(self, event: Send | Ask) -> bool:
        if turned := self.turn(len(self.events)):
            self.turns |= {len(self.events)}
            self.failed = event.key if isinstance(event, Send) else self.failed
        self.events.append(event)
        return turned

    def ask(self, condition: str, usual: bool = True) -> bool:
        if condition not in self.answers:
            self.answers[condition] = self.turns_at(Ask(self.latest(condition), usual)) != usual
        return self.answers[condition]

    def latest(self, text: str) -> str:
        """So that statements whose errors are treated alike can share a handler."""
        return text.replace(_in_mark(ERROR + self.failed), _in_mark(ERROR))

    def forks(self) -> Iterator[int]:
        fallible = (isinstance(each, Ask) or (isinstance(each, Send) and each.key) for each in self.events)
        return (number for number, each in enumerate(fallible) if each)


def _in_mark(key: str) -> str:
    return str(Mark(f"\n{key}\n"))[1:-2]


class If(NamedTuple):
    condition: str
    then: list[Node]
    otherwise: list[Node]


class Try(NamedTuple):
    body: list[Node]
    handler: list[Node]


Node = Send | If | Try | End


class Explorer:
    """A way that rejoins another is taken to go on as that one does, and `program` then tests this."""

    def __init__(self, run: Callable[[Path], None]) -> None:
        self._run, self._depth = run, 0
        self.paths: dict[Turns, Path] = {}

    def program(self) -> list[Node]:
        first = self._path(frozenset())
        program = self._block(first, 0, len(first.events))
        for path in self._others(first):
            if path.events[-1] != End(UNLIKELY) and not _Replay(path).agrees(program):
                raise NotConvertible("what it sends depends on how several errors or results combine")
        return program

    def _others(self, first: Path) -> Iterator[Path]:
        """All of them, if they are few."""
        found = [first]
        for path in found:
            yield path
            later = [n for n in path.forks() if n > max(path.turns, default=-1)]
            found += [self._turned(path, n) for n in later[: _TRIED_IN_ORDER - len(found)]]
        chance = random.Random(0)
        for number in range(_TRIED_BY_CHANCE * (len(found) == _TRIED_IN_ORDER)):
            share = (1, 0.5, 0.2, 0.05)[number % 4]
            self._run(path := Path(lambda _, share=share: chance.random() < share))  # type: ignore[misc]
            yield path

    def _path(self, turns: Turns) -> Path:
        if turns not in self.paths:
            if len(self.paths) == _MOST_PATHS:
                raise NotConvertible(_TANGLED)
            self._run(path := Path(turns.__contains__))
            self.paths[turns] = path
        return self.paths[turns]

    def _turned(self, path: Path, at: int) -> Path:
        other = self._path(path.turns | {at})
        if other.events[: at + 1] != path.events[: at + 1]:
            raise NotConvertible(DIFFERS)
        return other

    def _block(self, path: Path, at: int, end: int) -> list[Node]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise NotConvertible(_TANGLED)
        nodes: list[Node] = []
        while at < end:
            event = path.events[at]
            if isinstance(event, Ask):
                made, at = self._decision(path, at, end)
            elif isinstance(event, Send) and event.key:
                made, at = self._attempt(path, at, end)
            else:
                made, at = [event], at + 1
            nodes += made
        self._depth -= 1
        return nodes

    def _decision(self, path: Path, at: int, end: int) -> tuple[list[Node], int]:
        ask, other = path.events[at], self._turned(path, at)
        assert isinstance(ask, Ask)
        if other.events[-1] == End(UNLIKELY):
            return [], at + 1
        tails = zip(path.events[:at:-1], other.events[:at:-1], strict=False)
        shared = min(len(path.events), len(other.events)) - at - 1
        shared = next((n for n, (own, theirs) in enumerate(tails) if own != theirs), shared)
        if (join := len(path.events) - shared) > end:
            join, shared = at + 1, 0
        own, theirs = self._block(path, at + 1, join), self._block(other, at + 1, len(other.events) - shared)
        if own == theirs:
            return own, join
        return [If(ask.condition, *((own, theirs) if ask.usual else (theirs, own)))], join

    def _attempt(self, path: Path, first: int, end: int) -> tuple[list[Node], int]:
        """As many statements as share what follows their failure."""
        body: list[Node] = []
        at, opened = first, _is_open(path.events[:first])
        failed, rolls_back = self._turned(path, first), None
        tail = _after(failed, first)
        while at < end and not isinstance(event := path.events[at], End):
            if isinstance(event, Ask):
                made, after = self._decision(path, at, end)
                if made:
                    break
                at = after
                continue
            if event.key:
                other = self._turned(path, at)
                undoes = other.events[at + 1] == Send(ROLLBACK) if opened else rolls_back
                if _after(other, at) != tail or rolls_back not in (None, undoes):
                    break
                rolls_back = undoes
            else:
                opened = event.sql == BEGIN
            body.append(event)
            at += 1
        if path.events[at - 1] == Send(BEGIN):
            body, at = body[:-1], at - 1
        rest = path.events[at:]
        shared = len(rest) if tail[-len(rest) :] == rest and tail != [End(RAISES)] else 0
        handler = self._block(failed, len(failed.events) - len(tail), len(failed.events) - shared)
        if handler in ([End(RAISES)], [End(UNLIKELY)]):  # a task that fails rolls back by itself
            return body, at
        return [Try(body, [Send(ROLLBACK), *handler] if rolls_back else handler)], at


def _after(failed: Path, at: int) -> list[Event]:
    tail = failed.events[at + 1 :]
    return tail[1:] if tail[0] == Send(ROLLBACK) else tail


def _is_open(events: list[Event]) -> bool:
    return [each for each in events if each in (Send(BEGIN), Send(COMMIT), Send(ROLLBACK))][-1:] == [
        Send(BEGIN)
    ]


class _Replay:
    """Runs a program with a path's answers."""

    def __init__(self, path: Path) -> None:
        self._path, self._sent, self._failed = path, list[Send](), ""
        sends = ((n, each) for n, each in enumerate(path.events) if isinstance(each, Send))
        self._failing = {each.key for n, each in sends if n in path.turns}

    def agrees(self, program: list[Node]) -> bool:
        try:
            end = self._play(program)
        except KeyError:  # it asks what Python did not
            return False
        sent = [each for each in self._path.events if isinstance(each, Send)]
        return end == self._path.events[-1] and _effects(self._sent) == _effects(sent)

    def _play(self, nodes: list[Node], caught: list[Node] | None = None) -> End | None:
        for node in nodes:
            end: End | None = None
            if isinstance(node, Send):
                self._sent.append(node)
                if node.key in self._failing:
                    self._failed = node.key
                    return End(RAISES) if caught is None else self._play(caught)
            elif isinstance(node, If):
                asked = node.condition.replace(_in_mark(ERROR), _in_mark(ERROR + self._failed))
                end = self._play(node.then if self._path.answers[asked] else node.otherwise)
            else:
                end = self._play(*node) if isinstance(node, Try) else node
            if end:
                return end
        return None


def _effects(sent: list[Send]) -> list[Send]:
    """Without the ROLLBACKs that find nothing open, or that the end of the session would do."""
    kept: list[Send] = []
    opened = False
    for each in sent:
        kept += [each] * (opened or each != Send(ROLLBACK))
        opened = opened if each.key else each.sql == BEGIN
    return kept[:-1] if kept[-1:] == [Send(ROLLBACK)] else kept
