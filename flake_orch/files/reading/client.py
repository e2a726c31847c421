"""What a client does to a file before Snowflake sees it: `!` directives and placeholders."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import MAX_FILE_BYTES, is_marked_external, read_text
from flake_orch.files.reading.entries import Entry
from flake_orch.files.reading.unknowns import stand_in
from flake_orch.files.templates.directives import Directive, sections, with_semicolons
from flake_orch.files.templates.placeholders import fill, steers, unnamed_message
from flake_orch.model import Context, Diagnostic, Statement
from flake_orch.model.project import StandIn
from flake_orch.sql.redaction import learn
from flake_orch.sql.syntax.size_limit import SizeLimit

MAX_DEPTH, MAX_NESTED = 20, 10_000
Severity = Literal["error", "warning", "note"]


class Client(ABC):
    def __init__(
        self, context: Context, variables: Mapping[str, object], folders: Sequence[Path], lenient: bool
    ) -> None:
        self.context = context
        self.variables = dict(variables)  # for placeholders
        self.folders = folders
        self.lenient = lenient
        self.texts: dict[Path, str] = {}
        self.external: Collection[Path] = ()
        self.unnamed: dict[str, str] = {}  # placeholders that have no value, and what is put in their place
        self.files: list[list[Entry]] = [[]]
        self.diagnostics: list[Diagnostic] = []
        self.lost: dict[Diagnostic, Statement] = {}  # the text that each fault spoilt
        self.stand_ins: dict[StandIn, None] = {}
        self.from_environment: dict[str, str] = {}
        self.read: set[Path] = set()
        self._given = {name.upper() for name in variables}
        self._delimiter = ";"
        self._size = SizeLimit()
        self._depth = self._nested = 0
        self._in_external = False

    @abstractmethod
    def sql(self, text: str, start: Source, lines: Sequence[int] = ()) -> None: ...

    def expect(self, unnamed: Iterable[str]) -> None:
        """Take these placeholders to have no value, so that each is filled in alike in every file."""
        self.unnamed |= {name: stand_in(name) if self.lenient else name.replace(".", "_") for name in unnamed}

    def report(
        self, code: str, severity: Severity, message: str, source: Source | None, spoilt: str | None = None
    ) -> None:
        self.diagnostics.append(fault := Diagnostic(code, severity, message, source))
        if spoilt is not None:
            self.lost[fault] = Statement(spoilt, "", "", None, self.context, source)

    def file(self, path: Path) -> None:
        self.read.add(path.resolve())
        try:
            text = self.texts[path] = self.texts.get(path) or read_text(path)
        except FlakeOrchError as error:
            self.report("unreadable-file", "error", error.message, error.source, self._glimpse(path))
            return
        context, outer = self.context, self._in_external
        self._in_external = outer or path.resolve() in self.external or is_marked_external(text)
        self.script(text, str(path))
        if self._in_external and not outer:  # another's USE must not move our objects
            self.context, self._in_external = context, False

    def _glimpse(self, path: Path) -> str:
        """Enough of a file that is not text to tell whether it defines anything that matters."""
        with suppress(OSError), path.open(encoding="ascii", errors="ignore") as stream:
            return stream.read(MAX_FILE_BYTES // 20 * self.lenient)
        return ""

    def script(self, text: str, file: str) -> None:
        if self.files[-1] and not self._depth:
            self.files.append([])
        self._size.text(len(text), Source(file, 0))
        for line, section in sections(text):
            if isinstance(section, str):
                filled, lines = self._fill(with_semicolons(section, self._delimiter), Source(file, line))
                self.sql(filled, Source(file, line), lines)
            else:
                self._directive(section, Source(file, line))

    def _directive(self, directive: Directive, source: Source) -> None:
        self._size.statement(0, source)
        directive = directive._replace(argument=self._fill(directive.argument, source)[0])
        name, value = directive.assignment()
        if directive.command == "define" and name.upper() not in self._given:
            self.variables[name] = value
        elif (directive.command, name.lower()) == ("set", "sql_delimiter"):
            self._delimiter = value
        elif directive.command == "system":
            self.report("unsupported", "warning", "!system commands are never run", source)
        elif directive.includes:
            if not (path := directive.file(Path(source.file).absolute())):
                self.report("unreadable-file", "error", f"there is no file {directive.argument}", source, "")
            else:
                self._descend(source)
                self.file(path)
                self._depth -= 1

    def _descend(self, source: Source | None) -> None:
        self._depth += 1
        self._nested += self._depth > 1
        if self._depth > MAX_DEPTH or self._nested > MAX_NESTED:
            limits = f"{MAX_DEPTH} deep or {MAX_NESTED:,} times"
            raise FlakeOrchError(f"!source and EXECUTE IMMEDIATE are nested more than {limits}", source)

    def _fill(self, text: str, start: Source) -> tuple[str, Sequence[int]]:
        folders = [Path(start.file).parent, *self.folders]
        try:
            filled = fill(text, self.variables, folders)
        except FlakeOrchError as error:
            line = start.line - 1 + (error.source.line if error.source else 1)
            self.report("template", "error", error.message, Source(start.file, line), text)
            return "", ()
        for name, line in filled.unnamed.items():
            self._lacks(name, text, Source(start.file, start.line - 1 + line))
        if values := {name: value for name, value in self.unnamed.items() if name in text}:
            with suppress(FlakeOrchError):  # the same name then stands in strings and bodies too
                plain = {name: value for name, value in values.items() if not steers(name, text)}
                filled = fill(text, plain | self.variables, folders)
        self._size.text(len(filled.text) - len(text), start)
        learn(filled.text, self.variables)
        self.from_environment |= filled.from_environment
        return filled.text, filled.lines

    def _lacks(self, name: str, text: str, source: Source) -> None:
        message = unnamed_message(name, self.variables)
        if steers(name, text):  # no one can say which statements the file holds
            self.report("placeholder", "error", message, source, text)
        elif not self.lenient:
            self.expect([name])
            self.report("placeholder", "error", message, source)
        elif StandIn("placeholder", name) not in self.stand_ins:
            self.expect([name])
            self.stand_ins[StandIn("placeholder", name)] = None
            self.report("placeholder", "warning", f"{message}. {stand_in(name)} stands in for it", source)
