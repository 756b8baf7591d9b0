"""Voices in general, as the bundled background knows them: what a match must stand out from."""

import io
from functools import cache

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.speakers.networks import fingerprint, read_bundled

BACKGROUND_FILE = "speaker-background.npz"
_NEAREST_VOICES = 24


def voice_models() -> str:
    """Identifies the models that enrolment depends on."""
    return fingerprint("speaker.onnx", BACKGROUND_FILE)


@cache
def background(name: str) -> Floats:
    with np.load(io.BytesIO(read_bundled(BACKGROUND_FILE))) as arrays:
        return np.asarray(arrays[name], np.float32)


def cohort_cosine(embeddings: Floats, cohort: Floats | None = None) -> Floats:
    """Each one's mean cosine with its nearest strangers. A match counts for less where many voices sound alike."""
    cosines = embeddings @ (background("embeddings") if cohort is None else cohort).T
    nearest = np.partition(cosines, -_NEAREST_VOICES, axis=-1)[..., -_NEAREST_VOICES:]
    return np.asarray(nearest.mean(axis=-1))
