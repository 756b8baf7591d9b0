"""A monitor in the place of a call's first stream, for a call that is followed or outbound."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.engine import Engine
from rtmeta.tasks.monitor import Monitor
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols.events import AudioFormat
from rtmeta.telephony.server.following import Following

GREETING_OVER_S = 3.0
"""A machine that is quiet for this long is taken to record with no beep."""
_TURN_PAUSE_S = 1.0


class Monitoring:
    """Passes the events on, and knows when the call's result is due. Its clock runs on over a change of codec."""

    monitor: Monitor

    def __init__(self, options: CallOptions, following: Following | None) -> None:
        self._options, self._following = options, following
        self._time_s = self._start_s = self._quiet_since_s = self._prompt_at_s = self.waited_until = 0.0
        self._beep_s: float | None = None
        self._tone: str | None = None
        self._is_ringing, self._has_concluded = options.outbound, False

    def open(self, engine: Engine, heard: AudioFormat, on_frames: Callable[[Frames], object]) -> Monitor:
        def tell_frames(frames: Frames) -> None:
            on_frames(frames)
            if self._following:
                self._following.tell_frames(frames, self._start_s)

        if self._time_s and self.monitor.is_speaking:
            self._note([Event("speech_end", self._time_s - self._start_s)])
        self._bytes_per_s = heard.sample_rate * BYTES_PER_SAMPLE[heard.encoding]
        self._start_s, options = self._time_s, self._options
        self.monitor = engine.monitor(
            heard.sample_rate,
            heard.encoding,
            outbound=options.outbound,
            min_confidence=options.min_confidence,
            max_speech_s=options.max_speech_s,
            min_level_db=options.min_level_db,
            on_frames=tell_frames,
        )
        return self.monitor

    def push(self, audio: bytes) -> bool:
        """Whether the result is due, which it is only once."""
        self._time_s += len(audio) / self._bytes_per_s
        if self._is_ringing:  # The monitor has a limit of its own for a line on which nothing rings.
            self.waited_until = asyncio.get_running_loop().time()
        if events := self.monitor.push(audio):
            self._note(events)
        if not self._has_concluded:
            return self._is_due
        if self._options.decide_again and self.monitor.decision and self._quiet_s >= _TURN_PAUSE_S:
            self.monitor.decide_afresh()
        return False

    def note_prompt(self) -> None:
        self._prompt_at_s = self._time_s

    def push_key(self, key: str) -> None:
        self._note(self.monitor.push_key(key))

    def finish(self) -> None:
        self._note(self.monitor.finish())

    def _note(self, events: list[Event]) -> None:
        for event in events:
            event = replace(event, time_s=round(self._start_s + event.time_s, 3))
            match event.type:
                case "speech_start" | "answered_by":
                    self._is_ringing = False
                case "speech_end":
                    self._quiet_since_s = event.time_s
                case "beep":
                    self._beep_s = event.time_s
                case "tone" if event.value != "ringback":
                    self._tone = event.value
            if self._following:
                self._following.tell_event(event)

    @property
    def _quiet_s(self) -> float:
        return 0 if self.monitor.is_speaking else self._time_s - self._quiet_since_s

    @property
    def _is_due(self) -> bool:
        monitor, options, quiet_s = self.monitor, self._options, self._quiet_s
        if not options.outbound:
            unprompted_s = min(quiet_s, self._time_s - self._prompt_at_s)
            return monitor.decision is not None or unprompted_s >= options.no_speech_timeout_s
        if monitor.answered_by != "machine" or not options.wait_for_beep:
            return monitor.answered_by is not None
        return self._has_just_beeped or quiet_s >= GREETING_OVER_S or self._tone is not None

    @property
    def _has_just_beeped(self) -> bool:
        """Some greetings also begin with a beep."""
        return self._beep_s is not None and self._beep_s >= self._quiet_since_s and not self.monitor.is_speaking

    def conclude(self, others: list[Decision], findings: dict[str, object]) -> tuple[list[Decision], dict[str, object]]:
        """A machine's voice is not reported as the called person's, by any model."""
        self._has_concluded = True
        if not self._options.outbound:
            return [self.monitor.current, *others], findings
        findings |= {"answered_by": self.monitor.answered_by or UNKNOWN, "tone": self._tone}
        if self.monitor.answered_by in ("machine", None):
            others = [replace(decision, label=UNKNOWN) for decision in others]
            findings |= {"pitch_hz": None, "beep_s": self._beep_s if self._has_just_beeped else None}
        return [self.monitor.current, *others], findings
