"""Under load, have the kernel wake us only when a call's next check is due, and not for each packet before it.

A wake-up and a read cost more than the model's share of a packet. Decisions come no later: the packet that completes a
check is the one that wakes us.
"""

import asyncio
import socket
import sys

from rtmeta.telephony.server.call import Call
from rtmeta.telephony.server.manager import CallManager

MIN_CALLS = 64
_SLACK_S = 0.02
_MAX_BYTES = 1 << 15


class LowWaterMark:
    """A socket's SO_RCVLOWAT. An alarm clears it for a peer that falls behind real time, or sends a short goodbye."""

    def __init__(self, manager: CallManager, transport: asyncio.BaseTransport) -> None:
        self._calls, self._alarms, self._now = manager.calls, manager.alarms, asyncio.get_running_loop().time
        self._transport, self._descriptor = transport, transport.get_extra_info("socket").fileno()
        self._size_bytes = 1

    def raise_to_check(self, call: Call, wire_bytes_per_audio_byte: float = 1, bytes_in_hand: int = 0) -> None:
        if len(self._calls) < MIN_CALLS or sys.platform != "linux":
            return self.clear()
        audio_bytes, audio_s = call.audio_until_check()
        wire_bytes = int(audio_bytes * wire_bytes_per_audio_byte) - bytes_in_hand
        if wire_bytes <= 1:
            return self.clear()
        self._set(min(wire_bytes, _MAX_BYTES))
        self._alarms.set(self.clear, self._now() + audio_s + _SLACK_S)

    def clear(self) -> None:
        if self._size_bytes > 1:
            self._alarms.cancel(self.clear)
            self._set(1)

    def _set(self, size_bytes: int) -> None:
        if size_bytes == self._size_bytes or self._transport.is_closing():
            return
        self._size_bytes = size_bytes
        # The transport's own socket object would build a far costlier one for each call.
        borrowed = socket.SocketType(socket.AF_INET, socket.SOCK_STREAM, 0, self._descriptor)
        try:
            borrowed.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size_bytes)
        finally:
            borrowed.detach()
