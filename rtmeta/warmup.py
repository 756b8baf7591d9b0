"""Compile ahead of the first call: a pause of seconds inside an event loop would stall every other one."""

import numpy as np

from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.engine import Engine

_warmed: set[str] = set()  # Kinds of features: models of one kind run the same compiled code.


def warm_up(engine: Engine) -> None:
    """Take bursts of noise down each path: no resampling, a whole ratio, any other ratio, and each encoding."""
    if engine.model.spec.features in _warmed:
        return
    for rate_hz in (8000, 16000, 44100):
        envelope = np.sin(np.linspace(0, 3 * np.pi, rate_hz)) ** 4
        noise = (np.random.default_rng(0).normal(0, 3000, rate_hz) * envelope).astype("<i2")
        for encoding in BYTES_PER_SAMPLE:
            stream = engine.stream(rate_hz, encoding)
            stream.push((noise.astype("<f4") / 32768 if encoding == "f32le" else noise).tobytes())
            stream.finish()
    engine.stream().push(noise)
    engine.analyze_channels(noise, sample_rate=rate_hz)  # Recordings are checked in ways that streams are not.
    _warmed.add(engine.model.spec.features)
