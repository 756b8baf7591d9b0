"""Train `age`, child or adult, from the network that `gender` also starts from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from rtmeta.core.model import Model
from rtmeta.core.spec import Stopping
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import NOBODY, Examples
from rtmeta.training.export import export
from rtmeta.training.fit import Schedule, Targets, fit
from tools.recipes import gender
from tools.recipes.cast import Cast, draw_chances, natural_calls
from tools.recipes.corpus import Clip, Corpus, recipe_parser
from tools.recipes.teachers import SPEEDS

LABELS = ("child", "adult")
# A child is told from a woman more slowly than a woman from a man.
SPEC = replace(gender.SPEC, name="age", labels=LABELS, stopping=Stopping(min_confidence=0.8, min_speech_s=0.6))
SCHEDULE = Schedule(1000, learning_rate=1e-3, imitation=0.5, muon=True, bfloat16=True)
CHILDRENS_CORPUS = "speechocean762"


def _targets(corpus: Corpus, cast: Cast) -> Targets:
    """Childhood by degrees. Eighty children are soon learned by heart, so sped-up adults stand in for more."""

    def logit(row: dict[str, str]) -> float:
        if row["age_group"] == "child":
            return 0.5 * (14 - int(row["age"]))
        return -6 if row["gender"] == "male" else -1 if row["age_group"] == "teen" else -3

    child = expit(np.add.outer(18 * np.log(SPEEDS), [logit(row) for row in corpus.rows("speech", "train")])).ravel()
    return Targets(np.stack([child, 1 - child], 1, dtype=np.float32), cast.embeddings)


def _examples(corpus: Corpus, cast: Cast, random: np.random.Generator) -> Examples:
    """The children's own corpus keeps all its adults, so that its microphones say nothing about age."""

    def chance(clip: Clip) -> float:
        if clip.corpus == CHILDRENS_CORPUS:
            return 1
        return 0 if clip.age_group == "teen" else 0.5 if clip.gender == "female" else 0.1

    chances, parts = np.tile(list(map(chance, cast.clips)), len(SPEEDS)), []
    for number in (*gender.VARIED_SHARDS, *gender.NATURAL_SHARDS):
        shard = gender.shard(corpus, cast, number)
        limits = np.where(shard.sources == NOBODY, 0.4, chances[shard.sources])
        parts.append(shard.select(random.random(len(limits)) < limits))
    return Examples.join(parts)


def train(corpus: Corpus) -> bytes:
    cast, random = Cast.assemble(corpus), np.random.default_rng(0)
    network = gender.pretrained(corpus, cast)
    with torch.no_grad():
        network.head.weight[: len(LABELS)] = network.head.bias[: len(LABELS)] = 0
    fit(network, _examples(corpus, cast, random), _targets(corpus, cast), SCHEDULE)
    clips = [clip for clip in corpus.clips("dev") if clip.age_group != "teen"]
    numbers = random.choice(len(clips), 2000, p=draw_chances(clips, {"child": 0.3, "female": 0.5, "male": 0.2}))
    calls = natural_calls(random, clips, numbers, corpus.surroundings("dev"))
    truth = np.array([LABELS.index(clips[call.source].age_group) for call in calls])
    return export(network, calibrate(Model(export(network, SPEC)), calls, truth))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/age.onnx"))
    args = parser.parse_args()
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)))
