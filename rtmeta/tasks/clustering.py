"""Group a recording's speech by voice. A voice is a direction among the embeddings, and a hidden Markov model keeps
neighbouring blocks of speech together. Time and memory are linear in the blocks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, kernel

Numbers = NDArray[np.intp]
_SEED_BLOCKS = 10
_SPARE_CLUSTERS = 6
_AMPLE_S = 25  # More speech would only make it surer that a person's moods are different people.
_FIRST_PASSES, _PASSES_PER_MERGE = 4, 2
_LAST_COST_SHARE = 0.5


class Clustering(NamedTuple):
    """How voices are told apart. `tools/speakers/fit.py` sets these for the bundled model."""

    sharpness: float
    """Nats for a second of speech that lies one unit nearer to a voice."""
    change_cost: float
    """In nats, for a change of speaker with no pause."""
    drift: float
    """The cosine distance that any lengths of one person's speech may have between them."""
    noise_s: float
    """Over the seconds of speech on either side, it is the further distance that the words alone may make."""
    beyond_two: float = 1.0
    """A third or later speaker must be this many times as far away as a second."""
    at_limit: float = 1.0
    """And this many times, to make up a number that was given as the limit: there usually are that many."""


class Level(NamedTuple):
    """One step on the way from many clusters to one, with the two that are merged next."""

    speakers: Numbers
    distance: float
    scarcity: float
    """The sum of their inverse seconds of speech."""


@kernel
def _assign(sums: Floats, centres: Floats, change_costs: Doubles, sharpness: float) -> Numbers:
    """Viterbi's likeliest cluster for each block."""
    scores, totals = np.dot(sums, centres.T), np.zeros(len(centres))
    stays, path = np.empty(scores.shape, np.bool_), np.empty(len(sums), np.intp)
    for block in range(len(sums)):
        path[block] = totals.argmax()
        changed = totals[path[block]] - change_costs[block]
        for cluster in range(len(centres)):
            stays[block, cluster] = totals[cluster] >= changed
            totals[cluster] = max(totals[cluster], changed) + sharpness * scores[block, cluster]
    cluster = int(totals.argmax())
    for block in range(len(sums) - 1, -1, -1):
        path[block], cluster = cluster, cluster if stays[block, cluster] else path[block]
    return path


@kernel
def totals_by(rows: Floats, groups: Numbers) -> Floats:
    """The sum of each group's rows."""
    totals = np.zeros((groups.max() + 1, rows.shape[1]), np.float32)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            totals[groups[row], column] += rows[row, column]
    return totals


def unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / (np.sqrt(np.square(rows).sum(axis=-1, keepdims=True)) + np.float32(1e-12)))


def _without_gaps(numbers: Numbers) -> Numbers:
    return np.asarray((np.cumsum(np.bincount(numbers) > 0) - 1)[numbers])


def _seeds(sums: Floats, count: int) -> Numbers:
    """K-means on stretches of about a second, from centres that are each as far as can be from the ones before."""
    stretch = np.arange(len(sums)) // _SEED_BLOCKS
    stretches = totals_by(sums, stretch)
    lengths, units = np.linalg.norm(stretches, axis=1), unit_rows(stretches)
    nearest, groups = units @ unit_rows(stretches.sum(axis=0)), np.zeros(len(units), np.intp)
    for group in range(1, min(count, len(units))):
        cosines = units @ units[(lengths * (1 - nearest)).argmax()]
        groups[cosines > nearest], nearest = group, np.maximum(nearest, cosines)
    for _ in range(_FIRST_PASSES):
        groups = (units @ unit_rows(totals_by(stretches, groups)).T).argmax(axis=1)
    return np.asarray(groups[stretch])


def _pair_to_merge(totals: Floats) -> tuple[int, int, float]:
    """That which loses least likelihood, and its cosine distance."""
    products = (totals @ totals.T).astype(float)
    lengths = np.sqrt(products.diagonal()) + 1e-9
    losses = np.add.outer(lengths, lengths) - np.sqrt(np.abs(np.add.outer(lengths**2, lengths**2) + 2 * products))
    np.fill_diagonal(losses, np.inf)
    first, second = divmod(int(losses.argmin()), len(totals))
    return first, second, 1 - products[first, second] / (lengths[first] * lengths[second])


def levels(sums: Floats, speech_s: Floats, ease: Doubles, most: int, clustering: Clustering) -> Iterator[Level]:
    """From at most `most` clusters down to one, for at least one block. The blocks are assigned anew at each.

    `sums` are the blocks' embeddings times their `speech_s`, and `ease` is the share of the change cost that the pause
    before a block takes off.
    """
    speakers, passes = _seeds(sums, most + _SPARE_CLUSTERS), _FIRST_PASSES
    change_costs = clustering.change_cost * (1 - ease)
    while True:
        for _ in range(passes):
            centres = unit_rows(totals_by(sums, _without_gaps(speakers)))
            speakers = _assign(sums, centres, change_costs, clustering.sharpness)
        speakers, passes = _without_gaps(speakers), _PASSES_PER_MERGE
        seconds = np.minimum(np.bincount(speakers, speech_s), _AMPLE_S)
        if len(seconds) == 1:
            yield Level(speakers, np.inf, 0)
            return
        first, second, distance = _pair_to_merge(totals_by(sums, speakers))
        if len(seconds) <= most:
            yield Level(speakers, distance, 1 / seconds[first] + 1 / seconds[second])
        speakers = np.where(speakers == second, first, speakers)


def choose(found: Iterable[Level], clustering: Clustering, limit: int | None) -> Numbers:
    """Each block's cluster, once a merge would join two voices."""

    def is_apart(level: Level) -> bool:
        count = level.speakers.max() + 1
        factor = (clustering.beyond_two if count > 2 else 1) * (clustering.at_limit if count == limit else 1)
        return level.distance > factor * (clustering.drift + clustering.noise_s * level.scarcity)

    return next(filter(is_apart, found)).speakers


def refine(sums: Floats, ease: Doubles, clusters: Numbers, clustering: Clustering) -> Numbers:
    """Each block's speaker, numbered from 0 in order of speaking.

    Once the voices are known, a change can cost less, which keeps interjections.
    """
    change_costs = _LAST_COST_SHARE * clustering.change_cost * (1 - ease)
    speakers = _without_gaps(_assign(sums, unit_rows(totals_by(sums, clusters)), change_costs, clustering.sharpness))
    return np.asarray(np.unique(speakers, return_index=True)[1].argsort().argsort()[speakers])
