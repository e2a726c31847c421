"""An asyncio loop that runs inside one of the harness's steps, on the virtual clock."""

from __future__ import annotations

import asyncio
import selectors
from collections.abc import Callable
from typing import Any

from airflow_plugin.driver.executor import set_aside
from flake_orch.harness.play.loop import OVERTIME
from flake_orch.harness.play.world import World


class _Selector(selectors.SelectSelector):
    def __init__(self, sleep: Callable[[float], None]) -> None:
        super().__init__()
        self.sleep = sleep

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout != 0:
            self.sleep(OVERTIME if timeout is None else timeout)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, world: World, sleep: Callable[[float], None]) -> None:
        super().__init__(_Selector(sleep))
        self.world, self._clock_resolution = world, 1e-4

    def time(self) -> float:
        return self.world.now

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """On this step, where a blocked statement can be parked."""
        future = self.create_future()
        asyncio._set_running_loop(None)
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        finally:
            asyncio._set_running_loop(self)
        return future


def set_loop_aside() -> Callable[[], None]:
    loop, restore_task = asyncio._get_running_loop(), set_aside()
    asyncio._set_running_loop(None)

    def restore() -> None:
        restore_task()
        asyncio._set_running_loop(loop)

    return restore
