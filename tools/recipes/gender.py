"""Train `gender`, the default model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from rtmeta.core.model import Model
from rtmeta.core.spec import Stopping
from rtmeta.training.batches import batches
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import NOBODY, Examples, code_calls, hear_calls, stage_nobody
from rtmeta.training.export import export
from rtmeta.training.fit import TRAINED_CALIBRATION, Schedule, Targets, fit, standardise
from rtmeta.training.network import FRESH_SPEC, Network, Shape
from tools.recipes.cast import MANY_SPEEDS, NATURAL_SPEED, Cast
from tools.recipes.corpus import Corpus, recipe_parser
from tools.recipes.lin2003 import LABELS, adult_calls
from tools.recipes.teachers import NATURAL

SPEC = replace(FRESH_SPEC, name="gender", labels=LABELS, calibration=TRAINED_CALIBRATION)
CALLS_PER_SHARD, OTHER_SOUNDS = 40_000, 120_000
VARIED_SHARDS, NATURAL_SHARDS = range(18), range(18, 23)
PRETRAINING = Schedule(90_000, learning_rate=4e-3, imitation=1.0, muon=True, bfloat16=True)
FINISHING = Schedule(12_000, learning_rate=1e-3, imitation=0.15, muon=True, bfloat16=True)
STOPPING = Stopping(min_confidence=0.92, min_speech_s=0.26, check_every_s=0.1)
MAX_MEDIAN_WAIT_S = 0.38  # on the calibration calls, whose lines are worse than a plain telephone's


def shard(corpus: Corpus, cast: Cast, number: int) -> Examples:
    def make() -> Examples:
        speeds = MANY_SPEEDS if number in VARIED_SHARDS else NATURAL_SPEED
        calls = cast.calls(np.random.default_rng(number), CALLS_PER_SHARD, corpus.surroundings("train"), speeds)
        return hear_calls(calls, SPEC.features, SPEC.sampling)

    return corpus.cached(f"shard-{number}", make)


def _varied_shards(corpus: Corpus, cast: Cast) -> Iterator[Examples]:
    """They join one by one, so that another process can make them meanwhile. Later ones come more often to catch up."""
    random = np.random.default_rng(0)
    for number in count():
        weights = np.arange(3, 3 + min(len(VARIED_SHARDS), 4 + number // 11))
        yield shard(corpus, cast, random.choice(len(weights), p=weights / weights.sum()))


def targets(cast: Cast) -> Targets:
    """The teachers' logits, nudged towards the corpus's label. Children get little lean or none."""
    is_female = np.array([clip.gender == "female" for clip in cast.clips])
    is_child = np.array([clip.age_group == "child" for clip in cast.clips])
    is_self_reported = np.array([clip.corpus == "common_voice" for clip in cast.clips])
    # The teachers lose their nerve on odd voices, but a smaller speaker is never more male, nor a larger more female.
    logits = cast.female_logits.copy()
    logits[NATURAL:] = np.maximum.accumulate(logits[NATURAL:])
    logits[NATURAL::-1] = np.minimum.accumulate(logits[NATURAL::-1])
    speakers = np.unique([f"{clip.corpus}/{clip.speaker}" for clip in cast.clips], return_inverse=True)[1]
    usual = (np.bincount(speakers, logits[NATURAL]) / np.bincount(speakers))[speakers]
    logits += (usual - logits[NATURAL]) / 2
    sign = np.where(is_female, 1, -1)
    is_mislabelled = sign * usual < -1.5
    female = expit(logits + sign * np.where(is_self_reported, 1.5, 2.5) * ~is_mislabelled)
    female[:, is_child] = np.where(is_female, 0.75, 0.55)[is_child]
    childhood = np.tile(is_child * 8 - 1, len(logits))[:, None]
    probabilities = np.stack([female.ravel(), 1 - female.ravel()], 1)
    return Targets(probabilities.astype(np.float32), np.hstack([cast.embeddings, childhood], dtype=np.float32))


def pretrained(corpus: Corpus, cast: Cast) -> Network:
    """A network that has learned voices at large, from every speed and with Resemblyzer's embedding to imitate."""

    def make() -> Network:
        torch.manual_seed(0)
        network = Network(Shape(), len(LABELS))
        standardise(network, shard(corpus, cast, 0))
        fit(network, _varied_shards(corpus, cast), targets(cast), PRETRAINING)
        return network

    return corpus.cached("pretrained", make)


def other_sounds(corpus: Corpus) -> Examples:
    def make() -> Examples:
        random, surroundings = np.random.default_rng(0), corpus.surroundings("train")
        calls = (stage_nobody(random, surroundings) for _ in range(OTHER_SOUNDS))
        return hear_calls(code_calls(random, calls, surroundings, lossy_share=0.1), SPEC.features, SPEC.sampling)

    return corpus.cached("other-sounds", make)


@torch.no_grad()
def mistaken_for_speech(network: Network, sounds: Examples) -> Examples:
    """Most sounds are easy to pass over, so the few that are not hardly count until they are picked out."""
    numbered, passed = replace(sounds, sources=np.arange(len(sounds.sources))), np.zeros(len(sounds.sources))
    for batch in batches(numbered, np.random.default_rng(0), 256, SPEC.memory_frames):
        passed[batch.sources] = ((network(batch.features)[0][..., -1] > 0) & batch.is_real).sum(0)
    return sounds.select(passed >= 4)


def finished(corpus: Corpus, cast: Cast) -> Network:
    """Voices at other speeds crowd the border between the labels as real ones do not, so the last steps go without."""

    def natural(examples: Examples) -> Examples:
        return examples.select((examples.sources // len(cast.clips) == NATURAL) | (examples.sources == NOBODY))

    def make() -> Network:
        network = pretrained(corpus, cast)
        hard, random = mistaken_for_speech(network, other_sounds(corpus)), np.random.default_rng(0)
        examples = (
            Examples.join([natural(shard(corpus, cast, number)), hard.select(random.random(len(hard.lengths)) < 0.35)])
            for number in cycle(reversed((*VARIED_SHARDS, *NATURAL_SHARDS)))
        )
        fit(network, examples, targets(cast), FINISHING)
        return network

    return corpus.cached("finished", make)


def train(corpus: Corpus) -> bytes:
    network = finished(corpus, Cast.assemble(corpus))
    calls, labels = adult_calls(corpus, "dev", 3000, np.random.default_rng(0), 4.0)
    model = Model(export(network, replace(SPEC, stopping=STOPPING)))
    return export(network, calibrate(model, calls, labels[[call.source for call in calls]], MAX_MEDIAN_WAIT_S))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/gender.onnx"))
    args = parser.parse_args()
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)))
