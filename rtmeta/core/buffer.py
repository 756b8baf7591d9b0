"""Live chunks of any size, gathered in a ring buffer until a block is due."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError
from rtmeta.core.pcm import BYTES_PER_SAMPLE, bytes_per_sample, decode, to_float
from rtmeta.core.ring import RingBuffer

Chunk = bytes | bytearray | memoryview | NDArray[Any]
MAX_BLOCK_S = 0.3
_NOTHING = np.empty(0, np.float32)


def as_bytes(chunk: Any, encoding: str) -> tuple[bytes | memoryview, str]:
    """A chunk's bytes and their encoding, which is `encoding` unless the chunk is an array of samples."""
    if type(chunk) is bytes:
        return chunk, encoding
    if isinstance(chunk, np.ndarray) and chunk.dtype != np.uint8:
        if chunk.ndim != 1 and (chunk.ndim != 2 or 1 not in chunk.shape):
            raise AudioError(f"a stream hears one channel, not an array of shape {chunk.shape}")
        samples = np.asarray(chunk).reshape(-1)
        chunk, encoding = (samples, "s16le") if samples.dtype == "<i2" else (to_float(samples), "f32le")
    try:
        view = memoryview(chunk)
    except TypeError:
        raise AudioError(f"a chunk must be bytes or a NumPy array, not {type(chunk).__name__}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes(), encoding


class SampleBuffer:
    """Bytes wait as they came, so most pushes only copy. Its owner says with `expect` how long each block is."""

    def __init__(self, sample_rate: int, encoding: str) -> None:
        self.room = 0
        """Fewer bytes than this, in the stream's encoding, complete no block. 0 if the last chunk was an array."""
        self._wire = self._encoding = encoding
        self._wire_width = self._width = bytes_per_sample(encoding)
        self._ring = RingBuffer(4 * math.ceil(MAX_BLOCK_S * sample_rate + 2))
        self._is_wire, self._due = True, 0
        self._earlier: Floats = _NOTHING  # The start of the block, if it came in another encoding.
        self._cut_sample = b""  # What has come of a sample in the stream's encoding, while arrays are pushed.
        self._unread: bytes | memoryview = b""

    @property
    def waiting(self) -> int:
        """Samples that are in no block yet."""
        return len(self._earlier) + len(self._ring) // self._width

    def expect(self, samples: int) -> None:
        """The next block has this many, counting those that wait, and lasts at most `MAX_BLOCK_S`."""
        self._due = samples
        self.room = self._missing() * self._is_wire

    def _missing(self) -> int:
        return (self._due - len(self._earlier)) * self._width - len(self._ring)

    def hold(self, data: bytes) -> None:
        """The quick way for fewer than `room` bytes."""
        self.room -= len(data)
        self._ring.write(data)

    def push(self, chunk: Chunk) -> Iterator[Floats]:
        """The blocks that it completes. Read them to the end, or call `discard`."""
        is_wire = not isinstance(chunk, np.ndarray) or chunk.dtype == np.uint8
        data, encoding = as_bytes(chunk, self._wire)
        if is_wire != self._is_wire or encoding != self._encoding:
            self._switch(encoding, is_wire)
        self._unread = data if len(data) < 4096 else memoryview(data)
        while len(self._unread) >= (missing := self._missing()):
            block = decode(self._ring.read() + self._unread[:missing], encoding)
            self._unread = self._unread[missing:]
            if len(self._earlier):
                block, self._earlier = np.concatenate((self._earlier, block)), _NOTHING
            yield block
        self._ring.write(self._unread)
        self._unread, self.room = b"", (missing - len(self._unread)) * is_wire

    def _switch(self, encoding: str, is_wire: bool) -> None:
        self._earlier = self.peek()
        self._empty_ring(b"")
        self._encoding, self._width, self._is_wire = encoding, BYTES_PER_SAMPLE[encoding], is_wire
        self._resume()

    def _empty_ring(self, later: bytes | memoryview) -> None:
        data = self._ring.read()
        if self._is_wire:
            cut = (len(data) + len(later)) % self._wire_width
            self._cut_sample = (data + later[-4:])[-cut:] if cut else b""

    def _resume(self) -> None:
        if self._is_wire and self._cut_sample:
            self._ring.write(self._cut_sample)

    def peek(self) -> Floats:
        """The samples that wait."""
        samples = decode(self._ring.peek(), self._encoding)
        return np.concatenate((self._earlier, samples)) if len(self._earlier) else samples

    def discard(self, chunk: Chunk | None = None) -> None:
        """Drop all that waits, and `chunk`, except the start of a sample that was cut. No block is due after it."""
        if chunk is not None and (not isinstance(chunk, np.ndarray) or chunk.dtype == np.uint8):
            if not self._is_wire:
                self._switch(self._wire, True)
            self._unread = as_bytes(chunk, self._wire)[0]
        self._empty_ring(self._unread)
        self._resume()
        self._unread, self._earlier, self.room = b"", _NOTHING, 0
