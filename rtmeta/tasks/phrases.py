"""Sum the frames' votes over *phrases*: speech within one window, with no pause in it."""

import operator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, brief_kernel
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.runner import Window, window_starts
from rtmeta.tasks.votes import Trace, Votes

_FIRST_FRAME, _LAST_FRAME, _SPEECH_S, _SURPLUS, _ROWS, _POWER, _NEAR, _SUMS = range(8)


@dataclass(slots=True)
class Phrase:
    start_s: float
    end_s: float
    speech_s: float
    sums: list[float]
    """The weighted confidence sum of each label."""
    power: float = 0.0
    near: float = 1.0
    """Means over its speech or, once joined, over the latest."""

    def joined(self, later: Phrase) -> Phrase:
        sums = list(map(operator.add, self.sums, later.sums, strict=True))
        return Phrase(self.start_s, later.end_s, self.speech_s + later.speech_s, sums, later.power, later.near)


@brief_kernel
def _gather(
    votes: Votes,
    probabilities: Doubles,
    starts: NDArray[np.intp],
    pause_frames: int,
    min_share: float,
    now_frame: float,
    open_row: Doubles,
) -> Doubles:
    """A row's *surplus* is its count of speech frames, less the count that `min_share` asks for."""
    closed = np.empty((len(votes) + 1, len(open_row)))
    count = window = 0
    for row in range(len(votes) + 1):
        frame = votes[row]["frame"] if row < len(votes) else now_frame
        is_start = window < len(starts) and starts[window] == row
        window += is_start
        if open_row[_SPEECH_S] > 0 and (is_start or frame - open_row[_LAST_FRAME] >= pause_frames):
            for column in range(len(open_row)):
                closed[count, column], open_row[column] = open_row[column], 0
            count += closed[count, _SURPLUS] > 0
        if row == len(votes):
            break
        if votes[row]["speech_s"] > 0:
            if open_row[_SPEECH_S] == 0:
                open_row[_FIRST_FRAME], open_row[_SURPLUS] = frame, 0
            open_row[_LAST_FRAME] = frame
            open_row[_SPEECH_S] += votes[row]["speech_s"]
            open_row[_SURPLUS] += 1
            open_row[_ROWS] += 1
            open_row[_POWER] += (votes[row]["power"] - open_row[_POWER]) / open_row[_ROWS]
            open_row[_NEAR] += (votes[row]["near"] - open_row[_NEAR]) / open_row[_ROWS]
            for label in range(len(open_row) - _SUMS):
                open_row[_SUMS + label] += votes[row]["weight"] * probabilities[row, label]
        open_row[_SURPLUS] -= min_share
    return closed[:count]


class PhraseFinder:
    """Drops phrases in which at most `min_speech_share` of the frames pass for speech, as a few do in music."""

    def __init__(self, labels: int, window: Window, min_speech_share: float) -> None:
        self._open_row = np.zeros(_SUMS + labels)
        self._window, self._filled, self._min_share = window, 0, float(min_speech_share)

    @property
    def has_open_phrase(self) -> bool:
        return bool(self._open_row[_SPEECH_S])

    @property
    def is_in_speech(self) -> bool:
        return self.has_open_phrase and bool(self._open_row[_SURPLUS] > 0)

    def add(self, frames: Frames, now_s: float) -> list[Phrase]:
        """The phrases that have ended, given that every frame before `now_s` has voted."""
        trace, window, hops = Trace(frames), self._window, frames.spec.hops
        starts, self._filled = window_starts(frames.marks, self._filled, *window)
        rules = window.pause_frames, self._min_share, now_s / HOP_S
        rows = _gather(trace.votes, trace.probabilities, starts, *rules, self._open_row).tolist()
        return [
            Phrase(
                r[_FIRST_FRAME] * HOP_S, (r[_LAST_FRAME] + hops) * HOP_S, r[_SPEECH_S], r[_SUMS:], r[_POWER], r[_NEAR]
            )
            for r in rows
        ]
