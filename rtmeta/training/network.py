"""The frame models, in PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rtmeta.core.sampling import Sampling

TRUNK_FEATURES = "roots"
TRUNK_SAMPLING = Sampling(rate=1 / 3, max_power_diff=7, min_rise_db=1.2, hangover_s=0.21, dynamic_range_db=160)


class Network(nn.Module):
    """From calls by rows by features to calls by rows by logits."""

    mean: Tensor
    spread: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    def standardise(self, features: Tensor) -> None:
        """Scale the inputs to these rows."""
        self.mean.copy_(features.mean(0))
        self.spread.copy_(features.std(0) + 0.02 * features.std(0).mean() + 1e-6)

    def scaled(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.spread


class Perceptrons(Network):
    """Separate networks of one hidden layer on the same row, given as (hidden units, logits) for each."""

    def __init__(self, inputs: int, sizes: Sequence[tuple[int, int]]) -> None:
        super().__init__(inputs)
        self.hidden = nn.ModuleList(nn.Linear(inputs, hidden) for hidden, _ in sizes)
        self.output = nn.ModuleList(nn.Linear(*size) for size in sizes)

    def forward(self, features: Tensor) -> Tensor:
        scaled, pairs = self.scaled(features), zip(self.hidden, self.output, strict=True)
        return torch.cat([output(hidden(scaled).relu()) for hidden, output in pairs], -1).float()


class TimeConvolution(nn.Module):
    """Each channel's weighted sum of its own last `taps` rows."""

    def __init__(self, channels: int, taps: int) -> None:
        super().__init__()
        # Some channels start as the present row, some as a delay, and the rest as averages of several lengths.
        age = torch.arange(taps - 1, -1, -1.0)
        weight = torch.exp(-age / (taps ** torch.rand(channels, 1)))
        weight[::4] = age == 0
        weight[1::4] = age == torch.randint(1, taps // 2 + 1, (len(weight[1::4]), 1))
        self.weight = nn.Parameter(weight / weight.sum(1, keepdim=True) + 0.02 * torch.randn(channels, taps))

    def forward(self, rows: Tensor) -> Tensor:
        # As a product with a Toeplitz matrix per channel, whose gradient is far quicker than a convolution's.
        count, taps = rows.shape[1], self.weight.shape[1]
        matrices = nn.functional.pad(self.weight, (count - taps, count - 1)).unfold(1, count, 1).flip(1)
        return (rows.permute(2, 0, 1).contiguous() @ matrices.mT).permute(1, 2, 0).contiguous()


class Trunk(Network):
    """A time-delay network: dense layers on each row, then blocks that each look back over the last rows.

    Its memory is only as long as the blocks' taps, so it needs no resetting when one voice follows another.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int] = (384, 256), taps: Sequence[int] = (5, 9, 17)
    ) -> None:
        super().__init__(inputs)
        self.dense = nn.ModuleList(nn.Linear(*pair) for pair in pairwise((inputs, *widths)))
        self.filters = nn.ModuleList(TimeConvolution(widths[-1], count) for count in taps)
        self.mixers = nn.ModuleList(nn.Linear(widths[-1], widths[-1]) for _ in taps)
        self.output = nn.Linear(widths[-1], outputs)
        for layer in (*self.dense, *self.mixers):
            nn.init.kaiming_normal_(layer.get_parameter("weight"), nonlinearity="relu")

    def activations(self, features: Tensor) -> list[Tensor]:
        """Of every layer but the output, in order."""
        found = [self.scaled(features)]
        for layer in self.dense:
            found.append(torch.relu_(layer(found[-1])))
        for convolution, mixer in zip(self.filters, self.mixers, strict=True):
            found.append(convolution(found[-1]))
            found.append(torch.relu_(mixer(found[-1])))
        return found[1:]

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.output(self.activations(features)[-1])
        return logits
