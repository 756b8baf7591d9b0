"""Under load, have the kernel wake us only when a call's next check is due, and not for each packet before it.

A wake-up and a read cost more than the model's share of a packet. Decisions come no later: the packet that completes a
check is the one that wakes us.
"""

import asyncio
import socket
import sys
from contextlib import suppress

from rtmeta.telephony.server.call import Call
from rtmeta.telephony.server.switchboard import Switchboard

MIN_CALLS = 64
_SLACK_S = 0.03
_MAX_LOW_WATER_BYTES = 1 << 15


class Dozer:
    """A timer ends the doze of a peer that falls behind real time, whose last message may be a short goodbye."""

    def __init__(self, board: Switchboard, transport: asyncio.BaseTransport) -> None:
        self._calls, self._loop = board.calls, asyncio.get_running_loop()
        self._transport, self._socket = transport, transport.get_extra_info("socket")
        self._low_water_bytes = 1
        self._alarm: asyncio.TimerHandle | None = None

    def doze(self, call: Call, wire_bytes_per_audio_byte: float = 1, bytes_in_hand: int = 0) -> None:
        if len(self._calls) < MIN_CALLS or sys.platform != "linux":
            return self.wake()
        audio_bytes, audio_s = call.audio_until_check()
        wire_bytes = int(audio_bytes * wire_bytes_per_audio_byte) - bytes_in_hand
        self._set_low_water(min(max(1, wire_bytes), _MAX_LOW_WATER_BYTES))
        if self._low_water_bytes > 1:
            self._alarm = self._loop.call_later(audio_s + _SLACK_S, self.wake)

    def wake(self) -> None:
        self._set_low_water(1)

    def _set_low_water(self, size_bytes: int) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if size_bytes != self._low_water_bytes and not self._transport.is_closing():
            self._low_water_bytes = size_bytes
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size_bytes)
