"""Fit a frame model through the very sums that the engine will take of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rtmeta.core.compiled import Floats
from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.core.spec import Calibration
from rtmeta.training.batches import Batch, batches
from rtmeta.training.examples import NOBODY, SPEECH, UNCLEAR, Examples
from rtmeta.training.network import Network

TRAINED_CALIBRATION = Calibration(prior_weight=0.02, exponent=1.0)
"""How gated networks are scored in training, and so where their calibration starts."""
_MAX_FRAMES = 96
_AVERAGE_EVERY = 10


@dataclass(frozen=True)
class Targets:
    """A row per source."""

    probabilities: Floats
    embeddings: Floats | None = None
    """A teacher's view of each voice, for the network to imitate on the side."""


@dataclass(frozen=True)
class Schedule:
    steps: int = 3000
    calls_per_batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    imitation: float = 1.0
    seed: int = 0
    muon: bool = False
    """Orthogonalise the steps of the inner matrices. It learns more per step, and needs fast bfloat16."""
    bfloat16: bool = False
    """Several times faster on processors that have it, and far slower on the rest."""


def standardise(network: Network, examples: Examples) -> None:
    """Scale a new network's inputs to these examples. A trained one must keep its own scale."""
    sample = torch.from_numpy(examples.features[:: len(examples.features) // 50_000 + 1]).float()
    sample = network.unscaled(sample)
    network.mean.copy_(sample.mean(0))
    network.spread.copy_(sample.std(0) + 1e-3)


def running_log_scores(logits: Tensor, labels: int) -> Tensor:
    """What `rtmeta.core.combination` makes of a gated network's logits after each frame, in differentiable form."""
    weights = torch.sigmoid(logits[..., labels:]).prod(-1, keepdim=True)
    sums = (weights * logits[..., :labels].softmax(-1)).cumsum(0) + TRAINED_CALIBRATION.prior_weight
    return sums.log() - sums.sum(-1, keepdim=True).log()


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def _recolour(features: Tensor) -> None:
    """Another smooth equaliser on every pass, so that no call's line can be learned by heart."""
    ripples = torch.cos(torch.linspace(0, torch.pi, SPECTRUM_BINS) * torch.arange(6)[:, None])
    features[..., :SPECTRUM_BINS] += 0.2 * torch.randn(features.shape[1], len(ripples)) @ ripples


class _Objective(nn.Module):
    def __init__(self, network: Network, targets: Targets, imitation: float) -> None:
        super().__init__()
        self.network, self.imitation = network, imitation
        # `NOBODY` is -1, and so picks this last row: no lean at all.
        self.probabilities = torch.from_numpy(np.vstack([targets.probabilities, [1 / network.labels] * network.labels]))
        self.embeddings = None if targets.embeddings is None else torch.from_numpy(targets.embeddings)
        if self.embeddings is not None:
            self.mimic = nn.Linear(network.head.in_features, self.embeddings.shape[1])

    def forward(self, batch: Batch) -> Tensor:
        labels, wanted = self.network.labels, self.probabilities[batch.sources].float()
        logits, summary = self.network(batch.features)
        is_speech = (batch.voicing == SPEECH) & batch.is_real
        frame_losses = -(logits[..., :labels].log_softmax(-1) * wanted).sum(-1)
        if not self.network.shape.gated:
            return _mean(frame_losses, is_speech | (batch.sources == NOBODY) & batch.is_real)
        heard = is_speech.cumsum(0)
        # A decision is seldom taken on the first frames, and usually within the first second.
        matters = (heard / 4).clamp(max=1) * (24 / heard.clamp(min=24)) * batch.is_real
        matters += 0.5 * (batch.sources == NOBODY) * batch.is_real
        loss = _mean(-(running_log_scores(logits, labels) * wanted).sum(-1), matters)
        loss = loss + 0.2 * _mean(frame_losses, is_speech)
        gate_losses = functional.binary_cross_entropy_with_logits(logits[..., -1], is_speech.float(), reduction="none")
        # Pauses inside speech may go either way; sounds before it, or in place of it, must not pass.
        is_clear = (batch.voicing != UNCLEAR) & batch.is_real
        loss = loss + 0.7 * _mean(gate_losses, is_clear * torch.where(is_speech | (heard == 0), 1, 0.3))
        if self.embeddings is not None:
            errors = (self.mimic(summary[1::3]).float() - self.embeddings[batch.sources]).square().mean(-1)
            loss = loss + self.imitation * _mean(errors, (matters * (heard > 0))[1::3])
        return loss


def _optimisers(objective: _Objective, schedule: Schedule) -> list[torch.optim.Optimizer]:
    inner = {p for name, p in objective.network.named_parameters() if p.ndim == 2 and not name.startswith("head")}
    is_muon = {p: schedule.muon and p in inner for p in objective.parameters()}
    decay = schedule.weight_decay
    adam = torch.optim.AdamW([p for p in is_muon if not is_muon[p]], betas=(0.9, 0.98), weight_decay=decay, fused=True)
    if not schedule.muon:
        return [adam]
    return [
        adam,
        torch.optim.Muon([p for p in is_muon if is_muon[p]], weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
    ]


def fit(
    network: Network,
    examples: Examples | Iterable[Examples],
    targets: Targets,
    schedule: Schedule,
    on_step: Callable[[int, float], object] = lambda step, loss: None,
) -> None:
    """Train in place. The network ends as the average of its weights over the last steps.

    Examples too many to hold may come a set at a time, for one pass each.
    """
    torch.manual_seed(schedule.seed)
    random, objective = np.random.default_rng(schedule.seed), _Objective(network, targets, schedule.imitation)
    optimisers = _optimisers(objective, schedule)
    averaged = torch.optim.swa_utils.AveragedModel(network)
    sets = repeat(examples) if isinstance(examples, Examples) else examples
    passes = chain.from_iterable(batches(each, random, schedule.calls_per_batch, _MAX_FRAMES) for each in sets)
    for step, batch in enumerate(islice(passes, schedule.steps)):
        progress = (step + 1) / schedule.steps
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(progress / 0.03, 1, 1.7 * (1.03 - progress))
        if network.shape.features == "spectrum":
            _recolour(batch.features)
        with torch.autocast("cpu", torch.bfloat16, enabled=schedule.bfloat16):
            loss = objective(batch)
        objective.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(objective.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.step()
        if progress == 1 or (progress > 0.85 and step % _AVERAGE_EVERY == 0):
            averaged.update_parameters(network)
        on_step(step, loss.item())
    network.load_state_dict(averaged.module.state_dict())
