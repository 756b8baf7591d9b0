"""What a monitor reports."""

from dataclasses import dataclass
from typing import Literal

EventType = Literal["speech_start", "speech_end", "decision", "speaker_change", "dtmf", "tone", "beep", "answered_by"]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened on a call."""

    type: EventType
    time_s: float
    """From the first sample. When it happened, not when it was noticed: a key's or a tone's start, a beep's end."""
    value: str | None = None
    """The label of a `decision`, the key of a `dtmf`, the kind of a `tone`, or who a call was `answered_by`."""
    confidence: float = 1.0
    """From 0 to 1. Only a `decision`'s is a calibrated probability."""
