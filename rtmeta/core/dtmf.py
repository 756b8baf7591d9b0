"""Keys in the audio, to ITU-T Q.24."""

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, subroutine
from rtmeta.core.peaks import FIRST_HZ, FIRST_POWER, SECOND_HZ, SECOND_POWER, TOTAL_POWER

KEYS = "123A456B789C*0#D"
ROWS_HZ, COLUMNS_HZ = (697.0, 770.0, 852.0, 941.0), (1209.0, 1336.0, 1477.0, 1633.0)
NO_KEY = -1

_TOLERANCE = 0.025  # 1.5% off must pass and 3.5% must not.
_MIN_POWER = 10 ** (-50 / 10)  # of each tone
_MAX_ROW_TWIST, _MAX_COLUMN_TWIST = 10 ** (10.5 / 10), 10 ** (7 / 10)
_MIN_SHARE = 0.75
_PURE_REST, _CODEC_REST, _NOISE_REST = 0.015, 0.06, 4.0
# Three frames this even need more than the 23 ms that must not count, and fit in the 40 ms that must.
_FRAMES, _MAX_SWING = 3, 10 ** (1.6 / 10)
_MAX_TONE_SWING, _MAX_DRIFT_HZ = 10 ** (2.5 / 10), 7.0
_ONSET_FRAMES, _MIN_RISE = 6, 10 ** (7 / 10)
# A pause of 40 ms parts two presses, and a break of 20 ms does not.
_PAUSE_FRAMES, _MIN_FALL, _MASKED_FRAMES = 3, 10 ** (6 / 10), 12

_KEY, _RUN, _HELD, _HELD_POWER, _QUIET, _ABSENT, KEY_STATE_SIZE = range(7)  # Keys are stored plus one.


@subroutine
def _tones(peaks: Floats, row: int) -> tuple[float, float, float, float]:
    """The lower peak's frequency and power, then the higher one's."""
    row %= len(peaks)
    if peaks[row, FIRST_HZ] < peaks[row, SECOND_HZ]:
        return peaks[row, FIRST_HZ], peaks[row, FIRST_POWER], peaks[row, SECOND_HZ], peaks[row, SECOND_POWER]
    return peaks[row, SECOND_HZ], peaks[row, SECOND_POWER], peaks[row, FIRST_HZ], peaks[row, FIRST_POWER]


@subroutine
def _key_of(peaks: Floats, frame: int) -> int:
    low_hz, low, high_hz, high = _tones(peaks, frame)
    if low + high < _MIN_SHARE * peaks[frame % len(peaks), TOTAL_POWER] or min(low, high) < _MIN_POWER:
        return NO_KEY
    if low > high * _MAX_ROW_TWIST or high > low * _MAX_COLUMN_TWIST:
        return NO_KEY
    for row in range(4):
        if abs(low_hz - ROWS_HZ[row]) < _TOLERANCE * ROWS_HZ[row]:
            for column in range(4):
                if abs(high_hz - COLUMNS_HZ[column]) < _TOLERANCE * COLUMNS_HZ[column]:
                    return 4 * row + column
    return NO_KEY


@subroutine
def _differ(one: float, other: float, ratio: float) -> bool:
    return one > other * ratio or other > one * ratio


@subroutine
def _is_steady(peaks: Floats, frame: int) -> bool:
    for one in range(frame - _FRAMES + 1, frame):
        for other in range(one + 1, frame + 1):
            a, b = _tones(peaks, one), _tones(peaks, other)
            if abs(a[0] - b[0]) > _MAX_DRIFT_HZ or abs(a[2] - b[2]) > _MAX_DRIFT_HZ:
                return False
            if _differ(a[1] + a[3], b[1] + b[3], _MAX_SWING):
                return False
            if _differ(a[1], b[1], _MAX_TONE_SWING) or _differ(a[3], b[3], _MAX_TONE_SWING):
                return False
    return True


@subroutine
def _stands_alone(peaks: Floats, start: int, frame: int) -> bool:
    """A vowel that passes through a key's frequencies was already sounding, or brings other harmonics."""
    (_, low, _, high), least = _tones(peaks, frame - 1), np.inf
    rest = peaks[(frame - 1) % len(peaks), TOTAL_POWER] - low - high
    for earlier in range(start - _ONSET_FRAMES, start + 1):
        least = min(least, peaks[earlier % len(peaks), TOTAL_POWER])
    if rest < _PURE_REST * (low + high) and frame - start >= _FRAMES:
        return True
    return bool(least * _MIN_RISE < low + high and rest < max(_CODEC_REST * (low + high), _NOISE_REST * least))


@subroutine
def follow_keys(peaks: Floats, frame: int, state: Doubles) -> tuple[int, int]:
    """Take one more frame from a ring of peaks. Returns a key newly pressed or `NO_KEY`, and its first frame."""
    key, power = _key_of(peaks, frame), peaks[frame % len(peaks), TOTAL_POWER]
    state[_RUN] = state[_RUN] + 1 if key + 1 == state[_KEY] else 1
    state[_KEY] = key + 1
    if state[_HELD]:
        state[_QUIET] = state[_QUIET] + 1 if power * _MIN_FALL < state[_HELD_POWER] else 0
        state[_ABSENT] = 0 if key + 1 == state[_HELD] else state[_ABSENT] + 1
        if state[_QUIET] >= _PAUSE_FRAMES or state[_ABSENT] >= _MASKED_FRAMES:
            state[_HELD], state[_RUN] = 0, 0
    if key == NO_KEY or key + 1 == state[_HELD] or state[_RUN] < _FRAMES or not _is_steady(peaks, frame):
        return NO_KEY, 0
    start = frame + 1 - int(min(state[_RUN], _MASKED_FRAMES))
    if not _stands_alone(peaks, start, frame):
        return NO_KEY, 0
    state[_HELD], state[_HELD_POWER], state[_QUIET], state[_ABSENT] = key + 1, power, 0, 0
    return key, start
