"""The header of a 16-bit or G.711 WAV, whose samples then need no decoder.

libsndfile takes a lock and many system calls to open a file, which holds other threads up. From a pipe, FFmpeg would
wait for 64 KiB, four seconds of a call, and then give tiny blocks. Python's `wave` refuses G.711.
"""

import re
import struct
import sys
from typing import NamedTuple

from rtmeta.core.pcm import BYTES_PER_SAMPLE

_CHUNK_START = struct.Struct("<4sI")  # its name and its size
_FORMAT = struct.Struct("<HHI6xH8xH")  # tag, channels, rate, bits per sample, and an extensible format's true tag
_EXTENSIBLE_TAG = 0xFFFE
_ENCODING_BY_TAG_AND_BITS = {(1, 16): "s16le", (6, 8): "alaw", (7, 8): "mulaw"}
_PLACEHOLDER_BYTES = 0x7F000000  # A writer that does not know the length puts 0 there, or about 2 or 4 GiB.
# After a pad byte or none: a tag, or a chunk's name and a size that is not absurd.
_TRAILER = re.compile(rb".?(?:ID3|id3|TAG|APETAGEX|LIST|<\?xml|[A-Za-z_][\w ]{3}...\0)", re.DOTALL)
TRAILER_HEAD_BYTES = 256


class Header(NamedTuple):
    size_bytes: int
    encoding: str
    sample_rate: int
    channels: int
    max_frames: int


def read_header(head: bytes) -> Header | None:
    """None unless a file's first bytes hold such a header and some audio."""
    if not (head.startswith(b"RIFF") and head.startswith(b"WAVE", 8)):
        return None
    start, format_chunk = 12, b""
    while (body := start + _CHUNK_START.size) < len(head):
        name, size_bytes = _CHUNK_START.unpack_from(head, start)
        if name == b"data":
            return _header(format_chunk, body, size_bytes)
        if name == b"fmt ":
            format_chunk = head[body : body + size_bytes]
        start = body + size_bytes + size_bytes % 2
    return None


def _header(format_chunk: bytes, size_bytes: int, data_bytes: int) -> Header | None:
    tag, channels, sample_rate, bits, true_tag = _FORMAT.unpack_from(format_chunk.ljust(_FORMAT.size, b"\0"))
    encoding = _ENCODING_BY_TAG_AND_BITS.get((true_tag if tag == _EXTENSIBLE_TAG else tag, bits))
    if encoding is None or not channels:
        return None
    frames = data_bytes // (channels * BYTES_PER_SAMPLE[encoding])
    is_length_known = frames > 0 and data_bytes < _PLACEHOLDER_BYTES
    return Header(size_bytes, encoding, sample_rate, channels, frames if is_length_known else sys.maxsize)


def is_more_audio(following: bytes) -> bool:
    """Judge the `TRAILER_HEAD_BYTES` after a header's length, which is too short if its writer was stopped."""
    return len(following) == TRAILER_HEAD_BYTES and not _TRAILER.match(following)
