"""How good a queue is. `right` says of each scored file, best first, whether its speaker was named rightly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles
from rtmeta.core.errors import OptionError
from rtmeta.triage.labels import Labels, match_labels, read_labels
from rtmeta.triage.results import Queue
from rtmeta.triage.survey import budget

Outcomes = NDArray[np.bool_] | Sequence[bool]


def right_answers(queue: Queue, labels: Labels) -> NDArray[np.bool_]:
    """`labels` is as for `refit`. A file with no label is a stranger's."""
    scored = queue.having("scored")
    truth = match_labels(read_labels(labels), [hit.path for hit in queue], list({hit.speaker for hit in scored}))
    return np.array([truth.get(number) == hit.speaker for number, hit in enumerate(scored)], bool)


def precision_curve(right: Outcomes, richness: float | None = None) -> Doubles:
    """Precision at each depth of the queue: as it stands, or as if `richness` of its files were right answers.

    >>> precision_curve([True, False, False, True]).round(2).tolist()
    [1.0, 0.5, 0.33, 0.5]
    >>> precision_curve([True, False, False, True], richness=0.1).round(2).tolist()
    [1.0, 0.1, 0.05, 0.1]
    """
    outcomes = np.asarray(right, bool)
    detections, alarms = np.cumsum(outcomes, dtype=float), np.cumsum(~outcomes, dtype=float)
    if richness is not None:
        if not 0 < richness < 1:
            raise OptionError(f"richness is a share, above 0 and under 1, not {richness}")
        detections, alarms = (
            detections * richness / max(1, outcomes.sum()),
            alarms * (1 - richness) / max(1, (~outcomes).sum()),
        )
    return np.asarray(detections / (detections + alarms))


def precision_at(right: Outcomes, depth: float = 0.01, richness: float | None = None) -> float:
    """In the top share `depth` of the queue."""
    if not len(right) or not 0 < depth <= 1:
        raise OptionError("precision needs a queue with scored files, and a depth above 0 and at most 1")
    return float(precision_curve(right, richness)[budget(depth, len(right)) - 1])


def random_curve(untriaged: Outcomes, kept: int, richness: float | None = None, *, draws: int = 500) -> Doubles:
    """The mean precision curve of queues that keep `kept` files of the full queue at random."""
    if not 0 < kept <= len(untriaged):
        raise OptionError(f"cannot keep {kept} files of {len(untriaged)}")
    random, outcomes, total = np.random.default_rng(0), np.asarray(untriaged, bool), np.zeros(kept)
    for _ in range(draws):
        total += precision_curve(outcomes[np.sort(random.choice(len(outcomes), kept, replace=False))], richness)
    return total / draws


def effectiveness(right: Outcomes, untriaged: Outcomes, depth: float = 0.01, richness: float | None = None) -> float:
    """The paper's MOE: the gain in precision over discarding as many files at random. 0.69 means 69%."""
    smart = precision_at(right, depth, richness)
    by_chance = float(random_curve(untriaged, len(right), richness)[budget(depth, len(right)) - 1])
    if not by_chance:
        raise OptionError("random triage finds nothing at this depth, so there is no gain to state")
    return smart / by_chance - 1
