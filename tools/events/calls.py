"""Simulated outbound calls, cut from real speech: people who greet and wait, and recordings that talk on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.signal import get_window

from rtmeta import Engine, Event
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import excerpt, through_soundfile
from rtmeta.data.signals import find_onset, log_uniform, unit_level
from tools.events.sounds import indication, silence, sine

CALL_S = 8
_SIT = "!950/330,!1400/330,!1800/330,0"


@dataclass(frozen=True)
class Line:
    name: str
    noises: Sequence[Floats]
    """With none, the noise is synthetic."""
    snr_db: tuple[float, float]


@dataclass(frozen=True)
class Call:
    truth: str
    samples: Floats
    onset_s: float


def trimmed(voice: Floats) -> Floats:
    """At unit level, without the silence at either end."""
    voice = voice[find_onset(voice) :]
    return unit_level(voice[: len(voice) - find_onset(np.ascontiguousarray(voice[::-1]))])


def said(random: Generator, clips: Sequence[Floats], seconds: float) -> Floats:
    """One speaker's clips with a breath between them, cut to length."""
    parts, size = list[Floats](), round(seconds * RATE_HZ)
    while sum(map(len, parts)) < size:
        parts += [clips[random.integers(len(clips))], silence(random.uniform(0.15, 0.6))]
    return np.concatenate(parts)[:size] * get_window(("tukey", min(1, 0.04 / seconds)), size).astype(np.float32)


def _person(random: Generator, clips: Sequence[Floats]) -> list[Floats]:
    """Seven in ten say a word or two, and the others a name or a firm's. Half ask again."""
    seconds = random.uniform(0.3, 0.9) if random.random() < 0.7 else random.uniform(0.9, 2.4)
    again = [silence(random.uniform(0.8, 2.5)), said(random, clips, random.uniform(0.3, 0.8))]
    return [said(random, clips, seconds), *again * (random.random() < 0.5)]


def _machine(random: Generator, clips: Sequence[Floats]) -> list[Floats]:
    """Four in ten open with a word and a pause. One in ten is a name and a beep, and one an announcement."""
    beep = [silence(random.uniform(0.2, 0.9)), sine(log_uniform(random, 400, 2000), random.uniform(0.15, 0.7), 0)]
    if (draw := random.random()) < 0.1:
        return [indication(_SIT, 1.2, 0), said(random, clips, 6)]
    if draw < 0.2:
        return [said(random, clips, random.uniform(0.6, 2)), *beep]
    opening = [said(random, clips, random.uniform(0.25, 0.7)), silence(random.uniform(0.15, 0.9))]
    return [*opening * (draw < 0.6), said(random, clips, random.uniform(2.5, 7)), *beep]


def on_line(random: Generator, parts: Sequence[Floats], seconds: float, line: Line) -> Floats:
    size = round(seconds * RATE_HZ)
    samples = np.concatenate([*parts, silence(seconds)])[:size]
    samples += excerpt(random, line.noises, size) * np.float32(10 ** (-random.uniform(*line.snr_db) / 20))
    return through_soundfile("ULAW", samples * 10 ** (random.uniform(-32, -18) / 20))


def make_call(random: Generator, truth: str, clips: Sequence[Floats], line: Line) -> Call:
    onset_s, parts = random.uniform(0.2, 2), (_person if truth == "human" else _machine)(random, clips)
    return Call(truth, on_line(random, [silence(onset_s), *parts], CALL_S, line), onset_s)


def follow(engine: Engine, samples: Floats, **options: Any) -> Iterator[tuple[Event, float]]:
    """Each event, and the audio that had come in 20 ms packets when it was given."""
    monitor, data = engine.monitor(**options), (samples * 32767).astype("<i2").tobytes()
    for start in range(0, len(data), 320):
        yield from ((event, (start + 320) / 2 / RATE_HZ) for event in monitor.push(data[start : start + 320]))
    yield from ((event, len(samples) / RATE_HZ) for event in monitor.finish())
