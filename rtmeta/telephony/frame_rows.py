"""Frames as JSON rows, for a chart."""

import math
from typing import Any

from rtmeta.core.frames import Frames
from rtmeta.tasks.votes import Trace, calibrate

Row = dict[str, Any]
_MEMORY_S = 1.5  # of speech
_LONG_PAUSE_S = 1.0


class FrameRows:
    """A row's `scores` are on the last seconds of speech, so they follow a change of voice."""

    def __init__(self) -> None:
        self._sums: list[float] = []
        self._last_speech_s = -math.inf

    def read(self, frames: Frames, start_s: float = 0) -> list[Row]:
        trace, head, rows = Trace(frames), frames.head, []
        votes = iter((trace.weights[:, None] * trace.probabilities).tolist())
        kept = math.exp(-frames.hop_s / _MEMORY_S)
        columns = frames.time_s + start_s, frames.is_kept, frames.speech >= 0.5, frames.level_db, frames.pitch_hz
        for time_s, is_kept, is_speech, level_db, pitch_hz in zip(*(each.tolist() for each in columns), strict=True):
            if time_s - self._last_speech_s > _LONG_PAUSE_S:
                self._sums = [0.0] * len(head.labels)
            if is_speech:
                self._sums, self._last_speech_s = [kept * total for total in self._sums], time_s
            if is_kept:
                self._sums = [total + vote for total, vote in zip(self._sums, next(votes), strict=True)]
            scores = {label: round(p, 3) for label, p in zip(head.labels, calibrate(self._sums, head), strict=True)}
            row = {"time_s": round(time_s, 3), "is_speech": is_speech, "level_db": round(level_db, 1)}
            rows.append({**row, "pitch_hz": round(pitch_hz, 1) if pitch_hz > 0 else None, "scores": scores})
        return rows
