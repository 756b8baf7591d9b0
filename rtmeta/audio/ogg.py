"""Ogg files of which libsndfile would give only one track, or the wrong times."""

import math
import os
import struct
from typing import IO

from rtmeta.audio.pipes import read_fully

_TRACK_START = b"OggS\0\2"
_PAGE_START = struct.Struct("<4s2xq12xB")  # the magic, the granule position, and the count of lacing values
_CONTINUED = 255  # A lacing value under it ends a packet.
_OPUS_GAP_SAMPLES = 4800  # 0.1 s


def has_several_tracks(head: bytes) -> bool:
    return head.count(_TRACK_START) > 1


def has_gaps(file: IO[bytes], head: bytes) -> bool:
    """Whether an Opus clock runs ahead of its packets, as where a WebRTC recorder got none during a silence."""
    if not (head.startswith(_TRACK_START) and head.startswith(b"OpusHead", 28)):
        return False
    reached, packet_samples = 0, math.inf
    file.seek(0)
    while len(page := read_fully(file, _PAGE_START.size)) == _PAGE_START.size:
        magic, granule, lacing_count = _PAGE_START.unpack(page)
        if magic != b"OggS":
            break
        lacing = read_fully(file, lacing_count)
        if granule > reached and (packets := len(lacing) - lacing.count(_CONTINUED)):
            if granule - reached > packets * packet_samples + _OPUS_GAP_SAMPLES:
                return True
            reached, packet_samples = granule, min(packet_samples, (granule - reached) / packets)
        file.seek(sum(lacing), os.SEEK_CUR)
    file.seek(0)
    return False
