"""Turn what the engine cannot take as it is, a compressing codec or interleaved channels, into what it can."""

from collections.abc import Callable

import av
import numpy as np

from rtmeta.audio.cuts import WholeFrames
from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.telephony.protocols.events import AudioFormat, ProtocolError

MAX_CHANNELS = 8
CODEC_RATES_HZ = {"g722": 16000, "g729": 8000}  # RTP declares 8000 for G.722, for historical reasons.
_G729_FRAME_BYTES = 10
Transcoder = Callable[[bytes], tuple[bytes, bytes]]
"""From a packet to its first channel and its second, which is empty if there is none."""


def open_transcoder(wire: AudioFormat) -> tuple[AudioFormat, Transcoder | None]:
    """The format that the engine will get, and the stateful function that makes it, if one is needed."""
    if wire.encoding in CODEC_RATES_HZ and wire.channels == 1:
        return AudioFormat("s16le", CODEC_RATES_HZ[wire.encoding]), _Decoder(wire.encoding)
    if wire.encoding not in BYTES_PER_SAMPLE or not 1 <= wire.channels <= MAX_CHANNELS:
        codecs, encodings = " or ".join(CODEC_RATES_HZ), ", ".join(BYTES_PER_SAMPLE)
        raise ProtocolError(f"audio must be mono {codecs}, or up to {MAX_CHANNELS} channels of {encodings}")
    if wire.channels == 1:
        return wire, None
    return AudioFormat(wire.encoding, wire.sample_rate), _Deinterleaver(BYTES_PER_SAMPLE[wire.encoding], wire.channels)


class _Decoder:
    def __init__(self, codec: str) -> None:
        self._codec = av.Codec(codec, "r").create("audio")
        self._codec.sample_rate, self._codec.layout = CODEC_RATES_HZ[codec], "mono"
        self._frame_bytes = _G729_FRAME_BYTES if codec == "g729" else 1

    def __call__(self, data: bytes) -> tuple[bytes, bytes]:
        data = data[: len(data) - len(data) % self._frame_bytes]  # G.729 may end on two bytes of comfort noise.
        if not data:  # An empty packet would tell the decoder that the stream has ended.
            return b"", b""
        return b"".join(frame.to_ndarray().tobytes() for frame in self._codec.decode(av.Packet(data))), b""


class _Deinterleaver:
    def __init__(self, sample_bytes: int, channels: int) -> None:
        self._whole, self._type, self._channels = WholeFrames(sample_bytes * channels), f"u{sample_bytes}", channels

    def __call__(self, data: bytes) -> tuple[bytes, bytes]:
        samples = np.frombuffer(self._whole(data), self._type)
        return samples[:: self._channels].tobytes(), samples[1 :: self._channels].tobytes()
