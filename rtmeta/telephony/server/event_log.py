"""Each followed call's latest messages, for any number of readers, of whom none can hold the call up."""

import asyncio
import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import orjson

from rtmeta.core.errors import Error
from rtmeta.telephony.results import fault_fields

KEPT_MESSAGES = 200
KEPT_AFTER_END_S = 30
RENEWAL_S = 10
"""How often a replica shows the others that it still follows a call."""
_MAX_ENDED_CALLS = 5000

Entry = tuple[int, str]
"""A message's number in its call, from 1, and its JSON."""


def as_message(kind: str, fields: Mapping[str, object]) -> str:
    return orjson.dumps({"type": kind, **fields}).decode()


def lost_message(count: int) -> str:
    return as_message("lost", {"count": count})


def end_message(error: Error | None) -> str:
    return as_message("end", fault_fields(error))


def is_end(message: str) -> bool:
    return message.startswith('{"type":"end"')


class EventLog:
    """Readers keep only their place in it, so a slow one costs no memory, and misses what has been dropped."""

    def __init__(self) -> None:
        self.is_closed, self.reader_count = False, 0
        self._calls: dict[str, deque[Entry]] = {}
        self._ended: dict[str, asyncio.TimerHandle] = {}
        self._readers: dict[str, set[asyncio.Event]] = {}

    def open(self, call_id: str) -> None:
        self._forget(call_id)
        self._calls[call_id] = deque(maxlen=KEPT_MESSAGES)

    def append(self, call_id: str, message: str) -> int:
        entries = self._calls[call_id]
        number = entries[-1][0] + 1 if entries else 1
        entries.append((number, message))
        self.wake(call_id)
        return number

    def close(self, call_id: str) -> None:
        self._ended[call_id] = asyncio.get_running_loop().call_later(KEPT_AFTER_END_S, self._forget, call_id)
        if len(self._ended) > _MAX_ENDED_CALLS:
            self._forget(next(iter(self._ended)))

    def _forget(self, call_id: str) -> None:
        self._calls.pop(call_id, None)
        if timer := self._ended.pop(call_id, None):
            timer.cancel()

    async def read(self, call_id: str, first_number: int) -> list[Entry] | None:
        """The messages that are still kept, from this number on. None if the call is not known."""
        if not (entries := self._calls.get(call_id)):
            return None
        return list(itertools.islice(entries, max(0, first_number - entries[0][0]), None))

    @contextmanager
    def watching(self, call_id: str) -> Iterator[asyncio.Event]:
        """Gives a flag that is set whenever the call may have a new message."""
        news = asyncio.Event()
        self._readers.setdefault(call_id, set()).add(news)
        self.reader_count += 1
        try:
            yield news
        finally:
            self.reader_count -= 1
            self._readers[call_id].discard(news)
            if not self._readers[call_id]:
                del self._readers[call_id]

    def wake(self, call_id: str | None = None) -> None:
        """One call's readers, or all."""
        for readers in self._readers.values() if call_id is None else [self._readers.get(call_id, set())]:
            for news in readers:
                news.set()

    def dismiss_readers(self) -> None:
        self.is_closed = True
        self.wake()
