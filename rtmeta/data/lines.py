"""What lies between a mouth and the engine: rooms, noise, handsets, gain control, codecs and lost packets."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft
import soundfile
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.signals import coloured_noise, gain, log_uniform, unit_level

Codec = Callable[[Floats], Floats]
_PACKET = RATE_HZ // 50


def through_soundfile(subtype: str, samples: Floats, level: float | None = None) -> Floats:
    coded = io.BytesIO()
    container = "AU" if "G72" in subtype else "OGG" if subtype == "OPUS" else "WAV"
    soundfile.write(coded, np.clip(samples, -1, 0.9999), RATE_HZ, subtype, format=container, compression_level=level)
    coded.seek(0)
    return np.resize(soundfile.read(coded, len(samples), dtype="float32")[0], len(samples))


PLAIN_CODECS: tuple[Codec, ...] = tuple(partial(through_soundfile, name) for name in ("PCM_16", "ULAW", "ULAW", "ALAW"))
LOSSY_CODECS: tuple[Codec, ...] = tuple(partial(through_soundfile, name) for name in ("GSM610", "G721_32", "G723_24"))


@dataclass(frozen=True)
class Surroundings:
    """Recordings at 8 kHz to draw on. Where a list is empty, synthetic sounds stand in."""

    noises: Sequence[Floats] = ()
    events: Sequence[Floats] = ()
    music: Sequence[Floats] = ()
    rooms: Sequence[Floats] = ()
    lossy_codecs: Sequence[Codec] = LOSSY_CODECS


def excerpt(random: Generator, recordings: Sequence[Floats], size: int, speed: float = 1.0) -> Floats:
    """A random stretch of one recording at unit level, looped if need be."""
    if not recordings:
        return unit_level(coloured_noise(random, size, int(random.integers(3))))
    recording = recordings[int(random.integers(len(recordings)))]
    start, needed = int(random.integers(len(recording))), int(size * speed) + 8
    stretch = recording[start : start + needed]
    stretch = np.concatenate([stretch, np.resize(recording[:needed], needed - len(stretch))])
    return unit_level((stretch if speed == 1 else soxr.resample(stretch, speed * RATE_HZ, RATE_HZ, "LQ"))[:size])


def _reverberation(random: Generator, surroundings: Surroundings) -> Floats:
    """All of a room's response but the direct sound."""
    if surroundings.rooms and random.random() < 0.35:
        measured = surroundings.rooms[int(random.integers(len(surroundings.rooms)))]
        tail = measured[int(np.abs(measured).argmax()) + 16 :][: int(0.6 * RATE_HZ)]
        return np.pad(tail * np.linspace(1, 0, len(tail), dtype=np.float32) ** random.uniform(0, 4), (16, 0))
    decay_s = log_uniform(random, 0.15, 0.9)
    fade = np.exp(np.linspace(0, -5.5, int(0.8 * decay_s * RATE_HZ), dtype=np.float32))
    tail = random.standard_normal(len(fade), np.float32) * fade
    if random.random() < 0.5:  # Walls give a few early reflections, and take the treble first.
        tail[random.integers(0, 300, 6)] += random.normal(0, random.uniform(2, 9), 6).astype(np.float32)
        tail[1:] += tail[:-1] * (1 - fade[1:]) * np.float32(random.random())
    return np.pad(tail, (int(random.integers(8, 80)), 0))


def add_room(random: Generator, samples: Floats, surroundings: Surroundings, direct_db: float) -> Floats:
    """At unit level, with the direct sound `direct_db` over the reverberation."""
    response = _reverberation(random, surroundings)
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20) + 1e-9
    size = scipy.fft.next_fast_len(len(samples) + len(response), real=True)
    return unit_level(scipy.fft.irfft(scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size))[: len(samples)])


def _rumble(random: Generator, size: int) -> Floats:
    """Wind, traffic and handling."""
    slow = random.standard_normal(size // 16 + 64, np.float32)
    rate_hz = int(random.integers(12, 28)) * 10
    return unit_level(np.resize(soxr.resample(slow, rate_hz, RATE_HZ, "LQ"), size))


def _handset(random: Generator, samples: Floats) -> Floats:
    size = scipy.fft.next_fast_len(len(samples) + 256, real=True)
    hz = np.linspace(1, RATE_HZ / 2, 257)
    knots_db = random.normal(0, random.uniform(0, 4), 9) + random.normal(0, 3) * np.linspace(-1, 1, 9)
    shape = 10 ** (np.interp(np.sqrt(hz), np.linspace(8, 63, 9), knots_db) / 20)
    if random.random() < 0.8:
        low_hz = random.uniform(200, 400) if random.random() < 0.75 else random.uniform(60, 200)
        high_hz = random.uniform(3200, 3800) if random.random() < 0.85 else random.uniform(2500, 3200)
        shape /= np.sqrt((1 + (low_hz / hz) ** random.uniform(4, 16)) * (1 + (hz / high_hz) ** random.uniform(8, 40)))
    response = np.interp(np.linspace(1, RATE_HZ / 2, size // 2 + 1), hz, shape).astype(np.float32)
    filtered = scipy.fft.irfft(scipy.fft.rfft(samples, size) * response, size)[: len(samples)]
    return np.asarray(filtered, np.float32)


def _ride_gain(random: Generator, samples: Floats) -> Floats:
    """Automatic gain control or, with a negative strength, a noise gate."""
    power = np.square(np.resize(samples, (len(samples) // _PACKET + 1, _PACKET))).mean(axis=1)
    smooth = np.convolve(power, np.exp(-np.arange(12) / random.uniform(1, 5)))[: len(power)]
    gains = (smooth / (smooth.max() + 1e-9) + 1e-3) ** random.uniform(-0.35, 0.35)
    return np.asarray(samples * np.interp(np.arange(len(samples)) / _PACKET, np.arange(len(gains)), gains), np.float32)


def _lose_packets(random: Generator, samples: Floats) -> None:
    repeat = random.choice([0.0, 0.7])
    for packet in np.flatnonzero(random.random(len(samples) // _PACKET - 1) < random.uniform(0.01, 0.12)):
        start = packet * _PACKET
        samples[start + _PACKET : start + 2 * _PACKET] = samples[start : start + _PACKET] * repeat


def transmit(random: Generator, samples: Floats) -> Floats:
    """Sound at about unit level, through a random handset and line, at a random level. Codecs come after."""
    samples = _handset(random, samples)
    if random.random() < 0.2:
        samples = _ride_gain(random, samples)
    if random.random() < 0.1:
        limit = np.abs(samples).max() * random.uniform(0.15, 0.8) + 1e-9
        samples = np.clip(samples, -limit, limit) if random.random() < 0.5 else np.tanh(samples / limit)
    if random.random() < 0.08:
        _lose_packets(random, samples)
    samples = unit_level(samples)
    if random.random() < 0.05:
        samples += _rumble(random, len(samples)) * gain(random.uniform(-6, 16))
        samples /= 2
    return samples * gain(random.uniform(-42, -14))


def code_together(codec: Codec, calls: Sequence[Floats]) -> list[Floats]:
    """Starting a codec costs more than running it, so calls go through end to end, with a gap for its delay."""
    gap = np.zeros(2 * _PACKET, np.float32)
    coded = codec(np.concatenate([part for call in calls for part in (call, gap)]))
    return np.split(coded, np.cumsum([len(call) + len(gap) for call in calls])[:-1])
