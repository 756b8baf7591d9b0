"""Follow a live stream from voice to voice."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rtmeta.audio.cuts import WholeFrames
from rtmeta.audio.mislabelling import check_level
from rtmeta.core.buffer import Chunk, as_bytes
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.pcm import bytes_per_sample, decode
from rtmeta.core.spec import Head
from rtmeta.tasks.decision import choose_label
from rtmeta.tasks.stream import Stream
from rtmeta.tasks.timeline import Segmenter
from rtmeta.tasks.votes import Trace, calibrate

_TICKS_PER_S = 10


@dataclass(frozen=True)
class Turn:
    """A voice that has begun to speak, after a pause or in place of another. Times count from the first sample."""

    start_s: float
    decision: Decision

    @property
    def wait_s(self) -> float:
        return self.decision.time_s - self.start_s


class Tracker:
    """Belongs to one call and one thread at a time. Make one with `Engine.tracker`.

    A `Stream` gives the early decision, and is re-armed after each long pause. Beside it runs the segmenter that
    makes timelines, and speaks up when the voice changes. It is consulted on a fixed grid of audio time, so the
    turns do not depend on how the audio is cut.
    """

    def __init__(
        self,
        open_stream: Callable[[Callable[[Trace], object]], Stream],
        segmenter: Segmenter,
        head: Head,
        sample_rate: int,
        encoding: str,
        min_confidence: float,
    ) -> None:
        self._stream, self._segmenter, self._head = open_stream(self._note_speech), segmenter, head
        self._encoding, self._min_confidence = encoding, min_confidence
        self._whole_samples = WholeFrames(bytes_per_sample(encoding))
        self._tick = np.empty(sample_rate // _TICKS_PER_S, np.float32)
        self._filled = 0
        self._armed_at_s = 0.0
        self._speech_from_s: float | None = None
        self._turn: Turn | None = None

    def push(self, chunk: Chunk) -> list[Turn]:
        """Hear bytes in the tracker's encoding, or an int16 or float array. Returns the turns that it decides."""
        samples, turns = self._samples(chunk), list[Turn]()
        check_level(samples)  # Refused whole, so that the stream and the segmenter stay in step.
        while len(samples):
            part, samples = samples[: len(self._tick) - self._filled], samples[len(self._tick) - self._filled :]
            if self._turn is None and (decision := self._stream.push(part)):
                turns += self._begin_turn(decision)
            self._tick[self._filled : self._filled + len(part)] = part
            self._filled = (self._filled + len(part)) % len(self._tick)
            if not self._filled:
                self._segmenter.hear(self._tick)
                turns += self._rearm() if self._segmenter.is_in_long_pause else self._changed_turn()
        return turns

    @property
    def current(self) -> Decision:
        """The decision on the voice that is speaking, settled or not."""
        return self._turn.decision if self._turn else self._on_our_clock(self._stream.current)

    def finish(self) -> list[Turn]:
        """End the audio: decide on a voice that was cut short, and close the timeline."""
        self._segmenter.hear(self._tick[: self._filled])
        self._filled = 0
        turns = self._changed_turn() + self._rearm()
        self._segmenter.finish()
        return turns

    def _samples(self, chunk: Chunk) -> Floats:
        data, encoding = as_bytes(chunk, self._encoding)
        is_array = isinstance(chunk, np.ndarray) and chunk.dtype != np.uint8
        return decode(bytes(data) if is_array else self._whole_samples(bytes(data)), encoding)

    def _note_speech(self, trace: Trace) -> None:
        if self._speech_from_s is None and trace.speech_s.any():
            self._speech_from_s = self._armed_at_s + float(trace.time_s[trace.speech_s > 0][0])

    def _on_our_clock(self, decision: Decision) -> Decision:
        return replace(decision, time_s=round(self._armed_at_s + decision.time_s, 3))

    def _begin_turn(self, decision: Decision) -> list[Turn]:
        if decision.reason == "no_speech" or self._speech_from_s is None:
            return []
        self._turn = Turn(round(self._speech_from_s, 3), self._on_our_clock(decision))
        return [self._turn]

    def _rearm(self) -> list[Turn]:
        if self._speech_from_s is None:
            return []
        turns = [] if self._turn else self._begin_turn(self._stream.finish())
        self._stream.reset()
        self._armed_at_s, self._speech_from_s, self._turn = self._segmenter.time_s, None, None
        return turns

    def _changed_turn(self) -> list[Turn]:
        if self._turn is None or (voice := self._segmenter.current_voice()) is None:
            return []
        told = self._turn.decision
        scores = calibrate(voice.sums, self._head)
        label = choose_label(self._head, scores, voice.speech_s, self._min_confidence)
        # The segmenter lags, and must not overrule a decision with audio older than that decision's own.
        if label in (UNKNOWN, told.label) or voice.end_s <= told.time_s:
            return []
        now_s, speech_s = round(self._segmenter.time_s, 3), round(voice.speech_s, 3)
        by_label = dict(zip(self._head.labels, scores, strict=True))
        decision = Decision(label, by_label, max(scores), "plateau", now_s, speech_s, told.kept_share)
        self._turn = Turn(round(voice.start_s, 3), decision)
        return [self._turn]
