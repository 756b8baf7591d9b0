"""Simulated calls as a network meets them: through the engine's own front end, with a target for each kept row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.features import Features
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.sampling import Marks, Sampling
from rtmeta.data.simulator import Call, Truth

_CALLS_PER_BATCH = 10_000


@dataclass(frozen=True)
class Examples:
    """The kept rows of many calls, end to end."""

    features: Features
    truth: Truth
    lengths: NDArray[np.int64]
    sources: NDArray[np.int64]
    """For each call, the caller's and the other voice's."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def front_end(feature_kind: str, sampling: Sampling) -> Callable[[Call], tuple[Features, Marks]]:
    return lambda call: FrontEnd(feature_kind, sampling).process(call.samples)


def hear_calls(calls: Iterable[Call], describe: Callable[[Call], tuple[Features, Marks]]) -> Examples:
    """Calls of which nothing is kept are left out."""

    def hear(call: Call) -> Examples:
        features, marks = describe(call)
        truth = call.truth.take(marks["frame"][marks["is_kept"]] + 1, mode="clip")  # The hop at each row's centre.
        stored = features if features.dtype == np.uint8 else features.astype(np.float16)
        return Examples(stored, truth, np.array([len(truth)]), np.array([[call.source, call.other_source]]))

    heard, parts = (example for example in map(hear, calls) if example.lengths[0]), []
    while batch := list(islice(heard, _CALLS_PER_BATCH)):
        parts.append(Examples.join(batch))
    return Examples.join(parts)
