"""Smart sampling: choose, by PowerDiff, the rows that are worth classifying."""

import math
import sys
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel, kernel, subroutine
from rtmeta.core.errors import OptionError
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S, HOP_SAMPLES, PAIR_OFFSET, PRE_EMPHASIS, WINDOW

DB_PER_STEP = 10 / math.log(10)  # c0 is a natural log of power
_FLOOR_RISE = 10 * HOP_S / DB_PER_STEP
_START_GRACE = 15 * _FLOOR_RISE  # A clip may start inside a word, so its first frames pass as above the floor.
_FLOOR_DEPTH = 25 / DB_PER_STEP
_LONGEST_GAP_IN_SPEECH = 15  # frames
_LEAST_POWER = 1e-20
_LEVEL_SAMPLES = 192  # round the centre of a row

Marks = NDArray[np.void]
MARK = np.dtype(
    [
        ("frame", np.int64),  # where the row starts, in hops of 10 ms
        ("power", np.float32),  # the mean square of its samples, less any DC offset
        ("band_power", np.float32),  # the same between 220 and 3,500 Hz; 0 unless the row is kept
        ("power_diff", np.float32),
        ("rise", np.float32),  # c0 over the noise floor's
        ("slope", np.float32),  # c0 over the last row's
        ("gap_frames", np.float32),  # since the last kept row
        ("span_frames", np.float32),  # that it stands for, if it is kept
        ("kept_count", np.int64),  # of rows since the start, this one included
        ("is_fit", np.bool_),
        ("is_kept", np.bool_),
    ],
    align=True,
)
"""What the front end notes of every row."""

_NEXT_FRAME, _REFERENCE, _FLOOR, _LAST_NEAR, _LAST_KEPT, _CREDIT, _LAST_FIT, _LAST_C0, _KEPT, _HOLDS = range(10)
_FRESH_STATE = np.array([0, -np.inf, np.inf, 0, -1e6, 0, -1e6, 0, 0, 0])
_WEIGHTS = np.square(WINDOW) / np.square(WINDOW).sum()


@dataclass(frozen=True)
class Sampling:
    """A row is *fit* when its PowerDiff is small and it stands above the noise floor; `rate` thins the fit ones.

    A live stream does not know the utterance's loudest frame, so PowerDiff is taken against a reference: the highest
    c0 so far, sinking by `decay_db_per_s`, and forgotten after `hold_s` with no frame near it. That is what stops a
    loud tone or a bang from hiding the speech after it.
    """

    rate: float = 1.0
    """The most rows to keep per 10 ms frame."""
    max_power_diff: int = 3
    min_rise_db: float = 1.5
    decay_db_per_s: float = 20.0
    hold_s: float = 0.2
    tone_range_db: float = 33.0
    """A single frame with only a sinusoid or two this near its spectrum's peak is a tone, and is dropped."""
    hangover_s: float = 0.0
    """Rows stay fit for this long after the sound, so that the model hears how it ends."""
    dynamic_range_db: float = 90.0
    """Sound further than this under full scale is silence."""

    def __post_init__(self) -> None:
        if not 0.001 <= self.rate <= 1:
            raise OptionError(f"the sampling rate is a share of frames, from 0.001 to 1, not {self.rate}")
        for name, value in vars(self).items():
            if not 0 <= value <= sys.float_info.max:
                raise OptionError(f"{name} must be a finite number, 0 or more, not {value}")

    @property
    def silence_c0(self) -> float:
        return -self.dynamic_range_db / DB_PER_STEP

    @property
    def tone_share(self) -> float:
        return 10 ** (-self.tone_range_db / 10)


@lru_cache(maxsize=256)
def settings_of(rule: Sampling, hops: int) -> Doubles:
    """In the units of `select`: rows of `hops` frames, and steps of c0."""
    rate, decay = min(1.0, rule.rate * hops), rule.decay_db_per_s * hops * HOP_S / DB_PER_STEP
    levels = rule.max_power_diff, rule.min_rise_db / DB_PER_STEP, decay, rule.silence_c0
    return np.array([rate, *levels, rule.hold_s / HOP_S, rule.hangover_s / HOP_S + 1e-6], float)


def join_marks(parts: list[Marks]) -> Marks:
    """NumPy takes ten times as long to concatenate arrays with fields."""
    return np.frombuffer(bytearray().join([part.tobytes() for part in parts]), MARK)


def fresh_state() -> Doubles:
    return _FRESH_STATE.copy()


@kernel
def frame_powers(signal: Floats, count: int, hop_samples: int) -> Floats:
    """Mean square of each emphasised, windowed frame, less any DC offset: exp(c0) up to a constant, with no FFT."""
    powers = np.empty(count, np.float32)
    emphasised = np.zeros(len(signal) + 256 - FRAME_SAMPLES, np.float32)
    for index in range(len(signal) - 1):
        emphasised[index] = signal[index + 1] - PRE_EMPHASIS * signal[index]
    weights = np.zeros(256, np.float32)  # Padded, so that the loop has no scalar remainder.
    for index in range(FRAME_SAMPLES):
        weights[index] = _WEIGHTS[index]
    for frame in range(count):
        start = np.uint64(frame * hop_samples)
        mean = square = np.float32(0)
        for index in range(256):
            sample = emphasised[start + np.uint64(index)]
            weighted = sample * weights[index]
            mean += weighted
            square += weighted * sample
        # Rounding leaves a trace of a large offset, which must not pass for sound.
        powers[frame] = square - mean * mean * np.float32(1.00001)
    return powers


@subroutine
def _level(signal: Floats, start: int) -> float:
    total = square = np.float32(0)
    for index in range(_LEVEL_SAMPLES):
        sample = signal[np.uint64(start + index)]
        total += sample
        square += sample * sample
    return max(float(square - total * total / _LEVEL_SAMPLES) / _LEVEL_SAMPLES, _LEAST_POWER)


@brief_kernel
def select(signal: Floats, hops: int, settings: Doubles, state: Doubles, marks: Marks) -> int:
    """Fill in a mark for each row. Returns how many are kept, or -1 if the audio is not finite."""
    rate, max_power_diff, min_rise, decay, silence_c0, hold, hangover = settings
    frame, reference, floor, last_near, last_kept, credit, last_fit, last_c0 = state[:_KEPT]
    if hops == 1:
        first, count, step, centre = 0, len(marks), HOP_SAMPLES, FRAME_SAMPLES // 2
    else:
        first, count, step, centre = PAIR_OFFSET, 2 * len(marks), PAIR_OFFSET, PAIR_OFFSET
    powers = frame_powers(signal[first:], count, step)  # One call, since each constant step would be compiled apart.
    kept, lead = 0, 1 + centre - _LEVEL_SAMPLES // 2
    for row in range(len(marks)):
        power = powers[row] if hops == 1 else (powers[2 * row] + powers[2 * row + 1]) * np.float32(0.5)
        level = _level(signal, row * hops * HOP_SAMPLES + lead)  # The first pair's starts before its frames do.
        if not abs(power) + level < np.inf:
            return -1
        c0 = max(np.log(max(power, np.float32(1e-30))), silence_c0)
        reference = c0 if frame - last_near > hold else max(c0, reference - decay)
        if frame == 0:
            floor, credit, last_c0 = c0 - min_rise - _START_GRACE - (hops - 1) * _FLOOR_RISE, 1 - rate, c0
        floor = min(c0, max(floor + hops * _FLOOR_RISE, c0 - _FLOOR_DEPTH))
        credit += rate
        if reference - c0 < max_power_diff + 0.5:
            last_near = frame
            if c0 > silence_c0 and c0 - floor >= min_rise:
                last_fit = frame
        mark, gap = marks[row], frame - last_kept
        mark["frame"], mark["power_diff"], mark["rise"], mark["slope"] = frame, reference - c0, c0 - floor, c0 - last_c0
        mark["power"], mark["band_power"] = level, 0
        mark["gap_frames"] = gap
        mark["span_frames"] = gap if gap <= _LONGEST_GAP_IN_SPEECH else min(gap, hops / rate)
        mark["is_fit"] = frame - last_fit <= hangover
        mark["is_kept"] = mark["is_fit"] and credit >= 1 - 1e-6
        if mark["is_kept"]:
            kept, last_kept, credit = kept + 1, frame, credit - 1
        elif not mark["is_fit"]:
            credit = min(credit, 1 - rate)  # A pause earns the next row and no more.
        frame, last_c0 = frame + hops, c0
    state[_NEXT_FRAME], state[_REFERENCE], state[_FLOOR], state[_LAST_C0] = frame, reference, floor, last_c0
    state[_LAST_NEAR], state[_LAST_KEPT], state[_CREDIT], state[_LAST_FIT] = last_near, last_kept, credit, last_fit
    return kept


@brief_kernel
def count_kept(marks: Marks, state: Doubles) -> None:
    """Once tones have lost their marks. A fit row that was thinned out shares the fate of the last one chosen."""
    for row in range(len(marks)):
        mark = marks[row]
        state[_HOLDS] = mark["is_kept"] or (state[_HOLDS] > 0 and mark["is_fit"])
        state[_KEPT] += mark["is_kept"]
        mark["kept_count"], mark["is_fit"] = state[_KEPT], state[_HOLDS] > 0
