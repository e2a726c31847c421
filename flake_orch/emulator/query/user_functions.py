"""Users' functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from flake_orch.emulator.core.catalog import Object
from flake_orch.sql.syntax.scripting import Procedure


class Overload(NamedTuple):
    definition: Procedure
    text: str  # as written, from the parameters on


@dataclass(eq=False, kw_only=True)
class FunctionObject(Object):
    kind: ClassVar[str] = "FUNCTION"
    namespace: ClassVar[str] = "FUNCTION"
    stateless: ClassVar[bool] = True

    overloads: dict[str, Overload]  # by signature. Clones share it, so it is replaced, never changed

    def ddl(self) -> str:
        return "\n".join(
            f"CREATE OR REPLACE FUNCTION {self.name}{each.text};" for each in self.overloads.values()
        )
