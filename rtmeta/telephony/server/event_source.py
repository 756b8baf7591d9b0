"""A followed call's messages as server-sent events."""

import asyncio
from contextlib import suppress

from aiohttp import web

from rtmeta.core.errors import Error
from rtmeta.telephony.options import number
from rtmeta.telephony.protocols.json_protocol import whole_number
from rtmeta.telephony.refusals import BusyError, DrainingError, RedisAwayError
from rtmeta.telephony.results import checked_call_id
from rtmeta.telephony.server.event_log import RENEWAL_S, Entry, end_message, is_end, lost_message
from rtmeta.telephony.server.manager import CallManager

KEEP_ALIVE_S = 5
MAX_STALL_S = 30
_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}  # or nginx would hold them back


async def serve_events(manager: CallManager, request: web.Request) -> web.StreamResponse:
    call_id = checked_call_id(request.match_info["call_id"])
    wait_s = number("wait", request.query.get("wait", 0))
    last_number = whole_number(request.headers.get("Last-Event-ID", 0), "Last-Event-ID")
    if manager.store.events.reader_count >= manager.max_connections:
        raise BusyError("the server is at its limit of readers")
    with manager.store.events.watching(call_id) as news:
        reader = _Reader(manager, call_id, news)
        entries = await reader.read_when_known(max(1, last_number), wait_s)
        if entries is None:
            if error := reader.obstacle():
                raise error
            raise web.HTTPNotFound(text="no call with this id is being followed: give it the option follow=1")
        if entries and entries[-1][0] == last_number and is_end(entries[-1][1]):
            return web.Response(status=204)  # This stops a browser's EventSource from coming back.
        response = web.StreamResponse(headers=_HEADERS)
        try:
            await response.prepare(request)
            await reader.send_from(last_number + 1, response)
        except OSError:  # The reader has gone, or does not read.
            if request.transport is not None:
                request.transport.abort()
        return response


class _Reader:
    def __init__(self, manager: CallManager, call_id: str, news: asyncio.Event) -> None:
        self._manager, self._log, self._call_id, self._news = manager, manager.store.events, call_id, news
        self._now = asyncio.get_running_loop().time

    def obstacle(self) -> Error | None:
        if self._log.is_closed:
            return DrainingError()
        return None if self._manager.store.is_reachable else RedisAwayError()

    async def _read(self, first_number: int) -> list[Entry] | None:
        self._news.clear()
        return await self._log.read(self._call_id, first_number)

    async def _wait(self, for_s: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), for_s)

    async def read_when_known(self, first_number: int, wait_s: float) -> list[Entry] | None:
        """The call need not have started yet."""
        give_up_at = self._now() + wait_s
        while (entries := await self._read(first_number)) is None:
            if self._log.is_closed or self._now() >= give_up_at:
                break
            await self._wait(give_up_at - self._now())
        return entries

    async def send_from(self, next_number: int, response: web.StreamResponse) -> None:
        async def write(text: str) -> None:
            async with asyncio.timeout(MAX_STALL_S):
                await response.write(text.encode())

        known_at = self._now()
        while True:
            entries, lines = await self._read(next_number), []
            for entry_number, message in entries or ():
                if entry_number > next_number:
                    lines.append(f"data: {lost_message(entry_number - next_number)}\n\n")
                lines.append(f"id: {entry_number}\ndata: {message}\n\n")
                next_number = entry_number + 1
            await write("".join(lines) or ":\n\n")
            if entries and is_end(entries[-1][1]):
                return
            if self._log.is_closed and not self._news.is_set():
                return  # With no end message: the call goes on elsewhere, and so can the reader.
            if entries is not None:
                known_at = self._now()
            elif self._now() > known_at + RENEWAL_S + KEEP_ALIVE_S:
                error = self.obstacle() or Error("the call's last messages are lost")
                return await write(f"data: {end_message(error)}\n\n")
            await self._wait(KEEP_ALIVE_S)
