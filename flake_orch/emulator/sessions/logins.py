"""An account's sessions: how they begin, and how they end."""

from __future__ import annotations

from collections.abc import Mapping
from weakref import WeakValueDictionary

from flake_orch.emulator.sessions.parameters import checked_parameters
from flake_orch.emulator.sessions.session import Session, Shared
from flake_orch.model import Context, Value
from flake_orch.model.names import quote, split_name


class Sessions:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.open: dict[int, Session] = {}  # those that clients hold
        self.by_id: WeakValueDictionary[int, Session] = WeakValueDictionary()  # tasks' too

    def new(self, context: Context, user: str) -> Session:
        session = Session(self._shared, next(self._shared.jobs.numbers), context, user)
        self.by_id[session.id] = session
        return session

    def login(
        self,
        database: str | None = None,
        schema: str | None = None,
        role: str | None = None,
        warehouse: str | None = None,
        parameters: Mapping[str, Value] | None = None,
        user: str = "ADMIN",
    ) -> Session:
        """As in Snowflake, a database or schema that does not exist is left unset."""
        own = self._shared.access.users.get(user, {})
        role = role or str(own.get("DEFAULT_ROLE", ""))
        warehouse = warehouse or str(own.get("DEFAULT_WAREHOUSE", ""))
        if not database and (namespace := own.get("DEFAULT_NAMESPACE")):
            database, *inner = map(quote, split_name(str(namespace)))
            schema = schema or "".join(inner[:1])
        names = [split_name(name)[-1] if name else None for name in (database, schema, role, warehouse)]
        database, schema, role, warehouse = names
        found = self._shared.catalog.databases.get(database or "")
        schema = schema or "PUBLIC"
        context = Context(
            found.name if found else None,
            schema if found and schema in found.schemas else None,
            role or "ACCOUNTADMIN",
            warehouse,
        )
        session = self.new(context, user)
        session.user_parameters = dict(own)
        session.parameters.update(checked_parameters(parameters or {}))
        self.open[session.id] = session
        return session

    def end(self, session: Session) -> None:
        if running := [job for job in session.jobs.running.values() if job.session is session]:
            running[0].on_done.append(lambda _: self.end(session))  # the query runs on
            return
        self.open.pop(session.id, None)
        session.rollback()
        for each in list(session.temporary.values()):
            session.remove(each)

    def abort(self, session: Session) -> None:
        session.aborted = True
        for job in list(session.jobs.running.values()):
            if job.session is session and job is not session.jobs.current:
                job.abort()
                job.wake()
        self.end(session)
