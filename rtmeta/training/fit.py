"""The one training loop."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rtmeta.core.features import ROOT_BINS
from rtmeta.core.spec import Head
from rtmeta.training.batches import Batch, Dataset
from rtmeta.training.examples import Examples
from rtmeta.training.losses import Objective, Target
from rtmeta.training.network import Network, Trunk

_AVERAGE_EVERY, _SAVE_EVERY = 10, 500


@dataclass(frozen=True)
class Schedule:
    steps: int = 3000
    calls_per_batch: int = 96
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    seed: int = 0
    final_rate_share: float = 0.03
    """The learning rate falls in a line to this share of itself."""
    averaged_share: float = 0.1
    """The network ends as the mean of its weights over this last share of the steps."""
    muon: bool = False
    """Orthogonalise the steps of the inner matrices. It learns more per step, and needs fast bfloat16."""
    bfloat16: bool = False
    """Several times faster on GPUs and on processors that have it, and far slower on the rest."""


def sample_rows(examples: Examples, count: int = 50_000) -> Tensor:
    return torch.from_numpy(examples.features[:: len(examples.features) // count + 1]).float()


def sample_calls(examples: Examples, count: int = 400, rows: int = 64) -> Tensor:
    """Calls by rows by features, to export with."""
    starts = np.linspace(0, len(examples.features), count, endpoint=False).astype(int)
    return torch.from_numpy(examples.features.take(starts[:, None] + np.arange(rows), axis=0, mode="wrap")).float()


def randomly_equalised(features: Tensor) -> Tensor:
    """Another smooth frequency response on every pass, so that no call's line can be learned by heart."""
    with features.device:
        ripples = torch.cos(torch.linspace(0, torch.pi, ROOT_BINS) * torch.arange(7)[:, None])
        gains = torch.exp(0.045 * torch.randn(len(features), 1, len(ripples)) @ ripples).tile(2)
    return features * nn.functional.pad(gains, (0, features.shape[-1] - 2 * ROOT_BINS), value=1)


def _optimisers(network: nn.Module, objective: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    layers = [layer for name, layer in network.named_modules() if not name.startswith("output")]
    inner = [layer.weight for layer in layers if isinstance(layer, nn.Linear) and schedule.muon]
    rest = [p for p in chain(network.parameters(), objective.parameters()) if all(p is not other for other in inner)]
    decay = schedule.weight_decay
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=decay / 5 if inner else decay, fused=True)
    return [adam, torch.optim.Muon(inner, weight_decay=decay, adjust_lr_fn="match_rms_adamw")] if inner else [adam]


def optimise[Batch](
    network: nn.Module,
    objective: nn.Module,
    material: Iterable[Batch],
    loss_of: Callable[[Batch], Tensor],
    schedule: Schedule,
    on_step: Callable[[int], object] = lambda step: None,
    checkpoint: Path | None = None,
) -> None:
    """Train any network in place, with the weights of `objective`, which only the loss uses.

    The network ends as the average of its weights over the last steps. Given a `checkpoint`, the work is saved there
    now and then, and taken up from there.
    """
    optimisers = _optimisers(network, objective, schedule)
    averaged = torch.optim.swa_utils.AveragedModel(network)
    parts: list[Any] = [network, objective, averaged, *optimisers]
    done = 0
    if checkpoint and checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for step, batch in enumerate(islice(material, schedule.steps - done), done + 1):
        progress, last = step / schedule.steps, schedule.final_rate_share
        share = min(step / min(200, 0.03 * schedule.steps), 1, last + (1 - last) * 1.4 * (1 - progress))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * share
            optimiser.zero_grad()
        loss_of(batch).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.step()
        if progress == 1 or (progress > 1 - schedule.averaged_share and step % _AVERAGE_EVERY == 0):
            averaged.update_parameters(network)
        if checkpoint and step % _SAVE_EVERY == 0:
            torch.save([step, *(part.state_dict() for part in parts)], saved := checkpoint.with_suffix(".part"))
            saved.replace(checkpoint)
        on_step(step)
    network.load_state_dict(averaged.module.state_dict())


def fit(
    network: Network,
    examples: Examples | Iterable[Dataset],
    targets: Mapping[Head, Target],
    schedule: Schedule,
    on_step: Callable[[int, dict[Head, Tensor]], object] = lambda step, losses: None,
    checkpoint: Path | None = None,
) -> None:
    """`optimise` a frame model, on the device that it is on. Examples may come a set at a time, for one pass each."""
    torch.manual_seed(schedule.seed)
    device = network.mean.device
    random, objective = np.random.default_rng(schedule.seed), Objective(targets).to(device)
    sets = repeat(Dataset(examples, device)) if isinstance(examples, Examples) else examples
    passes = chain.from_iterable(each.batches(random, schedule.calls_per_batch) for each in sets)
    losses: dict[Head, Tensor] = {}

    def loss_of(batch: Batch) -> Tensor:
        nonlocal losses
        features = randomly_equalised(batch.features) if isinstance(network, Trunk) else batch.features.float()
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
            logits = network(features)
        losses = objective(logits, batch)
        return torch.stack([targets[head].importance * loss for head, loss in losses.items()]).sum()

    optimise(network, objective, passes, loss_of, schedule, lambda step: on_step(step, losses), checkpoint)
