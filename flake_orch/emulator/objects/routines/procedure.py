"""Procedures in the catalog."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.common.listing import Entry
from flake_orch.emulator.scripting.values import parse_type
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import Unsupported
from flake_orch.model import Name
from flake_orch.model.names import quote
from flake_orch.sql.syntax.scripting import Procedure
from flake_orch.sql.syntax.scripting.procedures import Parameter
from flake_orch.sql.syntax.tokens import Cursor, string_literal

SHOWN = """created_on name schema_name is_builtin is_aggregate is_ansi min_num_arguments:int
    max_num_arguments:int arguments description catalog_name is_table_function valid_for_clustering is_secure
    secrets external_access_integrations"""


def type_name(written: str, sized: bool = False) -> str:
    """A type that the emulator lacks is kept as written: the procedure fails only if it is called."""
    if Cursor(written).at("TABLE"):  # of a data metric function
        return "TABLE"
    try:
        found = parse_type(written)
    except Unsupported:
        return written.upper()
    return str(found) if sized else found.name


def namespace(types: Sequence[str]) -> str:
    """Overloads share a name, so each signature is a namespace."""
    return f"PROCEDURE({', '.join(map(type_name, types))})"


def declared(parameters: Sequence[Parameter]) -> str:
    return f"({', '.join(f'{quote(each.name)} {type_name(each.type)}' for each in parameters)})"


def return_type(definition: Procedure, sized: bool = True) -> str:
    returns = definition.returns
    return type_name(returns, sized) if isinstance(returns, str) else f"TABLE {declared(returns)}"


def shown(each: Object, definition: Procedure) -> Entry:
    """A procedure's or a function's row in SHOW."""
    parameters = definition.parameters
    types = ", ".join("DEFAULT " * bool(p.default) + type_name(p.type) for p in parameters)
    comment = each.comment if isinstance(each, ProcedureObject) else definition.settings.get("COMMENT")
    return {
        **dict(zip(("catalog_name", "schema_name", "name"), each.name, strict=True)),
        **dict.fromkeys(("is_builtin", "is_aggregate", "is_ansi", "valid_for_clustering", "is_secure"), "N"),
        "created_on": instant(each.created),
        "min_num_arguments": sum(p.default is None for p in parameters),
        "max_num_arguments": len(parameters),
        "arguments": f"{each.name.name}({types}) RETURN {return_type(definition, sized=False)}",
        "description": comment or f"user-defined {each.kind.lower()}",
        "is_table_function": "N" if isinstance(definition.returns, str) else "Y",
        "language": definition.language,
        **{key.lower(): definition.settings.get(key) for key in ("SECRETS", "EXTERNAL_ACCESS_INTEGRATIONS")},
    }


@dataclass(eq=False, kw_only=True)
class ProcedureObject(Object):
    kind = "PROCEDURE"
    stateless = True

    definition: Procedure

    @property
    def namespace(self) -> str:  # type: ignore[override]
        return namespace([each.type for each in self.definition.parameters])

    def rename(self, name: Name) -> None:
        self.name, self.definition = name, replace(self.definition, name=name)

    def ddl(self) -> str:
        definition = self.definition
        parameters = ", ".join(
            f"{quote(each.name)} {'OUT ' * each.output}{type_name(each.type, sized=True)}"
            + (f" DEFAULT {each.default}" if each.default else "")
            for each in definition.parameters
        )
        lines = [
            f"CREATE OR REPLACE PROCEDURE {self.name}({parameters})",
            f"RETURNS {return_type(definition)}" + " NOT NULL" * definition.not_null,
            f"LANGUAGE {definition.language}",
            *["STRICT"] * definition.strict,
        ]
        for key, value in {**definition.settings, "COMMENT": self.comment}.items():
            if value is not None:
                listed = key != "COMMENT" and value.startswith("(")
                lines.append(f"{key} = {value if listed else string_literal(value)}")
        lines.append(f"EXECUTE AS {definition.execute_as}")
        if definition.body is not None:
            lines.append(f"AS {string_literal(definition.body)}")
        return "\n".join(lines) + ";"


def overloads(session: Session, name: Name) -> list[ProcedureObject]:
    """The procedures of that name. A temporary one hides a permanent one with its signature."""
    permanent = session.catalog.schema(*name[:2]).objects
    found = [each for key, each in permanent.items() if key[1] == name.name]
    found += [each for key, each in session.temporary.items() if key[1] == name]
    return list({each.namespace: each for each in found if isinstance(each, ProcedureObject)}.values())


def read_signature(cursor: Cursor) -> str:
    """The namespace that `(type, ...)` picks."""

    def written() -> str:
        cursor.accept("DEFAULT")
        return cursor.until(",")

    return namespace(cursor.bracketed(written, may_be_empty=True))


def get_procedure(session: Session, text: str) -> ProcedureObject:
    """The procedure that `name(type, ...)` means, as GET_DDL takes it."""
    cursor = Cursor(text)
    name = session.context.resolve(cursor.name())
    found = session.find(read_signature(cursor), name)
    if not isinstance(found, ProcedureObject):
        raise errors.missing("procedure", name)
    return found
