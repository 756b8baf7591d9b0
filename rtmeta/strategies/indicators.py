"""Cheap signs of how far a frame can be trusted. Any function from an utterance to a whole number per frame is one."""

from collections.abc import Callable

import numpy as np

from rtmeta.core.sampling import Sampling
from rtmeta.strategies.utterance import Integers, Utterance

Indicator = Callable[[Utterance], Integers]
_LIVE_RULE = Sampling(min_rise_db=0)


def power_diff(utterance: Utterance) -> Integers:
    """The paper's PowerDiff: the whole utterance's highest c0 less the frame's, rounded. A step is 4.3 dB."""
    return np.asarray(utterance.c0.max(initial=-np.inf) - utterance.c0 + 0.5, np.int64)


def running_power_diff(utterance: Utterance) -> Integers:
    """PowerDiff against the highest c0 so far. It is causal, but one loud sound spoils all that follows."""
    return np.asarray(np.maximum.accumulate(utterance.c0) - utterance.c0 + 0.5, np.int64)


def live_power_diff(utterance: Utterance) -> Integers:
    """PowerDiff as streams take it, against a maximum that sinks and is forgotten. Frames that they skip get 4."""
    marks = utterance.marks(_LIVE_RULE)
    return np.where(marks["is_kept"], marks["power_diff"] + 0.5, _LIVE_RULE.max_power_diff + 1).astype(np.int64)
