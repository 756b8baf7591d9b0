"""Fixed lines to evaluate on. Training draws its lines at random, in `lines`."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.random import Generator

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import excerpt, through_soundfile
from rtmeta.data.signals import unit_level

CONDITIONS = ("recorded", "phone", "noisy")
_NOISY_SNR_DB = 10
PHONE_LEVEL_DB = -26


@cache
def _telephone_band() -> Doubles:
    from scipy.signal import butter

    return np.asarray(butter(6, (300, 3400), "bandpass", fs=RATE_HZ, output="sos"))


def in_condition(samples: Floats, condition: str, random: Generator, noises: Sequence[Floats] = ()) -> Floats:
    """8 kHz audio as `recorded`, by `phone` (300 to 3400 Hz, µ-law), or `noisy` (noise at 10 dB SNR, then phone)."""
    if condition == "recorded" or not samples.any():
        return samples
    samples = unit_level(samples)
    if condition == "noisy":
        samples = samples + excerpt(random, noises, len(samples)) * np.float32(10 ** (-_NOISY_SNR_DB / 20))
    return by_phone(samples)


def by_phone(samples: Floats) -> Floats:
    """Unit level becomes `PHONE_LEVEL_DB`."""
    from scipy.signal import sosfilt  # It takes half a second to load.

    return through_soundfile("ULAW", sosfilt(_telephone_band(), samples) * 10 ** (PHONE_LEVEL_DB / 20))
