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
_SPEAKER_SCALE, _SPEAKER_MARGIN = 16.0, 0.15


@dataclass
class Target:
    """What a head should learn. `values` and `weights` have a row per source."""

    importance: float = 1.0
    values: Floats | None = None
    """The labels' probabilities, or a teacher's embeddings. Other heads learn the simulator's truth."""
    weights: Floats | None = None
    speakers: np.ndarray | None = None
    """For an embedding: the number of each source's speaker."""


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


def _labels(head: Head, logits: Tensor, batch: Batch, target: Target, speech: Tensor) -> Tensor:
    assert target.values is not None
    count, sources = len(head.labels), batch.sources.numpy()
    is_nobody = batch.sources[:, :1] == NOBODY
    wanted = torch.from_numpy(np.where(sources[..., None] == NOBODY, np.float32(1 / count), target.values[sources]))
    weights = torch.ones(sources.shape) if target.weights is None else torch.from_numpy(target.weights[sources])
    weights[sources == NOBODY] = 1
    is_caller, is_other = batch.talker == CALLER, batch.talker == OTHER
    row_losses = -logits[..., :count].log_softmax(-1) @ wanted.transpose(1, 2)
    if not head.is_weighted:  # It cannot hold back on other sounds, so it learns not to lean on them.
        return _mean(row_losses[..., 0], (is_caller | is_nobody & batch.is_real) * weights[:, :1])
    heard = is_caller.cumsum(1)
    # A decision is seldom taken on the first rows, and usually within the first second.
    matters = (heard / 5).clamp(max=1) * (30 / heard.clamp(min=30)) * weights[:, :1]
    matters = torch.where(is_nobody, 0.2, matters) * batch.is_real
    is_theirs = (batch.sources[:, 1:] != NOBODY) & ~is_caller
    loss = _mean(-(running_log_scores(logits, speech * ~is_theirs) * wanted[:, :1]).sum(-1), matters)
    return loss + 0.5 * _mean(row_losses, torch.stack([is_caller, is_other], -1) * weights[:, None])


def _pitch(logits: Tensor, batch: Batch) -> Tensor:
    is_voiced, bins = batch.pitch_hz > 0, logits.shape[-1] - 1
    low_hz, high_hz = PITCH_RANGE_HZ
    place = (batch.pitch_hz[is_voiced] / low_hz).log() * ((bins - 1) / math.log(high_hz / low_hz))
    wanted = (1 - (place.clamp(0, bins - 1)[:, None] - torch.arange(bins)).abs()).clamp(min=0)
    loss = -(logits[..., 1:][is_voiced].log_softmax(-1) * wanted).sum() / max(1, len(wanted))
    return loss + 2 * _binary(logits[..., 0], batch.pitch_hz.clamp(max=1), 1.0 + is_voiced)


class Objective(nn.Module):
    """The loss of each head. Together their columns are all of the logits."""

    def __init__(self, targets: Mapping[Head, Target]) -> None:
        super().__init__()
        self.targets = targets
        self.centres = nn.ParameterDict()
        for head, target in targets.items():
            if target.speakers is not None and target.values is not None:
                sums = torch.zeros(target.speakers.max() + 1, target.values.shape[1])
                sums.index_add_(0, torch.from_numpy(target.speakers), torch.from_numpy(target.values))
                self.centres[head.name] = functional.normalize(sums)

    def _embedding(self, head: Head, rows: Tensor, batch: Batch) -> Tensor:
        """Imitate the teachers, and tell the speakers apart by an additive margin."""
        target, is_caller = self.targets[head], (batch.talker == CALLER) & (batch.sources[:, :1] != NOBODY)
        assert target.values is not None and target.speakers is not None
        sources, heard = batch.sources[:, 0].numpy(), is_caller.sum(1)
        pooled = functional.normalize((is_caller[:, None].float() @ rows)[:, 0], eps=1e-3)
        wanted, weights = torch.from_numpy(target.values[sources]), (heard / 30).clamp(max=1)
        loss = _mean((rows - wanted[:, None]).square().mean(-1), is_caller)
        loss = loss + _mean(1 - functional.cosine_similarity(pooled, wanted), weights)
        # A speaker is set against the batch's and some hundreds more, which is far cheaper than against all.
        own = target.speakers[sources]
        rivals, places = np.unique(np.r_[own, torch.randint(len(self.centres[head.name]), (900,))], return_inverse=True)
        truth = torch.from_numpy(places[: len(own)])
        cosines = pooled @ functional.normalize(self.centres[head.name][rivals]).T
        cosines = cosines - _SPEAKER_MARGIN * functional.one_hot(truth, len(rivals))
        return loss + 0.15 * _mean(functional.cross_entropy(_SPEAKER_SCALE * cosines, truth, reduction="none"), weights)

    def forward(self, logits: Tensor, batch: Batch) -> dict[Head, Tensor]:
        heads = sorted(self.targets, key=lambda head: head.column)
        parts = dict(zip(heads, torch.split(logits.float(), [head.size for head in heads], -1), strict=True))
        is_speech = (batch.talker != SILENT).float()
        speech = next(
            (torch.sigmoid(parts[h][..., 0]).detach() for h in heads if (h.name, h.kind) == ("speech", "probability")),
            is_speech,
        )
        truths = {"speech": is_speech.where(batch.is_real, torch.nan), "near": batch.near, "music": batch.music}
        losses = {}
        for head, part in parts.items():
            if head.kind == "labels":
                losses[head] = _labels(head, part, batch, self.targets[head], speech)
            elif head.kind == "probability":
                losses[head] = _binary(part[..., 0], truths[head.name])
            else:
                is_pitch = head.kind == "pitch"
                losses[head] = _pitch(part, batch) if is_pitch else self._embedding(head, part, batch)
        return losses
