"""The frame model, in PyTorch."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from rtmeta.core.features import FEATURE_SIZES
from rtmeta.core.model import GATE_COLUMNS
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import ModelSpec


@dataclass(frozen=True)
class Shape:
    features: str = "spectrum"
    hidden: tuple[int, ...] = (160, 128, 96)
    memory: int = 64
    """Units of a GRU after the hidden layers. With 0, each frame is judged alone."""
    gated: bool = True
    """Whether the network also says how much a frame counts, and whether it is speech."""
    is_rooted: bool = True
    """Whether the log features first become roots, which keep a spectrum's peaks apart and its noisy valleys close."""


LIN_2003 = Shape("mfcc", (20,), 0, gated=False, is_rooted=False)
ROOT_EXPONENT = 0.2
FRESH_SPEC = ModelSpec("", ("a", "b"), Shape().features, Sampling(rate=1 / 3, max_power_diff=6), memory_frames=96)
"""How a network of the default shape listens."""


class Network(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Shape, labels: int) -> None:
        super().__init__()
        self.shape, self.labels = shape, labels
        sizes = (FEATURE_SIZES[shape.features], *shape.hidden)
        self.register_buffer("mean", torch.zeros(sizes[0]))
        self.register_buffer("spread", torch.ones(sizes[0]))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.gru = nn.GRU(sizes[-1], shape.memory) if shape.memory else None
        self.head = nn.Linear(shape.memory or sizes[-1], labels + GATE_COLUMNS * shape.gated)

    def unscaled(self, features: Tensor) -> Tensor:
        """The first layer's inputs, before `mean` and `spread`."""
        return torch.exp(ROOT_EXPONENT * features) if self.shape.is_rooted else features

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """From frames by calls by features: the logits, and the summary that they were read from."""
        hidden = (self.unscaled(features) - self.mean) / self.spread
        for layer in self.layers:
            hidden = torch.relu_(layer(hidden))
        if self.gru is not None:
            hidden = self.gru(hidden)[0]
        return self.head(hidden).float(), hidden
