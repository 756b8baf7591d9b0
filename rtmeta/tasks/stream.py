"""A live call: bytes in, one early decision out."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.decision import Decision
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.listener import Listener
from rtmeta.core.model import Model
from rtmeta.core.pcm import BYTES_PER_SAMPLE, bytes_per_sample, decode, to_float
from rtmeta.core.ring import RingBuffer
from rtmeta.core.sampling import Sampling
from rtmeta.core.trace import Trace

Chunk = bytes | bytearray | memoryview | NDArray[Any]
_PACKETS_PER_S = 50  # Checks fall on the 20 ms grid of telephone packets, so that none waits for the next.
_MAX_CHECK_GAP_S = 0.3
_CHECK_GAP_PER_SPEECH_S = 0.2


class Stream:
    """Belongs to one call and one thread at a time. Make one with `Engine.stream`.

    Audio waits in a ring buffer until the next *check*, whose time depends only on the audio before it. So most
    pushes only copy, and the same bytes give the same decision at the same audio time however they are cut.
    """

    def __init__(
        self,
        model: Model,
        sampling: Sampling,
        sample_rate: int,
        encoding: str,
        min_confidence: float,
        max_speech_s: float | None,
        no_speech_timeout_s: float | None,
        on_frames: Callable[[Trace], object] | None,
    ) -> None:
        self._max_speech_s = _deadline("max_speech_s", max_speech_s)
        self._timeout_s = _deadline("no_speech_timeout_s", no_speech_timeout_s)
        self._model, self._sampling, self._sample_rate = model, sampling, sample_rate
        self._encoding, self._wire_width = encoding, bytes_per_sample(encoding)
        self._min_confidence, self._on_frames = min_confidence, on_frames
        self._start(b"")

    def _start(self, cut_sample: bytes) -> None:
        self._listener = Listener(self._model, self._sampling, self._sample_rate, self._on_frames)
        self._decision: Decision | None = None
        self._cut_sample = b""  # What the ring does not hold of a sample that a chunk cut.
        self._open_ring(self._encoding)
        self._plan_check()
        if cut_sample:
            self._feed(cut_sample)

    def _open_ring(self, encoding: str) -> None:
        self._ring_encoding, self._ring_width = encoding, BYTES_PER_SAMPLE[encoding]
        self._ring = RingBuffer(math.ceil(_MAX_CHECK_GAP_S * self._sample_rate + 2) * self._ring_width)
        self._is_raw = encoding == self._encoding and self._decision is None

    def push(self, chunk: Chunk) -> Decision | None:
        """Hear bytes in the stream's encoding, or an int16 or float array. Returns the decision once, as it settles."""
        if type(chunk) is bytes and self._is_raw and len(chunk) < self._bytes_to_check:
            self._bytes_to_check -= len(chunk)
            self._ring.write(chunk)
            return None
        if isinstance(chunk, np.ndarray) and chunk.dtype != np.uint8:
            return None if self._decision else self._push_samples(chunk)
        data = chunk if type(chunk) is bytes else _as_bytes(chunk)
        if self._is_raw:
            return self._feed(data)
        whole = self._whole_samples(data)
        return None if self._decision else self._push_samples(decode(bytes(whole), self._encoding))

    def _whole_samples(self, data: bytes | memoryview) -> bytes | memoryview:
        if self._cut_sample:
            data = self._cut_sample + data
        end = len(data) - len(data) % self._wire_width
        self._cut_sample = bytes(data[end:])
        return data[:end]

    def _push_samples(self, samples: NDArray[Any]) -> Decision | None:
        if samples.ndim != 1 and (samples.ndim != 2 or 1 not in samples.shape):
            raise AudioError(f"a stream hears one channel, not an array of shape {samples.shape}")
        floats = to_float(samples.reshape(-1))
        if self._is_raw:  # From here on the ring holds floats, and bytes are decoded as they come.
            waiting = decode(bytes(self._whole_samples(self._ring.read())), self._encoding)
            self._open_ring("f32le")
            self._is_raw = False
            self._plan_check()
            self._feed(waiting.tobytes())
        return self._feed(_as_bytes(floats))

    def _feed(self, data: bytes | memoryview) -> Decision | None:
        start = 0
        while len(data) - start >= self._bytes_to_check:
            end = start + self._bytes_to_check
            block, start = self._ring.read() + data[start:end], end
            try:
                self._listener.hear(decode(block, self._ring_encoding))
            except AudioError:
                self._start(b"")
                raise
            if decision := self._check():
                return self._settle(decision, memoryview(data)[start:])
        if start < len(data):
            self._bytes_to_check -= len(data) - start
            self._ring.write(data[start:])
        return None

    def _check(self) -> Decision | None:
        listener, evidence = self._listener, self._listener.evidence
        has_spoken = evidence.speech_s >= self._model.spec.stopping.min_speech_s
        if has_spoken and evidence.is_flat and max(evidence.scores()) >= self._min_confidence:
            return listener.decide("plateau", self._min_confidence)
        if evidence.speech_s >= self._max_speech_s or not self._plan_check():
            return listener.decide("deadline", self._min_confidence)
        return None

    def _plan_check(self) -> bool:
        """Set the next check, or return False if the wait for speech is over."""
        evidence, stopping, rate = self._listener.evidence, self._model.spec.stopping, self._sample_rate
        speech_s, heard = evidence.speech_s, self._listener.samples_heard
        # No plateau can come before enough speech has, and a voice that has long been in doubt changes slowly.
        gap_s = max(stopping.check_every_s, stopping.min_speech_s - speech_s, speech_s * _CHECK_GAP_PER_SPEECH_S)
        patience_s = evidence.last_speech_at_s + self._timeout_s - heard / rate
        gap_s = min(gap_s, _MAX_CHECK_GAP_S, self._max_speech_s - speech_s, patience_s)
        packets = heard * _PACKETS_PER_S // rate + max(1, math.ceil(gap_s * _PACKETS_PER_S - 1e-6))
        self._bytes_to_check = (-(-packets * rate // _PACKETS_PER_S) - heard) * self._ring_width
        return patience_s > 1e-6

    def _settle(self, decision: Decision, unheard: bytes | memoryview) -> Decision:
        if self._is_raw:
            self._whole_samples(unheard)
        self._decision, self._is_raw = decision, False
        return decision

    def _conclude(self, listener: Listener) -> Decision:
        listener.hear(decode(self._ring.peek(), self._ring_encoding))
        return listener.decide("end", self._min_confidence)

    @property
    def bytes_to_check(self) -> int:
        """No decision can come before this many more bytes, so a server need not wake for fewer. 0 if not known."""
        return self._bytes_to_check if self._is_raw else 0

    @property
    def current(self) -> Decision:
        """What `finish` would answer now. Reading it changes nothing."""
        if self._decision:
            return self._decision
        shared = {id(self._model): self._model, id(self._model.spec): self._model.spec, id(self._on_frames): None}
        return self._conclude(copy.deepcopy(self._listener, shared))

    def finish(self) -> Decision:
        """The decision that settled, or else the best one on all that was pushed. It stays until `reset`."""
        return self._decision or self._settle(self._conclude(self._listener), self._ring.read())

    def reset(self) -> None:
        """Listen afresh, as after the IVR's own prompt. A sample cut by the last chunk is completed by the next."""
        if self._is_raw:
            self._whole_samples(self._ring.read())
        self._start(self._cut_sample)


def _deadline(name: str, seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if not isinstance(seconds, (int, float, np.number)) or not seconds > 0:
        raise OptionError(f"{name} must be a number of seconds above 0, or None, not {seconds!r}")
    return seconds


def _as_bytes(chunk: Any) -> memoryview:
    try:
        view = memoryview(chunk)
    except TypeError:
        raise AudioError(f"a chunk must be bytes or a NumPy array, not {type(chunk).__name__}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
