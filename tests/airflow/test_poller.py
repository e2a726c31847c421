import asyncio
import threading

import pytest

from airflow_plugin.triggers import Poller


def test_a_cancellation_during_a_poll_keeps_its_message(monkeypatch):
    """Airflow calls `on_kill` only for a cancellation that says a user asked for it."""
    asked, answer = threading.Event(), threading.Event()
    monkeypatch.setattr(Poller, "_ask", lambda *_: (asked.set(), answer.wait(10)))

    async def cancelled():
        poll = asyncio.ensure_future(Poller("any").ask(print))
        await asyncio.to_thread(asked.wait)
        poll.cancel("by a user")
        asyncio.get_running_loop().call_later(0.1, answer.set)
        with pytest.raises(asyncio.CancelledError, match="by a user"):
            await poll

    asyncio.run(cancelled())
