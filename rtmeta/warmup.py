"""Compile ahead of the first call: a pause of seconds inside an event loop would stall every other one."""

import numpy as np

from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.engine import Engine, default_engine

_warmed: set[str] = set()  # Kinds of features: models of one kind run the same compiled code.


def warm_up(engine: Engine) -> None:
    """Take noise down each path: no resampling, a whole ratio, any other ratio, each encoding, and prompts."""
    if engine.model.spec.features in _warmed:
        return
    if engine.model.spec.near_column < 0 and engine is not default_engine():
        warm_up(default_engine())  # It tells distance for the others.
    for rate_hz in (8000, 16000, 44100):
        envelope = np.sin(np.linspace(0, 3 * np.pi, rate_hz)) ** 4
        noise = (np.random.default_rng(0).normal(0, 3000, rate_hz) * envelope).astype("<i2")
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
    engine.analyze_channels(noise, sample_rate=rate_hz)  # Recordings are checked in ways that streams are not.
    _warmed.add(engine.model.spec.features)
