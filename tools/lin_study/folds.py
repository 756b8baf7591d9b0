"""Cross-validation by speaker: each fold has its own 12-20-2 model and its own searched weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rtmeta.core.model import Model
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import Head, ModelSpec
from rtmeta.data.simulator import CALLER, NOBODY, TRUTH
from rtmeta.strategies import Classifier, IndicatorWeights, live_power_diff, power_diff, running_power_diff
from rtmeta.strategies.outputs import describe
from rtmeta.training.examples import Examples
from rtmeta.training.export import export
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import Target
from rtmeta.training.network import Perceptrons
from tools.lin_study.material import Material

LABELS = ("female", "male")
FOLDS = 5
_SPEC = ModelSpec("mfcc", Sampling(), (Head("study", "labels", 0, len(LABELS), LABELS),))
_FRAMES_PER_EXAMPLE = 32
_EXAMPLES_PER_LABEL = 4000


@dataclass(frozen=True)
class Fold:
    held_out: np.ndarray
    model: Model
    weights: dict[str, IndicatorWeights]


def deal_speakers(speakers: np.ndarray, genders: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each utterance's fold. Women and men are spread evenly."""
    order = [speaker for label in LABELS for speaker in random.permutation(np.unique(speakers[genders == label]))]
    fold_of = {speaker: number % FOLDS for number, speaker in enumerate(order)}
    return np.array([fold_of[speaker] for speaker in speakers])


def _train(material: Material, rows: np.ndarray, random: np.random.Generator, steps: int) -> Model:
    """On every frame as recorded, silence too, as in the paper, and on as many women's frames as men's."""
    drawn = []
    for label in LABELS:
        own = [material.utterances[row] for row in rows if material.genders[row] == label]
        frames = np.concatenate([describe(u, np.arange(u.frame_count), "mfcc", _SPEC.sampling)[0] for u in own])
        drawn.append(random.choice(frames, _EXAMPLES_PER_LABEL * _FRAMES_PER_EXAMPLE))
    features, sources = np.concatenate(drawn).astype(np.float16), np.repeat([0, 1], _EXAMPLES_PER_LABEL)
    truth = np.zeros(len(features), TRUTH)
    truth["talker"] = CALLER
    lengths = np.full(len(sources), _FRAMES_PER_EXAMPLE)
    examples = Examples(features, truth, lengths, np.column_stack([sources, np.full(len(sources), NOBODY)]))
    torch.manual_seed(0)
    network = Perceptrons(12, [(20, len(LABELS))])
    network.standardise(sample_rows(examples))
    targets = {_SPEC.heads[0]: Target(values=np.eye(2, dtype=np.float32))}
    fit(network, examples, targets, Schedule(steps, 64, 1e-2, weight_decay=0))
    return export(network, _SPEC, sample_calls(examples))


def cross_validate(material: Material, steps: int = 1500) -> Iterator[Fold]:
    random = np.random.default_rng(0)
    folds = deal_speakers(material.speakers, material.genders, random)
    indicators = {
        "phoneme": material.phoneme,
        "PowerDiff": power_diff,
        "running PowerDiff": running_power_diff,
        "live PowerDiff": live_power_diff,
    }
    for number in range(FOLDS):
        rows = np.flatnonzero(folds != number)
        model = _train(material, rows, random, steps)
        outputs, labels = [Classifier(model).outputs(material.utterances[row]) for row in rows], material.genders[rows]
        weights = {name: IndicatorWeights.search(each, outputs, labels.tolist()) for name, each in indicators.items()}
        yield Fold(np.flatnonzero(folds == number), model, weights)
