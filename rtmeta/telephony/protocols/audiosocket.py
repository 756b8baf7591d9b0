"""Asterisk's AudioSocket: frames of a type byte, a 16-bit length and a payload, over TCP."""

import time
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from uuid import UUID

from rtmeta.telephony.protocols.events import (
    AudioFormat,
    Event,
    Message,
    ProtocolError,
    Start,
    Stop,
    WireProtocol,
    keys,
)
from rtmeta.telephony.results import Result

END, CALL_ID, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
RATES_HZ = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), start=AUDIO))
HEADER_BYTES = 3
_PACKET_S = 0.02
_RATES_BY_PACKET_BYTES = {round(2 * rate_hz * _PACKET_S): rate_hz for rate_hz in RATES_HZ.values() if rate_hz > 8000}
_FRAMES_TO_TIME = 10
_MAX_GAP_S = 0.1  # A longer one is suppressed silence.


class AudioSocket(WireProtocol):
    """`is_stereo` says, by call id, whether the prompt is interleaved with the caller: the wire cannot.

    Before 20.17 and 22.7, Asterisk marks every rate as 8 kHz. So frames with the size of 20 ms at a higher rate are
    held until `clock` has shown whether they also come every 20 ms.
    """

    name = "audiosocket"
    ends_on_key = suppresses_silence = True
    unfinished = b""
    _audio_type: int | None = None
    _channels = 0

    def __init__(
        self, is_stereo: Callable[[str], bool] = lambda call_id: False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        super().__init__()
        self._is_stereo, self._clock = is_stereo, clock
        self._held: list[tuple[float, bytes]] = []

    @property
    def may_stay_quiet(self) -> bool:
        return not self.unfinished

    def receive(self, message: bytes) -> Sequence[Event]:
        data = self.unfinished + message
        events: list[Event] = []
        start, size, now = 0, len(data), 0.0
        while size - start >= HEADER_BYTES:
            end = start + HEADER_BYTES + (data[start + 1] << 8 | data[start + 2])
            if end > size:
                break
            if data[start] == self._audio_type:
                events.append(data[start + HEADER_BYTES : end])
            else:
                now = now or self._clock()
                events += self._other_frame(data[start], data[start + HEADER_BYTES : end], now)
            start = end
        self.unfinished = data[start:]
        return events

    def _other_frame(self, kind: int, payload: bytes, now: float) -> Sequence[Event]:
        if kind in (END, ERROR):
            return (Stop(),)
        if not self._channels:
            if kind != CALL_ID or len(payload) != 16:
                raise ProtocolError("the first frame is not a UUID")
            call_id = str(UUID(bytes=payload))
            self._channels = 2 if self._is_stereo(call_id) else 1
            return (Start(call_id),)
        if kind == AUDIO and self._channels == 1 and len(payload) in _RATES_BY_PACKET_BYTES:
            self._held.append((now, payload))
            return self.flush() if len(self._held) == _FRAMES_TO_TIME else ()
        if kind in RATES_HZ:
            held, self._held, self._audio_type = self._held, [], kind
            return AudioFormat("s16le", RATES_HZ[kind], self._channels), *(audio for _, audio in held), payload
        return keys(payload.decode(errors="replace")) if kind == DTMF else ()  # A later Asterisk may add types.

    def flush(self) -> Sequence[Event]:
        held, self._held = self._held, []
        if not held:
            return ()
        sizes = {len(audio) for _, audio in held}
        is_mismarked = len(sizes) == 1 and 0.6 < _mean_gap_s([at for at, _ in held]) / _PACKET_S < 1.4
        self._audio_type = AUDIO
        rate_hz = _RATES_BY_PACKET_BYTES[sizes.pop()] if is_mismarked else RATES_HZ[AUDIO]
        return AudioFormat("s16le", rate_hz), *(audio for _, audio in held)

    def farewell(self, result: Result) -> Sequence[Message]:
        return (bytes((END, 0, 0)),)


def _mean_gap_s(arrivals: Sequence[float]) -> float:
    """Frames that came in one read share the gap before it. 0 if they all did."""
    reads = [(at, len(list(frames))) for at, frames in groupby(arrivals)]
    gaps = [(at - before, frames) for (before, _), (at, frames) in pairwise(reads) if at - before < _MAX_GAP_S * frames]
    return sum(gap_s for gap_s, _ in gaps) / max(1, sum(frames for _, frames in gaps))
