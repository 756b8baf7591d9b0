"""Train `lin2003`: Lin's 12-20-2 MLP on c1 to c12, with PowerDiff weights from a greedy search."""

from pathlib import Path

import numpy as np
import torch

from rtmeta.core.model import Model
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import ModelSpec, Stopping
from rtmeta.training.calibrate import calibrate, with_searched_weights
from rtmeta.training.examples import hear_calls, stage_nobody
from rtmeta.training.export import export
from rtmeta.training.fit import Schedule, Targets, fit, standardise
from rtmeta.training.network import LIN_2003, Network
from tools.recipes.cast import draw_chances, misread, natural_calls
from tools.recipes.corpus import Corpus, recipe_parser

LABELS = ("female", "male")
SAMPLING = Sampling(rate=0.5, max_power_diff=3, min_rise_db=7.0, hold_s=0.3, tone_range_db=20.0)
STOPPING = Stopping(min_confidence=0.85, min_speech_s=0.5, check_every_s=0.2)


def adult_calls(corpus: Corpus, split: str, count: int, random: np.random.Generator, seconds: float):
    """Calls that are half women's and half men's, and the label number of every clip."""
    clips = [clip for clip in corpus.clips(split) if clip.age_group == "adult"]
    numbers = random.choice(len(clips), count, p=draw_chances(clips, dict.fromkeys(LABELS, 0.5)))
    calls = natural_calls(random, clips, numbers, corpus.surroundings(split), seconds)
    return calls, np.array([LABELS.index(clip.gender) for clip in clips])


def train(corpus: Corpus) -> bytes:
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    calls, labels = adult_calls(corpus, "train", 12_000, random, 2.0)
    # With no output for "not speech", the best that it can learn of such sounds is not to lean.
    surroundings = corpus.surroundings("train")
    others = [stage_nobody(random, surroundings) for _ in range(2500)] + [misread(random, c) for c in calls[:200]]
    examples, network = hear_calls(calls + others, LIN_2003.features, SAMPLING), Network(LIN_2003, len(LABELS))
    standardise(network, examples)
    fit(network, examples, Targets(np.eye(2, dtype=np.float32)[labels]), Schedule(8000, 64, 1e-2, weight_decay=0))
    spec = ModelSpec("lin2003", LABELS, LIN_2003.features, SAMPLING, stopping=STOPPING)
    spec = with_searched_weights(Model(export(network, spec)), calls, labels[[call.source for call in calls]], random)
    model = Model(export(network, spec))
    calls, labels = adult_calls(corpus, "dev", 2000, random, 4.0)
    return export(network, calibrate(model, calls, labels[[call.source for call in calls]]))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/lin2003.onnx"))
    args = parser.parse_args()
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)))
