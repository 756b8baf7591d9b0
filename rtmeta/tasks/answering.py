"""Who answered an outbound call. A person says little and waits for a reply; a recording talks on."""

from typing import Literal

from rtmeta.core.event import Event

AnsweredBy = Literal["human", "machine", "unknown"]

_MIN_SYLLABLE_S, _MIN_GREETING_S = 0.11, 0.15  # Noise passes for speech in shorter runs.
# The pause that a person leaves: long enough to outlast a recording's commas, and over by the deadline.
_PAUSE_S, _SHORTEST_PAUSE_S, _DEADLINE_S = 1.1, 0.5, 2.8
_MAX_GREETING_S, _MIN_MACHINE_SPEECH_S = 2.35, 1.5
_MAX_BEEP_S, _MAX_BEEP_PAUSE_S = 2.0, 1.3
_AFTER_BEEP_S = 1.5  # A line may also beep as it connects a person.
_NO_SPEECH_S = 6.0  # Longer than any ringback is off.
_BY_TONE: dict[str | None, AnsweredBy] = {"sit": "machine", "fax": "machine"}
_BY_TONE |= dict.fromkeys(("busy", "congestion", "dial"), "unknown")


class AnsweringMachineDetector:
    """Takes a call's rows and tones in order of time, until it has an answer."""

    def __init__(self) -> None:
        self.answer: AnsweredBy | None = None
        self.tone_since_s: float | None = None
        """The start of a tone that is sounding, and may turn out to be a beep."""
        self._first_speech_s = self._last_speech_s = self._speech_s = self._run_s = 0.0
        self._waiting_since_s = 0.0
        self._beep_s: float | None = None

    def hear(self, end_s: float, length_s: float, is_speech: bool) -> Event | None:
        """The row that ends at `end_s`."""
        if self.answer:
            return None
        self._run_s = self._run_s + length_s if is_speech else 0.0
        if is_speech:
            if self._run_s < _MIN_SYLLABLE_S:
                return None
            if not self._speech_s:
                self._first_speech_s = end_s - self._run_s
            self._speech_s, self._last_speech_s = self._speech_s + min(self._run_s, end_s - self._last_speech_s), end_s
            is_long = end_s - self._first_speech_s > _MAX_GREETING_S and self._speech_s > _MIN_MACHINE_SPEECH_S
            return self._settle("machine", end_s, 0.9) if is_long else None
        pause_s = end_s - self._last_speech_s
        if self._speech_s >= _MIN_GREETING_S:
            if self._may_be_beeping(end_s):
                return None
            if pause_s >= _PAUSE_S:
                return self._settle("human", end_s, 0.9)
            is_due = pause_s >= _SHORTEST_PAUSE_S and end_s - self._first_speech_s >= _DEADLINE_S
            return self._settle("human", end_s, 0.7) if is_due else None
        if pause_s >= _SHORTEST_PAUSE_S:
            self._speech_s = 0.0  # a click or a breath
        if self._beep_s is not None and end_s - self._beep_s >= _AFTER_BEEP_S:
            return self._settle("machine", end_s, 0.7)
        return self._settle("unknown", end_s, 0.0) if end_s - self._waiting_since_s >= _NO_SPEECH_S else None

    def hear_ringing(self, time_s: float) -> None:
        """Ringback, or music in its place, was sounding: nobody has answered yet."""
        self._waiting_since_s = max(self._waiting_since_s, time_s)

    def hear_tone(self, event: Event, now_s: float) -> Event | None:
        if self.answer:
            return None
        if event.type == "tone" and event.value in _BY_TONE:
            answer = _BY_TONE[event.value]
            return self._settle(answer, now_s, 1.0 if answer == "machine" else 0.0)
        if event.type == "beep" and self._speech_s >= _MIN_GREETING_S and event.time_s > self._first_speech_s:
            return self._settle("machine", now_s, 0.9)
        if event.type == "beep" and event.confidence > 0.5:
            self._beep_s = event.time_s
        return None

    def finish(self, end_s: float) -> Event | None:
        if self.answer:
            return None
        if self._speech_s < _MIN_GREETING_S and self._beep_s is not None:
            return self._settle("machine", end_s, 0.7)
        if self._speech_s >= _MIN_GREETING_S and end_s - self._last_speech_s >= _SHORTEST_PAUSE_S:
            return self._settle("human", end_s, 0.7)
        return self._settle("unknown", end_s, 0.0)

    def _may_be_beeping(self, now_s: float) -> bool:
        if (start_s := self.tone_since_s) is None or now_s - start_s > _MAX_BEEP_S:
            return False
        return self._first_speech_s < start_s < self._last_speech_s + _MAX_BEEP_PAUSE_S

    def _settle(self, answer: AnsweredBy, time_s: float, confidence: float) -> Event:
        self.answer = answer
        return Event("answered_by", round(time_s, 3), answer, confidence)
