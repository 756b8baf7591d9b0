"""Train gender.onnx, the default model with all its heads. Run it again to take up an interrupted run."""

import math
import multiprocessing
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch

from rtmeta.core.features import FEATURE_KINDS
from rtmeta.core.model import Model
from rtmeta.core.spec import Head, ModelSpec, Stopping
from rtmeta.engine import Engine
from rtmeta.training.batches import Dataset
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import Examples, front_end, hear_calls
from rtmeta.training.export import export, with_spec
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import TRAINED_CALIBRATION, Target
from rtmeta.training.network import TRUNK_FEATURES, TRUNK_SAMPLING, Trunk
from tools.recipes import targets
from tools.recipes.annotations import NATURAL, SPEEDS, Annotations, annotate, teacher_embeddings
from tools.recipes.calls import LEFT_OUT, TrainingCalls, labelled_calls
from tools.recipes.corpus import Corpus, recipe_parser
from tools.recipes.teachers import DEVICE

GENDER = Head(
    "gender",
    "labels",
    0,
    3,
    ("female", "male"),
    calibration=TRAINED_CALIBRATION,
    stopping=Stopping(min_confidence=0.85, early_odds=6, min_speech_s=0.24, check_every_s=0.1, min_peak_speech=0.96),
)
# A child is told from a woman more slowly than a woman from a man.
AGE = Head(
    "age",
    "labels",
    3,
    3,
    ("child", "adult"),
    calibration=TRAINED_CALIBRATION,
    stopping=Stopping(min_confidence=0.94, min_speech_s=0.6, min_peak_speech=0.96),
)
SPEECH, MUSIC, NEAR, OVERLAP = (
    Head(name, "probability", 6 + number, 1) for number, name in enumerate(("speech", "music", "near", "overlap"))
)
DELAYED_SPEECH = replace(SPEECH, column=10, delay_rows=2)
PITCH, SPEAKER = Head("pitch", "pitch", 11, 49, delay_rows=1), Head("speaker", "embedding", 60, 64)
HEADS = GENDER, AGE, SPEECH, MUSIC, NEAR, OVERLAP, DELAYED_SPEECH, PITCH, SPEAKER
SPEC = ModelSpec(TRUNK_FEATURES, TRUNK_SAMPLING, HEADS)

SCHEDULE = Schedule(45_000, 128, 2.5e-3, final_rate_share=0.02, averaged_share=0.3, muon=True, bfloat16=True)
CALLS_PER_SHARD, PASSES_PER_SHARD = 6000, 6
BIASES = {SPEECH: -0.9, DELAYED_SPEECH: -1.1, PITCH: 0.5}
"""Added to a head's first logit, and chosen on `dev`: the calls fitted on hold more speech than real ones."""
MAX_MEDIAN_WAIT_S = 0.38  # on the calibration calls, whose lines are worse than a plain telephone's


def new_network() -> Trunk:
    return Trunk(FEATURE_KINDS[SPEC.features].size, SPEAKER.columns.stop)


@dataclass
class Recipe:
    corpus: Corpus
    schedule: Schedule = SCHEDULE

    @property
    def name(self) -> str:
        """Of its files in the cache."""
        return "gender"

    @cached_property
    def notes(self) -> Annotations:
        return annotate(self.corpus)

    def teach(self) -> targets.Labels:
        return targets.labels(self.notes.clips, teacher_embeddings(self.corpus, self.notes), SPEAKER.size)

    @cached_property
    def labels(self) -> targets.Labels:
        return self.corpus.cached(f"{self.name}-labels", self.teach)

    def targets(self) -> dict[Head, Target]:
        labels, ones = self.labels, np.ones(len(self.notes.clips), np.float32)
        # Voices at other speeds crowd the border between the labels as real ones do not, so they count for less.
        by_speed = np.outer(np.exp(-np.square(np.log(SPEEDS) / 0.12)), ones)

        def by_source(values: np.ndarray) -> np.ndarray:
            """A voice at another pitch keeps its labels."""
            return np.concatenate([*values, *values], dtype=np.float32)

        def both_labels(first: np.ndarray) -> np.ndarray:
            return by_source(np.stack([first, 1 - first], -1))

        by_pitch = np.repeat(np.float32([1, 0.15]), by_speed.size)
        speakers = np.tile(targets.voice_numbers(self.notes.clips), 2)
        return {
            GENDER: Target(1.5, both_labels(labels.female), by_source(by_speed)),
            AGE: Target(0.3, both_labels(labels.child), by_source(np.tile(labels.child_weights, (len(SPEEDS), 1)))),
            SPEECH: Target(1.2),
            DELAYED_SPEECH: Target(1.5),
            MUSIC: Target(0.25),
            NEAR: Target(0.5),
            OVERLAP: Target(1),
            PITCH: Target(0.15),
            SPEAKER: Target(1, by_source(labels.embeddings), by_pitch, speakers, imitation=0.3),
        }

    def shard(self, seed: int) -> Examples:
        def make() -> Examples:
            kinds = [
                "child" if clip.age_group == "child" else clip.gender or ("female" if female > 0.5 else "male")
                for clip, female in zip(self.notes.clips, self.labels.female[NATURAL], strict=True)
            ]
            calls = TrainingCalls(seed, self.notes, kinds, self.corpus.surroundings("train")).draw(CALLS_PER_SHARD)
            return hear_calls(calls, front_end(SPEC.features, SPEC.sampling))

        return self.corpus.cached(f"shard-{seed}", make)

    def _simulate(self, seeds: range) -> None:
        for seed in seeds:
            if not self.corpus.has(f"shard-{seed}"):
                self.shard(seed)

    def start_simulating(self, seeds: range, workers: int) -> None:
        """Forked, so that they share the decoded corpus."""
        _ = self.labels, self.corpus.surroundings("train")
        for first in range(workers):
            multiprocessing.get_context("fork").Process(
                target=self._simulate, args=(seeds[first::workers],), daemon=True
            ).start()

    def datasets(self, seeds: range) -> Iterator[Dataset]:
        """Simulating is slower than fitting, so each pass takes one of the shards that are ready by then."""
        random, load = np.random.default_rng(0), cache(lambda seed: Dataset(self.shard(seed), DEVICE))
        while True:
            ready = [seed for seed in seeds if self.corpus.has(f"shard-{seed}")] or [seeds[0]]
            yield from map(load, random.permutation(ready)[:20].tolist())

    def untrained(self) -> Trunk:
        torch.manual_seed(self.schedule.seed)
        network = new_network()
        network.standardise(sample_rows(self.shard(0)))
        return network

    def weights(self) -> dict:
        schedule, checkpoint = self.schedule, self.corpus.cache / f"{self.name}.pt"
        seeds = range(math.ceil(schedule.steps * schedule.calls_per_batch / CALLS_PER_SHARD / PASSES_PER_SHARD))
        self.start_simulating(seeds[1:], max(1, os.process_cpu_count() - 1))
        network = self.untrained().to(DEVICE)
        fit(network, self.datasets(seeds), self.targets(), schedule, Progress(), checkpoint)
        return network.cpu().state_dict()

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
        weights = self.corpus.cached(f"{self.name}-weights", self.weights)
        for head, bias in BIASES.items():
            weights["output.bias"][head.column] += bias
        network = new_network()
        network.load_state_dict(weights)
        return self.calibrated(export(network, SPEC, sample_calls(self.shard(0))))


class Progress:
    """Prints each head's mean loss now and then."""

    def __init__(self, every: int = 1000) -> None:
        self._every, self._sums = every, Counter()

    def __call__(self, step: int, losses: dict[Head, torch.Tensor]) -> None:
        self._sums.update({head: loss.detach() for head, loss in losses.items()})
        if step % self._every == 0:
            print(
                step,
                *(f"{head.name} {loss / self._every:.3f}" for head, loss in self._sums.items()),
                sep="  ",
                flush=True,
            )
            self._sums.clear()


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/gender.onnx"))
    parser.add_argument("--steps", type=int, default=SCHEDULE.steps, help="fewer give a quick trial")
    args = parser.parse_args()
    torch.set_num_threads(1)
    recipe = Recipe(Corpus(args.data, args.cache, args.sounds), replace(SCHEDULE, steps=args.steps))
    args.out.write_bytes(recipe.train().onnx_bytes)
