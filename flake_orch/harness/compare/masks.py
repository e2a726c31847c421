"""Hide the values that a run generates, such as ids, and nothing else.

The twin repeats the native run with other generated values, so what differs between the two is generated.
Values are cut into words, so that an id inside an object or a text does not hide the rest.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from flake_orch.harness.trace import Contents
from flake_orch.model import Name

GENERATED = "<generated>"
NO_KEY = "-1"  # by convention, what a lookup that finds no row gives, like NULL
LONG_ID = 16  # characters: two random ones that are as long are never the same
_WORD = re.compile(
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\w+/]{20,}=*|(?:(?<!\w)-)?\w+(?:\.\d+)?(?:e-\d+)?)", re.I
)
Tables = Mapping[Name, Contents]


class Part(NamedTuple):
    """One word of a column's values that have the same punctuation. With no frame, the whole value."""

    table: Name
    column: int
    frame: tuple[str, ...] = ()
    word: int = 0


class _Cut:
    """One run's tables, with the values of some columns cut into words."""

    def __init__(self, tables: Tables, in_words: Mapping[tuple[Name, int], bool]) -> None:
        self.rows = {name: json.loads(tables[name].rows) for name in {n for n, _ in in_words} & tables.keys()}
        self.words: dict[Part, dict[int, str]] = defaultdict(dict)  # by row
        self.pieces: dict[tuple[Name, int, int], list[str]] = {}
        self._values: dict[Part, Counter[str]] = {}
        for (name, column), cut in in_words.items():
            for index, row in enumerate(self.rows.get(name, ())):
                if column < len(row) and (value := row[column]) not in (None, NO_KEY):
                    self.pieces[name, column, index] = pieces = _WORD.split(value) if cut else ["", value, ""]
                    for n, word in enumerate(pieces[1::2]):
                        self.words[Part(name, column, tuple(pieces[::2]) if cut else (), n)][index] = word

    def values(self, part: Part) -> Counter[str]:
        if part not in self._values:
            self._values[part] = Counter(self.words[part].values())
        return self._values[part]

    def frames(self) -> dict[tuple[Name, int], set[tuple[Part, int]]]:
        found = defaultdict(set)
        for part, words in self.words.items():
            found[part.table, part.column].add((part, len(words)))
        return found

    def show(self, part: Part, labels: Mapping[int, str]) -> None:
        for index, label in labels.items():
            pieces = self.pieces[part.table, part.column, index]
            pieces[2 * part.word + 1] = label
            self.rows[part.table][index][part.column] = "".join(pieces)

    def owners(self, part: Part, key: Part) -> dict[int, str]:
        """For each value, the row whose key it is."""
        rows = {word: self.rows[key.table][index] for index, word in self.words[key].items()}
        texts = {
            word: ", ".join(str(each) for each in row if each != GENERATED) for word, row in rows.items()
        }
        return {
            index: f"<key of {key.table.name} ({texts[word]})>"
            if word in rows
            else f"<no key of {key.table.name}>"
            for index, word in self.words[part].items()
        }


class Masks:
    def __init__(self, native: Tables, twin: Tables) -> None:
        self._columns: dict[tuple[Name, int], bool] = {}
        self._unsteady: set[tuple[Name, int]] = set()  # even whether there is a value is left to chance
        for name, contents in native.items():
            if (other := twin.get(name)) and other != contents and other.columns == contents.columns:
                self._find_columns(name, json.loads(contents.rows), json.loads(other.rows))
        ours, theirs = (_Cut(each, self._columns).frames() for each in (native, twin))
        self._columns = {column: ours[column] == theirs[column] for column in self._columns}
        first, second = _Cut(native, self._columns), _Cut(twin, self._columns)
        parts = [*first.words, *(part for part in second.words if part not in first.words)]
        self._parts = [part for part in parts if first.values(part) != second.values(part)]
        self._unique = [part for part in self._parts if _is_id(first.values(part), second.values(part))]
        for cut in (first, second):
            self._hide(cut)
        self._keys = {part: key for part in self._parts if (key := self._key(part, first, second))}

    def _find_columns(
        self, name: Name, first: list[list[str | None]], second: list[list[str | None]]
    ) -> None:
        for column in range(len(first[0]) if len(first) == len(second) else 0):
            ours, theirs = (Counter(row[column] for row in rows) for rows in (first, second))
            if ours != theirs:
                self._columns[name, column] = True
                if any(ours[absent] != theirs[absent] for absent in (None, NO_KEY)):
                    self._unsteady.add((name, column))

    def _hide(self, cut: _Cut) -> None:
        for part in self._parts:
            cut.show(part, dict.fromkeys(cut.words[part], GENERATED))
        for name, column in self._unsteady:
            for row in cut.rows.get(name, ()):
                row[column : column + 1] = [GENERATED]

    def _key(self, part: Part, *cuts: _Cut) -> Part | None:
        """The ids that it refers to: in both runs, each of its values is that of the same row."""
        for key in self._unique if part[:2] not in self._unsteady else ():
            if key != part and all(cut.values(part).keys() <= cut.values(key).keys() for cut in cuts):
                ours, theirs = (
                    Counter(
                        (str(cut.rows[part.table][i]), owner) for i, owner in cut.owners(part, key).items()
                    )
                    for cut in cuts
                )
                if ours == theirs:
                    return key
        return None

    def applied(self, tables: Tables) -> dict[Name, Contents]:
        cut = _Cut(tables, self._columns)
        self._hide(cut)
        labels = {part: cut.owners(part, key) for part, key in self._keys.items()}
        for part in (part for part in self._unique if part not in labels):
            counts = cut.values(part)
            labels[part] = {
                i: "<generated, and repeated>" for i, w in cut.words[part].items() if counts[w] > 1
            }
        for part, own in labels.items():
            cut.show(part, own)
        masked = {name: tables[name]._replace(rows=json.dumps(rows)) for name, rows in cut.rows.items()}
        return {**tables, **masked}


def _is_id(ours: Counter[str], theirs: Counter[str]) -> bool:
    """Whether no two rows can share it: it is long and random, or it comes from a sequence."""
    if not ours or len(ours) != len(theirs) or max([*ours.values(), *theirs.values()]) > 1:
        return False
    if all(len(each) >= LONG_ID for each in ours):
        return True
    if not all(each.isdecimal() for each in (*ours, *theirs)):
        return False
    return len({b - a for a, b in zip(sorted(map(int, ours)), sorted(map(int, theirs)), strict=True)}) == 1
