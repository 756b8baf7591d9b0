"""Put rtmeta's triage in front of another recogniser: here Resemblyzer (pip install resemblyzer soxr).

rtmeta enroll people --out speakers.npz --recognizer examples/resemblyzer_recognizer.py:Resemblyzer
rtmeta search archive --speakers speakers.npz --recognizer examples/resemblyzer_recognizer.py:Resemblyzer
"""

from functools import cached_property

import numpy as np
import soxr


class Resemblyzer:
    name = "resemblyzer"
    additive = True  # A row per speaker, so rtmeta enroll --add works.

    @cached_property
    def encoder(self):
        import torch
        from resemblyzer import VoiceEncoder

        torch.set_num_threads(1)  # rtmeta already runs a process per core.
        return VoiceEncoder("cpu", verbose=False)

    def embed(self, window):
        wide = soxr.resample(window, 8000, 16000)
        return self.encoder.embed_utterance(wide * (0.04 / wide.std()))

    def enroll(self, voices):
        centres = np.array([np.mean([self.embed(window) for window in voice], axis=0) for voice in voices])
        return {"centres": centres / np.linalg.norm(centres, axis=1, keepdims=True)}

    def scorer(self, models):
        return lambda window: models["centres"] @ self.embed(window)
