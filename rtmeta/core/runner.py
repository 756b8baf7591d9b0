"""The one pass: samples in, `Frames` out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.errors import ModelError
from rtmeta.core.features import Features
from rtmeta.core.frames import Frames
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.model import Model
from rtmeta.core.sampling import Marks, Sampling, join_marks
from rtmeta.core.spec import Head

_BLOCK_S = 8  # Long audio is taken in pieces that stay in the processor's cache.
_NEVER = 1 << 30


class Window(NamedTuple):
    """A run of kept rows that ends after `rows` of them, or before a pause of `pause_frames`."""

    rows: int
    pause_frames: int = _NEVER


@brief_kernel
def window_starts(marks: Marks, filled: int, rows: int, pause_frames: int) -> tuple[NDArray[np.intp], int]:
    """Which of the kept rows begin a window, and how many are in the last."""
    starts, count, kept = np.empty(len(marks), np.intp), 0, 0
    for row in range(len(marks)):
        if marks[row]["is_kept"]:
            if filled >= rows or marks[row]["gap_frames"] >= pause_frames:
                starts[count], count, filled = kept, count + 1, 0
            filled, kept = filled + 1, kept + 1
    return starts[:count], filled


@brief_kernel
def _has_nan(logits: Floats) -> bool:
    found = False
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            found |= logits[row, column] != logits[row, column]
    return found


def _join_rows(parts: list[Features], rows: int) -> Features:
    """NumPy's way is slower, and lets go of the GIL."""
    return np.ndarray((rows, parts[0].shape[1]), parts[0].dtype, bytearray().join([part.data for part in parts]))


class Runner:
    """One channel's way through the front end and the model. The rows do not depend on how the samples are cut.

    `push` does the cheap part, and `pull` runs the model once on all that waits. A recurrent model forgets at the start
    of each `window`, by default one as long as its memory.
    """

    def __init__(
        self, model: Model, head: Head, sampling: Sampling, sample_rate: int, window: Window | None = None
    ) -> None:
        spec = model.spec
        self.model, self.head, self.sample_rate = model, head, sample_rate
        self.samples_heard = self.rows_seen = self.rows_kept = self.rows_waiting = 0
        self._front_end = FrontEnd(spec.features, sampling, sample_rate)
        self._window = None if spec.memory_frames is None else window or Window(spec.memory_frames)
        self.is_thinned = sampling.rate * spec.hops < 1
        self._state, self._filled, self._last_logits = model.fresh_state, 0, model.no_logits
        self._last_features: Features = model.no_logits
        self._waiting: list[tuple[Features, Marks]] = []

    @property
    def time_s(self) -> float:
        return self.samples_heard / self.sample_rate

    @property
    def kept_share(self) -> float:
        """Kept rows per 10 ms frame."""
        return self.rows_kept / max(1, self.rows_seen * self.model.spec.hops)

    def push(self, samples: Floats) -> None:
        features, marks = described = self._front_end.process(samples)
        self.samples_heard += len(samples)
        self.rows_seen += len(marks)
        self.rows_waiting += len(features)
        self._waiting.append(described)

    def pull(self) -> Frames:
        """The rows completed since the last pull."""
        waiting, self._waiting, count = self._waiting, [], self.rows_waiting
        if len(waiting) == 1:
            features, marks = waiting[0]
        else:
            marks = join_marks([part for _, part in waiting])
            features = _join_rows([part for part, _ in waiting], count) if count else self.model.no_logits
        logits, first_count = self._classify(features, marks) if count else self.model.no_logits, self.rows_kept + 1
        if count and _has_nan(logits):  # Kernels make indices of them, and check no bounds.
            raise ModelError("the model's outputs are NaN or infinite")
        self.rows_kept, self.rows_waiting = self.rows_kept + count, 0
        if self.is_thinned:  # The first rows may stand on the last pull's last.
            logits, first_count = np.concatenate((self._last_logits, logits)), first_count - len(self._last_logits)
            if len(self._last_logits):
                features = np.concatenate((self._last_features, features)) if count else self._last_features
            self._last_logits, self._last_features = logits[-1:], features[-1:]
        return Frames(self.model.spec, self.head, marks, logits, first_count, features)

    def process(self, samples: Floats) -> Frames:
        self.push(samples)
        return self.pull()

    def batches(self, samples: Floats) -> Iterator[Frames]:
        """As `process`, for audio of any length."""
        block = _BLOCK_S * self.sample_rate
        return (self.process(samples[start : start + block]) for start in range(0, max(1, len(samples)), block))

    def forget(self) -> None:
        """The rows of the next pull owe nothing to those before."""
        self._state, self._filled = self.model.fresh_state, 0

    def _classify(self, features: Features, marks: Marks) -> Floats:
        if self._window is None or not self._state:
            logits, self._state = self.model.run(features, self._state)
            return logits
        starts, self._filled = window_starts(marks, self._filled, *self._window)
        logits, self._state = self.model.run_in_windows(features, self._state, starts.tolist())
        return logits
