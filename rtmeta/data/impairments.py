"""Damage beyond a telephone line's, as radio and poor recorders do it: wide families, each in a known amount."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.resample import RATE_HZ
from rtmeta.data import lines
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import gain, line_signal, log_uniform, unit_level


@dataclass(frozen=True)
class Impaired:
    samples: Floats
    unfiltered: Floats
    """Before the line's filter and gain, so that it can be compared with the voice."""
    causes: dict[str, float]
    """From 0 to 1: `noise`, `clipping`, `tones`, `dropouts` and `robotic`."""


@kernel
def _vocode(voice: Floats, hiss: Floats, hop: int, order: int, voicing: float, fixed_lag: int) -> Floats:
    size, out, history = 256, np.zeros_like(voice), np.zeros(order)
    window, since_pulse = np.hanning(size).astype(np.float32), 0
    for start in range(1, len(voice) - size, hop):
        frame = voice[start : start + size]
        bright = (frame - np.float32(0.9) * voice[start - 1 : start + size - 1]) * window
        lags = np.array([np.dot(bright[lag:], bright[: size - lag]) for lag in range(order + 1)])
        taps, error = np.zeros(order), lags[0] * 1.001 + 1e-9
        for step in range(order):
            reflection = (lags[step + 1] - (taps[:step] * lags[step:0:-1]).sum()) / error
            taps[:step] = taps[:step] - reflection * taps[:step][::-1]
            taps[step], error = reflection, error * (1 - reflection**2)
        taps *= 0.99 ** np.arange(1, order + 1)  # Wider resonances keep a changing filter stable.
        repeats = np.array([np.dot(frame[lag:], frame[: size - lag]) for lag in range(20, 130)])
        is_voiced, period = repeats.max() > voicing * np.dot(frame, frame), fixed_lag or 20 + repeats.argmax()
        amplitude = np.sqrt(error / (0.375 * size))
        for index in range(start + (size - hop) // 2, start + (size + hop) // 2):
            since_pulse += 1
            value = hiss[index] * amplitude * (0.1 if is_voiced else 1.0)
            if is_voiced and since_pulse >= period:
                value, since_pulse = amplitude * np.sqrt(period), 0
            for tap in range(order):
                value += taps[tap] * history[tap]
            for tap in range(order - 1, 0, -1):
                history[tap] = history[tap - 1]
            history[0] = value
            out[index] = value + 0.9 * out[index - 1]
    return out - out.mean()


def _hiss(random: Generator, size: int) -> Floats:
    return random.standard_normal(size, np.float32)


def vocoded(random: Generator, voice: Floats) -> Floats:
    """By linear prediction: each frame's envelope, driven by pulses or by hiss. One in ten has a fixed pitch."""
    lag = int(random.integers(40, 110)) * (random.random() < 0.1)
    hop, order = int(random.integers(120, 240)), int(random.integers(8, 13))
    return unit_level(_vocode(voice, _hiss(random, len(voice)), hop, order, random.uniform(0.2, 0.45), lag))


def suppressed(random: Generator, voice: Floats, snr_db: float) -> Floats:
    """What a noise suppressor leaves of a voice that had hiss `snr_db` under it: the weaker parts go with the hiss."""
    transform = signal.ShortTimeFFT(signal.windows.hann(256, sym=False), 128, RATE_HZ)
    spectra = transform.stft(voice)
    noise = 96 * gain(-2 * snr_db) * np.linspace(1, random.uniform(0.02, 1), len(spectra))[:, None] ** 2
    heard = np.abs(spectra + np.sqrt(noise / 2) * (random.normal(size=(*spectra.shape, 2)) @ [1, 1j])) ** 2
    gains = np.maximum(1 - random.uniform(1, 4) * noise / heard, gain(-random.uniform(15, 45)))
    return unit_level(transform.istft(spectra * gains, k1=len(voice)))


def _noise(random: Generator, surroundings: Surroundings, size: int) -> Floats:
    if (kind := random.random()) < 0.3:
        return _hiss(random, size)
    others = [*surroundings.music, *surroundings.events]
    return lines.excerpt(random, () if kind < 0.55 else surroundings.noises if kind < 0.92 else others, size)


def _tone(random: Generator, size: int) -> Floats:
    if random.random() < 0.4:
        return line_signal(random, size)
    turns = np.arange(size) * (random.uniform(100, 3800) / RATE_HZ)
    return np.asarray(np.sin((turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi)) * gain(3))


def _narrow_band(random: Generator, samples: Floats) -> Floats:
    edges_hz = log_uniform(random, 90, 600), random.uniform(2200, 3900)
    band = signal.butter(random.integers(2, 7), edges_hz, "bandpass", fs=RATE_HZ, output="sos")
    return np.asarray(signal.sosfilt(band, samples), np.float32)


def _ramp(value: float, none: float, full: float) -> float:
    return min(max((value - none) / (full - none), 0.0), 1.0)


def impair(
    random: Generator, voice: Floats, surroundings: Surroundings, severity: float = 1.0, other: Floats | None = None
) -> Impaired:
    """A `voice` at unit level, on a random line. `severity` scales the chance of each kind of damage, and they combine
    freely. An `other` voice speaks over it. Nothing moves in time, so a call's truth still holds."""
    size, causes = len(voice), dict.fromkeys(("noise", "clipping", "tones", "dropouts", "robotic"), 0.0)

    def happens(chance: float) -> bool:
        return random.random() < chance * severity

    if other is not None:
        voice = voice + lines.excerpt(random, [other], size) * gain(random.uniform(-12, 0))
    if happens(0.08):
        voice = lines.add_room(random, voice, surroundings, random.uniform(-2, 18))
    if happens(0.12):
        voice, causes["robotic"] = vocoded(random, voice), 1
    elif happens(0.1):
        voice = suppressed(random, voice, ratio_db := random.uniform(-3, 30))
        causes["robotic"] = _ramp(ratio_db, 25, -25)
    if happens(0.1):  # Noise that follows the voice, as coarse quantisation makes.
        ratio_db = random.uniform(3, 40)
        voice, causes["noise"] = voice * (1 + _hiss(random, size) * gain(-ratio_db)), _ramp(ratio_db, 35, 0)
    if happens(0.14):
        limit = np.float32(log_uniform(random, 0.04, 2.5))
        causes["clipping"] = _ramp(float(np.log(limit)), np.log(4), np.log(0.3))
        voice = unit_level(np.clip(voice, -limit, limit) if random.random() < 0.7 else np.tanh(voice / limit))
    if happens(0.11):
        packet, lost = int(log_uniform(random, 0.015, 0.15) * RATE_HZ), log_uniform(random, 0.04, 0.65)
        heard = random.random(size // packet + 1) > lost
        voice, causes["dropouts"] = voice * np.repeat(heard, packet)[:size], _ramp(1 - heard.mean(), 0, 0.3)
    if happens(0.14):
        ratio_db = random.uniform(-10, 25)
        voice, causes["tones"] = voice + _tone(random, size) * gain(-ratio_db), _ramp(ratio_db, 35, 5)
    snr_db = random.uniform(-6, 20) if happens(0.35) else random.uniform(18, 60)
    voice = unfiltered = voice + _noise(random, surroundings, size) * gain(-snr_db)
    causes["noise"] = max(causes["noise"], _ramp(snr_db, 35, 0))
    if happens(0.15):
        voice = lines.transmit(random, voice)
    elif happens(0.5):
        voice = _narrow_band(random, voice)
    voice = voice * (gain(random.uniform(-26, -1)) / (np.abs(voice).max() + np.float32(1e-9)))
    return Impaired(np.round(voice * np.float32(32767)) / np.float32(32768), unfiltered, causes)
