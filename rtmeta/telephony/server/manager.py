"""What all calls share: the models, the limits, and the places that a result goes to."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

from rtmeta.engine import Engine
from rtmeta.telephony.refusals import BusyError, DrainingError, DuplicateError, RedisAwayError
from rtmeta.telephony.results import Result, checked_call_id, make_result
from rtmeta.telephony.server.alarms import Alarms
from rtmeta.telephony.server.logs import log_event
from rtmeta.telephony.server.metrics import Metrics
from rtmeta.telephony.server.store import Store
from rtmeta.telephony.server.tasks import Tasks
from rtmeta.telephony.server.versions import Versions
from rtmeta.telephony.server.webhook import Webhook
from rtmeta.telephony.settings import Settings

CONNECTIONS_PER_CALL = 4
"""Peers that are connecting, leaving or waiting for a result may outnumber `max_calls` by this much."""
_LAST_LOOK_UPS_S = 1.0
_RESERVATION_S = 3.0
_DRAIN_POLL_S = 0.02


class Expiring(Protocol):
    def expire(self) -> None: ...


class LiveCall(Protocol):
    def mark_prompt(self, *, is_playing: bool) -> None: ...


class CallManager:
    def __init__(self, settings: Settings, engines: Mapping[str, Engine], store: Store, versions: Versions) -> None:
        self.settings, self.engines, self.store, self.versions = settings, engines, store, versions
        self.nothing_heard = {name: engine.stream().finish() for name, engine in engines.items()}
        self.connections: set[Expiring] = set()
        self.uploads: set[Expiring] = set()
        self.calls: dict[str, LiveCall] = {}
        self.is_draining = self.is_closed = False
        self.max_connections = CONNECTIONS_PER_CALL * settings.max_calls
        self.metrics = Metrics(lambda: len(self.calls), versions, has_redis=bool(settings.redis_url))
        self._webhook = Webhook(settings, self.metrics) if settings.webhook_url else None
        self.alarms, self._tasks = Alarms(), Tasks()
        self._reserved: dict[str, asyncio.TimerHandle] = {}
        self._last_result_at = -math.inf
        self._waiting = 0
        store.on_options = self._pass_on_prompt_mark

    def reserve(self, call_id: str, options: Mapping[str, float]) -> None:
        """Promise to hear a call that is about to start, and to stay for its look-up, even if told to stop."""
        self._check_is_new(call_id)
        self._check_room(len(self.calls) + 1)
        self.store.keep_options(call_id, options)
        self._hold(call_id, _RESERVATION_S)

    def _hold(self, call_id: str, for_s: float) -> None:
        self._release(call_id)
        self._reserved[call_id] = asyncio.get_running_loop().call_later(for_s, self._release, call_id)

    def _release(self, call_id: str) -> None:
        if timer := self._reserved.pop(call_id, None):
            timer.cancel()

    def claim(self, call_id: str, call: LiveCall) -> None:
        """Make sure that a second stream cannot answer for a call."""
        self._check_is_new(call_id)
        self.calls[call_id] = call

    def _check_is_new(self, call_id: str) -> None:
        if call_id in self.calls or self.store.recall(call_id):
            raise DuplicateError(is_finished=call_id not in self.calls)

    def admit(self, call_id: str, deadline_s: float) -> None:
        self._check_room(len(self.calls), is_reserved=call_id in self._reserved)
        if call_id in self._reserved:
            self._reserved[call_id].cancel()
        self.store.mark_pending(call_id, deadline_s)

    def _check_room(self, calls: int, *, is_reserved: bool = False) -> None:
        if self.is_draining and not is_reserved:
            raise DrainingError
        if calls > self.settings.max_calls:
            raise BusyError(f"the server is at its limit of {self.settings.max_calls} calls")

    def _pass_on_prompt_mark(self, call_id: str, options: Mapping[str, float]) -> None:
        if "prompt_playing" in options and call_id in self.calls:
            self.calls[call_id].mark_prompt(is_playing=bool(options["prompt_playing"]))

    def report_fault(self, protocol: str, cause: str, call_id: str | None = None, **details: Any) -> None:
        self.metrics.faults.labels(protocol).inc()
        log_event("fault", call_id, protocol=protocol, cause=cause, **details)

    def conclude(self, result: Result, protocol: str, wait_s: float, then: Callable[[Result], object]) -> None:
        """Store the result and pass it on; or pass on an error, if another replica has answered for the call."""
        self._tasks.start(self._conclude(result, protocol, wait_s, then))

    async def _conclude(self, result: Result, protocol: str, wait_s: float, then: Callable[[Result], object]) -> None:
        call_id, answer = result["call_id"], result
        if call_id in self._reserved:
            self._hold(call_id, self.settings.shutdown_s)
        try:
            if await self.store.put(result) is not result:
                answer = make_result(call_id, "final", self.nothing_heard, DuplicateError(is_finished=True))
        finally:
            self._last_result_at = asyncio.get_running_loop().time()
            then(answer)
        if answer is not result:
            return self.report_fault(protocol, answer["error"], call_id)
        label, reason = result["label"], "error" if result["error"] else result["reason"]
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
            self._release(call_id)
            return result
        if call_id in self.calls or await self.store.is_pending(call_id):
            return make_result(call_id, "pending", self.nothing_heard)
        if not self.store.is_reachable:
            return make_result(call_id, "not_found", self.nothing_heard, RedisAwayError())
        return await self.store.get(call_id, 0) or make_result(call_id, "not_found", self.nothing_heard)

    async def drain(self) -> None:
        """Turn new calls away, and wait until the others have their results and have had time to fetch them."""
        self.is_draining = True
        now = asyncio.get_running_loop().time
        busy = self.calls, self.connections, self.uploads, self._reserved
        while any(busy) or now() < self._last_result_at + _LAST_LOOK_UPS_S:
            await asyncio.sleep(_DRAIN_POLL_S)

    async def close(self) -> None:
        """Answer everyone who still waits."""
        self.is_draining = self.is_closed = True
        self._reserved.clear()
        for waiting in (*self.connections, *self.uploads):
            waiting.expire()
        await self._tasks.finish()
        with suppress(TimeoutError):  # Peers may keep coming.
            await asyncio.wait_for(self.drain(), _LAST_LOOK_UPS_S)
        self.store.stop_waiting()
        if self._webhook:
            await self._webhook.close()
