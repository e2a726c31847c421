"""Read files statement by statement, following what a session would: USE, SET and blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source, SqlError, Unsupported
from flake_orch.files.reading import nested, unknowns
from flake_orch.files.reading.client import Client, Severity
from flake_orch.files.reading.constants import constant, read_set
from flake_orch.files.reading.entries import Entry, Key, key_of, needs, schema_object
from flake_orch.files.reading.mistakes import fill_in_placeholders, salvage_task, unknown_verb
from flake_orch.files.reading.worksheet import Piece, pieces
from flake_orch.files.templates.placeholders import unnamed_message
from flake_orch.model import Context, Diagnostic, Name, Statement
from flake_orch.model.project import COMPUTED_VALUE, StandIn, code_of
from flake_orch.sql.syntax.header import QUERY_VERBS, Header, is_query, read_header
from flake_orch.sql.syntax.split import statement_text
from flake_orch.sql.syntax.streams import read_stream
from flake_orch.sql.syntax.tasks import read_task
from flake_orch.sql.syntax.tokens import VARIABLE, Cursor, source_at
from flake_orch.sql.syntax.use import after_create, read_use
from flake_orch.sql.syntax.variables import substitute

ENABLE = "SYSTEM$TASK_DEPENDENTS_ENABLE"
_AFTER_A_TASK = ("ALTER", "CREATE", "SHOW", "DESC", "DESCRIBE", "EXECUTE", "USE", "GRANT")


class Reader(Client):
    def __init__(
        self,
        context: Context,
        variables: Mapping[str, object],
        folders: Sequence[Path] = (),
        executions: bool = False,
        lenient: bool = False,
    ) -> None:
        super().__init__(context, variables, folders, lenient)
        self.executions = executions  # whether EXECUTE TASK is kept, where a project passes it over
        self.session_variables: dict[str, str] = {}
        self.loose: dict[str, Context] = {}  # files that never say where they run, and where they started
        self._installers: dict[Name, Entry] = {}
        self._unseen: dict[Name, Diagnostic] = {}

    def script(self, text: str, file: str) -> None:
        self.loose[file] = self.context
        super().script(text, file)

    def sql(self, text: str, start: Source, lines: Sequence[int] = ()) -> None:
        """Plain SQL, with no placeholder or directive. `lines` maps its lines to those of its template."""
        row, position = 0, 0

        def place(offset: int) -> Source:
            nonlocal row, position
            row += text.count("\n", position, offset) - text.count("\n", offset, position)
            position = offset
            return Source(start.file, start.line + (lines[row] - 1 if lines else row))

        try:
            for piece in pieces(text, self.lenient):
                if piece.error:
                    severity: Severity = "warning" if is_query(piece.cursor) else "error"
                    self.report(
                        "invalid-sql", severity, piece.error.message, place(piece.error.offset), piece.lost
                    )
                    continue
                header = self._statement(piece.cursor, place(piece.cursor.peek().start))
                if piece.runs_into and header:
                    self._missing_semicolon(piece, header, place(piece.cursor.tokens[-2].start))
        except Unsupported as error:  # too many tokens
            raise FlakeOrchError(error.message, place(error.offset)) from None

    def _missing_semicolon(self, piece: Piece, header: Header, source: Source) -> None:
        # Where a task's body ends decides what runs in production, so that is not guessed at.
        following = piece.runs_into.key if piece.runs_into else ""
        harmless = header[:2] != ("CREATE", "TASK") or (self.lenient and following in _AFTER_A_TASK)
        severity: Severity = "warning" if harmless else "error"
        message = f"a semicolon is missing at the end of this line, before the {following} that follows"
        spoilt = statement_text(piece.cursor) if severity == "error" else None
        self.report("missing-semicolon", severity, message, source, spoilt)

    def _statement(self, cursor: Cursor, source: Source | None, scripted: bool = True) -> Header | None:
        self._size.statement(len(cursor.tokens), source)
        text = statement_text(cursor)
        opening = cursor.peek().key
        if is_query(cursor) and ENABLE not in text.upper():
            return Header("SELECT")
        if mistake := unknown_verb(cursor):
            self.report("not-sql", *mistake, source, text)
            return None
        first = cursor

        def severity() -> Severity:
            return "error" if scripted and _is_vital(first) else "warning"

        try:
            changed, whole = self._fill_blanks(cursor, text, source, severity)
            if not (whole or _is_vital(first)):
                return None
            if opening != "SET":
                changed = self._fill_computed(changed, source) if _is_vital(first) else changed
                changed = substitute(changed, self.session_variables)
            declared = opening == "DEFINE"
            changed, started = nested.as_create(changed) if declared else (changed, None)
            if changed != text:
                self._size.text(len(changed) - len(text), source)
                text, cursor = changed, Cursor(changed)
            header = read_header(cursor)
            key = key_of(header.kind, header.name, self.context) if header.name else None
            statement = Statement(
                text, header.verb, header.kind, schema_object(key), self.context, source, self._in_external
            )
            self._entry(Entry(statement, header, cursor, key, scripted=scripted, declared=declared), started)
        except SqlError as error:
            offset = max(error.offset - cursor.tokens[0].start, 0)
            message = self._explain(error, cursor)
            self.report(code_of(error), severity(), message, source_at(source, text, offset), text)
            return None
        return header

    def _fill_blanks(
        self, cursor: Cursor, text: str, source: Source | None, severity: Callable[[], Severity]
    ) -> tuple[str, bool]:
        """The statement with its `<blanks>` as names, and whether it lacks nothing that matters."""
        changed, blanks = fill_in_placeholders(cursor, text)
        messages = {blank: f"{blank} is a placeholder that has not been filled in" for _, blank in blanks}
        if self.lenient:
            self.stand_ins |= dict.fromkeys(StandIn("placeholder", blank) for blank in messages)
            messages |= {value: unnamed_message(name, ()) for name, value in self.unnamed.items()}
            if open_here := [each for each in messages if each in changed]:
                changed = unknowns.with_retention(changed, open_here)
                blanks = list(unknowns.needing_values(changed, open_here))
        for offset, blank in blanks:
            self.report("placeholder", severity(), messages[blank], source_at(source, text, offset), changed)
        return changed, not blanks

    def _fill_computed(self, text: str, source: Source | None) -> str:
        if not any(value[0] == "$" for value in self.session_variables.values()):
            return text
        text, names = unknowns.fill_computed(Cursor(text), text, self.session_variables)
        for name in names:
            self.stand_ins[StandIn("variable", name)] = None
            message = f"{name} is not set to a constant, so its value cannot be known from the files"
            self.report(COMPUTED_VALUE, "warning", message, source)
        return text

    def _explain(self, error: SqlError, cursor: Cursor) -> str:
        token = cursor.peek(2 if cursor.at("IDENTIFIER") else 0)
        if token.kind == VARIABLE and token.key[1:].upper() in self.session_variables:
            return f"{token.key} is not set to a constant, so its value cannot be known from the files"
        return error.message

    def _entry(self, entry: Entry, started: bool | None) -> None:
        header, cursor, statement = entry.header, entry.cursor, entry.statement
        verb, name = header.verb, statement.name
        if header.kind == "TASK GRAPH":
            raise Unsupported(f"TASK GRAPH objects, such as {name}; put the schedule on the root task")
        if verb == "USE":
            self._enter(cursor.peek().key, read_use(cursor, self.context), entry)
            return
        if verb == "SET" and read_set(cursor, self.session_variables, self.context):
            return
        if verb in ("SELECT", "CALL") and cursor.at(ENABLE, "("):
            self._enable(entry)
            return
        if verb in QUERY_VERBS or verb == "UNSET":
            return
        if (verb, header.kind) == ("EXECUTE", "TASK"):
            self.files[-1] += [entry] if self.executions else []
            return
        if (verb, header.kind) in (("BLOCK", ""), ("EXECUTE", "IMMEDIATE")):
            inside = nested.contents(entry, self.session_variables)
            self.files[-1] += [] if inside.whole else [entry]
            self._read_inside(entry, inside)
            return
        if verb == "CREATE" and name and not cursor.at("CLONE"):
            self._define(entry, name, started)
        entry.needs = needs(entry)
        self.files[-1].append(entry)
        if verb == "CREATE" and header.kind in ("DATABASE", "SCHEMA", "WAREHOUSE"):
            self._enter(header.kind, after_create(header, self.context), entry)
        elif verb == "CALL":
            self._follow_call(entry)

    def _enter(self, kind: str, context: Context, entry: Entry) -> None:
        self.context = context
        if kind not in ("ROLE", "WAREHOUSE", "SECONDARY") and entry.statement.source:
            self.loose.pop(entry.statement.source.file, None)

    def _define(self, entry: Entry, name: Name, started: bool | None) -> None:
        cursor, kind, source = entry.cursor, entry.header.kind, entry.statement.source
        if kind == "TASK":
            start = cursor.index
            try:
                task = read_task(cursor, name, self.context)
            except SqlError as error:
                cursor.index, message = start, self._explain(error, cursor)
                if not (entry.scripted and (salvaged := salvage_task(cursor, name, self.context))):
                    raise
                self.report(code_of(error), "error", message, entry.place(error.offset), entry.statement.text)
                task = salvaged
            body_at = entry.place(cursor.tokens[-2].end - len(task.body))
            entry.definition = task.but(defined_at=source, body_at=body_at, started=started)
        elif kind == "STREAM":
            entry.definition = replace(read_stream(cursor, name, self.context), defined_at=source)
        elif kind == "PROCEDURE" and nested.DEFINES.search(entry.statement.text):
            self._installers[name] = entry
            message = (
                f"the tasks or streams that procedure {name} creates are not seen until the files call it"
            )
            self._unseen[name] = Diagnostic("unseen-definition", "warning", message, source)
            self.diagnostics.append(self._unseen[name])

    def _follow_call(self, call: Entry) -> None:
        """Take in what a procedure that installs tasks or streams would define."""
        if not (self._installers and call.header.kind == ""):
            return
        name = self.context.resolve(call.cursor.name())
        if procedure := self._installers.pop(name, None):
            self.diagnostics.remove(self._unseen.pop(name))
            caller, self.context = self.context, self.context._replace(database=name[0], schema=name[1])
            try:
                self._read_inside(procedure, nested.of_procedure(procedure))
            finally:
                self.context = caller

    def call_installers(self) -> None:
        """For files whose tasks are all made by a procedure, which its users are left to call."""
        for name, procedure in list(self._installers.items()):
            source = procedure.statement.source
            if source and name in self._installers and (call := nested.call_of(procedure)):
                self.context = procedure.statement.context
                self.sql(call, source)
                message = f"the files make no task unless procedure {name} is called, so it is taken to be"
                self.report("unseen-definition", "note", message, source)

    def _enable(self, entry: Entry) -> None:
        entry.cursor.index += 2
        if not (name := constant(entry.cursor.until(), self.session_variables, self.context)):
            raise entry.cursor.error("the name of a task")
        entry.key = Key("TASK", self.context.resolve(Cursor(name).string()))
        entry.statement = replace(entry.statement, kind="TASK", name=schema_object(entry.key))
        entry.needs = (entry.key,)
        self.files[-1].append(entry)

    def _read_inside(self, entry: Entry, inside: nested.Contents) -> None:
        text, source = entry.statement.text, entry.statement.source
        self._descend(source)
        if inside.warning:
            self.report("unseen-definition", "warning", inside.warning, source)
        try:
            for offset, inner in inside.statements:
                for piece in pieces(inner):
                    if piece.error:
                        raise SqlError(piece.error.message)
                    self._statement(
                        piece.cursor, source_at(source, text, offset), entry.scripted and inside.whole
                    )
        finally:
            self._depth -= 1


def _is_vital(cursor: Cursor) -> bool:
    """Whether a mistake in the statement may hide a task or stream, or put one in the wrong place."""
    verb, *words = (token.key for token in cursor.tokens[:5])
    if verb == "CREATE" and {"DATABASE", "SCHEMA"} & set(words) and "ROLE" not in words:
        return True
    return verb == "USE" or (
        verb in ("CREATE", "DEFINE", "ALTER", "DROP") and bool({"TASK", "STREAM"} & set(words))
    )
