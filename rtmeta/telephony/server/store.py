"""Results by call id, in this process's memory."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress

import orjson

from rtmeta.telephony.results import Result
from rtmeta.telephony.server.event_log import EventLog


class _Expiring:
    """JSON by key, oldest first. Text takes far less memory than the objects it stands for."""

    def __init__(self, ttl_s: float, capacity: int) -> None:
        self._ttl_s, self._capacity = ttl_s, capacity
        self._entries: OrderedDict[str, tuple[float, str]] = OrderedDict()

    def get(self, key: str) -> Result | None:
        self._prune()
        entry = self._entries.get(key)
        return None if entry is None else orjson.loads(entry[1])

    def set(self, key: str, value: Mapping[str, object]) -> None:
        self._entries[key] = time.monotonic() + self._ttl_s, orjson.dumps(value).decode()
        self._entries.move_to_end(key)
        self._prune()

    def _prune(self) -> None:
        entries, now = self._entries, time.monotonic()
        while entries and (len(entries) > self._capacity or next(iter(entries.values()))[0] <= now):
            entries.popitem(last=False)


class Store:
    """A final result is never overwritten. It expires, or gives way once `capacity` newer ones have come."""

    def __init__(self, ttl_s: float, capacity: int) -> None:
        self._results, self._options = _Expiring(ttl_s, capacity), _Expiring(ttl_s, capacity)
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._may_wait = True
        self.events = EventLog()
        self.on_options: Callable[[str, Mapping[str, float]], object] = lambda call_id, options: None
        self.is_reachable = True
        """Whether the last request for what other replicas know was answered."""

    def recall(self, call_id: str) -> Result | None:
        """The result, if this process holds it."""
        return self._results.get(call_id)

    async def put(self, result: Result) -> Result:
        """Returns the very `result` if it is the call's first, and otherwise the earlier one."""
        if earlier := self.recall(result["call_id"]):
            return earlier
        self._results.set(result["call_id"], result)
        self._wake(result["call_id"])
        return result

    async def get(self, call_id: str, wait_s: float) -> Result | None:
        """The call need not have started yet: a look-up may overtake the audio."""
        news = asyncio.Event()
        self._waiters.setdefault(call_id, set()).add(news)
        try:
            give_up_at = time.monotonic() + wait_s
            while not (result := await self._fetch(call_id)) and (left_s := give_up_at - time.monotonic()) > 0:
                if not self._may_wait:
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), left_s)
                news.clear()
            return result
        finally:
            self._waiters[call_id].discard(news)
            if not self._waiters[call_id]:
                del self._waiters[call_id]

    def stop_waiting(self) -> None:
        """Have every `get` answer now."""
        self._may_wait = False
        self.events.dismiss_readers()
        for call_id in self._waiters:
            self._wake(call_id)

    async def _fetch(self, call_id: str) -> Result | None:
        return self.recall(call_id)

    def _wake(self, call_id: str) -> None:
        for news in self._waiters.get(call_id, ()):
            news.set()

    def options(self, call_id: str) -> Mapping[str, float]:
        return self._options.get(call_id) or {}

    def keep_options(self, call_id: str, options: Mapping[str, float]) -> None:
        """Add to those of a call in this process, whose protocol may have no way to carry them."""
        self._options.set(call_id, {**self.options(call_id), **options})
        self.on_options(call_id, options)

    async def set_options(self, call_id: str, options: Mapping[str, float]) -> None:
        """The same for a call on any replica."""
        self.keep_options(call_id, options)

    def mark_pending(self, call_id: str, deadline_s: float) -> None:
        """Tell other replicas that this call is being heard. Alone, there is nobody to tell."""

    async def is_pending(self, call_id: str) -> bool:
        """Whether another replica is hearing this call."""
        return False

    async def is_healthy(self) -> bool:
        return True

    async def close(self) -> None:
        pass
