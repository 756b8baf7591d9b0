"""Serve examples as padded batches of similar length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.random import Generator
from torch import Tensor

from rtmeta.data.simulator import SILENT, TRUTH
from rtmeta.training.examples import Examples

_MAX_ROWS = 128
_ROW_STEP = 8  # PyTorch prepares its kernels anew for each shape.


@dataclass(frozen=True)
class Batch:
    """Calls by rows. In the padding nobody talks, and the rest of the truth is NaN."""

    features: Tensor
    is_real: Tensor
    talker: Tensor
    truth: dict[str, Tensor]
    """The other fields of the simulator's `TRUTH`."""
    sources: Tensor
    """Calls by two: the caller's and the other voice's."""


class Dataset:
    """Examples on the device that trains, so that a step copies nothing to it."""

    def __init__(self, examples: Examples, device: torch.device | str = "cpu") -> None:
        self._lengths = examples.lengths
        calls = np.column_stack([np.cumsum(examples.lengths) - examples.lengths, examples.lengths, examples.sources])
        arrays = examples.features, structured_to_unstructured(examples.truth, np.float16), calls
        self._features, self._truth, self._calls = (torch.from_numpy(array).to(device) for array in arrays)

    def _gather(self, calls: Tensor, row_count: int) -> Batch:
        starts, lengths, sources = calls[:, :1], calls[:, 1:2], calls[:, 2:]
        steps = torch.arange(row_count, device=calls.device)
        rows, is_real = starts + torch.minimum(steps, lengths - 1), steps < lengths
        columns = self._truth[rows].float().where(is_real[..., None], torch.nan).unbind(-1)
        truth = dict(zip(TRUTH.names or (), columns, strict=True))
        return Batch(self._features[rows], is_real, truth.pop("talker").nan_to_num(SILENT), truth, sources)

    def batches(self, random: Generator, calls_per_batch: int) -> Iterator[Batch]:
        """One pass. Lengths are blurred before sorting, so that a batch does not hold one kind of call only."""
        order = np.argsort(self._lengths * random.uniform(0.9, 1.1, len(self._lengths)))
        count = max(1, len(order) // calls_per_batch)
        groups = np.delete(order, random.permutation(len(order))[count * calls_per_batch :]).reshape(count, -1)
        calls = self._calls[torch.from_numpy(groups).to(self._calls.device)]
        row_counts = np.ceil(np.quantile(self._lengths[groups], 0.7, axis=1) / _ROW_STEP) * _ROW_STEP
        for index in random.permutation(count):
            yield self._gather(calls[index], int(min(row_counts[index], _MAX_ROWS)))
