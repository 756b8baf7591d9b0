"""The plain TCP listeners: AudioSocket and FastAGI."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from rtmeta.core.errors import Error
from rtmeta.telephony.options import chosen_options, number
from rtmeta.telephony.protocols import agi
from rtmeta.telephony.protocols.audiosocket import AudioSocket
from rtmeta.telephony.protocols.events import Message, ProtocolError
from rtmeta.telephony.refusals import BusyError
from rtmeta.telephony.results import checked_call_id
from rtmeta.telephony.server.call import Call
from rtmeta.telephony.server.low_water import LowWaterMark
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.settings import LINGER_S


def _turned_away(manager: CallManager, transport: asyncio.BaseTransport, protocol: str) -> bool:
    peer = transport.get_extra_info("peername")
    if peer and manager.settings.allows(peer[0]):
        return False
    manager.report_fault(protocol, "the sender is not in --allow", peer=peer and peer[0])
    transport.close()
    return True


class AudioSocketConnection(asyncio.Protocol):
    _call: Call | None = None

    def __init__(self, manager: CallManager) -> None:
        self._manager = manager

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if not _turned_away(self._manager, transport, AudioSocket.name):
            self._parser, self._low_water = AudioSocket(self._is_stereo), LowWaterMark(self._manager, transport)
            self._call = Call(self._manager, self._parser, self._hand_back)
            if len(self._manager.connections) > self._manager.max_connections:
                self._call.fail(BusyError("the server is at its limit of connections"))

    def _is_stereo(self, call_id: str) -> bool:
        return bool(self._manager.store.options(call_id).get("stereo"))

    def data_received(self, data: bytes) -> None:
        if self._call is not None:
            self._call.receive(data)
            if not self._call.is_over:
                self._low_water.raise_to_check(self._call, 1, len(self._parser.unfinished))

    def _hand_back(self, farewell: Sequence[Message]) -> None:
        """Asterisk closes first: closing on unread audio would reset the connection, and that drops the caller."""
        if not self._transport.is_closing():
            self._transport.writelines(cast(Sequence[bytes], farewell))
            self._manager.alarms.set(self._abort, asyncio.get_running_loop().time() + LINGER_S)

    def _abort(self) -> None:
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        call, self._call = self._call, None
        if call is not None:
            call.end()
            self._low_water.clear()
        self._manager.alarms.cancel(self._abort)


async def answer_agi(manager: CallManager, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """On any failure the connection closes with no command sent, and the dialplan goes on."""
    if _turned_away(manager, writer.transport, "agi"):
        return
    try:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, asyncio.CancelledError):
            request = await asyncio.wait_for(reader.readuntil(agi.END_OF_REQUEST), manager.settings.idle_s)
            commands = await _agi_commands(manager, agi.parse_request(request))
            async with asyncio.timeout(manager.settings.idle_s):
                for command in commands:
                    writer.write(command)
                    if not (await reader.readuntil()).startswith(b"200"):  # The caller has hung up.
                        break
    except Error as error:
        manager.report_fault("agi", str(error))
    finally:
        writer.close()


async def _agi_commands(manager: CallManager, request: agi.AgiRequest) -> list[bytes]:
    if request.script == "options":
        await manager.store.set_options(checked_call_id(request.call_id), chosen_options(request.query))
        return []
    if request.script != "result":
        raise ProtocolError("the scripts are called result and options")
    return agi.set_variables(await manager.look_up(request.call_id, number("wait", request.query.get("wait", 0))))
