"""Live chunks of any size, gathered until a block is due."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError
from rtmeta.core.pcm import BYTES_PER_SAMPLE, bytes_per_sample, decode, to_float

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

    def __init__(self, encoding: str) -> None:
        self.room = 0
        """Fewer bytes than this, in the stream's encoding, complete no block. 0 if the last chunk was an array."""
        self._wire = self._encoding = encoding
        self._wire_width = self._width = bytes_per_sample(encoding)
        self._held = bytearray()  # Never more than a block.
        self._is_wire, self._due = True, 0
        self._earlier: Floats = _NOTHING  # The start of the block, if it came in another encoding.
        self._cut_sample = b""  # What has come of a sample in the stream's encoding, while arrays are pushed.
        self._unread: bytes | memoryview = b""

    @property
    def waiting(self) -> int:
        """Samples that are in no block yet."""
        return len(self._earlier) + len(self._held) // self._width

    def expect(self, samples: int) -> None:
        """The next block has this many, counting those that wait, and lasts at most `MAX_BLOCK_S`."""
        self._due = samples
        self.room = self._missing() * self._is_wire

    def _missing(self) -> int:
        return (self._due - len(self._earlier)) * self._width - len(self._held)

    def hold(self, data: bytes) -> None:
        """The quick way for fewer than `room` bytes."""
        self.room -= len(data)
        self._held += data

    def push(self, chunk: Chunk) -> Iterator[Floats]:
        """The blocks that it completes. Read them to the end, or call `discard`."""
        data: bytes | memoryview
        if type(chunk) is bytes:
            data, encoding, is_wire = chunk, self._wire, True
        else:
            data, encoding = as_bytes(chunk, self._wire)
            is_wire = not isinstance(chunk, np.ndarray) or chunk.dtype == np.uint8
        if is_wire != self._is_wire or encoding != self._encoding:
            self._switch(encoding, is_wire)
        self._unread = data if len(data) < 4096 else memoryview(data)
        while len(self._unread) >= (missing := self._missing()):
            block = decode(b"".join((self._held, self._unread[:missing])), encoding)
            self._held.clear()
            self._unread = self._unread[missing:]
            if len(self._earlier):
                block, self._earlier = np.concatenate((self._earlier, block)), _NOTHING
            yield block
        self._held += self._unread
        self._unread, self.room = b"", (missing - len(self._unread)) * is_wire

    def _switch(self, encoding: str, is_wire: bool) -> None:
        self._earlier = self.peek()
        self._drop_held(b"")
        self._encoding, self._width, self._is_wire = encoding, BYTES_PER_SAMPLE[encoding], is_wire
        self._resume()

    def _drop_held(self, later: bytes | memoryview) -> None:
        data, self._held = bytes(self._held), bytearray()
        if self._is_wire:
            cut = (len(data) + len(later)) % self._wire_width
            self._cut_sample = (data + later[-4:])[-cut:] if cut else b""

    def _resume(self) -> None:
        if self._is_wire and self._cut_sample:
            self._held += self._cut_sample

    def peek(self) -> Floats:
        """The samples that wait."""
        samples = decode(bytes(self._held), self._encoding)
        return np.concatenate((self._earlier, samples)) if len(self._earlier) else samples

    def discard(self, chunk: Chunk | None = None) -> None:
        """Drop all that waits, and `chunk`, except the start of a sample that was cut. No block is due after it."""
        if chunk is not None and (not isinstance(chunk, np.ndarray) or chunk.dtype == np.uint8):
            if not self._is_wire:
                self._switch(self._wire, True)
            self._unread = as_bytes(chunk, self._wire)[0]
        self._drop_held(self._unread)
        self._resume()
        self._unread, self._earlier, self.room = b"", _NOTHING, 0
