"""Assembled conversations as the default model hears them, and how to score what is made of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtmeta import Engine, Frames
from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.clustering import Numbers, totals_by
from rtmeta.tasks.turns import Blocks
from tools.recipes.corpus import Corpus
from tools.speakers.conversations import Conversation, conversations

_SIZES = [2, 2, 1, 2, 3, 2, 1, 2, 4, 2] * 12


@dataclass(frozen=True)
class Trial:
    conversation: Conversation
    frames: Frames
    blocks: Blocks
    alone_s: Floats
    """Blocks by speakers: for how long that one speaks, and no other."""

    @property
    def size(self) -> int:
        return self.alone_s.shape[1]


def held_out(corpus: Corpus, split: str) -> list[Conversation]:
    return corpus.cached(f"conversations-{split}", lambda: list(conversations(corpus, split, _SIZES)))


def hear(conversations: Iterable[Conversation]) -> list[Trial]:
    engine, trials = Engine(), []
    for conversation in conversations:
        frames, is_speaking = engine.frames(conversation.samples, sample_rate=RATE_HZ), conversation.is_speaking
        blocks, so_far_s = Blocks.of(frames).in_phrases(), HOP_S * np.cumsum(is_speaking & (is_speaking.sum(0) == 1), 1)
        before, after = (so_far_s.take(np.rint(time_s / HOP_S).astype(int), 1, mode="clip") for time_s in blocks[:2])
        trials.append(Trial(conversation, frames, blocks, np.ascontiguousarray((after - before).T, np.float32)))
    return trials


def confused_share(trial: Trial, speakers: Numbers) -> float:
    """Of the time in which one person speaks, with found speakers matched to true ones as well as they can be."""
    shared_s = totals_by(trial.alone_s, speakers)
    return float(1 - shared_s[linear_sum_assignment(shared_s, maximize=True)].sum() / shared_s.sum())
