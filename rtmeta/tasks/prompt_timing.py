"""Keep out the echo of a prompt of which only the timing is known.

The first voice heard while it plays is taken for its echo, and only a far louder one for the caller.
"""

import math

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.echo import MAX_DELAY_S
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.sampling import Marks

_TAIL_S = MAX_DELAY_S + 0.1
# A line has no echo if it stays quiet for this long, or all through a prompt of at least that long.
_WAIT_S, _MIN_WAIT_S = 2.5, 1.0
_MIN_ECHO_S, _LEARNING_S = 0.1, 1.0  # of speech
_OVER_PEAK_TO_START, _OVER_PEAK_TO_GO_ON, _SYLLABLE_S = 10.0, 2.0, 0.3
_FROM_S, _UNTIL_S, _ECHO_S, _PEAK, _BARGE_IN_S, _IS_MUTING = range(6)


@brief_kernel
def _may_be_echo(time_s: float, power: float, span_s: float, state: Doubles) -> bool:
    wait_s = min(_WAIT_S, max(state[_UNTIL_S] - state[_FROM_S], _MIN_WAIT_S))
    has_echo = state[_ECHO_S] >= _MIN_ECHO_S
    if state[_ECHO_S] < _LEARNING_S and (has_echo or time_s - state[_FROM_S] < wait_s):
        state[_ECHO_S], state[_PEAK] = state[_ECHO_S] + span_s, max(state[_PEAK], power)
        return True
    if power > state[_PEAK] * _OVER_PEAK_TO_START:
        state[_BARGE_IN_S] = time_s
    is_barge_in = time_s - state[_BARGE_IN_S] <= _SYLLABLE_S and power > state[_PEAK] * _OVER_PEAK_TO_GO_ON
    return bool(has_echo and not is_barge_in)


@brief_kernel
def _mute(marks: Marks, logits: Floats, first_count: int, speech: int, start_s: float, state: Doubles) -> int:
    count = 0
    for row in range(len(marks)):
        mark, time_s = marks[row], start_s + marks[row]["frame"] * HOP_S
        if not state[_FROM_S] <= time_s < state[_UNTIL_S] + _TAIL_S:
            continue
        if mark["is_kept"]:
            is_speech = speech < 0 or logits[mark["kept_count"] - first_count, speech] >= 0
            span_s = min(mark["span_frames"], 4) * HOP_S
            state[_IS_MUTING] = not is_speech or _may_be_echo(time_s, mark["band_power"], span_s, state)
            count += is_speech and state[_IS_MUTING] > 0
        if state[_IS_MUTING]:
            mark["is_kept"] = mark["is_fit"] = False
    return count


class PromptTiming:
    """Times count from the start of the call."""

    def __init__(self, start_s: float) -> None:
        self._state = np.array([start_s, math.inf, 0, 0, -math.inf, 0])

    @property
    def start_s(self) -> float:
        return float(self._state[_FROM_S])

    @property
    def is_playing(self) -> bool:
        return bool(self._state[_UNTIL_S] == math.inf)

    def end(self, time_s: float) -> None:
        """Infinity takes an earlier end back."""
        self._state[_UNTIL_S] = time_s

    def may_echo_after(self, time_s: float) -> bool:
        return bool(time_s < self._state[_UNTIL_S] + _TAIL_S)

    def mute_echo(self, frames: Frames, start_s: float) -> int:
        """In place, in frames whose clock began at `start_s`. Returns how many rows of speech that was."""
        return _mute(frames.marks, frames.logits, frames.first_count, frames.spec.speech_column, start_s, self._state)
