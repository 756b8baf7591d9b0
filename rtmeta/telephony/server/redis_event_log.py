"""Followed calls' messages in Redis streams, so that any replica can serve their readers."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis

from rtmeta.telephony.server.event_log import KEPT_AFTER_END_S, KEPT_MESSAGES, RENEWAL_S, Entry, EventLog

_MAX_UNSENT = 10_000
_BATCH = 500
_RETRY_S = 0.5


class RedisEventLog(EventLog):
    """A call's stream expires unless its replica keeps renewing it, which is how readers learn of a crash."""

    def __init__(
        self, redis: Redis, ask: Callable[[Awaitable[Any]], Awaitable[Any]], prefix: str, channel: str
    ) -> None:
        super().__init__()
        self._redis, self._ask, self._prefix, self._channel = redis, ask, f"{prefix}events:", channel
        self._unsent: deque[tuple[str, Entry]] = deque(maxlen=_MAX_UNSENT)
        self._has_unsent = asyncio.Event()

    def append(self, call_id: str, message: str) -> int:
        number = super().append(call_id, message)
        self._unsent.append((call_id, (number, message)))
        self._has_unsent.set()
        return number

    async def keep_writing(self) -> None:
        """One writer, so that a call's messages arrive in order."""
        now = asyncio.get_running_loop().time
        renewed_at = now()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_unsent.wait(), renewed_at + RENEWAL_S - now())
            self._has_unsent.clear()
            if now() >= renewed_at + RENEWAL_S:
                renewed_at = now()  # Writing the last one again also brings back a stream that Redis has lost.
                self._unsent += [(key, log[-1]) for key, log in self._calls.items() if key not in self._ended]
            while not await self.write():
                await asyncio.sleep(_RETRY_S)

    async def write(self) -> bool:
        """Whether Redis took all that was waiting. It refuses a number that it has, so trying again is safe."""
        while batch := [self._unsent.popleft() for _ in range(min(_BATCH, len(self._unsent)))]:
            commands = self._redis.pipeline(transaction=False)
            for call_id, (number, message) in batch:
                commands.xadd(self._prefix + call_id, {"m": message}, f"0-{number}", KEPT_MESSAGES, approximate=False)
            for call_id in {call_id for call_id, _ in batch}:
                commands.expire(self._prefix + call_id, KEPT_AFTER_END_S)
                commands.publish(self._channel, json.dumps({"call_id": call_id}))
            if await self._ask(commands.execute(raise_on_error=False)) is None:
                self._unsent = deque([*batch, *self._unsent], _MAX_UNSENT)
                return False
        return True

    async def read(self, call_id: str, first_number: int) -> list[Entry] | None:
        if (own := await super().read(call_id, first_number)) is not None:
            return own
        key, commands = self._prefix + call_id, self._redis.pipeline()
        commands.exists(key)
        commands.xrange(key, f"0-{first_number}")
        answers = await self._ask(commands.execute())
        if not answers or not answers[0]:
            return None
        return [(int(entry_id[2:]), fields[b"m"].decode()) for entry_id, fields in answers[1]]
