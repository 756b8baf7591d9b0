"""The RTP listener: one port, and a call for each sender."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from rtmeta.telephony.protocols.events import Parameters, ProtocolError, Start
from rtmeta.telephony.protocols.rtp import BYE, REPORT, Rtp, parse_packet, payload_formats
from rtmeta.telephony.refusals import BusyError, DuplicateError
from rtmeta.telephony.server.call import Call
from rtmeta.telephony.server.logs import log_event
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.settings import plain_address

_NEVER_AUDIO = (BYE, REPORT, 13)  # 13 is comfort noise.


@dataclass
class _Flow:
    call: Call
    is_sending: bool = True


class RtpListener(asyncio.DatagramProtocol):
    """RTP cannot be told to stop, so a sender is remembered, and ignored, for as long as it sends after its result."""

    def __init__(self, manager: CallManager) -> None:
        self._manager = manager
        self._formats = payload_formats(manager.settings.rtp_payload)
        self._flows: dict[Hashable, _Flow] = {}  # by (host, port) if announced, else by (host, port, SSRC)
        self._sweeper: asyncio.TimerHandle | None = None
        self._causes_logged: set[str] = set()

    def expect(self, host: str, port: int, call_id: str, parameters: Parameters) -> None:
        """Start a call whose audio will come from this address. Its deadline runs from now."""
        if len(self._flows) >= self._manager.max_connections:
            raise BusyError("the server is at its limit of RTP senders")
        if call_id in self._manager.calls or self._manager.store.recall(call_id):
            raise DuplicateError(is_finished=call_id not in self._manager.calls)
        if earlier := self._flows.get(key := (plain_address(host), port)):
            earlier.call.end()
        self._open(key, Start(call_id, parameters))

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        host, port = addr[0].removeprefix("::ffff:"), addr[1]
        try:
            packet = parse_packet(data)
        except ProtocolError as error:
            return self._drop(str(error))
        flow = self._flows.get((host, port)) or self._flows.get((host, port, packet.ssrc))
        if flow is None and not self._manager.settings.allows(host):
            return self._drop("the sender is not in --allow")
        is_audio = packet.payload_type in self._formats
        if not (is_audio or packet.payload_type in _NEVER_AUDIO or (flow and flow.call.last_packet_bytes)):
            self._drop(f"if payload type {packet.payload_type} is audio, name it with --rtp-payload")
        if flow is None:
            if not is_audio:
                return
            if len(self._flows) >= self._manager.max_connections:
                return self._drop("the server is at its limit of RTP senders")
            flow = self._open((host, port, packet.ssrc), Start(f"rtp-{port}-{packet.ssrc}"))
        flow.is_sending = True
        flow.call.receive(packet)

    def _open(self, key: Hashable, start: Start) -> _Flow:
        flow = self._flows[key] = _Flow(Call(self._manager, Rtp(start, self._formats), lambda farewell: None))
        self._plan_sweep()
        return flow

    def _plan_sweep(self) -> None:
        if self._sweeper is None and self._flows:
            self._sweeper = asyncio.get_running_loop().call_later(self._manager.settings.idle_s, self._sweep)

    def _sweep(self) -> None:
        self._flows = {key: flow for key, flow in self._flows.items() if flow.is_sending or not flow.call.is_over}
        for flow in self._flows.values():
            flow.is_sending = False
        self._sweeper = None
        self._plan_sweep()

    def _drop(self, cause: str) -> None:
        """Each cause is logged once: it may recur fifty times a second."""
        self._manager.metrics.faults.labels(Rtp.name).inc()
        if cause not in self._causes_logged:
            self._causes_logged.add(cause)
            log_event("fault", protocol=Rtp.name, cause=cause)
