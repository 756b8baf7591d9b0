"""What the default recogniser keeps on top of the embeddings. `python -m tools.triage.fit` fits it."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.speakers.networks import DEFAULT_MODEL_FILE, fingerprint, read_bundled
from rtmeta.tasks.clustering import unit_rows

BACK_END_FILE = "speaker-back-end.npz"


class BackEnd(NamedTuple):
    made_with: str
    """The default model whose speaker head it was fitted to."""
    mean: Floats
    projection: Floats
    """It shrinks the directions in which words and damage move the head's embedding of one voice."""
    cohort: Floats
    """Strangers, projected."""
    calibration: Floats
    """Weights that turn the evidence into a log-likelihood ratio: a row without the head's, and a row with it."""

    @property
    def suits_default_model(self) -> bool:
        return str(self.made_with) == fingerprint(DEFAULT_MODEL_FILE)

    def project(self, heads: Floats) -> Floats:
        """From the head's mean embeddings to vectors of unit length, whose cosine says how alike two voices are."""
        return unit_rows((heads - self.mean) @ self.projection)


@cache
def bundled_back_end() -> BackEnd:
    with np.load(io.BytesIO(read_bundled(BACK_END_FILE))) as arrays:
        return BackEnd(**arrays)
