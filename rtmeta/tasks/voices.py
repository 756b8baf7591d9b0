"""How voices are told apart within one recording.

The default model's embedding is trained to ignore the line. A second, the *timbre*, keeps it, since a person's
microphone and place stay the same through a call. It looks at one row, and so also shows just where a turn begins.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rtmeta.bundled import MODELS_FOLDER
from rtmeta.core.compiled import Floats
from rtmeta.core.features import Features
from rtmeta.core.model import open_session
from rtmeta.core.spec import ModelSpec
from rtmeta.tasks.clustering import Clustering

VOICE_SPACE_PATH, TIMBRE_PATH = MODELS_FOLDER / "turns.npz", MODELS_FOLDER / "timbre.onnx"
TIMBRE_FEATURES, TIMBRE_SIZE = "roots", 48


class ChangeThresholds(NamedTuple):
    """The evidence that a live change of speaker needs."""

    new_voice: float
    known_voice: float


class VoiceSpace(NamedTuple):
    """`tools/speakers/fit.py` fits it. The scaled timbre and the projected embedding have about unit length in all."""

    projection: Floats
    """To a vector in which words matter little and speakers much."""
    timbre_scale: float
    clustering: Clustering
    changes: ChangeThresholds
    overlap_threshold: float
    """The mean of `Frames.overlap` over which a second speaker is marked."""

    def suits(self, spec: ModelSpec) -> bool:
        head = spec.find("speaker", "embedding")
        return head is not None and head.size == len(self.projection) and spec.features == TIMBRE_FEATURES


@cache
def bundled_voice_space() -> VoiceSpace:
    with np.load(VOICE_SPACE_PATH) as stored:
        scale, clustering, changes, overlap = (stored[name].tolist() for name in VoiceSpace._fields[1:])
        return VoiceSpace(stored["projection"], scale, Clustering(*clustering), ChangeThresholds(*changes), overlap)


@cache
def _timbre_network() -> Callable[[list[str], dict[str, Features]], Any]:
    return open_session(TIMBRE_PATH.read_bytes()).run  # type: ignore[no-any-return]


def timbres(features: Features) -> Floats:
    """A row for each row of features. Its length says how much it can be relied on."""
    if not len(features):
        return np.empty((0, TIMBRE_SIZE), np.float32)
    found: Floats = _timbre_network()(["logits"], {"features": features})[0]
    return found
