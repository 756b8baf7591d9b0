"""The WebSocket listener, the same for every vendor."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import WSMsgType, web

from rtmeta.telephony.options import MAX_PROMPT_S
from rtmeta.telephony.protocols.events import Message, ProtocolError
from rtmeta.telephony.protocols.json_protocol import JsonProtocol
from rtmeta.telephony.protocols.websockets import SUBPROTOCOLS
from rtmeta.telephony.refusals import BusyError
from rtmeta.telephony.server.call import Call
from rtmeta.telephony.server.low_water import LowWaterMark
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.server.outbox import Outbox
from rtmeta.telephony.settings import LINGER_S, MAX_MESSAGE_BYTES


async def serve_call(manager: CallManager, protocol: type[JsonProtocol], request: web.Request) -> web.StreamResponse:
    if len(manager.connections) >= manager.max_connections:
        raise BusyError("the server is at its limit of connections")
    # aiohttp refuses a message as large as its limit.
    socket = web.WebSocketResponse(protocols=SUBPROTOCOLS, compress=False, max_msg_size=MAX_MESSAGE_BYTES + 1)
    await socket.prepare(request)
    if (transport := request.transport) is None:
        return socket
    low_water = LowWaterMark(manager, transport)
    farewell: asyncio.Queue[Sequence[Message]] = asyncio.Queue()
    parser = protocol(request.query)
    call = Call(manager, parser, farewell.put_nowait)
    reading = asyncio.create_task(_read(socket, call, low_water))
    writing = asyncio.create_task(_write(socket, call.outbox))
    last_words = await farewell.get()
    reading.cancel()
    await asyncio.wait([reading])
    low_water.clear()
    if parser.closes_itself and not manager.is_closed:
        await _Lingering(manager).until_stopped(socket)
    call.outbox.put(last_words)
    call.outbox.close()
    try:
        async with asyncio.timeout(LINGER_S):
            await writing
            await socket.close()
    except OSError:  # The peer has gone, or does not read.
        transport.abort()
    return socket


class _Lingering:
    """A fork that has its result. Its messages are dropped unread."""

    def __init__(self, manager: CallManager) -> None:
        self._manager, self._timeout = manager, asyncio.timeout(MAX_PROMPT_S)

    async def until_stopped(self, socket: web.WebSocketResponse) -> None:
        self._manager.connections.add(self)
        try:
            with suppress(OSError):
                async with self._timeout:
                    while (await socket.receive(self._manager.settings.idle_s)).type is WSMsgType.TEXT:
                        pass
        finally:
            self._manager.connections.discard(self)

    def expire(self) -> None:
        if not self._timeout.expired():
            self._timeout.reschedule(0)


async def _read(socket: web.WebSocketResponse, call: Call, low_water: LowWaterMark) -> None:
    loop, last_size = asyncio.get_running_loop(), 0

    def after_batch() -> None:
        """Runs once the messages of one read are used up, since taking those never yields to the loop."""
        nonlocal last_size
        low_water.raise_to_check(call, last_size / call.last_packet_bytes if call.last_packet_bytes else 0)
        last_size = 0

    with suppress(OSError):
        async for message in socket:
            if message.type is WSMsgType.ERROR:
                call.fail(ProtocolError(f"a WebSocket message is malformed, or over {MAX_MESSAGE_BYTES >> 20} MiB"))
                break
            call.receive(message.data)
            if call.is_over:
                break
            if not last_size:
                loop.call_soon(after_batch)
            last_size = len(message.data)
    call.end()


async def _write(socket: web.WebSocketResponse, outbox: Outbox) -> None:
    with suppress(OSError):
        while (messages := await outbox.take()) and not socket.closed:
            for message in messages:
                await socket.send_str(str(message))
