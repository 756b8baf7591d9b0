"""Conversations as the default model hears them, and how to score what is made of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtmeta import Engine, Frames
from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.blocks import Blocks
from rtmeta.tasks.clustering import Numbers, totals_by
from tools.recipes.corpus import Corpus
from tools.speakers.conversations import Conversation, conversations

_SIZES = [2, 2, 1, 2, 3, 2, 1, 2, 4, 2]


@dataclass(frozen=True)
class Trial:
    conversation: Conversation
    blocks: Blocks
    alone_s: Floats
    """Blocks by speakers: for how long that one speaks, and no other."""
    overlap_s: Floats
    """For how long in each block two turns overlap."""

    @property
    def size(self) -> int:
        return self.alone_s.shape[1]


def assembled(corpus: Corpus, split: str) -> list[Conversation]:
    """Fitting needs many speakers more than it needs long conversations."""
    repeats, least_s = (36, 11) if split == "train" else (15, 18)
    return corpus.cached(f"talks-{split}", lambda: list(conversations(corpus, split, _SIZES * repeats, least_s)))


def hear(conversations: Iterable[Conversation]) -> list[Trial]:
    engine, trials = Engine(), []
    for conversation in conversations:
        blocks = Blocks.of(engine.frames(conversation.samples, sample_rate=RATE_HZ)).in_phrases()
        is_speaking, has_turn = conversation.is_speaking, np.zeros_like(conversation.is_speaking)
        for speaker, at, hops in conversation.turns:
            has_turn[speaker, at : at + hops] = True
        so_far_s = HOP_S * np.cumsum([*(is_speaking & (is_speaking.sum(0) == 1)), has_turn.sum(0) > 1], 1)
        before, after = (so_far_s.take(np.rint(time_s / HOP_S).astype(int), 1, mode="clip") for time_s in blocks[:2])
        seconds = (after - before).T.astype(np.float32)
        trials.append(Trial(conversation, blocks, np.ascontiguousarray(seconds[:, :-1]), seconds[:, -1]))
    return trials


def live_frames(conversations: Iterable[Conversation]) -> list[Frames]:
    """With no head's look-ahead."""
    engine = Engine()
    return [engine.runner(RATE_HZ).process(conversation.samples) for conversation in conversations]


def confused_share(trial: Trial, speakers: Numbers) -> float:
    """Of the time in which one person speaks, with found speakers matched to true ones as well as they can be."""
    shared_s = totals_by(trial.alone_s, speakers)
    return float(1 - shared_s[linear_sum_assignment(shared_s, maximize=True)].sum() / shared_s.sum())
