"""What the engine answers."""

from dataclasses import dataclass
from typing import Literal

UNKNOWN = "unknown"
DEFAULT_MAX_SPEECH_S = 3.0
DEFAULT_MIN_LEVEL_DB = -44.0
Reason = Literal["plateau", "deadline", "end", "no_speech", "faint"]


@dataclass(frozen=True)
class Decision:
    """How a voice sounds, which is not who a person is."""

    label: str
    """One of the model's labels, or "unknown"."""
    scores: dict[str, float]
    """The lean towards each label, even when unknown. They sum to 1, and are equal with no evidence."""
    confidence: float
    """The calibrated probability that the leading label is right."""
    reason: Reason
    time_s: float
    """Audio heard."""
    speech_s: float
    """Speech in that audio."""
    kept_share: float
    """The share of frames that went through the model."""
