"""Files that release 0.1.0 wrote, and what it answered with them."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


def answers(engine, voices):
    """`answers.json` holds these for each model here, as 0.1.0 gave them. It had no level floor."""
    found = []
    for voice in (*voices.values(), np.concatenate(list(voices.values()))):
        noisy = voice + np.random.default_rng(0).normal(0, 0.01, len(voice)).astype(np.float32)
        stream = engine.stream(min_confidence=0.97, min_level_db=None)
        for decision in engine.analyze(voice, sample_rate=8000), stream.push(noisy) or stream.finish():
            found.append(asdict(decision) | {"scores": decision.scores["female"]})
    return found
