"""RTP (RFC 3550 and 3551), as sent by Asterisk's external media and by SBC forks."""

import re
import struct
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rtmeta.core.errors import OptionError
from rtmeta.core.resample import checked_rate
from rtmeta.telephony.protocols.events import KEYS, AudioFormat, Event, Key, ProtocolError, Start, Stop, WireProtocol
from rtmeta.telephony.protocols.reorder import Reorderer

_HEADER = struct.Struct("!BBHII")
_PADDING, _EXTENSION = 0x20, 0x10
_DYNAMIC_TYPES = range(96, 128)
_RTCP_TYPES, _RTCP_BYE = range(192, 224), 203
BYE, REPORT = -1, -2  # RTCP on the audio's port (RFC 5761), in place of a payload type

_ENCODINGS = {"PCMU": "mulaw", "PCMA": "alaw", "G722": "g722", "G729": "g729", "L16": "s16be"}
# 118 is Asterisk's slin16. 10 is left out: it is 44.1 kHz stereo in RFC 3551, and 8 kHz mono from Asterisk.
DEFAULT_PAYLOADS = ("0=PCMU/8000", "8=PCMA/8000", "9=G722/8000", "11=L16/44100", "18=G729/8000", "118=L16/16000")


class Packet(NamedTuple):
    payload_type: int
    sequence: int
    ssrc: int
    payload: bytes
    timestamp: int = 0


def parse_packet(datagram: bytes) -> Packet:
    if len(datagram) < 8 or datagram[0] >> 6 != 2:
        raise ProtocolError("a datagram is not RTP")
    if datagram[1] in _RTCP_TYPES:
        return Packet(BYE if _says_bye(datagram) else REPORT, 0, int.from_bytes(datagram[4:8]), b"")
    flags = datagram[0]
    start = _HEADER.size + 4 * (flags & 15)
    if flags & _EXTENSION:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    end = len(datagram) - (datagram[-1] if flags & _PADDING else 0)
    if start > end:
        raise ProtocolError("an RTP packet is shorter than its header says")
    _, kind, sequence, timestamp, ssrc = _HEADER.unpack_from(datagram)
    return Packet(kind & 127, sequence, ssrc, datagram[start:end], timestamp)


def _says_bye(compound: bytes) -> bool:
    start = 0
    while start + 4 <= len(compound):
        if compound[start + 1] == _RTCP_BYE:
            return True
        start += 4 + 4 * int.from_bytes(compound[start + 2 : start + 4])
    return False


def payload_formats(mappings: Iterable[str]) -> dict[int, AudioFormat]:
    """The default payload types, and others written as in SDP: `97=L16/16000`, or `10=L16/44100/2`."""
    formats = {}
    for mapping in (*DEFAULT_PAYLOADS, *mappings):
        match = re.fullmatch(rf"(\d{{1,3}})=({'|'.join(_ENCODINGS)})/(\d{{1,6}})(?:/([12]))?", mapping.upper())
        if not match or int(match[1]) > 127:
            raise OptionError(f"--rtp-payload {mapping}: write 97=L16/16000, with one of {', '.join(_ENCODINGS)}")
        formats[int(match[1])] = AudioFormat(_ENCODINGS[match[2]], checked_rate(int(match[3])), int(match[4] or 1))
    return formats


class Rtp(WireProtocol):
    """One sender's packets. Lost audio and suppressed silence are skipped, not filled in."""

    name = "rtp"
    suppresses_silence = True

    def __init__(self, start: Start, formats: Mapping[int, AudioFormat]) -> None:
        super().__init__()
        self._start, self._formats = start, formats
        self._ssrc: int | None = None
        self._audio_type: int | None = None
        self._packets = Reorderer()
        self._key_timestamps: deque[int] = deque(maxlen=4)

    def connect(self) -> Sequence[Event]:
        return (self._start,)

    def receive(self, message: Packet) -> Sequence[Event]:
        kind, sequence, ssrc, payload, timestamp = message
        if kind in (BYE, REPORT):
            return (Stop(),) if kind == BYE else ()
        events: list[Event] = []
        if kind in self._formats and (kind != self._audio_type or ssrc != self._ssrc):
            events += [*self._packets.flush(), self._formats[kind]]
            self._audio_type, self._ssrc, self._packets = kind, ssrc, Reorderer()
        if ssrc == self._ssrc:  # DTMF events and comfort noise are not audio, but use up sequence numbers.
            events += filter(None, self._packets.add(sequence, payload if kind == self._audio_type else b""))
        # A telephone event (RFC 4733) has no fixed type. Each packet of one press has the same timestamp.
        is_key = len(payload) == 4 and kind in _DYNAMIC_TYPES and kind not in self._formats and payload[0] < len(KEYS)
        if is_key and timestamp not in self._key_timestamps:
            self._key_timestamps.append(timestamp)
            events.append(Key(KEYS[payload[0]]))
        return events

    def flush(self) -> Sequence[bytes]:
        return self._packets.flush()
