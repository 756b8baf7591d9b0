"""Simulated damage for fitting the triage models: wide families that combine freely, each with a known amount."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import signal

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.resample import RATE_HZ
from rtmeta.data import lines
from rtmeta.data.signals import coloured_noise, line_signal, log_uniform, unit_level

_BANK_SAMPLES = 6 * RATE_HZ


@dataclass(frozen=True)
class Damaged:
    samples: Floats
    unfiltered: Floats
    """Before the line's filter and gain, so that it can be compared with the voice."""
    causes: tuple[float, ...]
    """From 0 to 1: noise, clipping, tones, dropouts and robotic voice."""
    has_speech: bool


@kernel
def _vocode(voice: Floats, hiss: Floats, hop: int, order: int, voicing: float, fixed_lag: int) -> Floats:
    """A linear-prediction vocoder: each frame's envelope, driven by pulses or by hiss."""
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
        gain = np.sqrt(error / (0.375 * size))
        for index in range(start + (size - hop) // 2, start + (size + hop) // 2):
            since_pulse += 1
            value = hiss[index] * gain * (0.1 if is_voiced else 1.0)
            if is_voiced and since_pulse >= period:
                value, since_pulse = gain * np.sqrt(period), 0
            for tap in range(order):
                value += taps[tap] * history[tap]
            for tap in range(order - 1, 0, -1):
                history[tap] = history[tap - 1]
            history[0] = value
            out[index] = value + 0.9 * out[index - 1]
    return out - out.mean()


def _gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def _ramp(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))


class Damager:
    """Noises, tones and filters are drawn once, since making them costs more than applying them."""

    def __init__(self, random: Generator, surroundings: lines.Surroundings) -> None:
        self._random, self._surroundings = random, surroundings
        self._white = random.standard_normal(40 * _BANK_SAMPLES, np.float32)
        self._coloured = [unit_level(coloured_noise(random, _BANK_SAMPLES, index % 3)) for index in range(150)]
        self._signals = [line_signal(random, _BANK_SAMPLES) for _ in range(200)]
        self._bands = [self._band() for _ in range(400)]

    def _band(self) -> Floats:
        edges_hz = log_uniform(self._random, 90, 600), self._random.uniform(2200, 3900)
        return signal.butter(self._random.integers(2, 7), edges_hz, "bandpass", fs=RATE_HZ, output="sos")

    def _hiss(self, size: int) -> Floats:
        start = self._random.integers(len(self._white) - size)
        return self._white[start : start + size]

    def _noise(self, size: int) -> Floats:
        kind, around = self._random.random(), self._surroundings
        if kind < 0.3:
            return self._hiss(size)
        bank = self._coloured if kind < 0.55 else around.noises if kind < 0.92 else [*around.music, *around.events]
        return lines.excerpt(self._random, bank, size)

    def _tone(self, size: int) -> Floats:
        if self._random.random() < 0.4:
            return lines.excerpt(self._random, self._signals, size)
        turns = np.arange(size) * (self._random.uniform(100, 3800) / RATE_HZ)
        return np.sin((turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi)) * np.float32(2**0.5)

    def __call__(self, voice: Floats, severity: float = 1.0, nobody_share: float = 0.0) -> Damaged:
        """`voice` has unit level. `severity` scales the chance of each kind of damage."""
        random, size = self._random, len(voice)
        clipping = tones = dropouts = robotic = modulation = 0.0

        def happens(chance: float) -> bool:
            return random.random() < chance * severity

        if happens(0.08):
            voice = lines.add_room(random, voice, self._surroundings, random.uniform(-2, 18))
        if happens(0.12):
            lag = int(random.integers(40, 110)) * (random.random() < 0.1)
            hop, order = int(random.integers(120, 240)), int(random.integers(8, 13))
            voice, robotic = unit_level(_vocode(voice, self._hiss(size), hop, order, random.uniform(0.2, 0.45), lag)), 1
        if happens(0.12):  # Noise that follows the voice, as coarse quantisation makes.
            ratio_db = random.uniform(3, 40)
            voice, modulation = voice * (1 + self._hiss(size) * _gain(-ratio_db)), _ramp(ratio_db, 35, 0)
        if happens(0.14):
            limit = np.float32(log_uniform(random, 0.04, 2.5))
            clipping = _ramp(np.log(limit), np.log(4), np.log(0.3))
            voice = unit_level(np.clip(voice, -limit, limit) if random.random() < 0.7 else np.tanh(voice / limit))
        if happens(0.11):
            packet, lost = int(log_uniform(random, 0.015, 0.15) * RATE_HZ), log_uniform(random, 0.04, 0.65)
            heard = random.random(size // packet + 1) > lost
            voice, dropouts = voice * np.repeat(heard, packet)[:size], _ramp(1 - heard.mean(), 0, 0.3)
        has_speech = random.random() >= nobody_share
        if not has_speech:
            voice, clipping, dropouts, robotic = voice * _gain(random.uniform(-80, -25)), 0, 0, 0
        if happens(0.14):
            ratio_db = random.uniform(-10, 25)
            voice, tones = voice + self._tone(size) * _gain(-ratio_db), _ramp(ratio_db, 35, 5)
        snr_db = random.uniform(-6, 20) if happens(0.35) or not has_speech else random.uniform(18, 60)
        voice = unfiltered = voice + self._noise(size) * _gain(-snr_db)
        if happens(0.15):
            voice = lines.transmit(random, voice)
        elif happens(0.5):
            voice = signal.sosfilt(self._bands[random.integers(len(self._bands))], voice).astype(np.float32)
        voice = voice * (_gain(random.uniform(-26, -1)) / (np.abs(voice).max() + np.float32(1e-9)))
        noise = max(_ramp(snr_db, 35, 0), modulation) if has_speech else 1.0
        samples = np.round(voice * np.float32(32767)) / np.float32(32768)
        return Damaged(samples, unfiltered, (noise, clipping, tones, dropouts, robotic), has_speech)
