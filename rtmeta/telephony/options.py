"""What each call may choose for itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB
from rtmeta.core.errors import OptionError

MAX_DEADLINE_S = 3600
MAX_WAIT_S = 60
MAX_PROMPT_S = 300
"""How long a prompt may put the deadline off: it could be music on hold."""


@dataclass(frozen=True)
class CallOptions:
    min_confidence: float | None = None
    """None is the model's own."""
    max_speech_s: float = DEFAULT_MAX_SPEECH_S
    no_speech_timeout_s: float = 30.0
    deadline_s: float = 10.0
    """By the clock, whether or not audio comes, from the start of the call or the end of the prompt."""
    min_level_db: float = DEFAULT_MIN_LEVEL_DB
    prompt_playing: bool = False
    after_prompt: bool = False
    end_on_key: bool | None = None
    """None is the protocol's own."""
    stereo: bool = False
    """For AudioSocket, which cannot say so itself."""
    follow: bool = False
    """Hear the call to its end, and tell its events."""
    frames: bool = False
    decide_again: bool = False
    outbound: bool = False
    wait_for_beep: bool = False
    share_keys: bool = False
    """Whether those who read a call's events by its id may know its keys."""

    def updated(self, parameters: Mapping[str, Any]) -> Self:
        changes = chosen_options(parameters)
        return replace(self, **changes) if changes else self


RANGES = {
    "min_confidence": (0, 1),
    "max_speech_s": (0.01, MAX_DEADLINE_S),
    "no_speech_timeout_s": (0.01, MAX_DEADLINE_S),
    "deadline_s": (0.01, MAX_DEADLINE_S),
    "min_level_db": (-200, 0),
    "wait": (0, MAX_WAIT_S),
}


def chosen_options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The call options among `parameters`, checked. An empty one, as from an unset variable, is not a choice."""
    names = CallOptions.__dataclass_fields__
    given = [name for name in names if parameters.get(name) not in (None, "")]
    return {name: (number if name in RANGES else flag)(name, parameters[name]) for name in given}


def flag(name: str, value: Any) -> bool:
    text = str(value).lower()
    if text not in ("1", "true", "yes", "0", "false", "no"):
        raise OptionError(f"{name} must be 1 or 0")
    return text in ("1", "true", "yes")


def number(name: str, value: Any) -> float:
    low, high = RANGES[name]
    try:
        parsed = float(value)
    except OverflowError, TypeError, ValueError:
        parsed = math.nan
    if not low <= parsed <= high:
        raise OptionError(f"{name} must be a number from {low} to {high}")
    return parsed
