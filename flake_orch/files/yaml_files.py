"""YAML that people write, read within limits."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import MAX_FILE_BYTES
from flake_orch.sql.syntax.characters import stray_character

MAX_VALUES = 100_000
MAX_DEPTH = 50
_EVIDENT = re.compile(r"true|false|[-+]?(?:0|[1-9]\d*|\d*\.\d*(?:e[-+]\d+)?|\.inf|\.nan)", re.IGNORECASE)


class Document:
    """A file's data, and the lines that it stands on."""

    def __init__(self, text: str, file: Path, *, as_written: bool = False) -> None:
        """With `as_written`, `NO`, `007` and `12:30` are text, as in YAML 1.2, not false, 7 and 750."""
        self._file = str(file)
        try:
            loader = _Loader(text, self._file, as_written)
            self._root = loader.get_single_node()
            self.data: Any = loader.construct_document(self._root) if self._root else {}
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 0
            raise self._invalid(_cause(error, text.split("\n")[max(line - 2, 0) : line]), line) from None
        except yaml.reader.ReaderError as error:
            cause = f"it has the control character U+{error.character:04X}"
            raise self._invalid(cause, text.count("\n", 0, error.position) + 1) from None

    def _invalid(self, cause: object, line: int) -> FlakeOrchError:
        return FlakeOrchError(f"not valid YAML: {cause}", Source(self._file, line))

    def source(self, *path: str | int) -> Source:
        """The place of the value at `path`, or of the nearest one around it."""
        node, line = self._root, 0
        for step in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node, line = value, key.start_mark.line
        return Source(self._file, line + 1)


def _cause(error: yaml.MarkedYAMLError, nearby: list[str]) -> str:
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "indent with spaces, not tabs"
    if stray := stray_character("".join(nearby)):
        return problem + stray
    if "cannot start any token" in problem or "values are not allowed" in problem:
        return f"{problem}; check the indentation, and put the value in quotes"
    return f"{error.context}, {problem}" if problem.startswith("but") else problem


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str, file: str, as_written: bool) -> None:
        super().__init__(text)
        self._file, self._as_written = file, as_written
        self._values = self._characters = self._depth = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}  # of what each anchor stands for

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """An alias counts for all that it repeats."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        values, characters = self._values, self._characters
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._refused(f"this is nested past the limit of {MAX_DEPTH} levels", event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node not in self._sizes:
                raise self._refused("this alias is inside its own anchor, so it never ends", event)
            self._values += self._sizes[node][0]
            self._characters += self._sizes[node][1]
        else:
            self._values += 1
            self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            if event.anchor:
                self._sizes[node] = self._values - values, self._characters - characters
            if isinstance(node, yaml.MappingNode):
                self._refuse_repeated_keys(node)
        if self._values > MAX_VALUES or self._characters > MAX_FILE_BYTES:
            limit = (
                f"{MAX_VALUES:,} values" if self._values > MAX_VALUES else f"{MAX_FILE_BYTES:,} characters"
            )
            raise self._refused(f"with any aliases expanded, the file passes the limit of {limit}", event)
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        guessed = tag.endswith((":bool", ":int", ":float")) and not _EVIDENT.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if guessed and self._as_written else tag

    def _refuse_repeated_keys(self, node: yaml.MappingNode) -> None:
        """YAML would keep the last and silently drop the rest."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise self._refused(f"{key.value!r} is given twice", key)
                seen.add(key.value)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError):  # such as the date 2027-02-30
            kind = node.tag.rpartition(":")[2]
            raise self._refused(f"{str(node.value)[:40]!r} is not a valid {kind}", node) from None

    def _refused(self, message: str, at: Any) -> FlakeOrchError:
        return FlakeOrchError(message, Source(self._file, at.start_mark.line + 1))
