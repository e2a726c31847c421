"""Carry out a cutover. Each step is safe to repeat, and the journal says what a rerun cannot see."""

from __future__ import annotations

import itertools
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime

from flake_orch.deploy.applying import WAIT_SECONDS
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.migrate.cutover.account import CATCH_UP, HANDED_AT, Account, Journal
from flake_orch.migrate.cutover.native import NativeSide
from flake_orch.migrate.cutover.planning import by_hand_after, held_back
from flake_orch.migrate.cutover.remote import catch_up_key
from flake_orch.migrate.cutover.result import Cutover
from flake_orch.migrate.cutover.sides import ManualSide, RemoteSide, Say, Side, StillRunning
from flake_orch.model import Interval, OverlapPolicy
from flake_orch.runtime.decisions import overlap_policy
from flake_orch.runtime.handover import LAST_SUCCESS, LAST_TICK, SUSPENDED
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.session import Session


def carry_out(
    connection: Connection,
    plan: Cutover,
    *,
    confirmed: bool = False,
    timeout: float = WAIT_SECONDS,
    progress: Say = lambda line: None,
) -> Cutover:
    """`confirmed` is the user's word for `plan.before`. `timeout` bounds the wait for a run, in seconds."""
    if plan.refusals:
        raise Refused("\n".join(plan.refusals))
    if plan.journal is None:
        return plan
    if plan.before and not confirmed:
        raise Refused("\n".join(["nothing was changed, since this is not confirmed:", *plan.before]))
    with Session(connection) as session:
        account = Account(session, plan.graph)
        if account.record != plan.record:
            raise Refused(f"the record of {account.root} has changed since the plan was made. Plan again.")
        return _Move(account, plan, plan.journal, progress).run(timeout)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _text(instant: datetime | None) -> str | None:
    return instant.astimezone(UTC).isoformat() if instant else None


class _Move:
    def __init__(self, account: Account, plan: Cutover, journal: Journal, say: Say) -> None:
        self.account, self.plan, self.journal, self.say = account, plan, journal, say
        self.schedule, self.notes = plan.graph.root.schedule, list(plan.notes)

    def run(self, timeout: float) -> Cutover:
        account, plan = self.account, self.plan
        try:
            if not self.journal.tick:
                self._fence()
                leaving = [name for name in self.journal.sources if name != plan.to]
                for name in leaving:
                    self.say(f"taking it from {name}")
                    self._side(name).stop(timeout, self.say)
                self._take_stock(plan.to)
                for name in leaving:
                    self.notes += [
                        f"cleared the queued run {run} in {name}" for run in self._side(name).clear()
                    ]
                self._open(plan.to)
            after = self._close(plan.to)
        except (Exception, KeyboardInterrupt) as error:
            raise self._failure(error) from error
        last = account.handover.get(LAST_SUCCESS)
        return replace(
            plan,
            done=True,
            after=after,
            notes=tuple(self.notes),
            missed_tick=self.journal.tick,
            last_success=last and last[1],
        )

    def _side(self, name: str) -> Side:
        if name == NATIVE:
            return NativeSide(self.account, self.plan.states)
        remote = self.plan.remotes.get(name)
        return RemoteSide(self.account, remote) if remote else ManualSide(self.account)

    def _fence(self) -> None:
        account, journal = self.account, self.journal
        self.say("fencing the graph")
        if not journal.since:
            # Asked first: a scheduler that is switched off forgets what it had planned.
            now, driver = account.now(), journal.in_service[:1] if self.schedule else ()
            coming = [_time(journal.due), *(self._side(name).next_tick() for name in driver)]
            due = min(filter(None, coming), default=None)
            self.journal = journal = replace(journal, since=now.isoformat(), due=_text(due))
        holder = account.record.scheduler if account.record else next(iter(journal.sources), journal.to)
        account.write(holder, True, journal)
        if error := account.publish():
            self.notes.append(
                f"an orchestrator's role sees the record only if it is granted USAGE on it: {error}"
            )

    def _take_stock(self, scheduler: str) -> None:
        """Put on record where the earlier schedulers left off, and who is next."""
        journal, handover = self.journal, self.account.handover
        sides = [self._side(name) for name in journal.sources]
        missed, ran = [_time(journal.due)], []
        for side in sides if self.schedule else ():
            for tick in side.ticks(datetime.fromisoformat(journal.since)):
                if tick.ran:
                    ran.append(tick.due)
                    break
                missed.append(tick.due)
        due, last = min(filter(None, missed), default=None), max(ran, default=None)
        if self.schedule and due and last and last >= due:
            due = next(self.schedule.ticks(last, last), None)
        successes = filter(None, [handover.get(LAST_SUCCESS), *(side.last_success() for side in sides)])
        success = max(successes, key=lambda run: datetime.fromisoformat(run[1]), default=None)
        self.journal = replace(journal, due=_text(due))
        carried = {
            LAST_SUCCESS: success and list(success),
            LAST_TICK: self._latest_tick(last),
            SUSPENDED: held_back(self.plan.graph, self.plan.states),
        }
        self.account.write(scheduler, True, self.journal, **carried)

    def _latest_tick(self, tick: datetime | None) -> str | None:
        return _text(max(filter(None, [tick, _time(self.account.handover.get(LAST_TICK))]), default=None))

    def _open(self, scheduler: str) -> None:
        """Start the destination, and lift the fence. However many ticks the gap held, one run is owed."""
        side, due, tick = self._side(self.journal.to), _time(self.journal.due), None
        self.say(f"handing it to {self.journal.to}")
        side.start()
        end = side.gap_end(due) if due else self.account.now()
        if self.schedule and due and due <= end:
            ticks = itertools.chain([due], self.schedule.ticks(due, due))
            tick = deque(itertools.takewhile(end.__ge__, ticks), maxlen=1)[0]
            self.journal = replace(self.journal, tick=_text(tick), request=side.prepare_catch_up())
        carried = {
            HANDED_AT: end.isoformat(),
            LAST_TICK: self._latest_tick(tick),
            CATCH_UP: self.journal.tick and catch_up_key(self.journal.tick, self.journal.since),
        }
        carried |= {SUSPENDED: None} if scheduler == NATIVE else {}
        self.account.write(scheduler, False, self.journal if tick else None, **carried)

    def _close(self, scheduler: str) -> tuple[str, ...]:
        """Make up for the gap. Returns what is left to the user."""
        journal, side = self.journal, self._side(self.journal.to)
        key, by_hand = self.account.handover.get(CATCH_UP), isinstance(side, ManualSide)
        if key:
            side.catch_up(key, journal.request)
            self.account.write(scheduler, False, None)
            if not by_hand:
                self.notes.append(f"the tick of {_time(journal.tick)} fell in the gap and runs now")
        return tuple(by_hand_after(journal.to, self.plan.graph, key)) if by_hand else ()

    def _failure(self, error: BaseException) -> FlakeOrchError:
        cause = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
        still_running = isinstance(error, StillRunning)
        try:
            try:
                outcome = self._put_back(still_running)
            except FlakeOrchError:  # an API that has gone away must not keep the fence up
                self.plan = replace(self.plan, remotes={})
                outcome = self._put_back(still_running)
        except (Exception, KeyboardInterrupt) as second:
            outcome = (
                f"{self.account.root} could not be put back ({str(second) or 'interrupted'}), so it may "
                "have no scheduler. Run the cutover again to finish it, or cut back."
            )
        return (Refused if isinstance(error, Refused) else FlakeOrchError)(f"{cause}\n{outcome}")

    def _put_back(self, still_running: bool) -> str:
        """Go by the account, since the last statement may or may not have taken effect."""
        account, to = self.account, self.plan.to
        record = account.record = account.reread()
        journal = Journal.of(record)
        if record == self.plan.record and not journal:
            return "Nothing was changed."
        if journal and (journal.to not in (to, self.journal.to) or journal.since != self.journal.since):
            return "Another cutover holds the graph. If it is not running, run this one again."
        if not (record and journal and record.fenced) or record.applying:
            return "Run the cutover again, to see that it is finished."
        if record.scheduler == to and to not in journal.in_service and not self._side(to).abandon():
            return f"{to} is driving the graph. Run the cutover again to finish it."
        after: tuple[str, ...] = ()
        if journal.in_service:
            back = journal.in_service[0]
            self.journal = replace(journal, to=back, sources=list(dict.fromkeys([*journal.sources, back])))
            self._take_stock(journal.was or back)
            if still_running and overlap_policy(self.plan.graph) is OverlapPolicy.NO_OVERLAP:
                self.journal = replace(self.journal, due=None)  # T-OVERLAP-1: those ticks were lost anyway
            self._open(journal.was or back)
            after = self._close(journal.was or back)
        elif journal.was:
            account.write(journal.was, False, None)
        if not journal.was:
            account.drop_record()
        state = f"back in service under {journal.in_service[0]}" if journal.in_service else "as it was"
        if NATIVE in journal.in_service and isinstance(self.schedule, Interval):
            state += ", where its interval has started afresh"
        return " ".join([f"{account.root} is {state}.", *after])
