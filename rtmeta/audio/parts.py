"""Files joined end to end, as by `cat` or in a chained Ogg stream. A decoder would stop at the end of the first."""

import os
import re
from collections.abc import Iterator
from typing import IO, NamedTuple, cast

from rtmeta.audio.pipes import Pipe, read_fully

SMALLEST_PART_BYTES = 512  # It also covers the first pages of an Ogg file's tracks, which each look like a start.
_SCAN_BYTES = 1 << 20
_LONGEST_SIGNATURE_BYTES = 32


class _Signature(NamedTuple):
    """How a file starts. Each is long enough not to turn up in audio by chance."""

    magic: bytes
    rest: re.Pattern[bytes]

    def is_at(self, data: bytes, index: int) -> bool:
        return data.startswith(self.magic, index) and bool(self.rest.match(data, index + len(self.magic)))

    def find(self, data: bytes, start: int) -> int | None:
        index = data.find(self.magic, start)  # Many times as fast as a regular expression.
        while index >= 0 and not self.is_at(data, index):
            index = data.find(self.magic, index + 1)
        return index if index >= 0 else None


_SIGNATURES = [
    _Signature(magic, re.compile(rest, re.DOTALL))
    for magic, rest in {
        b"RIFF": rb"....(?:WAVE|AVI )",
        b"RIFX": rb"....WAVE",
        b"RF64": rb"....WAVE",
        b"FORM": rb"....AIF[FC]",
        b"fLaC": rb"[\0\x80]\0\0\x22",
        b"OggS\0\2": rb"\0{8}",
        b".snd\0\0": rb".{6}\0\0\0",
        b"caff\0\1\0\0": rb"",
        b"NIST_1A\n": rb"",
        b"#!AMR": rb"\n|-WB\n",
        b"riff\x2e\x91\xcf\x11": rb"",  # Wave64
        b"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9": rb"",  # WMA and WMV
        b"FLV\1": rb"[\1\4\5]\0\0\0\x09\0{4}",
        b"Creative Voice File": rb"",
        b"wvpk": rb".{4}[\2-\x10]\x04\0.{5}\0{4}.{5}[\x08-\x0f\x18-\x1f]",  # the first block, at sample 0
    }.items()
]


def split(file: IO[bytes], head: bytes) -> Iterator[IO[bytes]]:
    """Each part as a file that stands at its start, or just `file`. A part is good until the next is asked for."""
    if isinstance(file, Pipe):
        yield from _pipe_parts(file, signature) if (signature := _signature_of(head)) else [file]
        return
    start, size = 0, file.seek(0, os.SEEK_END)
    while start < size:
        end = _part_end(file, _head_at(file, start) if start else head, start, size)
        part = file if end - start == size else cast(IO[bytes], _Slice(file, start, end))
        part.seek(0)
        yield part
        start = end


def _signature_of(head: bytes) -> _Signature | None:
    return next((each for each in _SIGNATURES if each.is_at(head, 0)), None)


def _head_at(file: IO[bytes], start: int) -> bytes:
    file.seek(start)
    return read_fully(file, _LONGEST_SIGNATURE_BYTES)


def _part_end(file: IO[bytes], head: bytes, start: int, size: int) -> int:
    """A part needs no search if it is as long as it says. Only then can the next be of another format."""
    if (signature := _signature_of(head)) is None:
        return _mp4_end(file, start, size) if head.startswith(b"ftyp", 4) else size
    if claimed := _claimed_bytes(head):
        end = start + claimed
        if end == size or (end < size and _signature_of(_head_at(file, end))):
            return end
    return _next_start(file, start, size, signature)


def _claimed_bytes(head: bytes) -> int | None:
    if not head.startswith((b"RIFF", b"RIFX", b"FORM")):
        return None
    return 8 + int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")


def _next_start(file: IO[bytes], start: int, size: int, signature: _Signature) -> int:
    for offset in range(start + SMALLEST_PART_BYTES, size, _SCAN_BYTES):
        file.seek(offset)
        data = read_fully(file, min(size - offset, _SCAN_BYTES + _LONGEST_SIGNATURE_BYTES))
        if (index := signature.find(data, 0)) is not None:
            return offset + index
    return size


def _mp4_end(file: IO[bytes], start: int, size: int) -> int:
    """Step from box to box, up to the next that states a file's type."""
    offset = start
    while offset < size:
        file.seek(offset)
        box = read_fully(file, 16)
        if offset > start and box.startswith(b"ftyp", 4):
            return offset
        box_bytes = int.from_bytes(box[8:] if box.startswith(b"\0\0\0\1") else box[:4])
        if box_bytes < 8:
            break
        offset += box_bytes
    return size


class _Slice:
    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._end = file, start, end

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._start, self._file.tell(), self._end)[whence]
        self._file.seek(max(self._start, origin + offset))
        return self.tell()

    def read(self, size: int) -> bytes:
        return self._file.read(max(0, min(size, self._end - self._file.tell())))


def _pipe_parts(pipe: Pipe, signature: _Signature) -> Iterator[IO[bytes]]:
    while pipe.peek(1):
        part = _PipePart(pipe, signature)
        yield cast(IO[bytes], Pipe(b"", cast(IO[bytes], part)))
        while part.read(_SCAN_BYTES):
            pass


class _PipePart:
    def __init__(self, pipe: Pipe, signature: _Signature) -> None:
        self._pipe, self._signature, self._bytes_read = pipe, signature, 0

    def read(self, size: int) -> bytes:
        is_last = len(self._pipe.peek(_LONGEST_SIGNATURE_BYTES + 1)) <= _LONGEST_SIGNATURE_BYTES
        data = self._pipe.read(size + _LONGEST_SIGNATURE_BYTES)
        end = self._signature.find(data, max(0, SMALLEST_PART_BYTES - self._bytes_read))
        if end is None:  # The last bytes may be the first of a signature.
            end = len(data) if is_last else len(data) - _LONGEST_SIGNATURE_BYTES
        end = min(end, size)
        self._pipe.unread(data[end:])
        self._bytes_read += end
        return data[:end]
