"""What a real voice can be turned into: a whisper, a laugh, a sigh or a cough, or audio declared wrongly."""

import numpy as np
import scipy.fft
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.pcm import G711_TABLES, decode
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import through_soundfile
from rtmeta.data.signals import gain, log_uniform, unit_level

_FRAME, _HOP = 256, 64
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_HZ = np.linspace(1, RATE_HZ / 2, _FRAME // 2 + 1)


def _frames(samples: Floats) -> Floats:
    return np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FRAME // 2), _FRAME)[::_HOP] * _WINDOW


def _envelopes(voice: Floats, order: int = 12) -> Doubles:
    """Each frame's all-pole spectrum: the formants without the pitch."""
    lags = scipy.fft.irfft(np.abs(scipy.fft.rfft(_frames(voice))) ** 2)[:, : order + 1].astype(float)
    lags *= np.exp(-0.5 * (2 * np.pi * 60 / RATE_HZ * np.arange(order + 1)) ** 2)
    lags[:, 0] = lags[:, 0] * 1.0001 + 1e-9
    matrices = lags[:, np.abs(np.subtract.outer(np.arange(order), np.arange(order)))]
    predictors = np.linalg.solve(matrices, lags[:, 1:, None])[..., 0]
    residual = np.maximum(lags[:, :1] - (predictors * lags[:, 1:]).sum(1, keepdims=True), 0)
    inverse = scipy.fft.rfft(np.hstack([np.ones_like(residual), -predictors]), _FRAME)
    return np.asarray(np.sqrt(residual) / np.abs(inverse))


def _filtered(source: Floats, envelopes: Doubles) -> Floats:
    frames = scipy.fft.irfft(scipy.fft.rfft(_frames(source)) * envelopes) * _WINDOW
    out = np.zeros((len(frames) + _FRAME // _HOP, _HOP), np.float32)
    for part in range(_FRAME // _HOP):
        out[part : part + len(frames)] += frames[:, part * _HOP : (part + 1) * _HOP]
    return out.reshape(-1)[_FRAME // 2 :][: len(source)]


def whisper(random: Generator, voice: Floats) -> Floats:
    """The same words on breath alone, which has little bass."""
    tilt = 1 / np.sqrt(1 + (random.uniform(50, 800) / _HZ) ** random.uniform(1, 4))
    return _filtered(random.standard_normal(len(voice), np.float32), _envelopes(voice) * tilt)


def _breath(
    random: Generator, formants: Doubles, seconds: float, hz: tuple[float, float], voicing: tuple[float, float]
) -> Floats:
    """One held vowel, whose pitch and share of voice run from the first value to the second."""
    size = int(seconds * RATE_HZ)
    pitch_hz = np.geomspace(*hz, size) * np.exp(random.normal(0, 0.004, size).cumsum() / 10)
    pulses = np.diff(np.floor(np.cumsum(pitch_hz / RATE_HZ)), prepend=0) * np.sqrt(RATE_HZ / pitch_hz)
    share = np.linspace(*voicing, size).clip(0, 0.97)
    source = (pulses * share + random.standard_normal(size) * (1 - share)).astype(np.float32)
    return _filtered(source, formants)


def vocal_noise(random: Generator, voice: Floats, size: int) -> Floats:
    """Laughs, sighs or coughs through one of this voice's vowels, at unit level."""
    envelopes = _envelopes(voice[: 2 * RATE_HZ])
    formants = envelopes[int((envelopes[:, 16:45].sum(1) * random.uniform(0.5, 1, len(envelopes))).argmax())]
    formants = formants ** random.uniform(0.6, 1) * (_HZ / 1000) ** random.uniform(-0.3, 0.5)
    kind, hz, parts = random.choice(["laugh", "sigh", "cough"]), log_uniform(random, 110, 380), list[Floats]()
    voicing, beat_s = random.uniform(0.3, 1.2), random.uniform(0.14, 0.26)
    while sum(map(len, parts)) < size:
        if kind == "laugh":
            pitch = hz * 1.3 * 0.96 ** (len(parts) // 2 % 8) * random.uniform(0.9, 1.1)
            sound = _breath(random, formants, beat_s * random.uniform(0.6, 0.9), (pitch * 1.1, pitch * 0.9), (0, 2.5))
            sound += _breath(random, formants, len(sound) / RATE_HZ + 1e-6, (hz, hz), (0, 0)) * (1.2 - voicing) / 3
            attack, fade, pause_s = 0.45, 2.0, beat_s * 0.25 if random.random() < 0.85 else random.uniform(0.3, 0.8)
        elif kind == "sigh":
            sound = _breath(random, formants, random.uniform(0.5, 1.3), (hz, hz * 0.6), (voicing * 0.8, -0.2))
            attack, fade, pause_s = 0.2, 2.5, random.uniform(0.3, 1)
        else:
            sound = _breath(random, formants, random.uniform(0.15, 0.45), (hz * 1.2, hz * 0.8), (-0.3, voicing))
            attack, fade, pause_s = 0.03, random.uniform(1, 5), log_uniform(random, 0.04, 0.7)
        time = np.linspace(0, 1, len(sound), dtype=np.float32)
        shape = np.minimum(time / attack, np.exp(-fade * (time - attack))) * np.minimum(1, 8 * (1 - time))
        parts += [sound * shape * gain(random.normal(0, 3)), np.zeros(int(pause_s * RATE_HZ), np.float32)]
    return unit_level(np.concatenate(parts)[:size])


def at_wrong_rate(random: Generator, samples: Floats) -> Floats:
    """As heard when the rate is declared wrongly, or two interleaved channels are taken for one."""
    draw = random.random()
    if draw < 0.25:
        right = random.choice([1, 1, 0, random.uniform(-1, 1)])
        return np.column_stack([samples, samples * np.float32(right)]).reshape(-1)
    speed = random.choice([0.5, 0.5, 0.5, 0.5, 2, 2, 2, 1 / 3, 1 / 6]) * random.uniform(0.95, 1.05)
    return np.asarray(soxr.resample(samples, round(speed * 80) * 100, RATE_HZ, "LQ"), np.float32)


def in_wrong_encoding(random: Generator, samples: Floats) -> Floats:
    sent, declared = random.permutation(["mulaw", "alaw", "s16le"])[:2]
    if sent == "s16le":
        data = (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
        return decode(data, "s16be" if random.random() < 0.3 else declared)
    table, order = G711_TABLES[sent], np.argsort(G711_TABLES[sent])
    coded = through_soundfile("ULAW" if sent == "mulaw" else "ALAW", samples)
    return decode(order[np.searchsorted(table[order], coded).clip(max=255)].astype(np.uint8).tobytes(), declared)
