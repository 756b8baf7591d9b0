"""Compile ahead of the first call: a pause of seconds inside an event loop would stall every other one."""

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.core.resample import RATE_HZ
from rtmeta.engine import Engine, default_engine
from rtmeta.tasks.changes import SpeakerChangeDetector
from rtmeta.tasks.clustering import Clustering, levels
from rtmeta.tasks.levels import is_in_range
from rtmeta.tasks.voices import bundled_voice_space

_warmed: set[str] = set()  # Kinds of features: models of one kind run the same compiled code.


def _bursts(rate_hz: int, length_s: int) -> NDArray[np.int16]:
    """Of noise, three a second."""
    envelope = np.sin(np.linspace(0, 3 * np.pi * length_s, rate_hz * length_s)) ** 4
    noise: NDArray[np.int16] = (np.random.default_rng(0).normal(0, 3000, len(envelope)) * envelope).astype("<i2")
    return noise


def warm_up(engine: Engine) -> None:
    """Take noise down each path: no resampling, a whole ratio, any other ratio, each encoding, and prompts."""
    if engine.model.spec.features in _warmed:
        return
    if engine.model.spec.near_column < 0 and engine is not default_engine():
        warm_up(default_engine())  # It tells distance for the others.
    for rate_hz in (8000, 16000, 44100):
        noise = _bursts(rate_hz, 1)
        for encoding in BYTES_PER_SAMPLE:
            stream = engine.stream(rate_hz, encoding)
            stream.push((noise.astype("<f4") / 32768 if encoding == "f32le" else noise).tobytes())
            stream.finish()
    stream = engine.stream(rate_hz)
    stream.prompt_playing = True
    stream.push(noise)
    stream.push_prompt(noise)
    stream.push(noise)
    stream.finish()
    monitor = engine.monitor(rate_hz)
    monitor.push(noise)
    monitor.finish()
    frames = engine.frames(noise, sample_rate=rate_hz)
    _ = frames.speech, frames.pitch_hz
    if bundled_voice_space().suits(frames.spec):  # A monitor would wait for speech.
        SpeakerChangeDetector(bundled_voice_space(), frames.spec).add(frames)
    engine.analyze_channels(noise, sample_rate=rate_hz)  # Recordings are checked in ways that streams are not.
    _warmed.add(engine.model.spec.features)


def warm_up_recordings(engine: Engine) -> None:
    """What live calls do not need: timelines, a channel that leaks into another, and diarization."""
    noise = _bursts(RATE_HZ, 6)
    engine.segment(np.stack([noise, np.roll(noise, RATE_HZ // 10) // 30]), sample_rate=RATE_HZ)
    # Noise is not speech, so it would never reach the clustering.
    ones = np.ones(2, np.float32)
    is_in_range(ones, ones, ones)
    next(levels(np.eye(2, dtype=np.float32), ones, np.ones(2), 1, Clustering(1.0, 1.0, 1.0, 1.0)))
