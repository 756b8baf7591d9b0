"""Group a recording's speech by voice. A voice is a direction among the embeddings, and a hidden Markov model keeps
neighbouring blocks of speech together. Time and memory are linear in the blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, kernel

Numbers = NDArray[np.intp]
_SEED_BLOCKS = 10
_SPARE_CLUSTERS = 6
_FIRST_PASSES, _PASSES_PER_MERGE = 4, 2


class Clustering(NamedTuple):
    """How voices are told apart. `tools/speakers/fit.py` sets these for the bundled model."""

    sharpness: float
    """Nats for a second of speech that lies one unit nearer to a voice."""
    change_cost: float
    """In nats, for a change of speaker with no pause."""
    same_cosine: float
    """Two clusters are one voice from this cosine up, once their lengths are allowed for."""
    noise_s: float
    """In a sum over this much speech, the words weigh as much as the voice."""

    def likeness(self, cosines: Doubles, first_s: Doubles, second_s: Doubles) -> Doubles:
        """The cosines that endless speech would have given."""
        return np.asarray(cosines * np.sqrt((1 + self.noise_s / first_s) * (1 + self.noise_s / second_s)))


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
    cluster = totals.argmax()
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


def _pair_to_merge(totals: Floats, speech_s: Doubles, most: int, clustering: Clustering) -> tuple[int, int] | None:
    """That which loses least likelihood, among those that are one voice or, with too many clusters, among all."""
    products = (totals @ totals.T).astype(float)
    lengths = np.sqrt(products.diagonal()) + 1e-9
    losses = np.add.outer(lengths, lengths) - np.sqrt(np.abs(np.add.outer(lengths**2, lengths**2) + 2 * products))
    np.fill_diagonal(losses, np.inf)
    if len(totals) <= most:
        likeness = clustering.likeness(products / np.outer(lengths, lengths), speech_s[:, None], speech_s)
        losses[likeness < clustering.same_cosine] = np.inf
    return divmod(int(losses.argmin()), len(totals)) if losses.min() < np.inf else None


def cluster(sums: Floats, speech_s: Doubles, ease: Doubles, most: int, clustering: Clustering) -> Numbers:
    """Each block's speaker, numbered from 0 in order of speaking, for at least one block.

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
        pair = _pair_to_merge(totals_by(sums, speakers), np.bincount(speakers, speech_s), most, clustering)
        if pair is None:
            return np.asarray(np.unique(speakers, return_index=True)[1].argsort().argsort()[speakers])
        speakers[speakers == pair[1]] = pair[0]
