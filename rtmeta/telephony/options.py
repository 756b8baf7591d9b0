"""What each call may choose for itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S
from rtmeta.core.errors import OptionError

MAX_DEADLINE_S = 3600
MAX_WAIT_S = 60


@dataclass(frozen=True)
class CallOptions:
    min_confidence: float | None = None
    """None is the model's own."""
    max_speech_s: float = DEFAULT_MAX_SPEECH_S
    no_speech_timeout_s: float = 30.0
    deadline_s: float = 10.0
    """By the clock, whether or not audio comes."""

    def updated(self, parameters: Mapping[str, Any]) -> Self:
        changes = chosen_options(parameters)
        return replace(self, **changes) if changes else self


RANGES = {
    "min_confidence": (0, 1),
    "max_speech_s": (0.01, MAX_DEADLINE_S),
    "no_speech_timeout_s": (0.01, MAX_DEADLINE_S),
    "deadline_s": (0.01, MAX_DEADLINE_S),
    "wait": (0, MAX_WAIT_S),
}


def chosen_options(parameters: Mapping[str, Any]) -> dict[str, float]:
    """The call options among `parameters`, checked. An empty one, as from an unset variable, is not a choice."""
    names = CallOptions.__dataclass_fields__
    return {name: number(name, parameters[name]) for name in names if parameters.get(name) not in (None, "")}


def number(name: str, value: Any) -> float:
    low, high = RANGES[name]
    try:
        parsed = float(value)
    except (OverflowError, TypeError, ValueError):
        parsed = math.nan
    if not low <= parsed <= high:
        raise OptionError(f"{name} must be a number from {low} to {high}")
    return parsed
