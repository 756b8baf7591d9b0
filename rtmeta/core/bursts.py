"""Bursts: stretches in which one tone, or one call-progress pair, holds its frequency and its level."""

from typing import NamedTuple

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, subroutine
from rtmeta.core.peaks import BAND_HZ, BAND_POWER, FIRST_HZ, FIRST_POWER, SECOND_POWER, TOTAL_POWER

HISTORY_FRAMES = 256
_BAND_HZ = (320, 660)  # Here a tone may be a pair or modulated, which a frame is too short to resolve.
_MIN_POWER, _MIN_SHARE = 10 ** (-52 / 10), 0.6
_MAX_OFFSET_HZ, _MAX_RISE, _MAX_FALL = 55.0, 10 ** (6 / 10), 10 ** (8 / 10)
_MAX_DRIFT_HZ, _MAX_DRIFT_DB = 12.0, 3.0
_SUDDEN_RISE = 10 ** (11 / 10)
_MIN_FRAMES, _EDGE_FRAMES = 13, 2
_GAP_FRAMES = 5  # Less is a lost packet or a beat.
_REPORT_EVERY_FRAMES, _MAX_SUMMARY_FRAMES = 30, 200

_CURSOR, _START, _LAST, _COUNT, _SUM_HZ, _SUM_POWER, _TOP_POWER, _BEFORE, BURST_STATE_SIZE = range(9)


class Burst(NamedTuple):
    """Levels are in dB, and all but the first are relative to it."""

    start_frame: float
    end_frame: float
    has_ended: float
    hz: float
    level_db: float
    drift_hz: float
    """Between the thirds of the burst."""
    drift_db: float
    jitter_hz: float
    """From frame to frame."""
    ripple: float
    """The deviation of the power over its mean: pairs beat."""
    peak_share: float
    """Of the band's power, in the strongest peak."""
    rest_db: float
    """All other sound."""
    second_db: float
    """The second peak."""
    before_db: float
    after_db: float


BURST_COLUMNS = len(Burst._fields)


def open_burst_start(state: Doubles) -> float | None:
    """The first frame of what began suddenly, and may become a burst."""
    is_open = state[_COUNT] > _EDGE_FRAMES and state[_SUM_POWER] / state[_COUNT] > _SUDDEN_RISE * state[_BEFORE]
    return float(state[_START]) if is_open else None


@subroutine
def _tone(peaks: Floats, frame: int) -> tuple[float, float]:
    row = frame % len(peaks)
    if _BAND_HZ[0] < peaks[row, FIRST_HZ] < _BAND_HZ[1]:
        return peaks[row, BAND_HZ], peaks[row, BAND_POWER]
    return peaks[row, FIRST_HZ], peaks[row, FIRST_POWER]


@subroutine
def _least_power(peaks: Floats, first: int, last: int) -> float:
    least = np.inf
    for frame in range(first, last + 1):
        least = min(least, peaks[frame % len(peaks), TOTAL_POWER])
    return least


@subroutine
def _db(ratio: float) -> float:
    return float(10 * np.log10(max(ratio, 1e-10)))


@subroutine
def _summarise(peaks: Floats, state: Doubles, has_ended: bool, out: Doubles) -> bool:
    """False if it is too unsteady to be a tone, as most in a voice are."""
    last = int(state[_LAST]) - _EDGE_FRAMES
    first = max(int(state[_START]) + _EDGE_FRAMES, last - _MAX_SUMMARY_FRAMES)
    usual, thirds = state[_SUM_POWER] / state[_COUNT], np.zeros((3, 4))
    peak = second = rest = squares = peak_hz_squares = 0.0
    for frame in range(first, last + 1):
        (hz, power), row = _tone(peaks, frame), peaks[frame % len(peaks)]
        if power * _MAX_FALL > usual:
            third = thirds[3 * (frame - first) // (last + 1 - first)]
            third[0], third[1] = third[0] + 1, third[1] + power
            third[2], third[3] = third[2] + power * hz, third[3] + power * row[FIRST_HZ]
            peak, second, rest = peak + row[FIRST_POWER], second + row[SECOND_POWER], rest + row[TOTAL_POWER] - power
            squares, peak_hz_squares = squares + power**2, peak_hz_squares + power * np.float64(row[FIRST_HZ]) ** 2
    count, total, peak_hz = sum(thirds[:, 0]), sum(thirds[:, 1]), sum(thirds[:, 3]) / sum(thirds[:, 1])
    moments = thirds[:, 3] if peak > 0.85 * total else thirds[:, 2]  # Noise moves a peak less than it does the band.
    powers, frequencies, mean = thirds[:, 1] / thirds[:, 0], moments / thirds[:, 1], total / count
    after = _least_power(peaks, int(state[_LAST]) + _GAP_FRAMES - 1, int(state[_LAST]) + _GAP_FRAMES)
    summary = (
        state[_START],
        state[_LAST] + 1,
        1.0 * has_ended,
        sum(moments) / total,
        _db(mean),
        max(frequencies) - min(frequencies),
        _db(max(powers) / min(powers)),
        np.sqrt(max(0, peak_hz_squares / total - peak_hz**2)),
        np.sqrt(max(0, squares / count / mean**2 - 1)),
        peak / total,
        _db(rest / total),
        _db(second / total),
        _db(state[_BEFORE] / mean),
        _db(after / mean) if has_ended else 0.0,
    )
    for column in range(BURST_COLUMNS):
        out[column] = summary[column]
    return bool(summary[5] < _MAX_DRIFT_HZ and summary[6] < _MAX_DRIFT_DB)


@subroutine
def follow_bursts(peaks: Floats, newest: int, state: Doubles, out: Doubles) -> bool:
    """Read a ring of peaks up to `newest`. True if `out` now holds a `Burst` that has ended or has grown longer."""
    while state[_CURSOR] <= newest:
        frame = int(state[_CURSOR])
        state[_CURSOR] += 1
        hz, power = _tone(peaks, frame)
        is_tone = power > max(_MIN_POWER, _MIN_SHARE * peaks[frame % len(peaks), TOTAL_POWER])
        is_long = state[_COUNT] > 0 and state[_LAST] + 1 - state[_START] >= _MIN_FRAMES
        if is_tone and (not state[_COUNT] or (power > state[_TOP_POWER] * _MAX_RISE and not is_long)):
            state[_START], state[_BEFORE] = frame, _least_power(peaks, frame - _GAP_FRAMES - 1, frame - 2)
            state[_COUNT] = state[_SUM_HZ] = state[_SUM_POWER] = state[_TOP_POWER] = 0
        elif not state[_COUNT]:
            continue
        elif not (
            is_tone
            and abs(hz - state[_SUM_HZ] / state[_SUM_POWER]) < _MAX_OFFSET_HZ
            and state[_SUM_POWER] / state[_COUNT] / _MAX_FALL < power <= state[_TOP_POWER] * _MAX_RISE
        ):
            if frame - state[_LAST] >= _GAP_FRAMES:
                is_burst = is_long and _summarise(peaks, state, True, out)
                state[_COUNT], state[_CURSOR] = 0, state[_LAST] + 1  # The next may have begun in the gap.
                if is_burst:
                    return True
            continue
        reports = (state[_LAST] - state[_START]) // _REPORT_EVERY_FRAMES if state[_COUNT] else 0
        state[_LAST], state[_COUNT], state[_TOP_POWER] = frame, state[_COUNT] + 1, max(state[_TOP_POWER], power)
        state[_SUM_HZ], state[_SUM_POWER] = state[_SUM_HZ] + hz * power, state[_SUM_POWER] + power
        is_due = (frame - state[_START]) // _REPORT_EVERY_FRAMES > max(reports, 1)
        if is_due and _summarise(peaks, state, False, out):
            return True
    return False
