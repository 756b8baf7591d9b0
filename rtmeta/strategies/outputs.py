"""Run a frame model on chosen frames only."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rtmeta.core import features, sampling
from rtmeta.core.combination import FRAME, cast_votes
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import OptionError
from rtmeta.core.model import Model
from rtmeta.core.trace import Trace
from rtmeta.strategies.utterance import Integers, Utterance


@dataclass(frozen=True)
class FrameOutputs:
    """What a model made of some frames of an utterance."""

    utterance: Utterance
    trace: Trace

    @property
    def frames(self) -> Integers:
        return self.trace.votes[:, FRAME].astype(np.int64)


@cache
def _unthinned(rule: sampling.Sampling) -> sampling.Sampling:
    return replace(rule, rate=1.0, min_rise_db=0.0)


def _marks(utterance: Utterance, frames: Integers, rule: sampling.Sampling) -> Doubles:
    """A frame that a stream could keep is marked as it would be there, and any other as just too faint."""
    table, live = np.zeros((utterance.frame_count, sampling.MARK_COLUMNS)), utterance.marks(_unthinned(rule))
    table[:, sampling.POWER_DIFF], table[:, sampling.SPAN] = rule.max_power_diff + 1, 1
    table[live[:, sampling.INDEX].astype(int)] = live
    frames = frames[utterance.c0[frames] > sampling.SILENCE_C0 + 1e-6]
    marks = table.take(frames, axis=0)
    marks[:, sampling.INDEX] = frames
    marks[:1, sampling.GAP], marks[1:, sampling.GAP] = np.inf, frames[1:] - frames[:-1]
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


def describe(utterance: Utterance, frames: Integers, kind: str, rule: sampling.Sampling) -> tuple[Floats, Doubles]:
    """The features and marks of these frames, less digital silence and pure tones, which the front end never passes."""
    marks = _marks(utterance, _checked(frames, utterance.frame_count), rule)
    described = np.empty((len(marks), features.FEATURE_SIZES[kind]), np.float32)
    mel = features.filters_for(kind)
    kept = features.extract(utterance.signal, 0, marks, len(marks), rule.tone_share, mel, described)
    return described[:kept], marks[:kept]


def frame_outputs(model: Model, utterance: Utterance, frames: Integers) -> FrameOutputs:
    spec = model.spec
    described, marks = describe(utterance, frames, spec.features, spec.sampling)
    logits, _ = model.run_in_windows(described, model.fresh_state, range(0, len(marks), spec.memory_frames))
    return FrameOutputs(utterance, Trace(spec, cast_votes(logits, marks, model.power_diff_weights, len(spec.labels))))
