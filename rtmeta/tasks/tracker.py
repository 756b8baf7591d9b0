"""Follow a live stream from voice to voice."""

from collections.abc import Callable
from dataclasses import dataclass

from rtmeta.core.buffer import Chunk
from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.tasks.decision import choose_label
from rtmeta.tasks.monitor import NOBODY, Monitor
from rtmeta.tasks.timeline import Segmenter
from rtmeta.tasks.votes import Trace, calibrate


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

    A `Monitor` gives the early decision, and decides afresh after each long pause. Its rows also go to the segmenter
    that makes timelines, which speaks up when the label changes.
    """

    def __init__(
        self,
        open_monitor: Callable[..., Monitor],
        segmenter: Segmenter,
        min_confidence: float,
        on_event: Callable[[Event], object] | None,
    ) -> None:
        self.monitor = open_monitor(on_frames=self._add)
        """Give the prompt to this, and the audio only to the tracker."""
        self._segmenter, self._min_confidence, self._on_event = segmenter, min_confidence, on_event
        self._speech_from_s: float | None = None
        self._turn: Turn | None = None
        self._turns: list[Turn] = []

    def push(self, chunk: Chunk) -> list[Turn]:
        """Hear bytes in the tracker's encoding, or an int16 or float array. Returns the turns that it decides."""
        return self._report(self.monitor.push(chunk))

    @property
    def current(self) -> Decision:
        """The decision on the voice that is speaking, settled or not."""
        return self._turn.decision if self._turn else self.monitor.current

    def finish(self) -> list[Turn]:
        """End the audio: decide on a voice that was cut short, and close the timeline."""
        events = self.monitor.finish()
        self._end_turn()
        self._segmenter.finish()
        return self._report(events)

    def _report(self, events: list[Event]) -> list[Turn]:
        if self._on_event:
            for event in events:
                self._on_event(event)
        turns, self._turns = self._turns, []
        return turns

    def _add(self, frames: Frames) -> None:
        self._segmenter.add(frames)
        self.monitor.pass_wanted_at_s = self._segmenter.long_pause_from_s + HOP_S  # or new speech might hide it
        if self._speech_from_s is None and (trace := Trace(frames)).speech_s.any():
            self._speech_from_s = float(trace.time_s[trace.speech_s > 0][0])
        if self._turn is None and self._speech_from_s is not None and (decision := self.monitor.decision):
            self._begin_turn(self._speech_from_s, decision)
        if self._segmenter.is_in_long_pause and not self.monitor.is_speaking:
            self._end_turn()
        elif self._turn:
            self._notice_change(self._turn.decision, frames)

    def _begin_turn(self, start_s: float, decision: Decision) -> None:
        self._turn = Turn(round(start_s, 3), decision)
        self._turns.append(self._turn)

    def _end_turn(self) -> None:
        if self._speech_from_s is None:
            return
        if self._turn is None and (decision := self.monitor.current).reason not in NOBODY:
            self._begin_turn(self._speech_from_s, decision)
        self.monitor.decide_afresh()
        self._speech_from_s = self._turn = None

    def _notice_change(self, told: Decision, frames: Frames) -> None:
        if (voice := self._segmenter.current_voice()) is None:
            return
        scores = calibrate(voice.sums, frames.head)
        label = choose_label(frames.head, scores, voice.speech_s, self._min_confidence)
        # The segmenter lags, and must not overrule a decision with audio older than that decision's own.
        if label in (UNKNOWN, told.label) or voice.end_s <= told.time_s:
            return
        now_s, speech_s = round(self._segmenter.time_s, 3), round(voice.speech_s, 3)
        by_label = dict(zip(frames.head.labels, scores, strict=True))
        self._begin_turn(
            voice.start_s, Decision(label, by_label, max(scores), "plateau", now_s, speech_s, told.kept_share)
        )
