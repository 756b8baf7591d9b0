"""Serve examples as padded batches of similar length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from rtmeta.data.simulator import SILENT
from rtmeta.training.examples import Examples

_MAX_ROWS = 128
_ROW_STEP = 8  # PyTorch prepares its kernels anew for each shape.


@dataclass(frozen=True)
class Batch:
    """Calls by rows, with the simulator's truth. In the padding nobody talks."""

    features: Tensor
    is_real: Tensor
    talker: Tensor
    near: Tensor
    music: Tensor
    pitch_hz: Tensor
    sources: Tensor
    """Calls by two: the caller's and the other voice's."""


def _gather(examples: Examples, starts: NDArray[np.int64], calls: NDArray[np.int64]) -> Batch:
    lengths = examples.lengths[calls, None]
    steps = np.arange(min(-(-int(np.quantile(lengths, 0.7)) // _ROW_STEP) * _ROW_STEP, _MAX_ROWS))
    rows, is_real = starts[calls, None] + np.minimum(steps, lengths - 1), steps < lengths
    truth = examples.truth.take(rows)
    talker = np.where(is_real, truth["talker"], SILENT)
    known = (np.where(is_real, truth[name], np.nan).astype(np.float32) for name in ("near", "music", "pitch_hz"))
    arrays = (examples.features.take(rows, axis=0), is_real, talker, *known, examples.sources[calls])
    return Batch(*map(torch.from_numpy, arrays))


def batches(examples: Examples, random: Generator, calls_per_batch: int) -> Iterator[Batch]:
    """One pass. Lengths are blurred before sorting, so that a batch does not hold one kind of call only."""
    starts = np.cumsum(examples.lengths) - examples.lengths
    order = np.argsort(examples.lengths * random.uniform(0.9, 1.1, len(starts)))
    count = max(1, len(order) // calls_per_batch)
    groups = np.array_split(np.delete(order, random.permutation(len(order))[count * calls_per_batch :]), count)
    for index in random.permutation(count):
        yield _gather(examples, starts, groups[index])
