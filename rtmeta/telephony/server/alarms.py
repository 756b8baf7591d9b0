"""Many callbacks on one timer. A busy server sets thousands a second, and the event loop's own cost more."""

import asyncio
from collections.abc import Callable

PERIOD_S = 0.02


class Alarms:
    """Each is up to `PERIOD_S` late. With none set, no timer runs."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due_at: dict[Callable[[], object], float] = {}
        self._is_running = False

    def set(self, callback: Callable[[], object], at: float) -> None:
        """At this time of the loop's clock, in place of any set for it before."""
        self._due_at[callback] = at
        if not self._is_running:
            self._is_running = True
            self._loop.call_later(PERIOD_S, self._run_due)

    def cancel(self, callback: Callable[[], object]) -> None:
        self._due_at.pop(callback, None)

    def _run_due(self) -> None:
        now, due_at = self._loop.time(), self._due_at
        self._is_running = bool(due_at)
        if due_at:
            self._loop.call_later(PERIOD_S, self._run_due)
        for callback in [callback for callback, at in due_at.items() if at <= now]:
            if due_at.pop(callback, None) is not None:  # An earlier one may have cancelled it.
                callback()
