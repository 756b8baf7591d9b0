"""Fit models/turns.npz to the default model and the timbre: the projection on `train`, the rest on `dev`."""

from collections.abc import Callable, Sequence
from itertools import combinations, product

import numpy as np
from scipy.linalg import eigh

from rtmeta.core.compiled import Floats
from rtmeta.tasks.blocks import Blocks
from rtmeta.tasks.clustering import Clustering, Level, choose, levels, totals_by
from rtmeta.tasks.turns import DEFAULT_MAX_SPEAKERS, ease_of_change, find_overlaps, find_speakers
from rtmeta.tasks.voices import VOICE_SPACE_PATH, ChangeThresholds, VoiceSpace
from tools.recipes.corpus import Corpus, recipe_parser
from tools.speakers.changes import score_changes
from tools.speakers.conversations import Conversation
from tools.speakers.trials import Trial, assembled, confused_share, hear, live_frames

_WINDOW_BLOCKS, _AXES = 8, 48
_RIDGE, _EMPHASIS = 0.15, 0.2
_MISCOUNT_LOSS = 0.05
_AT_LIMIT = 0.85  # Any less finds few more pairs, and splits many a lone speaker.
_KNOWN_SHARE, _MOST_FALSE_CHANGES = 0.5, 0.9


def _with_ridge(covariance: np.ndarray) -> np.ndarray:
    return covariance + _RIDGE * covariance.diagonal().mean() * np.eye(len(covariance))


def _typical_length(sums: Sequence[Floats], trials: Sequence[Trial]) -> float:
    lengths = (np.linalg.norm(rows, axis=1) / trial.blocks.speech_s for rows, trial in zip(sums, trials, strict=True))
    return float(np.median(np.concatenate(list(lengths))))


def fit_projection(trials: Sequence[Trial]) -> Floats:
    """Linear discriminant analysis of the speakers in each conversation, who share its line."""
    deviations, differences = [], []
    for trial in trials:
        blocks, means = trial.blocks, []
        for alone_s in trial.alone_s.T:
            if len(own := np.flatnonzero(alone_s > 0.7 * blocks.speech_s)) > 2 * _WINDOW_BLOCKS:
                window = np.arange(len(own)) // _WINDOW_BLOCKS
                sums, speech_s = totals_by(blocks.embeddings[own], window), np.bincount(window, blocks.speech_s[own])
                means.append(sums.sum(axis=0) / speech_s.sum())
                deviations.append((sums - np.outer(speech_s, means[-1])) / np.sqrt(speech_s)[:, None])
        differences += [first - second for first, second in combinations(means, 2)]
    between, within = np.cov(np.transpose(differences)) / 2, np.cov(np.concatenate(deviations).T)
    ratios, axes = eigh(_with_ridge(between), _with_ridge(within))
    projection = (axes * (ratios / (1 + ratios)) ** _EMPHASIS)[:, -_AXES:]
    length = _typical_length([trial.blocks.embeddings @ projection for trial in trials], trials)
    return np.ascontiguousarray(projection / length, np.float32)


def _best[Setting](settings: Sequence[Setting], loss: Callable[[Setting], float]) -> Setting:
    losses = list(map(loss, settings))
    print(f"{settings[np.argmin(losses)]}: {min(losses):.3f}, and at worst {max(losses):.3f}")
    return settings[np.argmin(losses)]


def tune_assignment(trials: Sequence[Trial], projection: Floats) -> VoiceSpace:
    """The timbre's weight and the cost of a change, given the number of speakers."""
    length = _typical_length([trial.blocks.timbres for trial in trials], trials)

    def space(timbre_share: float, change_cost: float) -> VoiceSpace:
        scales = projection * np.float32(np.sqrt(1 - timbre_share)), float(np.sqrt(timbre_share) / length)
        return VoiceSpace(*scales, Clustering(30, change_cost, 0, 0), ChangeThresholds(np.inf, np.inf), 1)

    def confusion(setting: tuple[float, float]) -> float:
        tried = space(*setting)
        return np.mean([confused_share(t, find_speakers(t.blocks, tried, t.size)) for t in trials if t.size > 1])

    return space(*_best(list(product((0.6, 0.8), (1, 1.5, 2.2))), confusion))


def tune_count(trials: Sequence[Trial], space: VoiceSpace) -> Clustering:
    def levels_of(blocks: Blocks) -> list[Level]:
        sums, ease = blocks.vectors(space), ease_of_change(blocks)
        return list(levels(sums, blocks.speech_s, ease, DEFAULT_MAX_SPEAKERS, space.clustering))

    runs = [(trial, levels_of(trial.blocks)) for trial in trials]

    def loss(clustering: Clustering) -> float:
        found = [(trial, choose(each, clustering, None)) for trial, each in runs]
        return np.mean([confused_share(t, each) + _MISCOUNT_LOSS * (each.max() + 1 != t.size) for t, each in found])

    grid = product((0.02, 0.04, 0.06, 0.09), (0.6, 0.8, 1, 1.25), (1, 1.25, 1.6))
    return _best([Clustering(*space.clustering[:2], *setting, _AT_LIMIT) for setting in grid], loss)


def tune_overlap(trials: Sequence[Trial], space: VoiceSpace) -> float:
    found = [(trial, find_speakers(trial.blocks, space, None)) for trial in trials]

    def wrong_less_right_s(threshold: float) -> float:
        marked = [(t, find_overlaps(t.blocks, each, threshold) >= 0) for t, each in found]
        return sum((t.blocks.speech_s - 2 * t.overlap_s)[is_marked].sum() for t, is_marked in marked)

    return _best([0.5, 0.08, 0.1, 0.12, 0.15, 0.2, 0.3, 0.7], wrong_less_right_s)


def tune_changes(conversations: Sequence[Conversation], space: VoiceSpace) -> ChangeThresholds:
    """The lowest thresholds, in a fixed ratio, that keep false changes under the limit."""
    low, high, heard = 0.25, 0.7, live_frames(conversations)
    for _ in range(4):
        middle = (low + high) / 2
        tried = space._replace(changes=ChangeThresholds(middle, _KNOWN_SHARE * middle))
        print(f"{middle:.2f}: {(figures := score_changes(conversations, heard, tried))}")
        low, high = (middle, high) if figures.false_in_five_minutes > _MOST_FALSE_CHANGES else (low, middle)
    return ChangeThresholds(high, _KNOWN_SHARE * high)


def main() -> None:
    args = recipe_parser(__doc__).parse_args()
    corpus = Corpus(args.data, args.cache)
    projection, conversations = fit_projection(hear(assembled(corpus, "train"))), assembled(corpus, "dev")
    trials = hear(conversations)
    space = tune_assignment(trials, projection)
    space = space._replace(clustering=tune_count(trials, space))
    space = space._replace(overlap_threshold=tune_overlap(trials, space), changes=tune_changes(conversations, space))
    np.savez(VOICE_SPACE_PATH, **space._asdict())


if __name__ == "__main__":
    main()
