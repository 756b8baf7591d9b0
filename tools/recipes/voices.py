"""Voices that the corpus lacks: pitch, vocal tract length and effort, each varied apart from the others."""

import numpy as np
import soxr
from scipy.signal import lfilter

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.resample import RATE_HZ
from tools.recipes.corpus import WIDE_HZ

PITCH_HOP = WIDE_HZ // 100
_UNVOICED_PERIOD = 80
_WINDOW = np.hanning(2049).astype(np.float32)


@kernel
def _pitch_marks(samples: Floats, pitch_hz: Floats) -> tuple[np.ndarray, np.ndarray]:
    """One mark per glottal pulse, on the waveform's peak, and whether it is voiced."""
    marks, voiced = np.empty(len(samples) // 16 + 2, np.int64), np.zeros(len(samples) // 16 + 2, np.bool_)
    upright = samples if np.sum(samples**3) > 0 else -samples
    count, at = 0, 0
    while at < len(samples) - 600:
        hz = pitch_hz[min(at // PITCH_HOP + 1, len(pitch_hz) - 1)]
        if hz > 0:
            period = int(WIDE_HZ / hz)
            slack = period // 8 if count and voiced[count - 1] else period // 2
            at += period - slack + np.argmax(upright[at + period - slack : at + period + slack + 1])
        else:
            at += _UNVOICED_PERIOD
        marks[count], voiced[count] = at, hz > 0
        count += 1
    return marks[:count], voiced[:count]


@kernel
def shift_pitch(samples: Floats, pitch_hz: Floats, ratio: float) -> Floats:
    """Pitch-synchronous overlap-add: the same pulses, and so the same formants, closer together or further apart.

    A vocoder would cost a hundred times more, too much to draw a new pitch for every example.
    """
    marks, voiced = _pitch_marks(samples, pitch_hz)
    out = np.zeros_like(samples)
    source, at = 1, float(marks[1]) if len(marks) > 2 else np.inf
    while source < len(marks) - 2 and at < len(samples) - 600:
        if abs(marks[source + 1] - at) <= abs(marks[source] - at):
            source += 1
            continue
        centre, period = marks[source], marks[source + 1] - marks[source]
        before = min(centre - marks[source - 1], int(at))
        # Grains wider than the new period would comb the spectrum at the old pitch.
        shrink = max(1.0, ratio**0.5) if voiced[source] else 1.0
        left, right = max(1, int(before / shrink)), max(1, int(period / shrink))
        for offset in range(-left, right):
            taper = _WINDOW[1024 + 1024 * offset // (left if offset < 0 else right)]
            out[int(at) + offset] += samples[centre + offset] * taper
        at += period / ratio if voiced[source] else period
    return out


def change_speed(samples: Floats, speed: float) -> Floats:
    """A larger or smaller speaker: pitch and formants move together."""
    return soxr.resample(samples, round(WIDE_HZ * speed), RATE_HZ, "MQ")


def raise_effort(samples: Floats, effort: float) -> Floats:
    """A raised voice has a flatter spectrum. `effort` runs from 0 to 1."""
    return lfilter(np.float32([1, -0.5 - 0.45 * effort]), np.float32([1, -0.5]), samples)
