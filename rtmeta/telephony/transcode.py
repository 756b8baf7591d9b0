"""Turn what the engine cannot take as it is, G.722 or interleaved channels, into what it can."""

from collections.abc import Callable

import av
import numpy as np

from rtmeta.audio.cuts import WholeFrames
from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.telephony.protocols.events import AudioFormat, ProtocolError

MAX_CHANNELS = 8
G722_RATE_HZ = 16000  # RTP and the vendors that follow it declare 8000, for historical reasons.
Transcoder = Callable[[bytes], bytes]


def open_transcoder(wire: AudioFormat) -> tuple[AudioFormat, Transcoder | None]:
    """The format that the engine will get, and the stateful function that makes it, if one is needed."""
    if wire.encoding == "g722" and wire.channels == 1:
        return AudioFormat("s16le", G722_RATE_HZ), _G722Decoder()
    if wire.encoding not in BYTES_PER_SAMPLE or not 1 <= wire.channels <= MAX_CHANNELS:
        raise ProtocolError(
            f"audio must be mono g722, or up to {MAX_CHANNELS} channels of {', '.join(BYTES_PER_SAMPLE)}"
        )
    if wire.channels == 1:
        return wire, None
    return AudioFormat(wire.encoding, wire.sample_rate), _first_channel(BYTES_PER_SAMPLE[wire.encoding], wire.channels)


class _G722Decoder:
    def __init__(self) -> None:
        self._codec = av.CodecContext.create("g722", "r")
        self._codec.sample_rate, self._codec.layout = G722_RATE_HZ, "mono"

    def __call__(self, data: bytes) -> bytes:
        if not data:  # An empty packet would tell the decoder that the stream has ended.
            return b""
        return b"".join(frame.to_ndarray().tobytes() for frame in self._codec.decode(av.Packet(data)))


def _first_channel(sample_bytes: int, channels: int) -> Transcoder:
    whole = WholeFrames(sample_bytes * channels)
    return lambda data: np.frombuffer(whole(data), f"u{sample_bytes}")[::channels].tobytes()
