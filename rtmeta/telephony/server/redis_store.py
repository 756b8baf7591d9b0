"""Results in Redis, so that replicas answer for each other."""

import asyncio
import json
import math
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Self

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from rtmeta.core.errors import Error, OptionError
from rtmeta.telephony.results import FORMAT_VERSION, Result, upgraded
from rtmeta.telephony.server.logs import log_event
from rtmeta.telephony.server.redis_event_log import RedisEventLog
from rtmeta.telephony.server.store import Store
from rtmeta.telephony.server.tasks import Tasks

_PREFIX = f"rtmeta:v{FORMAT_VERSION}:"
_TIMEOUT_S = 0.5  # A caller waits for the write.
_RETRY_S = 0.5
_MAX_CONNECTIONS = 32
_REFUSALS: dict[type, str] = {
    AuthenticationError: "it refuses the user or the password",
    NoPermissionError: "its user needs the keys and the channels that start with rtmeta:",
}


class RedisStore(Store):
    """Each replica also remembers its own calls, and goes on answering for those while Redis is away."""

    def __init__(self, url: str, ttl_s: float, capacity: int) -> None:
        super().__init__(ttl_s, capacity)
        try:
            pool = BlockingConnectionPool.from_url(url, max_connections=_MAX_CONNECTIONS)
        except ValueError as error:
            raise OptionError("--redis-url needs an address like redis://HOST:6379/0") from error
        self._redis = Redis.from_pool(pool)
        self._channel = f"{_PREFIX}news:{pool.connection_kwargs.get('db', 0)}"  # Channels span Redis's databases.
        self.events: RedisEventLog = RedisEventLog(self._redis, self._ask, _PREFIX, self._channel)
        self._ttl_ms = math.ceil(1000 * ttl_s)
        self._tasks = Tasks()
        self._is_subscribed = asyncio.Event()
        self._last_failure: Exception | None = None

    async def connect(self) -> Self:
        self._tasks.start(self._follow_news())
        self._tasks.start(self.events.keep_writing())
        try:
            await asyncio.wait_for(self._is_subscribed.wait(), 6 * _TIMEOUT_S)
        except TimeoutError:
            await self.close()
            cause = _REFUSALS.get(type(self._last_failure), "it does not answer")
            raise Error(f"cannot reach Redis at --redis-url: {cause}") from None
        return self

    async def _ask(self, request: Awaitable[Any]) -> Any:
        """Redis's answer, or None if it has none in time."""
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                answer = await request
        except (OSError, RedisError) as error:
            if self.is_reachable:
                log_event("redis_unreachable", cause=type(error).__name__)
            self.is_reachable = False
            return None
        self.is_reachable = True
        return answer

    async def put(self, result: Result) -> Result:
        call_id = result["call_id"]
        if earlier := self.recall(call_id):
            return earlier
        key = f"{_PREFIX}result:{call_id}"
        transaction = self._redis.pipeline()
        transaction.get(key)
        transaction.set(key, json.dumps(result), nx=True, px=self._ttl_ms)
        transaction.publish(self._channel, json.dumps({"call_id": call_id}))
        answers = await self._ask(transaction.execute())
        earlier = _parse(answers[0]) if answers else None
        return earlier or await super().put(result)

    async def _fetch(self, call_id: str) -> Result | None:
        if own := self.recall(call_id):
            return own
        shared = _parse(await self._ask(self._redis.get(f"{_PREFIX}result:{call_id}")))
        return shared and upgraded(shared)

    async def set_options(self, call_id: str, options: Mapping[str, float]) -> None:
        """Every replica is told now, so that none has to ask Redis when a call starts."""
        await super().set_options(call_id, options)
        await self._ask(self._redis.publish(self._channel, json.dumps({"call_id": call_id, "options": options})))

    def mark_pending(self, call_id: str, deadline_s: float) -> None:
        lifetime_ms = min(self._ttl_ms, math.ceil(1000 * (deadline_s + _TIMEOUT_S)))
        self._tasks.start(self._ask(self._redis.set(f"{_PREFIX}pending:{call_id}", 1, px=lifetime_ms)))

    async def is_pending(self, call_id: str) -> bool:
        return bool(await self._ask(self._redis.exists(f"{_PREFIX}pending:{call_id}")))

    async def is_healthy(self) -> bool:
        """A write, because a replica or a full Redis still answers reads, but would lose every result."""
        return bool(await self._ask(self._redis.set(f"{_PREFIX}health", 1, px=self._ttl_ms)))

    async def _follow_news(self) -> None:
        while True:
            try:
                async with self._redis.pubsub() as subscription:
                    await subscription.subscribe(self._channel)
                    async for message in subscription.listen():
                        await self._on_news(message)
            except (OSError, RedisError) as error:
                self._last_failure = error
            await asyncio.sleep(_RETRY_S)

    async def _on_news(self, message: dict[str, Any]) -> None:
        if message["type"] == "subscribe":  # Perhaps after an outage, in which news was missed.
            self._is_subscribed.set()
            self.events.wake()
            for call_id in self._waiters:
                self._wake(call_id)
        elif news := _parse(message["data"]):
            if "options" in news:
                self.keep_options(news["call_id"], news["options"])
            else:
                self._wake(news["call_id"])
                self.events.wake(news["call_id"])

    async def close(self) -> None:
        await self._tasks.finish(0)
        await self.events.write()
        await self._redis.aclose()


def _parse(text: bytes | None) -> Result | None:
    with suppress(ValueError):
        if text and isinstance(value := json.loads(text), dict) and isinstance(value.get("call_id"), str):
            return value
    return None
