"""An upload as a file, for a worker thread to decode while the event loop is still receiving it."""

import io
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, cast

import numpy as np

from rtmeta.audio.pipes import Pipe
from rtmeta.audio.recording import BLOCK_FRAMES, Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import Error

Opener = Callable[[IO[bytes]], AbstractContextManager[Recording]]
HEAD_BYTES = 1 << 20
_TRIAL_SAMPLES = 1 << 19


class Arriving:
    """Its reader holds `turn`, and lends that to other uploads for as long as it waits for bytes."""

    def __init__(self, name: str, inlet: socket.socket, turn: threading.Lock) -> None:
        self.name = name  # Its suffix is all that describes headerless audio.
        self.is_abandoned = False
        self._bytes, self._turn = inlet.makefile("rb"), turn
        inlet.close()  # The file keeps it open.

    def read(self, size: int) -> bytes:
        self._turn.release()
        try:
            return self._bytes.read(size)
        finally:
            self._turn.acquire()

    def close(self) -> None:
        self._bytes.close()


class _Whole(io.BytesIO):
    def __init__(self, name: str, head: bytes) -> None:
        super().__init__(head)
        self.name = name


class _Piped(Pipe):
    def __init__(self, name: str, head: bytes, rest: object) -> None:
        super().__init__(head, cast(IO[bytes], rest))
        self.name = name


def as_file(upload: Arriving, open_recording: Opener) -> IO[bytes]:
    """A pipe, in constant memory, if that gives the samples that a file would; or else all of it, in memory."""
    head = upload.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES and _can_be_piped(upload.name, head, open_recording):
        return cast(IO[bytes], _Piped(upload.name, head, upload))
    whole = _Whole(upload.name, head)
    whole.seek(0, io.SEEK_END)
    while more := upload.read(HEAD_BYTES):
        whole.write(more)
    return whole


def _can_be_piped(name: str, head: bytes, open_recording: Opener) -> bool:
    """Found by trial: some formats need seeking, and some get a decoder in a pipe that rounds or trims otherwise."""
    try:
        filed_rate_hz, filed = _opening(open_recording(_Whole(name, head)))
        piped_rate_hz, piped = _opening(open_recording(cast(IO[bytes], _Piped(name, head, io.BytesIO()))))
    except Error:
        return False
    frames = min(len(filed) * 9 // 10, _TRIAL_SAMPLES // filed.shape[1])  # The head may end inside a packet.
    return frames > 0 and filed_rate_hz == piped_rate_hz and np.array_equal(filed[:frames], piped[:frames])


def _opening(opened: AbstractContextManager[Recording]) -> tuple[int, Floats]:
    with opened as recording:
        return recording.sample_rate, next(gathered(recording.blocks, _TRIAL_SAMPLES), np.empty((0, 1), np.float32))


def gathered(blocks: Iterator[Floats], min_samples: int = BLOCK_FRAMES // 2) -> Iterator[Floats]:
    """A pipe's blocks can be as small as a packet, and the engine's cost for each would outweigh all else."""
    held, samples = [], 0
    for block in blocks:
        held.append(block)
        if (samples := samples + block.size) >= min_samples:
            yield np.concatenate(held) if len(held) > 1 else block
            held, samples = [], 0
    if held:
        yield np.concatenate(held)
