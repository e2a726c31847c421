"""The PATTERN of MATCH_RECOGNIZE, and the search for it among rows whose symbols are known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple, TypeAlias

from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.tokens import NUMBER, Cursor

_MAX_PERMUTED, _MAX_STATES = 6, 1_000_000
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Symbol(NamedTuple):
    name: str
    excluded: bool


@dataclass(eq=False)
class _Choice:
    ways: Sequence[tuple[_Term, ...]]  # the preferred one first


class _Repeat(NamedTuple):
    term: _Term
    least: int
    most: int | None
    greedy: bool

    @property
    def ways(self) -> Sequence[tuple[_Term, ...]]:
        rest = self._replace(least=max(self.least - 1, 0), most=self.most and self.most - 1)
        again = [] if self.most == 0 else [(self.term, rest)]
        return again if self.least else [*again, ()] if self.greedy else [(), *again]


_Term: TypeAlias = Symbol | _Choice | _Repeat | str  # a text is ^ or $
_State: TypeAlias = tuple[int, tuple[_Term, ...]]  # the next row, and what is still to be matched


class Pattern:
    def __init__(self, text: str) -> None:
        self._cursor = Cursor(text)
        self.symbols: list[str] = []
        self.excludes = False
        self.term = self._sequence(False)
        self._cursor.finish()

    def _sequence(self, excluded: bool) -> _Term:
        """Snowflake documents that `|` binds more tightly than concatenation, unlike the standard."""
        cursor, terms = self._cursor, list[_Term]()
        while not terms or cursor.peek().key not in ("", ")", ",", "-"):
            terms.append(_Choice(cursor.several(lambda: (self._quantified(excluded),), "|")))
        return _Choice([tuple(terms)])

    def _quantified(self, excluded: bool) -> _Term:
        cursor, term = self._cursor, self._primary(excluded)
        least: int | None
        if cursor.peek().key in _QUANTIFIERS:
            least, most = _QUANTIFIERS[cursor.next().key]
        elif not cursor.at("{", "-") and cursor.accept("{"):
            least = self._bound()
            most = self._bound() if cursor.accept(",") else least
            if most is not None and most < (least or 0):
                raise cursor.error("an upper bound that is not below the lower")
            cursor.expect("}")
        else:
            return term
        return _Repeat(term, least or 0, most, not cursor.accept("?"))

    def _bound(self) -> int | None:
        return self._cursor.integer() if self._cursor.peek().kind == NUMBER else None

    def _primary(self, excluded: bool) -> _Term:
        cursor = self._cursor
        if cursor.peek().key in ("^", "$"):
            return cursor.next().key
        if cursor.accept("("):
            term = self._sequence(excluded)
            cursor.expect(")")
        elif cursor.accept("{", "-"):
            term, self.excludes = self._sequence(True), True
            cursor.expect("-", "}")
        elif cursor.accept("PERMUTE"):
            if len(terms := cursor.bracketed(lambda: self._sequence(excluded))) > _MAX_PERMUTED:
                raise Unsupported(f"PERMUTE of more than {_MAX_PERMUTED} patterns")
            term = _Choice(list(permutations(terms)))
        else:
            term = Symbol(cursor.identifier(), excluded)
            self.symbols += [term.name] * (term.name not in self.symbols)
        return term

    def match(self, rows: Sequence[str], start: int, tried: set[_State]) -> list[Symbol] | None:
        """The symbol of each row from `start` on. No state is `tried` twice, so backtracking stays cheap."""
        found: list[Symbol] = []
        pending: list[_State] = [(start, (self.term,))]
        while pending:
            row, terms = state = pending.pop()
            del found[row - start :]
            if not terms:
                tried.clear()  # some of them led to this match
                return found
            if state in tried:
                continue
            tried.add(state)
            if len(tried) > _MAX_STATES:
                raise Unsupported(f"a PATTERN whose search takes more than {_MAX_STATES:,} steps")
            term, rest = terms[0], terms[1:]
            if isinstance(term, Symbol):
                if row < len(rows) and rows[row][self.symbols.index(term.name)] == "1":
                    found.append(term)
                    pending.append((row + 1, rest))
            elif not isinstance(term, str):
                pending += [(row, way + rest) for way in reversed(term.ways)]
            elif row == (0 if term == "^" else len(rows)):
                pending.append((row, rest))
        return None


read_pattern = lru_cache(maxsize=64)(Pattern)


def matches(flags: str, text: str, skip: str, target: str) -> Iterator[tuple[Any, ...]]:
    """For a partition: each row's index, match, place in the match, symbol, exclusion and whether it is last.

    `flags` has a word for each row, with a digit for each symbol. An empty match has one row with no symbol.
    """
    pattern, rows, tried = read_pattern(text), flags.split(), set[_State]()
    start = number = covered = 0
    while start < len(rows):
        found = pattern.match(rows, start, tried)
        if found is None:
            if start >= covered:
                yield start, None, None, None, False, False
            start += 1
            continue
        number, covered = number + 1, max(covered, start + len(found))
        if not found:
            yield start, number, None, None, False, True
        for place, symbol in enumerate(found, 1):
            yield start + place - 1, number, place, *symbol, place == len(found)
        start += _skipped(found, skip, target)


def _skipped(found: Sequence[Symbol], skip: str, target: str) -> int:
    if not target:
        return 1 if skip == "NEXT" else len(found) or 1
    places = [index for index, symbol in enumerate(found) if symbol.name == target]
    if places and (place := places[0 if skip == "FIRST" else -1]):
        return place
    problem = "would not pass the first row of the match" if places else "finds no row with that symbol"
    raise SqlError(f"AFTER MATCH SKIP TO {skip} {target} {problem}.", 100044, "22000")
