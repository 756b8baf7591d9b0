"""Two ways to turn cheap measures into a choice of files: the paper's box, and a learned priority."""

import json
import math
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import ModelError, OptionError
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind, Place
from rtmeta.speakers.background import cohort_cosine, voice_models
from rtmeta.speakers.networks import read_bundled
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, GMM_UBM
from rtmeta.triage.measures import CAUSES, EMBEDDING, FIRST_CAUSE, QUALITY, SNR_DB, Measures, speech_seconds

FORMAT_VERSION = 1
CLUES = ("likeness", "lead", "speaker_crowding", "crowding", "little_speech", "snr", "quality", *CAUSES, "bias")
_CLEAR_LEAD = 0.2
_MAX_FILE_BYTES = 1 << 16


@dataclass(frozen=True, kw_only=True)
class Box:
    """Discard a file that is at or under any threshold. The defaults are the paper's; `-math.inf` turns one off."""

    snr_db: float = 25.0
    quality: float = 3.0
    fast_score: float = 0.0

    def __post_init__(self) -> None:
        if any(map(math.isnan, astuple(self))):
            raise OptionError("a threshold of the box is not a number")

    def thresholds(self) -> dict[str, str]:
        """Those that are on, in words."""
        named = {"SNR over, dB": self.snr_db, "Quality over": self.quality, "Fast score over": self.fast_score}
        return {name: f"{value:g}" for name, value in named.items() if value > -math.inf}

    def objection(self, measures: Measures, fast_score: float = math.inf) -> str:
        """Why the file is discarded, or nothing."""
        if measures.snr_db <= self.snr_db:
            return f"SNR at or under {self.snr_db:g} dB"
        if measures.quality <= self.quality:
            return f"quality at or under {self.quality:g}"
        return f"fast score at or under {self.fast_score:g}" if fast_score <= self.fast_score else ""


def clues(measured: Floats, centres: Floats, centres_cohort: Floats) -> Floats:
    """A row of `CLUES` per window, about the enrolled speaker whom it is most like."""
    # Worked in doubles and then rounded, so that a window's clues do not depend on its place in a batch.
    embeddings: NDArray[Any] = measured[:, EMBEDDING:].astype(float)
    cosines = embeddings @ centres.T
    standings = cosines - centres_cohort / 2
    best = np.arange(len(measured)), standings.argmax(axis=1)
    leader, standings[best] = standings[best], -np.inf
    lead = np.minimum(leader - standings.max(axis=1), _CLEAR_LEAD)
    voice = cosines[best], lead, centres_cohort[best[1]], cohort_cosine(embeddings)
    little_speech = np.minimum(0, np.log(speech_seconds(measured) + 1e-3))
    signal = little_speech, measured[:, SNR_DB] / 30, measured[:, QUALITY], measured[:, FIRST_CAUSE:EMBEDDING]
    return np.column_stack([*voice, *signal, np.ones_like(lead)]).astype(np.float32)


@dataclass(frozen=True)
class Fusion:
    """Weighs `CLUES` into the log odds that a recogniser will name a file's speaker rightly."""

    weights: Doubles
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What `refit` assumed of its labels. They are not saved."""

    @classmethod
    def bundled(cls, recognizer: str) -> Self:
        name = recognizer if recognizer == GMM_UBM.name else DEFAULT_RECOGNIZER
        return cls._parse(read_bundled(f"triage-{name}.json"), f"triage-{name}.json")

    @classmethod
    def load(cls, path: Place) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls._parse(file.read(_MAX_FILE_BYTES), path)
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}") from error

    @classmethod
    def _parse(cls, text: bytes, name: Place) -> Self:
        try:
            stored = json.loads(text)
            is_current = stored["version"] == FORMAT_VERSION and stored["made_with"] == voice_models()
            weights = np.asarray_chkfinite([float(stored["weights"][clue]) for clue in CLUES if is_current])
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ModelError(f"{name}: not a file from rtmeta refit, or a damaged one") from error
        if not is_current:
            raise ModelError(f"{name}: fitted by another release of rtmeta: run rtmeta refit again")
        return cls(weights)

    def save(self, path: Place) -> None:
        weights = dict(zip(CLUES, self.weights.round(4).tolist(), strict=True))
        with atomic_write(path, Kind.FUSION) as file:
            stored = {"version": FORMAT_VERSION, "made_with": voice_models(), "weights": weights}
            print(json.dumps(stored, indent=2), file=file)
