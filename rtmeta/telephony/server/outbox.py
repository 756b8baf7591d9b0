"""Messages on their way to a WebSocket's peer, which may read slowly or not at all."""

import asyncio
from collections import deque
from collections.abc import Sequence

from rtmeta.telephony.protocols.events import Message, WireProtocol
from rtmeta.telephony.server.event_log import lost_message

MAX_WAITING = 500


class Outbox:
    """The call never waits for it. Estimates give way first, and then the oldest messages, whose loss is told."""

    def __init__(self, protocol: WireProtocol) -> None:
        self._protocol = protocol
        self._waiting: deque[Message] = deque()
        self._lost = 0
        self._is_closed = False
        self._news = asyncio.Event()

    def put(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if len(self._waiting) == MAX_WAITING:
                self._waiting.popleft()
                self._lost += 1
            self._waiting.append(message)
            self._news.set()

    def put_if_keeping_up(self, messages: Sequence[Message]) -> None:
        if len(self._waiting) < MAX_WAITING // 2:
            self.put(messages)

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    async def take(self) -> Sequence[Message]:
        """The next to send; nothing once it is closed and empty."""
        while not (self._waiting or self._is_closed):
            self._news.clear()
            await self._news.wait()
        if lost := self._lost:
            self._lost = 0
            return self._protocol.relay(lost_message(lost))
        return (self._waiting.popleft(),) if self._waiting else ()
