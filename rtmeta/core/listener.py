"""One voice's way through the front end, the model and the sums."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.combination import Evidence, cast_votes
from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.decision import UNKNOWN, Decision, Reason
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.model import Model
from rtmeta.core.sampling import GAP, Sampling
from rtmeta.core.trace import Trace

_BLOCK_S = 8  # Long audio is taken in pieces that stay in the processor's cache.


@brief_kernel
def _window_starts(marks: Doubles, filled: int, window_frames: int, pause_frames: int) -> tuple[NDArray[np.intp], int]:
    """The rows that begin a window, and the frames in the last window."""
    starts, count = np.empty(len(marks), np.intp), 0
    for row in range(len(marks)):
        if filled >= window_frames or marks[row, GAP] >= pause_frames:
            starts[count], count, filled = row, count + 1, 0
        filled += 1
    return starts[:count], filled


class Listener:
    """Hears all that it is given. When to stop is `Stream`'s business."""

    def __init__(
        self, model: Model, sampling: Sampling, sample_rate: int, on_frames: Callable[[Trace], object] | None = None
    ) -> None:
        spec = model.spec
        self.evidence = Evidence(spec)
        self.on_frames = on_frames
        self.samples_heard = 0
        self._model, self._sample_rate = model, sample_rate
        self._front_end = FrontEnd(spec.features, sampling, sample_rate)
        self._state = model.fresh_state
        self._frames_kept = self._frames_in_window = 0
        self._weights = model.power_diff_weights
        if sampling.rate > spec.sampling.rate:  # Overlapping frames repeat each other, and must not add confidence.
            self._weights = self._weights * (spec.sampling.rate / sampling.rate)

    def hear(self, samples: Floats) -> None:
        block = _BLOCK_S * self._sample_rate
        if len(samples) > block:
            for start in range(0, len(samples), block):
                self.hear(samples[start : start + block])
            return
        features, marks = self._front_end.process(samples)
        self.samples_heard += len(samples)
        if not len(features):
            return
        spec = self._model.spec
        first = -self._frames_kept % spec.memory_frames if self._frames_kept else spec.memory_frames
        votes = self._vote(features, marks, range(first, len(features), spec.memory_frames))
        self.evidence.add(votes)
        self._frames_kept += len(votes)
        if self.on_frames is not None:
            self.on_frames(Trace(spec, votes))

    def hear_in_windows(
        self, samples: Floats, window_frames: int, pause_frames: int
    ) -> tuple[Doubles, NDArray[np.intp]]:
        """In place of `hear`, where voices take turns: the model forgets after each pause and each `window_frames`.

        Nothing is summed. Returns the votes, and the rows at which a window starts.
        """
        features, marks = self._front_end.process(samples)
        self.samples_heard += len(samples)
        starts, self._frames_in_window = _window_starts(marks, self._frames_in_window, window_frames, pause_frames)
        return self._vote(features, marks, starts.tolist()), starts

    def _vote(self, features: Floats, marks: Doubles, starts: Sequence[int]) -> Doubles:
        logits, self._state = self._model.run_in_windows(features, self._state, starts)
        return cast_votes(logits, marks, self._weights, len(self._model.spec.labels))

    def decide(self, reason: Reason, min_confidence: float) -> Decision:
        spec, speech_s = self._model.spec, self.evidence.speech_s
        scores = self.evidence.scores()
        confidence = max(scores)
        if speech_s < spec.stopping.min_speech_s:
            label, reason = UNKNOWN, "no_speech"
        elif reason == "deadline" or not confidence >= min_confidence or scores.count(confidence) > 1:
            label = UNKNOWN
        else:
            label = spec.labels[scores.index(confidence)]
        kept_share = self._frames_kept / max(1, self._front_end.frames_seen)
        time_s = self.samples_heard / self._sample_rate
        by_label = dict(zip(spec.labels, scores, strict=True))
        return Decision(label, by_label, confidence, reason, time_s, round(speech_s, 3), kept_share)
