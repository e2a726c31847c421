"""Databases, schemas and the objects in them. Names exist only here: DuckDB knows tables by id."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.clock import Clock
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name, Value
from flake_orch.model.names import quote
from flake_orch.model.task import TASK_PARAMETERS
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS

DAY = 86_400
RETENTION, EXTENSION = "DATA_RETENTION_TIME_IN_DAYS", "MAX_DATA_EXTENSION_TIME_IN_DAYS"
DEFAULTS: dict[str, Value] = {
    **SESSION_PARAMETERS,
    **TASK_PARAMETERS,
    RETENTION: 1,
    EXTENSION: 14,
}


@dataclass(eq=False, kw_only=True)
class Object:
    """Something that lives in a schema. Objects of one namespace cannot share a name."""

    kind: ClassVar[str] = "OBJECT"
    namespace: ClassVar[str] = "RELATION"
    stateless: ClassVar[bool] = False  # a plain copy is a clone

    name: Name
    id: int = 0
    created: float = 0
    owner: str = "ACCOUNTADMIN"
    comment: str | None = None
    temporary: bool = False
    transient: bool = False
    dropped: float | None = None
    parameters: dict[str, Value] = field(default_factory=dict)
    # While a slow CREATE ... AS is uncommitted, all sessions but this one still see what it replaces.
    pending: tuple[int, Object | None] | None = None

    def ddl(self) -> str:
        """What GET_DDL returns."""
        raise Unsupported(f"GET_DDL of a {self.kind.lower()}")

    def mistaken_for(self, kind: str) -> SqlError:
        found, wanted = self.kind.replace(" ", "_"), kind.replace(" ", "_")
        detail = f"Object found is of type '{found}', not specified type '{wanted}'."
        return errors.compilation(detail, 2203, "42601")

    def rename(self, name: Name) -> None:
        self.name = name


T = TypeVar("T", bound=Object)


@dataclass(eq=False, kw_only=True)
class Container:
    name: str
    created: float
    owner: str = "ACCOUNTADMIN"
    comment: str | None = None
    transient: bool = False
    dropped: float | None = None
    parameters: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class Schema(Container):
    managed: bool = False
    objects: dict[tuple[str, str], Object] = field(default_factory=dict)  # by namespace and name


@dataclass(eq=False, kw_only=True)
class Database(Container):
    schemas: dict[str, Schema] = field(default_factory=dict)


B = TypeVar("B", bound=Object | Container)


class Catalog:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.databases: dict[str, Database] = {}
        self.parameters: dict[str, Value] = {}  # the account's
        self.version = 0  # rises with any DDL, which is when cached plans go out of date
        self.ids = itertools.count(1)
        self.generations: Counter[Name] = Counter()  # how many tables have been created under each name
        # What was dropped, oldest first, with its name and the time until which it can be restored.
        self.bin: dict[Object | Container, tuple[tuple[str, ...], float]] = {}

    def database(self, name: str) -> Database:
        if name not in self.databases:
            if name == "SNOWFLAKE_SAMPLE_DATA":  # a real account has it
                raise Unsupported(f"{name}; create the tables that you need from it in a file of your own")
            raise errors.missing("database", quote(name))
        return self.databases[name]

    def schema(self, database: str, name: str) -> Schema:
        schemas = self.database(database).schemas
        if name not in schemas:
            raise errors.missing("schema", f"{quote(database)}.{quote(name)}")
        return schemas[name]

    def supply(self, database: str, schema: str = "PUBLIC", owner: str = "ACCOUNTADMIN") -> Schema:
        """The schema, made along with its database if need be."""
        now = self.clock.now
        if database not in self.databases:
            public = Schema(name="PUBLIC", created=now, owner=owner)
            self.databases[database] = Database(
                name=database, created=now, owner=owner, schemas={"PUBLIC": public}
            )
        return self.databases[database].schemas.setdefault(
            schema, Schema(name=schema, created=now, owner=owner)
        )

    def find(self, namespace: str, name: Name) -> Object | None:
        database = self.databases.get(name.database)
        schema = database.schemas.get(name.schema) if database else None
        return schema.objects.get((namespace, name.name)) if schema else None

    def put(self, new: Object) -> None:
        self.restore(new)
        self.schema(*new.name[:2]).objects[new.namespace, new.name.name] = new

    def remove(self, old: Object) -> None:
        self.discard(old, old.name, self.retention(old))
        del self.schema(*old.name[:2]).objects[old.namespace, old.name.name]

    def discard(self, old: Object | Container, name: tuple[str, ...], seconds: float) -> None:
        old.dropped = self.clock.now
        self.bin[old] = (name, old.dropped + seconds)

    def restore(self, old: Object | Container) -> None:
        old.dropped = None
        self.bin.pop(old, None)

    def restorable(self, kind: type[B], name: tuple[str, ...]) -> B | None:
        """The last one dropped under that name, if it is still retained."""
        for each, (known_as, until) in reversed(self.bin.items()):
            if isinstance(each, kind) and known_as == name and self.clock.now < until:
                return each
        return None

    def retention(self, of: Object, key: str = RETENTION) -> int:
        """In seconds."""
        days = int(of.parameters.get(key, self.parameter(key, of.name)))
        return DAY * (min(days, 1) if key == RETENTION and (of.transient or of.temporary) else days)

    def each(self, kind: type[T], database: str | None = None, schema: str | None = None) -> Iterator[T]:
        for each_database in [self.database(database)] if database else list(self.databases.values()):
            schemas = [self.schema(each_database.name, schema)] if schema else each_database.schemas.values()
            for each_schema in list(schemas):
                yield from [found for found in each_schema.objects.values() if isinstance(found, kind)]

    def parameter(self, key: str, name: Name) -> Value:
        """What an object inherits from its schema, database or account (T-PROP-14)."""
        database = self.databases.get(name.database)
        schema = database.schemas.get(name.schema) if database else None
        for level in (schema, database, self):
            if level and key in level.parameters:
                return level.parameters[key]
        return DEFAULTS[key]
