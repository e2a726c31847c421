"""What a conversion made of every task and setting."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Status(StrEnum):
    EXACT = "exact"
    CHANGED = "changed"
    NOT_CONVERTIBLE = "not-convertible"


class Note(NamedTuple):
    """How one setting carries over."""

    setting: str
    status: Status
    message: str = ""


def exact(setting: str, message: str = "") -> Note:
    return Note(setting, Status.EXACT, message)


def changed(setting: str, how: str) -> Note:
    return Note(setting, Status.CHANGED, how)


def not_convertible(setting: str, why: str) -> Note:
    return Note(setting, Status.NOT_CONVERTIBLE, why)


@dataclass
class Conversion:
    files: dict[str, str] = field(default_factory=dict)  # each text, by its path in the output folder
    notes: dict[str, list[Note]] = field(default_factory=lambda: defaultdict(list))  # by what they are about
    step_tasks: dict[str, str] = field(default_factory=dict)  # the task that each step became

    def add(self, about: object, *notes: Note) -> None:
        known = self.notes[str(about)]
        known += (note for note in notes if note not in known)

    def count(self) -> Counter[Status]:
        return Counter(note.status for notes in self.notes.values() for note in notes)

    def refusals(self) -> Iterator[str]:
        for about, notes in self.notes.items():
            for note in (each for each in notes if each.status is Status.NOT_CONVERTIBLE):
                yield f"{about} cannot be converted ({note.message})"

    def to_json(self) -> dict[str, Any]:
        count = self.count()
        return {
            "items": [{"object": about, **n._asdict()} for about, notes in self.notes.items() for n in notes],
            "counts": {status.value: count[status] for status in Status},
            "files": sorted(self.files),
        }

    def describe(self) -> Iterator[str]:
        for about, notes in self.notes.items():
            yield about
            plain = [note.setting for note in notes if note == exact(note.setting)]
            if plain:
                yield f"  {'exact':<15}  {', '.join(plain)}"
            for note in notes:
                if note.message:
                    yield f"  {note.status.replace('-', ' '):<15}  {note.setting}: {note.message}"
        count = self.count()
        yield ", ".join(f"{count[status]} {status.replace('-', ' ')}" for status in Status)
