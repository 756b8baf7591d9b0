"""Where speech starts and ends."""

from dataclasses import dataclass

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.errors import OptionError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.sampling import Marks

_HYSTERESIS = 0.7  # Speech goes on while its probability is over this share of the threshold.
# An echo can peak just over the floor, and a room takes a syllable to be heard in a distant voice.
_OVER_ECHO_DB, _OVER_DISTANT_DB, _NEAR, _DISTANT, _DOUBT_S = 4.0, 18.0, 0.85, 0.6, 0.2
_OPENING_FRAMES = 36  # A voice that is there from the start is as likely a television's, and its room is yet unheard.
_UNREST_MEMORY_S = 1.0
_SLACK_S = 1e-6


@dataclass(frozen=True)
class ActivitySettings:
    threshold: float = 0.5
    min_speech_s: float = 0.03
    min_silence_s: float = 0.3

    def __post_init__(self) -> None:
        if not _is_number(self.threshold) or not 0 < self.threshold < 1:
            raise OptionError(f"threshold must be a probability between 0 and 1, not {self.threshold!r}")
        for name in ("min_speech_s", "min_silence_s"):
            if not _is_number(value := getattr(self, name)) or not 0 <= value < np.inf:
                raise OptionError(f"{name} must be a number of seconds, 0 or more, not {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float, np.number))


@brief_kernel
def _rate(marks: Marks, logits: Floats, first_count: int, speech: int, near: int, floor_db: float) -> Doubles:
    rows = np.zeros((len(marks), 3))
    for row in range(len(marks)):
        mark = marks[row]
        rows[row, 1] = mark["power"]
        if mark["is_fit"]:
            outputs = logits[mark["kept_count"] - first_count]
            power = mark["band_power"] if mark["is_kept"] else mark["power"]
            distance = (_NEAR - 1 / (1 + np.exp(-outputs[near]))) / (_NEAR - _DISTANT) if near >= 0 else 0
            distance = 1 if mark["frame"] < _OPENING_FRAMES else min(max(distance, 0), 1)
            margin_db = _OVER_ECHO_DB + (_OVER_DISTANT_DB - _OVER_ECHO_DB) * distance
            rows[row, 0] = 1 / (1 + np.exp(-outputs[speech])) if speech >= 0 else 1
            rows[row, 2] = power < 10 ** ((floor_db + margin_db) / 10)
    return rows


def rate_rows(frames: Frames, min_level_db: float) -> list[list[float]]:
    """Each row's `speech`, its power, and 1 if it is in doubt. On a few rows, `Frames`' arrays cost far more."""
    near = frames.spec.find("near", "probability")
    columns = frames.spec.speech_column, near.column if near else -1
    rows: list[list[float]] = _rate(frames.marks, frames.logits, frames.first_count, *columns, min_level_db).tolist()
    return rows


class VoiceActivityDetector:
    """Takes each row's probability of the caller's speech, in order."""

    def __init__(self, settings: ActivitySettings) -> None:
        self.is_speaking = False
        self.change_due_s: float | None = None
        """If the rows go on as they are, when one will end that starts or ends the speech."""
        self._settings = settings
        self._changed_s = self._sum = 0.0
        self._rows = 0
        self._unrest = 0.0  # how near other sounds have lately come to passing for speech
        self._last_two = 0.0, 0.0  # which may be the speech's own start

    def hear(self, start_s: float, end_s: float, speech: float, is_in_doubt: bool = False) -> Event | None:
        """A row `is_in_doubt` if it may yet turn out to be another voice."""
        settings, (earlier, last) = self._settings, self._last_two
        self._unrest = max(self._unrest * (1 - (end_s - start_s) / _UNREST_MEMORY_S), earlier)
        self._last_two = last, 0.0 if self.is_speaking else speech
        if (speech >= settings.threshold * (_HYSTERESIS if self.is_speaking else 1)) == self.is_speaking:
            self.change_due_s = None
            return None
        if self.change_due_s is None:
            self._changed_s, self._sum, self._rows = start_s, 0.0, 0
            self.change_due_s = start_s + (settings.min_silence_s if self.is_speaking else settings.min_speech_s)
        self._sum, self._rows = self._sum + speech, self._rows + 1
        if self._rows == 1 and not self.is_speaking and speech < settings.threshold + self._unrest:
            return None  # One row starts speech only if it stands out.
        if is_in_doubt and not self.is_speaking and end_s - self._changed_s < _DOUBT_S:
            return None
        return self._change() if end_s >= self.change_due_s - _SLACK_S else None

    def finish(self, end_s: float) -> Event | None:
        if not self.is_speaking:
            return None
        if self.change_due_s is None:
            self._changed_s, self._sum, self._rows = end_s, 0.0, 1
        return self._change()

    def _change(self) -> Event:
        self.is_speaking, self.change_due_s = not self.is_speaking, None
        self._unrest, self._last_two = 0.0, (0.0, 0.0)
        time_s, speech = round(max(0.0, self._changed_s), 3), self._sum / self._rows
        return (
            Event("speech_start", time_s, None, speech)
            if self.is_speaking
            else Event("speech_end", time_s, None, 1 - speech)
        )
