"""Background tasks that outlive the callback that started them."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks:
    """The event loop holds its tasks only weakly."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        """It runs at once, up to its first wait."""
        task = asyncio.Task(work, loop=asyncio.get_running_loop(), eager_start=True)
        if not task.done():
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def finish(self, timeout_s: float | None = None) -> None:
        """Wait for them all, and cancel those that take too long."""
        if self._running:
            _, late = await asyncio.wait(self._running, timeout=timeout_s)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
