"""Train gender.onnx, the default model with all its heads. Run it again to take up an interrupted run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch

from rtmeta.core.model import Model
from rtmeta.core.spec import Head, ModelSpec, Stopping
from rtmeta.data.simulator import CALLER, NOBODY, Call
from rtmeta.engine import Engine
from rtmeta.training.batches import batches
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import Examples, front_end, hear_calls
from rtmeta.training.export import export, with_spec
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import TRAINED_CALIBRATION, Target
from rtmeta.training.network import TRUNK_FEATURES, TRUNK_SAMPLING, Trunk
from tools.recipes import targets
from tools.recipes.annotations import NATURAL, SPEEDS, Annotations, annotate
from tools.recipes.calls import LEFT_OUT, doubled_calls, labelled_calls, nobodys_calls, pausing_calls, training_calls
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

CALLS_PER_SHARD, SHARDS, NOBODY_SHARDS, PAUSE_SHARDS = 20_000, range(15), range(100, 103), range(200, 204)
PRETRAINING = Schedule(24_000, 128, 2.5e-3, final_rate_share=0.5, muon=True, bfloat16=True)
FINISHING = Schedule(21_000, 128, 1.1e-3, final_rate_share=0.01, averaged_share=1, muon=True, bfloat16=True)
SPEECH_BIAS = -0.6  # Chosen on `dev`: the calls that it is fitted on hold more speech than real ones.
MAX_MEDIAN_WAIT_S = 0.38  # on the calibration calls, whose lines are worse than a plain telephone's


@dataclass
class Recipe:
    corpus: Corpus

    @cached_property
    def notes(self) -> Annotations:
        return annotate(self.corpus)

    def female(self) -> np.ndarray:
        return self.corpus.cached("female", lambda: targets.female(self.notes))

    def _heard(self, name: str, seed: int, draw_calls: Callable[..., Iterator[Call]]) -> Examples:
        def make() -> Examples:
            kinds = [
                "child" if clip.age_group == "child" else clip.gender or ("female" if female > 0.5 else "male")
                for clip, female in zip(self.notes.clips, self.female()[NATURAL], strict=True)
            ]
            random, surroundings = np.random.default_rng(seed), self.corpus.surroundings("train")
            calls = draw_calls(random, self.notes, kinds, CALLS_PER_SHARD, surroundings)
            return hear_calls(calls, front_end(SPEC.features, SPEC.sampling))

        return self.corpus.cached(f"{name}-{seed}", make)

    def shard(self, number: int) -> Examples:
        return self._heard("shard", number, training_calls)

    def pauses(self, number: int) -> Examples:
        return self._heard("pauses", number, pausing_calls)

    def doubled(self) -> Examples:
        return self._heard("doubled", 300, doubled_calls)

    def nobody(self, number: int) -> Examples:
        return self._heard("nobody", number, nobodys_calls)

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

    def finished(self) -> dict:
        """With long pauses, more of what the first stage took for speech, and more weight on natural speeds."""

        def make() -> dict:
            network, random = self.network(self.pretrained()), np.random.default_rng(0)
            hard = Examples.join([mistaken_for_speech(network, self.nobody(number)) for number in NOBODY_SHARDS])
            doubled = self.doubled()
            pauses = Examples.join([without_lean_on_whispers(self.pauses(number)) for number in PAUSE_SHARDS])

            def some(examples: Examples, share_of_shard: float) -> Examples:
                count = len(examples.lengths)
                return examples.select(random.random(count) < share_of_shard * CALLS_PER_SHARD / count)

            examples = (
                Examples.join(
                    [without_lean_on_whispers(shard), some(pauses, 0.2), some(hard, 0.08), some(doubled, 0.06)]
                )
                for shard in self.shards(SHARDS)
            )
            wanted = self.targets(0.25)
            for head, importance in {GENDER: 1.7, SPEECH: 2.5, NEAR: 0.6, PITCH: 0.15, SPEAKER: 0.5}.items():
                wanted[head].importance = importance
            fit(network, examples, wanted, FINISHING, Progress(), self.corpus.cache / "finishing.pt")
            return network.state_dict()

        return self.corpus.cached("finished", make)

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
        network = self.network(self.finished())
        network.state_dict()["output.bias"][SPEECH.column] += SPEECH_BIAS
        return self.calibrated(export(network, SPEC, sample_calls(self.shard(0))))


@torch.no_grad()
def mistaken_for_speech(network: Trunk, sounds: Examples) -> Examples:
    """Most sounds are easy to pass over, so the few that are not hardly count until they are picked out."""
    numbers, passed = np.arange(len(sounds.lengths)), np.zeros(len(sounds.lengths))
    for batch in batches(replace(sounds, sources=numbers), np.random.default_rng(0), 128):
        with torch.autocast("cpu", torch.bfloat16):
            passed[batch.sources] = ((network(batch.features)[..., SPEECH.column] > 0) & batch.is_real).sum(1)
    return sounds.select(passed >= 3)


def without_lean_on_whispers(examples: Examples) -> Examples:
    """Ours are simulated, so what could be learned of their gender might not hold for real ones."""
    starts, is_caller = np.cumsum(examples.lengths) - examples.lengths, examples.truth["talker"] == CALLER
    is_unvoiced = ~np.logical_or.reduceat(is_caller & (examples.truth["pitch_hz"] > 0), starts)
    return replace(examples, sources=np.where(is_unvoiced[:, None] & [True, False], NOBODY, examples.sources))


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
