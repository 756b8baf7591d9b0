"""What all calls share: the models, the limits, and the places that a result goes to."""

import asyncio
import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from rtmeta.core.errors import Error
from rtmeta.engine import Engine
from rtmeta.telephony.results import Result, Status, checked_call_id, make_result
from rtmeta.telephony.server.logs import log_event
from rtmeta.telephony.server.metrics import Metrics
from rtmeta.telephony.server.store import Store
from rtmeta.telephony.server.tasks import Tasks
from rtmeta.telephony.server.webhook import Webhook
from rtmeta.telephony.settings import Settings

CONNECTIONS_PER_CALL = 4
"""Peers that are connecting, leaving or waiting for a result may outnumber `max_calls` by this much."""
_LAST_LOOK_UPS_S = 1.0


class BusyError(Error):
    """The server is at a limit, or shutting down."""


class Expiring(Protocol):
    def expire(self) -> None: ...


class Switchboard:
    def __init__(self, settings: Settings, engines: Mapping[str, Engine], store: Store) -> None:
        self.settings, self.engines, self.store = settings, engines, store
        self.nothing_heard = {name: engine.stream().finish() for name, engine in engines.items()}
        self.connections: set[Expiring] = set()
        self.call_ids: set[str] = set()
        self.is_draining = False
        self.max_connections = CONNECTIONS_PER_CALL * settings.max_calls
        self.metrics = Metrics(lambda: len(self.call_ids))
        self._webhook = Webhook(settings, self.metrics) if settings.webhook_url else None
        self._tasks = Tasks()
        self._is_quiet = asyncio.Event()
        self._last_result_at = -math.inf
        self._waiting = 0

    def claim(self, call_id: str) -> None:
        """Make sure that a second stream cannot answer for a call that is being heard."""
        if call_id in self.call_ids:
            raise BusyError("a call with this id is in progress")
        self.call_ids.add(call_id)
        self._is_quiet.clear()

    def admit(self, call_id: str, deadline_s: float) -> None:
        if self.is_draining:
            raise BusyError("the server is shutting down")
        if len(self.call_ids) > self.settings.max_calls:
            raise BusyError(f"the server is at its limit of {self.settings.max_calls} calls")
        if self.store.recall(call_id):
            raise BusyError("this call already has its result")
        self.store.mark_pending(call_id, deadline_s)

    def report_fault(self, protocol: str, cause: str, call_id: str | None = None, **details: Any) -> None:
        self.metrics.faults.labels(protocol).inc()
        log_event("fault", call_id, protocol=protocol, cause=cause, **details)

    def conclude(self, result: Result, protocol: str, wait_s: float, then: Callable[[Result], object]) -> None:
        """Store the result, unless the call has one, and pass on the one that stands."""
        self._tasks.start(self._conclude(result, protocol, wait_s, then))

    async def _conclude(self, result: Result, protocol: str, wait_s: float, then: Callable[[Result], object]) -> None:
        call_id, stored = result["call_id"], result
        try:
            stored = await self.store.put(result)
        finally:
            self.call_ids.discard(call_id)
            self._last_result_at = asyncio.get_running_loop().time()
            if not self.call_ids:
                self._is_quiet.set()
            then(stored)
        if stored is result:
            label, reason = result["label"], result["reason"]
            self.metrics.count_result(protocol, label, reason, wait_s)
            log_event("result", call_id, protocol=protocol, label=label, reason=reason, wait_s=round(wait_s, 3))
            if self._webhook:
                self._webhook.send(result)

    async def look_up(self, call_id: object, wait_s: float) -> Result:
        """The final result, or else one that says `unknown`, so that a call can always branch on `label`."""
        call_id = checked_call_id(call_id)
        self._waiting += 1
        try:
            result = await self.store.get(call_id, wait_s if self._waiting <= self.max_connections else 0)
        finally:
            self._waiting -= 1
        if result:
            return result
        is_pending = call_id in self.call_ids or await self.store.is_pending(call_id)
        status: Status = "pending" if is_pending else "not_found"
        return await self.store.get(call_id, 0) or make_result(call_id, status, self.nothing_heard)

    async def drain(self) -> None:
        """Turn new calls away, and wait until the others have their results and have had time to fetch them."""
        self.is_draining = True
        if self.call_ids:
            await self._is_quiet.wait()
        await asyncio.sleep(max(0, self._last_result_at + _LAST_LOOK_UPS_S - asyncio.get_running_loop().time()))

    async def close(self) -> None:
        self.is_draining = True
        for connection in list(self.connections):
            connection.expire()
        await self._tasks.finish()
        await self.drain()
        if self._webhook:
            await self._webhook.close()
