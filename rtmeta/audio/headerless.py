"""Telephony files that are nothing but samples, so that their extension or the user must say what they hold."""

import itertools
import sys
from collections.abc import Iterator
from typing import IO

from rtmeta.audio.cuts import WholeFrames
from rtmeta.audio.mislabelling import checked_pcm
from rtmeta.audio.recording import BLOCK_FRAMES
from rtmeta.core import pcm as wire
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.resample import RATE_HZ

# The names that Asterisk, FreeSWITCH and SoX use.
FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw", ".pcmu"), ("mulaw", RATE_HZ)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), ("alaw", RATE_HZ)),
    **dict.fromkeys((".sln", ".slin"), ("s16le", RATE_HZ)),
    **{f".{name}{khz}": ("s16le", khz * 1000) for name in ("sln", "slin") for khz in (12, 16, 24, 32, 48, 96, 192)},
    **dict.fromkeys((".sln44", ".slin44"), ("s16le", 44_100)),
    ".gsm": ("gsm", RATE_HZ),
    ".vox": ("vox", RATE_HZ),
    ".g722": ("g722", 16_000),
    ".g729": ("g729", RATE_HZ),
    **dict.fromkeys((".g723", ".g7231", ".g723_1"), ("g723_1", RATE_HZ)),
}
UNDESCRIBED_SUFFIXES = (".raw", ".pcm")
NEEDS_DESCRIBING = "audio with no header needs its sample_rate and encoding (in a command, --rate and --encoding)"
_GSM_FRAME_BYTES, _GSM_SIGNATURE = 33, 0xD
_G729_FRAME_BYTES, _G723_FRAME_BYTES = 10, (24, 20, 4, 1)
_MAX_ODD_FRAME_SHARE = 0.15


def choose_format(suffix: str, sample_rate: int | None, encoding: str | None) -> tuple[str, int]:
    """The encoding and the rate. A wrong rate shifts a voice's pitch, so it is never guessed."""
    if suffix in FORMAT_BY_SUFFIX:
        encoding, usual_rate = FORMAT_BY_SUFFIX[suffix]
        if sample_rate not in (None, usual_rate):
            raise OptionError(f"{suffix} means {usual_rate} Hz, not {sample_rate}: if that is wrong, name it .raw")
        return encoding, usual_rate
    encoding = encoding or "s16le"
    wire.bytes_per_sample(encoding)
    if sample_rate is None and encoding not in wire.G711_TABLES:
        raise OptionError(NEEDS_DESCRIBING)
    return encoding, RATE_HZ if sample_rate is None else sample_rate


def _is_gsm(head: bytes) -> bool:
    return all(first_byte >> 4 == _GSM_SIGNATURE for first_byte in head[::_GSM_FRAME_BYTES])


def _is_g729(head: bytes) -> bool:
    """Bits 18 to 23 of a frame, the top of its pitch delay, have odd parity with bit 26. A lost frame is all zeros."""
    frames = [head[start : start + _G729_FRAME_BYTES] for start in range(0, len(head) - 3, _G729_FRAME_BYTES)]
    failures = sum(any(frame) and (int.from_bytes(frame[2:4]) & 0x3F20).bit_count() % 2 == 0 for frame in frames)
    return failures <= _MAX_ODD_FRAME_SHARE * len(frames)


def _is_g723(head: bytes) -> bool:
    """The low bits of a frame's first byte give its size. An encoder seldom changes between the two sizes of speech."""
    kinds, start = [], 0
    while start < len(head):
        kinds.append(head[start] & 3)
        start += _G723_FRAME_BYTES[kinds[-1]]
    speech = [kind for kind in kinds if kind < 2]
    return sum(a != b for a, b in itertools.pairwise(speech)) <= max(1, _MAX_ODD_FRAME_SHARE * len(speech))


_CHECKS = {"gsm": ("GSM 06.10", _is_gsm), "g729": ("G.729", _is_g729), "g723_1": ("G.723.1", _is_g723)}


def check_codec(encoding: str, head: bytes) -> None:
    """A speech codec's decoder would turn any bytes at all into something like a voice."""
    if encoding in _CHECKS:
        name, is_plausible = _CHECKS[encoding]
        if not is_plausible(head):
            raise AudioError(f"not bare {name} audio, although its name says so")


def read_blocks(file: IO[bytes], encoding: str, channels: int = 1, frames: int = sys.maxsize) -> Iterator[Floats]:
    """Up to `frames`, each block as soon as the file gives its bytes."""
    frame_bytes = channels * wire.bytes_per_sample(encoding)
    whole = WholeFrames(frame_bytes)
    while frames and (piece := file.read(min(frames, BLOCK_FRAMES) * frame_bytes - whole.held_bytes)):
        data = whole(piece)
        frames -= len(data) // frame_bytes
        block = wire.decode(data, encoding).reshape(-1, channels)
        yield block if encoding in wire.G711_TABLES else checked_pcm(block)
