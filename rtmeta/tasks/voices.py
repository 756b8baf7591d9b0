"""What was fitted to the default model's speaker embedding, for telling voices apart within one recording."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rtmeta.bundled import MODELS_FOLDER
from rtmeta.core.compiled import Floats
from rtmeta.core.spec import ModelSpec
from rtmeta.tasks.changes import ChangeThresholds
from rtmeta.tasks.clustering import Clustering

VOICE_SPACE_PATH = MODELS_FOLDER / "turns.npz"


class VoiceSpace(NamedTuple):
    projection: Floats
    """From an embedding to a vector of about unit length, in which words matter little and speakers much."""
    clustering: Clustering
    changes: ChangeThresholds

    def suits(self, spec: ModelSpec) -> bool:
        head = spec.find("speaker", "embedding")
        return head is not None and head.size == len(self.projection)


@cache
def bundled_voice_space() -> VoiceSpace:
    with np.load(VOICE_SPACE_PATH) as stored:
        clustering, changes = stored["clustering"].tolist(), stored["changes"].tolist()
        return VoiceSpace(stored["projection"], Clustering(*clustering), ChangeThresholds(*changes))
