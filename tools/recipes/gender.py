"""Train gender.onnx, the default model with all its heads. Run it again to take up an interrupted run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch

from rtmeta.core.model import Model
from rtmeta.core.spec import Head, ModelSpec, Stopping
from rtmeta.engine import Engine
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import Examples, front_end, hear_calls
from rtmeta.training.export import export, with_spec
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import TRAINED_CALIBRATION, Target
from rtmeta.training.network import TRUNK_FEATURES, TRUNK_SAMPLING, Trunk
from tools.recipes import targets
from tools.recipes.annotations import NATURAL, SPEEDS, Annotations, annotate
from tools.recipes.calls import LEFT_OUT, labelled_calls, training_calls
from tools.recipes.corpus import Corpus, recipe_parser

GENDER = Head(
    "gender",
    "labels",
    0,
    3,
    ("female", "male"),
    calibration=TRAINED_CALIBRATION,
    stopping=Stopping(min_confidence=0.92, min_speech_s=0.24, check_every_s=0.1),
)
# A child is told from a woman more slowly than a woman from a man.
AGE = Head(
    "age",
    "labels",
    3,
    3,
    ("child", "adult"),
    calibration=TRAINED_CALIBRATION,
    stopping=Stopping(min_confidence=0.9, min_speech_s=0.6),
)
SPEECH, MUSIC, NEAR = (Head(name, "probability", 6 + n, 1) for n, name in enumerate(("speech", "music", "near")))
PITCH, SPEAKER = Head("pitch", "pitch", 9, 49), Head("speaker", "embedding", 58, 64)
SPEC = ModelSpec(TRUNK_FEATURES, TRUNK_SAMPLING, (GENDER, AGE, SPEECH, MUSIC, NEAR, PITCH, SPEAKER))

CALLS_PER_SHARD, SHARDS = 20_000, range(24)
PRETRAINING = Schedule(32_000, 128, 2.5e-3, final_rate_share=0.25, muon=True, bfloat16=True)
MAX_MEDIAN_WAIT_S = 0.38  # on the calibration calls, whose lines are worse than a plain telephone's


@dataclass
class Recipe:
    corpus: Corpus

    @cached_property
    def notes(self) -> Annotations:
        return annotate(self.corpus)

    def female(self) -> np.ndarray:
        return self.corpus.cached("female", lambda: targets.female(self.notes))

    def shard(self, number: int) -> Examples:
        def make() -> Examples:
            kinds = [
                "child" if clip.age_group == "child" else clip.gender or ("female" if female > 0.5 else "male")
                for clip, female in zip(self.notes.clips, self.female()[NATURAL], strict=True)
            ]
            random, surroundings = np.random.default_rng(number), self.corpus.surroundings("train")
            calls = training_calls(random, self.notes, kinds, CALLS_PER_SHARD, surroundings)
            return hear_calls(calls, front_end(SPEC.features, SPEC.sampling))

        return self.corpus.cached(f"shard-{number}", make)

    def targets(self, other_speeds: float) -> dict[Head, Target]:
        """Voices at other speeds crowd the border between the labels as real ones do not, so they count for less."""
        female, speakers = self.female().ravel(), targets.speaker_numbers(self.notes.clips)
        child, child_weights = targets.child(self.notes)
        weights = np.repeat(np.where(np.equal(SPEEDS, 1), 1, other_speeds).astype(np.float32), len(speakers))
        voices = np.add.outer(np.arange(len(SPEEDS)) * (speakers.max() + 1), speakers).ravel()
        return {
            GENDER: Target(1, np.stack([female, 1 - female], 1), weights),
            AGE: Target(0.3, np.stack([child.ravel(), 1 - child.ravel()], 1), np.tile(child_weights, len(SPEEDS))),
            SPEECH: Target(1),
            MUSIC: Target(0.25),
            NEAR: Target(0.4),
            PITCH: Target(0.08),
            SPEAKER: Target(0.4, targets.embeddings(self.notes, SPEAKER.size), speakers=voices),
        }

    def shards(self, numbers: Sequence[int]) -> Iterator[Examples]:
        random, shard = np.random.default_rng(0), cache(self.shard)
        while True:
            yield from map(shard, random.permutation(numbers).tolist())

    def network(self, weights: dict | None = None) -> Trunk:
        torch.manual_seed(0)
        network = Trunk(self.shard(0).features.shape[1], SPEAKER.columns.stop)
        network.standardise(sample_rows(self.shard(0)))
        network.load_state_dict(weights or network.state_dict())
        return network

    def pretrained(self) -> dict:
        def make() -> dict:
            network, checkpoint = self.network(), self.corpus.cache / "pretraining.pt"
            fit(network, self.shards(SHARDS), self.targets(0.6), PRETRAINING, Progress(), checkpoint)
            return network.state_dict()

        return self.corpus.cached("pretrained", make)

    def calibrated(self, model: Model) -> Model:
        """Gender on the corpora left out and on `dev`, half and half. Only `dev` has children."""
        random, surroundings = np.random.default_rng(0), self.corpus.surroundings("dev")
        dev = self.corpus.clips("dev")
        unmet = [clip for clip in self.corpus.clips("train") + dev if clip.corpus in LEFT_OUT]
        parts = [labelled_calls(random, clips, GENDER.labels, 1500, surroundings) for clips in (unmet, dev)]
        calls, truth = [call for part, _ in parts for call in part], np.concatenate([truth for _, truth in parts])
        gender = calibrate(Engine(model), calls, truth, MAX_MEDIAN_WAIT_S)
        age = calibrate(Engine(model, head=AGE.name), *labelled_calls(random, dev, AGE.labels, 1500, surroundings))
        return with_spec(model, replace(SPEC, heads=(gender, age, *SPEC.heads[2:])))

    def train(self) -> Model:
        return self.calibrated(export(self.network(self.pretrained()), SPEC, sample_calls(self.shard(0))))


class Progress:
    """Prints each head's mean loss now and then."""

    def __init__(self, every: int = 250) -> None:
        self._every, self._sums = every, Counter()

    def __call__(self, step: int, losses: dict[Head, torch.Tensor]) -> None:
        self._sums.update({head.name: loss.item() / self._every for head, loss in losses.items()})
        if step % self._every == 0:
            print(step, *(f"{name} {loss:.3f}" for name, loss in self._sums.items()), sep="  ", flush=True)
            self._sums.clear()


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/gender.onnx"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.out.write_bytes(Recipe(Corpus(args.data, args.cache, args.sounds)).train().onnx_bytes)
