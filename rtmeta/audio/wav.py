"""The header of a 16-bit WAV, whose samples then need no decoder.

libsndfile takes a lock and many system calls to open a file, which holds other threads up. From a pipe, FFmpeg would
wait for 64 KiB, four seconds of a call.
"""

import io
import sys
import wave
from typing import NamedTuple

_PLACEHOLDER_BYTES = 0x7F000000  # A writer that does not know the length puts 0 there, or about 2 or 4 GiB.


class Header(NamedTuple):
    size_bytes: int
    sample_rate: int
    channels: int
    max_frames: int


def pcm16_header(head: bytes) -> Header | None:
    """None unless a file's first bytes hold such a header and some audio."""
    file = io.BytesIO(head)
    try:
        wav = wave.Wave_read(file)
    except (wave.Error, EOFError, RuntimeError):
        return None
    if wav.getsampwidth() != 2 or file.tell() >= len(head):
        return None
    channels, frames = wav.getnchannels(), wav.getnframes()
    is_length_known = 0 < frames * channels * 2 < _PLACEHOLDER_BYTES
    return Header(file.tell(), wav.getframerate(), channels, frames if is_length_known else sys.maxsize)
