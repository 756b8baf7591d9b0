"""Fit models/turns.npz to the default model's embedding: the projection on `train`, and the rest on `dev`."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy.linalg import eigh

from rtmeta.core.compiled import Floats
from rtmeta.tasks.changes import ChangeThresholds
from rtmeta.tasks.clustering import Clustering, choose, totals_by
from rtmeta.tasks.turns import DEFAULT_MAX_SPEAKERS
from rtmeta.tasks.voices import VOICE_SPACE_PATH, VoiceSpace
from tools.recipes.corpus import Corpus, recipe_parser
from tools.speakers.changes import score_changes
from tools.speakers.conversations import conversations
from tools.speakers.trials import Trial, confused_share, hear, held_out

_WINDOW_BLOCKS = 8
_RIDGE, _EMPHASIS = 0.15, 0.2
_MISCOUNT_LOSS = 0.05
_NO_CHANGES = ChangeThresholds(np.inf, np.inf)
_KNOWN_SHARE, _MOST_FALSE_CHANGES = 0.25, 0.85


def _with_ridge(covariance: np.ndarray) -> np.ndarray:
    return covariance + _RIDGE * covariance.diagonal().mean() * np.eye(len(covariance))


def fit_projection(trials: Sequence[Trial]) -> Floats:
    """Linear discriminant analysis of the two speakers in each conversation, who share its line."""
    deviations, differences = [], []
    for trial in trials:
        blocks, means = trial.blocks, []
        for alone_s in trial.alone_s.T:
            if len(own := np.flatnonzero(alone_s > 0.7 * blocks.speech_s)) > 2 * _WINDOW_BLOCKS:
                window = np.arange(len(own)) // _WINDOW_BLOCKS
                sums, speech_s = totals_by(blocks.embeddings[own], window), np.bincount(window, blocks.speech_s[own])
                means.append(sums.sum(axis=0) / speech_s.sum())
                deviations.append((sums - np.outer(speech_s, means[-1])) / np.sqrt(speech_s)[:, None])
        differences += [means[0] - means[1]] if len(means) == 2 else []
    between, within = np.cov(np.transpose(differences)) / 2, np.cov(np.concatenate(deviations).T)
    ratios, axes = eigh(_with_ridge(between), _with_ridge(within))
    projection = axes * (ratios / (1 + ratios)) ** _EMPHASIS
    lengths = [np.linalg.norm(t.blocks.embeddings @ projection, axis=1) / t.blocks.speech_s for t in trials]
    return (projection / np.median(np.concatenate(lengths))).astype(np.float32)


def _best[Setting](settings: Sequence[Setting], loss: Callable[[Setting], float]) -> Setting:
    losses = list(map(loss, settings))
    print(f"{settings[np.argmin(losses)]}: {min(losses):.3f}, and at worst {max(losses):.3f}")
    return settings[np.argmin(losses)]


def tune_clustering(trials: Sequence[Trial], projection: Floats) -> Clustering:
    def confusion_given_count(clustering: Clustering) -> float:
        return np.mean(
            [
                confused_share(t, t.blocks.speakers(VoiceSpace(projection, clustering, _NO_CHANGES), t.size))
                for t in trials
            ]
        )

    first = _best([Clustering(20, cost, 0, 0) for cost in (1.5, 2, 3)], confusion_given_count)
    space = VoiceSpace(projection, first, _NO_CHANGES)
    runs = [(t, list(t.blocks.levels(space, most))) for t in trials for most in (max(2, t.size), DEFAULT_MAX_SPEAKERS)]

    def loss(clustering: Clustering) -> float:
        found = [(trial, choose(levels, clustering)) for trial, levels in runs]
        return np.mean([confused_share(t, each) + _MISCOUNT_LOSS * (each.max() + 1 != t.size) for t, each in found])

    grid = product((0.08, 0.11, 0.14, 0.18), (0.6, 0.8, 1, 1.25, 1.5))
    return _best([first._replace(drift=drift, noise_s=noise_s) for drift, noise_s in grid], loss)


def tune_changes(trials: Sequence[Trial], space: VoiceSpace) -> ChangeThresholds:
    """The lowest thresholds, in a fixed ratio, that keep false changes under the limit."""
    low, high = 0.4, 1.4
    for _ in range(5):
        middle = (low + high) / 2
        figures = score_changes(trials, space._replace(changes=ChangeThresholds(middle, _KNOWN_SHARE * middle)))
        print(f"{middle:.2f}: {figures}")
        low, high = (middle, high) if figures.false_in_five_minutes > _MOST_FALSE_CHANGES else (low, middle)
    return ChangeThresholds(high, _KNOWN_SHARE * high)


def main() -> None:
    args = recipe_parser(__doc__).parse_args()
    corpus = Corpus(args.data, args.cache)
    pairs = corpus.cached("pairs-train", lambda: list(conversations(corpus, "train", [2] * 200, overlap_share=0)))
    projection, trials = fit_projection(hear(pairs)), hear(held_out(corpus, "dev"))
    space = VoiceSpace(projection, tune_clustering(trials, projection), _NO_CHANGES)
    np.savez(VOICE_SPACE_PATH, **space._replace(changes=tune_changes(trials, space))._asdict())


if __name__ == "__main__":
    main()
