"""The speaker embedding: a network on each patch, told of the window as a whole, then attentive pooling.

No layer looks along time, so the same network serves on a few patches for triage and on all of them for the search.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.speakers.features import PATCH_FRAMES, PATCH_SIZE
from rtmeta.training.fit import Schedule, optimise
from tools.triage.layers import BYTE_SCALE, Layer

_CORPUS_WEIGHTS = {"librispeech": 5.0, "common_voice": 1.0}  # 1.5 elsewhere: more speech a voice, more draws
_TAUGHT_SIZE = 96
_ENVELOPE_TERMS = 20


@dataclass(frozen=True)
class Recipe:
    steps: int = 11_000
    width: int = 320
    depth: int = 2
    size: int = 128
    pairs: int = 128
    patches: int = 20
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    teacher_weight: float = 12.0
    warp_share: float = 0.3
    colour: float = 0.015


class SpeakerNetwork(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width = recipe.width
        self.first = Layer(PATCH_SIZE, width, 2 * SPECTRUM_BINS)
        self.middle = nn.ModuleList(Layer(width, width) for _ in range(recipe.depth))
        self.last, self.attention = Layer(width, 2 * width), nn.Linear(width, 1)
        self.project, self.norm = nn.Linear(2 * width, recipe.size, bias=False), nn.BatchNorm1d(recipe.size)

    def forward(self, patches: torch.Tensor, floor: torch.Tensor) -> torch.Tensor:
        hidden = self.first(patches, torch.cat([floor, patches.mean(1)[:, SPECTRUM_BINS : 2 * SPECTRUM_BINS]], 1))
        for layer in self.middle:
            hidden = hidden + layer(hidden)
        weights = self.attention(hidden).softmax(1)
        return self.norm(self.project((weights * self.last(hidden)).sum(1)).float())


def _cosines(terms: int) -> np.ndarray:
    basis = np.cos(np.pi * np.outer(np.arange(terms), np.arange(SPECTRUM_BINS) + 0.5) / SPECTRUM_BINS)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _envelope_warp(random: np.random.Generator) -> np.ndarray:
    """A matrix that moves a log spectrum's formants and leaves its harmonics: another throat at the same pitch."""
    bins, envelope = np.arange(SPECTRUM_BINS), _cosines(_ENVELOPE_TERMS).T @ _cosines(_ENVELOPE_TERMS)
    factors = np.interp(bins, [10, 45, 90], random.normal(0, 0.05) + random.normal(0, 0.035, 3))
    moved = np.stack([np.interp((bins + 2) * np.exp(factors) - 2, bins, row) for row in envelope])
    return np.eye(SPECTRUM_BINS) - envelope + moved


class Batches:
    """Pairs of examples of one voice, saying different words through different damage."""

    def __init__(self, spectra: np.ndarray, examples: dict[str, np.ndarray], recipe: Recipe, seed: int) -> None:
        self._spectra, self._examples, self._recipe = spectra, examples, recipe
        self._random = random = np.random.default_rng(seed)
        voices, self._stretch, self._gentle = examples["rows"].T
        self._count = np.bincount(voices)
        self._first = np.cumsum(self._count) - self._count
        self._weights = np.array([_CORPUS_WEIGHTS.get(name, 1.5) for name in examples["corpora"]])
        self._warps = torch.tensor(np.stack([_envelope_warp(random) for _ in range(500)])).bfloat16()
        self._colours = torch.tensor(_cosines(12) * np.sqrt(SPECTRUM_BINS / np.arange(1, 13))[:, None]).float()
        centred = examples["teacher"] - examples["teacher"].mean(0)
        variances, axes = np.linalg.eigh(np.cov(centred.T))
        taught = centred @ axes[:, -_TAUGHT_SIZE:] * variances[-_TAUGHT_SIZE:] ** -0.25  # half whitened
        self._taught = functional.normalize(torch.tensor(taught).float())

    def draw(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Patches and floors, the pairs' first halves before their second; the teacher's view of unwarped voices."""
        random, recipe, pairs = self._random, self._recipe, self._recipe.pairs
        voices = random.choice(len(self._weights), pairs, replace=False, p=self._weights / self._weights.sum())
        tries = self._first[voices, None] + random.integers(self._count[voices, None], size=(pairs, 24))
        left = tries[np.arange(pairs), self._gentle[tries[:, :6]].argmax(1)]
        right = tries[np.arange(pairs), 6 + (self._stretch[tries[:, 6:]] != self._stretch[left, None]).argmax(1)]
        chosen, loud = np.concatenate([left, right]), self._examples["loud"]
        slots = (np.arange(recipe.patches) + random.random((2 * pairs, recipe.patches))) / recipe.patches
        centres = loud[chosen[:, None], (slots * loud.shape[1]).astype(int)]
        frames = self._spectra.take((centres[..., None] + np.arange(PATCH_FRAMES) - 1).reshape(2 * pairs, -1), axis=0)
        floors = torch.tensor(self._examples["floors"][chosen]).bfloat16()
        rows = torch.cat([torch.from_numpy(frames).bfloat16() / BYTE_SCALE, floors[:, None]], 1)
        rows = rows.unflatten(0, (2, pairs))
        plain = pairs - int(pairs * recipe.warp_share)
        rows[:, plain:] = rows[:, plain:] @ self._warps[random.integers(len(self._warps), size=pairs - plain)]
        rows += (torch.randn(2, pairs, 1, 12) * recipe.colour @ self._colours).bfloat16()
        rows = rows.flatten(0, 1)
        return rows[:, :-1].reshape(2 * pairs, -1, PATCH_SIZE), rows[:, -1], self._taught[voices[:plain]]


def fit(batches: Batches, recipe: Recipe) -> SpeakerNetwork:
    network, pupil = SpeakerNetwork(recipe), nn.Linear(recipe.size, _TAUGHT_SIZE)
    partner = torch.arange(recipe.pairs)

    def loss_of(batch: tuple[torch.Tensor, torch.Tensor, torch.Tensor]) -> torch.Tensor:
        patches, floors, taught = batch
        with torch.autocast("cpu", torch.bfloat16):
            embeddings = network(patches, floors).unflatten(0, (2, -1))
        left, right = functional.normalize(embeddings, dim=-1)
        logits = 16 * left @ right.T
        paired = functional.cross_entropy(logits, partner) + functional.cross_entropy(logits.T, partner)
        imitation = 1 - functional.cosine_similarity(pupil(embeddings[:, : len(taught)]), taught[None], dim=-1).mean()
        return paired / 2 + recipe.teacher_weight * imitation

    schedule = Schedule(recipe.steps, learning_rate=recipe.learning_rate, weight_decay=recipe.weight_decay)
    optimise(network, pupil, (batches.draw() for _ in range(recipe.steps)), loss_of, schedule)
    return network.eval()
