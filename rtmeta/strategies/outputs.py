"""Run a frame model on chosen frames only."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rtmeta.core import features, sampling
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import OptionError
from rtmeta.core.frames import Frames
from rtmeta.core.frontend import describe_kept
from rtmeta.core.model import Model
from rtmeta.core.spec import Head
from rtmeta.strategies.utterance import SILENCE_C0, Integers, Utterance
from rtmeta.tasks.votes import Trace


@dataclass(frozen=True)
class FrameOutputs:
    """What a model made of some frames of an utterance."""

    utterance: Utterance
    trace: Trace

    @property
    def frames(self) -> Integers:
        return self.trace.votes["frame"]


@cache
def _unthinned(rule: sampling.Sampling) -> sampling.Sampling:
    return replace(rule, rate=1.0, min_rise_db=0.0)


def _marks(utterance: Utterance, frames: Integers, rule: sampling.Sampling, hops: int) -> sampling.Marks:
    """A row that a stream could keep is marked as it would be there, and any other as just too faint."""
    marks = utterance.marks(_unthinned(rule), hops)
    is_faint = ~marks["is_kept"]
    marks["power_diff"][is_faint], marks["rise"][is_faint] = rule.max_power_diff + 1, 0
    marks["span_frames"][is_faint] = hops
    frames = frames[frames < len(marks) * hops]
    rows = np.unique(frames[(utterance.c0[frames] > SILENCE_C0 + 1e-6) | ~is_faint[frames // hops]] // hops)
    marks["is_kept"] = marks["is_fit"] = np.isin(np.arange(len(marks)), rows)
    marks["gap_frames"][rows] = np.diff(rows * hops, prepend=-np.inf)
    return marks


def _checked(frames: Integers, frame_count: int) -> Integers:
    """The kernel reads each frame with no look at the bounds."""
    frames = np.asarray(frames)
    if not frames.size:
        return np.empty(0, np.int64)
    is_rising = frames.ndim == 1 and frames.dtype.kind in "iu" and (frames[1:] > frames[:-1]).all()
    if not (is_rising and frames[0] >= 0 and frames[-1] < frame_count):
        raise OptionError(f"a sampler gives rising frame numbers below {frame_count}")
    return frames


def describe(
    utterance: Utterance, frames: Integers, kind: str, rule: sampling.Sampling
) -> tuple[Floats, sampling.Marks]:
    """The features of the rows that hold these frames, less digital silence and pure tones, and all the marks."""
    marks = _marks(utterance, _checked(frames, utterance.frame_count), rule, features.FEATURE_KINDS[kind].hops)
    return describe_kept(utterance.signal, marks, kind, rule), marks


def frame_outputs(model: Model, head: Head, utterance: Utterance, frames: Integers) -> FrameOutputs:
    spec, logits = model.spec, model.no_logits
    described, marks = describe(utterance, frames, spec.features, spec.sampling)
    if count := len(described):
        logits, _ = model.run_in_windows(described, model.fresh_state, range(0, count, spec.memory_frames or count))
    return FrameOutputs(utterance, Trace(Frames(spec, head, marks, logits)))
