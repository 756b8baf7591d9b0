"""A loss for each kind of head. Labels are fitted through the very sums that the engine will take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rtmeta.core.compiled import Floats
from rtmeta.core.spec import PITCH_RANGE_HZ, Calibration, Head
from rtmeta.data.simulator import CALLER, NOBODY, OTHER, SILENT
from rtmeta.training.batches import Batch

TRAINED_CALIBRATION = Calibration(prior_weight=0.02, exponent=1.0)
"""How weighted heads are scored in training, and so where their calibration starts."""
_SPEAKER_SCALE, _SPEAKER_MARGIN = 24.0, 0.15


@dataclass
class Target:
    """What a head should learn. `values` and `weights` have a row per source."""

    importance: float = 1.0
    values: Floats | None = None
    """The labels' probabilities, or a teacher's embeddings. Other heads learn the simulator's truth."""
    weights: Floats | None = None
    speakers: np.ndarray | None = None
    """For an embedding: the number of each source's speaker."""
    imitation: float = 1.0
    """For an embedding: how much likeness to the teacher's counts."""


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def _binary(logits: Tensor, wanted: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Where `wanted` is not NaN."""
    losses = functional.binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), reduction="none")
    return _mean(losses, ~wanted.isnan() * weights)


def running_log_scores(logits: Tensor, gate: Tensor) -> Tensor:
    """What `rtmeta.tasks.votes` makes of a weighted head's logits after each row, in differentiable form."""
    weights = (torch.sigmoid(logits[..., -1]) * gate)[..., None]
    sums = (weights * logits[..., :-1].softmax(-1)).cumsum(1) + TRAINED_CALIBRATION.prior_weight
    return sums.log() - sums.sum(-1, keepdim=True).log()


def _delayed(truth: Tensor, rows: int) -> Tensor:
    return functional.pad(truth, (rows, -rows), value=torch.nan)


def _pitch(logits: Tensor, pitch_hz: Tensor) -> Tensor:
    is_voiced, bins = pitch_hz > 0, logits.shape[-1] - 1
    low_hz, high_hz = PITCH_RANGE_HZ
    place = (pitch_hz.nan_to_num().clamp(low_hz, high_hz) / low_hz).log() * ((bins - 1) / math.log(high_hz / low_hz))
    wanted = (1 - (place[..., None] - torch.arange(bins, device=place.device)).abs()).clamp(min=0)
    loss = _mean(-(logits[..., 1:].log_softmax(-1) * wanted).sum(-1), is_voiced)
    return loss + 2 * _binary(logits[..., 0], pitch_hz.clamp(max=1), 1.0 + is_voiced)


def _speaks_alone(batch: Batch) -> Tensor:
    """Calls by rows by two: the caller and the other voice."""
    return torch.stack([batch.talker == CALLER, batch.talker == OTHER], -1) & (batch.truth["overlap"] != 1)[..., None]


class _BySource(nn.Module):
    """A loss whose targets are looked up by source. They have one more row, the last, for `NOBODY`."""

    values: Tensor
    weights: Tensor

    def __init__(self, head: Head, target: Target, nobodys_value: float, nobodys_weight: float) -> None:
        super().__init__()
        assert target.values is not None
        self.head, values = head, torch.from_numpy(target.values)
        weights = torch.ones(len(values)) if target.weights is None else torch.from_numpy(target.weights)
        self.register_buffer("values", functional.pad(values, (0, 0, 0, 1), value=nobodys_value), persistent=False)
        self.register_buffer("weights", functional.pad(weights, (0, 1), value=nobodys_weight), persistent=False)


class _LabelLoss(_BySource):
    def __init__(self, head: Head, target: Target) -> None:
        super().__init__(head, target, 1 / len(head.labels), 1)

    def forward(self, logits: Tensor, batch: Batch, speech: Tensor) -> Tensor:
        wanted, weights = self.values[batch.sources], self.weights[batch.sources]
        is_caller, is_nobody = batch.talker == CALLER, batch.sources[:, :1] == NOBODY
        row_losses = -logits[..., : len(self.head.labels)].log_softmax(-1) @ wanted.mT
        if not self.head.is_weighted:  # It cannot hold back on other sounds, so it learns not to lean on them.
            return _mean(row_losses[..., 0], (is_caller | is_nobody & batch.is_real) * weights[:, :1])
        is_alone = _speaks_alone(batch)
        heard = is_alone[..., 0].cumsum(1)
        # A decision is seldom taken on the first rows, and usually within the first second.
        matters = (heard / 5).clamp(max=1) * (30 / heard.clamp(min=30)) * weights[:, :1]
        matters = torch.where(is_nobody, 0.2, matters) * batch.is_real
        is_theirs = (batch.sources[:, 1:] != NOBODY) & ~is_alone[..., 0]
        loss = _mean(-(running_log_scores(logits, speech * ~is_theirs) * wanted[:, :1]).sum(-1), matters)
        return loss + 0.5 * _mean(row_losses, is_alone * weights[:, None])


class _SpeakerLoss(_BySource):
    """Tell the speakers apart by an additive-margin softmax, and imitate the teachers."""

    speakers: Tensor

    def __init__(self, head: Head, target: Target) -> None:
        super().__init__(head, target, 0, 0)
        assert target.speakers is not None
        speakers, self.imitation = functional.pad(torch.from_numpy(target.speakers), (0, 1)), target.imitation
        self.register_buffer("speakers", speakers, persistent=False)
        sums = torch.zeros(target.speakers.max() + 1, head.size).index_add_(0, speakers, self.values)
        self.centres = nn.Parameter(functional.normalize(sums) * head.size**0.5 / 3)

    def forward(self, rows: Tensor, batch: Batch, speech: Tensor) -> Tensor:
        is_alone, wanted, weights = _speaks_alone(batch), self.values[batch.sources], self.weights[batch.sources]
        distances = rows.square().sum(-1, keepdim=True) - 2 * rows @ wanted.mT + wanted.square().sum(-1)[:, None]
        by_row = _mean(distances / self.head.size, is_alone * weights[:, None])
        # Only the caller is pooled, since few calls have another voice.
        pooled = functional.normalize((is_alone[..., :1].mT.float() @ rows)[:, 0], eps=1e-3)
        weights, truth = weights[:, 0] * (is_alone[..., 0].sum(1) / 30).clamp(max=1), self.speakers[batch.sources[:, 0]]
        by_call = _mean(1 - functional.cosine_similarity(pooled, wanted[:, 0]), weights)
        cosines = pooled @ functional.normalize(self.centres).T
        cosines = cosines.scatter_add(1, truth[:, None], torch.full_like(pooled[:, :1], -_SPEAKER_MARGIN))
        confusion = _mean(functional.cross_entropy(_SPEAKER_SCALE * cosines, truth, reduction="none"), weights)
        return 0.15 * confusion + self.imitation * (by_row + by_call)


class Objective(nn.Module):
    """The loss of each head. Together their columns are all of the logits."""

    def __init__(self, targets: Mapping[Head, Target]) -> None:
        super().__init__()
        self.heads = sorted(targets, key=lambda head: head.column)
        kinds = {"labels": _LabelLoss, "embedding": _SpeakerLoss}
        self.by_source = nn.ModuleDict(
            {str(head.column): kinds[head.kind](head, targets[head]) for head in self.heads if head.kind in kinds}
        )

    def forward(self, logits: Tensor, batch: Batch) -> dict[Head, Tensor]:
        parts = dict(zip(self.heads, logits.float().split_with_sizes([h.size for h in self.heads], -1), strict=True))
        is_speech = (batch.talker != SILENT).float()
        gates = [head for head in parts if (head.name, head.kind, head.delay_rows) == ("speech", "probability", 0)]
        speech = next((torch.sigmoid(parts[head][..., 0]).detach() for head in gates), is_speech)
        truths = batch.truth | {"speech": is_speech.where(batch.is_real, torch.nan)}
        losses = {}
        for head, part in parts.items():
            if head in gates:  # A start is what callers wait on.
                is_start = (is_speech > 0) & (_delayed(is_speech, 2) == 0)
                losses[head] = _binary(part[..., 0], truths["speech"], 1.0 + is_start)
            elif head.kind == "probability":
                losses[head] = _binary(part[..., 0], _delayed(truths[head.name], head.delay_rows))
            elif head.kind == "pitch":
                losses[head] = _pitch(part, _delayed(truths["pitch_hz"], head.delay_rows))
            else:
                losses[head] = self.by_source[str(head.column)](part, batch, speech)
        return losses
