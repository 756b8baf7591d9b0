"""Calls with other sounds than the caller's voice, as 8 kHz floats."""

import numpy as np
from scipy.signal import fftconvolve

from rtmeta.data.lines import through_soundfile

RATE_HZ, CALL_S = 8000, 8


def at_level(samples, level_db):
    """With the louder half of its 20 ms stretches at that level."""
    powers = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    powers = powers[powers > powers.max() / 1e6]
    return np.float32(samples * 10 ** (level_db / 20) / np.sqrt(powers[powers >= np.median(powers)].mean()))


def placed(samples, start_s, call_s=CALL_S):
    return np.pad(samples, (round(start_s * RATE_HZ), call_s * RATE_HZ))[: call_s * RATE_HZ]


def quiet_line(call_s=CALL_S):
    return np.float32(np.random.default_rng(0).normal(0, 4e-4, call_s * RATE_HZ))


def in_room(samples, direct_db):
    """With the direct sound that far over the reverberation."""
    response = np.random.default_rng(1).normal(size=3200) * np.geomspace(1, 1e-3, 3200)
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
    return fftconvolve(samples, response)[: len(samples)]


PATHS = {
    "plain": lambda samples: samples,
    "coloured": lambda samples: np.convolve(samples, np.random.default_rng(2).normal(size=24))[: len(samples)],
    "overdriven": lambda samples: np.clip(samples, -samples.max() / 5, samples.max() / 5),
    "coded": lambda samples: through_soundfile("GSM610", samples),
    "room": lambda samples: in_room(samples, 6),
}


def echo_of(prompt, delay_s, level_db, path="coloured"):
    return placed(at_level(PATHS[path](prompt), level_db), delay_s, len(prompt) // RATE_HZ)
