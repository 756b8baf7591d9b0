"""Synthetic sounds with nobody speaking, drawn from wide families rather than from any one country's tone plan."""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.random import Generator

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.grid import HOP_SAMPLES, count_frames
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import frame_powers

_DTMF_ROWS_HZ, _DTMF_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def unit_level(samples: Floats | Doubles) -> Floats:
    """Scaled so that the loud stretches have an RMS of 1."""
    power = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    if not power.any():
        return samples.astype(np.float32)
    return np.asarray(samples / np.sqrt(power[power >= power.max() / 300].mean()), np.float32)


def find_onset(voice: Floats) -> int:
    """The first sample of the first 60 ms that stay within 18 dB of the loudest frame."""
    power = frame_powers(voice, count_frames(len(voice)), HOP_SAMPLES)
    if len(power) < 6:
        return 0
    return int(np.argmax(np.convolve(power > power.max() / 63, np.ones(6), "valid"))) * HOP_SAMPLES


def _sines(random: Generator, size: int, hz: Doubles, amplitudes: Doubles) -> Floats:
    turns = np.outer(hz / RATE_HZ, np.arange(size)) + random.random((len(hz), 1))
    return np.asarray(amplitudes.astype(np.float32) @ np.sin((2 * np.pi * turns).astype(np.float32)))


def _cadence(random: Generator, size: int) -> Floats:
    on, off = log_uniform(random, 0.05, 3) * RATE_HZ, log_uniform(random, 0.04, 1.5) * RATE_HZ
    return (np.arange(size) % int(on + off) < on).astype(np.float32)


def _progress_tone(random: Generator, size: int) -> Floats:
    base = log_uniform(random, 300, 750) if random.random() < 0.7 else random.uniform(700, 3000)
    hz = base + np.cumsum([0, log_uniform(random, 15, 250), log_uniform(random, 15, 250)])[: random.integers(1, 4)]
    return _sines(random, size, hz, random.uniform(0.5, 1, len(hz))) * _cadence(random, size)


def _in_steps(random: Generator, size: int, step: Callable[[int], Floats], longest_s: float) -> Floats:
    parts, total = [], 0
    while total < size:
        parts += [step(int(log_uniform(random, 0.05, longest_s) * RATE_HZ))]
        parts += [np.zeros(int(log_uniform(random, 0.002, 0.3) * RATE_HZ), np.float32)]
        total += len(parts[-1]) + len(parts[-2])
    return np.concatenate(parts)[:size]


def _dialling(random: Generator, size: int) -> Floats:
    def key(length: int) -> Floats:
        hz = np.array([random.choice(_DTMF_ROWS_HZ), random.choice(_DTMF_COLUMNS_HZ)]) * random.uniform(0.98, 1.02)
        return _sines(random, length, hz, random.uniform(0.6, 1, 2))

    return _in_steps(random, size, key, 0.4)


def _hum(random: Generator, size: int) -> Floats:
    base = random.uniform(47, 63) * random.choice([1, 1, 2]) if random.random() < 0.75 else log_uniform(random, 30, 400)
    orders = np.arange(1, random.integers(5, 32), random.choice([1, 1, 2]))
    orders = orders[orders * base < RATE_HZ / 2]
    roughness_db = random.normal(0, random.uniform(0, 8), len(orders))
    amplitudes = orders ** -random.uniform(0, 1.5) * 10 ** (roughness_db / 20)
    return _sines(random, size, np.asarray(orders * base, np.float64), amplitudes)


def _modem(random: Generator, size: int) -> Floats:
    """Frequency-shift keying, warbles and sirens."""
    time_s = np.arange(size) / RATE_HZ
    if random.random() < 0.5:
        swing = random.choice([-1, 1], size)[(time_s * log_uniform(random, 5, 1200)).astype(int)]
    else:
        swing = np.sin(2 * np.pi * log_uniform(random, 0.3, 30) * time_s)
    hz = random.uniform(500, 2400) * (1 + random.uniform(0.02, 0.3) * swing)
    return np.asarray(np.sin(2 * np.pi * np.cumsum(hz) / RATE_HZ), np.float32)


def melody(random: Generator, size: int) -> Floats:
    orders = np.arange(1.0, 16)
    timbre = orders ** -random.uniform(0.3, 2) * random.uniform(0.2, 1, len(orders))
    key_hz, fade_s = log_uniform(random, 90, 500), log_uniform(random, 0.08, 3)

    def note(length: int) -> Floats:
        hz = key_hz * 2 ** (random.integers(13) / 12) * orders
        fade = np.exp(-np.arange(length, dtype=np.float32) / RATE_HZ / fade_s)
        return np.asarray(_sines(random, length, hz, timbre * (hz < RATE_HZ / 2)) * fade, np.float32)

    return _in_steps(random, size, note, 0.7)


def _colour(random: Generator, source: Floats, resonances: int) -> Floats:
    size = len(source)
    spectrum = scipy.fft.rfft(source, 2 * scipy.fft.next_fast_len(size // 2 + 1, real=True))
    hz = np.linspace(20, RATE_HZ / 2, len(spectrum), dtype=np.float32)
    shape = (hz / 1000) ** -random.uniform(-0.2, 1.2)
    for _ in range(resonances):
        shape *= 1 + random.uniform(1, 8) / (1 + ((hz - random.uniform(250, 3300)) / random.uniform(40, 300)) ** 2)
    return np.asarray(scipy.fft.irfft(spectrum * shape)[:size], np.float32)


def coloured_noise(random: Generator, size: int, resonances: int = 0) -> Floats:
    return _colour(random, random.standard_normal(size, np.float32), resonances)


def _buzz(random: Generator, size: int, hz: float, wander: float, turns_per_s: float) -> Floats:
    """Harmonics of a wandering pitch, with some hiss, through fixed resonances."""
    knots = random.normal(0, wander, int(size / RATE_HZ * turns_per_s) + 2)
    pitch_hz = hz * np.exp(np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots))
    half_phase = np.pi * (np.cumsum(pitch_hz / RATE_HZ) % 1) + 1e-6
    harmonics = max(1, int(RATE_HZ / 2 / pitch_hz.max()))
    pulses = (np.sin((2 * harmonics + 1) * half_phase) / np.sin(half_phase) - 1) / np.sqrt(2 * harmonics)
    source = pulses + random.normal(0, log_uniform(random, 0.03, 1.5), size)
    return _colour(random, source.astype(np.float32), int(random.integers(1, 5)))


def _engine(random: Generator, size: int) -> Floats:
    return _buzz(random, size, log_uniform(random, 40, 280), log_uniform(random, 0.01, 0.25), random.uniform(0.5, 3))


def _cries(random: Generator, size: int) -> Floats:
    """Animals, babies and hinges: pitched above speech."""
    sound = _buzz(random, size, log_uniform(random, 420, 1100), log_uniform(random, 0.03, 0.2), random.uniform(2, 9))
    return sound * _in_steps(random, size, lambda length: np.hanning(length).astype(np.float32) ** 0.5, 1.5)


def _bursts(random: Generator, size: int) -> Floats:
    """Coughs, breaths, knocks and clicks: resonant noise with a sharp attack."""

    def burst(length: int) -> Floats:
        fade = np.exp(-np.linspace(0, log_uniform(random, 1, 30), length, dtype=np.float32))
        return np.asarray(coloured_noise(random, length, 3) * fade, np.float32)

    return _in_steps(random, size, burst, 0.6)


_FAMILIES = (_progress_tone, _progress_tone, _dialling, _hum, _hum, _modem, _bursts, _engine, _cries)


def line_signal(random: Generator, size: int) -> Floats:
    """`size` samples of one family, at unit level."""
    return unit_level(_FAMILIES[random.integers(len(_FAMILIES))](random, size))
