"""Train `lin2003`: Lin's 12-20-2 MLP on c1 to c12, with PowerDiff weights from a greedy search.

A second small MLP on the same numbers says whether a frame is speech, which keeps line signals out.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rtmeta.core.model import Model
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import Head, ModelSpec, Stopping
from rtmeta.data.simulator import simulate_line_signal, simulate_nobody
from rtmeta.engine import Engine
from rtmeta.training.calibrate import calibrate, with_searched_weights
from rtmeta.training.examples import front_end, hear_calls
from rtmeta.training.export import export, with_spec
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import Target
from rtmeta.training.network import Perceptrons
from tools.recipes.calls import labelled_calls
from tools.recipes.corpus import Corpus, recipe_parser

LABELS = ("female", "male")
SAMPLING = Sampling(rate=0.5, max_power_diff=3, min_rise_db=7.0, hold_s=0.3, tone_range_db=20.0, dynamic_range_db=160)
STOPPING = Stopping(min_confidence=0.85, min_speech_s=0.4, check_every_s=0.2)
MAX_MEDIAN_WAIT_S = 0.8
GENDER, SPEECH = Head("lin2003", "labels", 0, 2, LABELS, stopping=STOPPING), Head("speech", "probability", 2, 1)
SPEC = ModelSpec("mfcc", SAMPLING, (GENDER, SPEECH))
SCHEDULE = Schedule(8000, 64, 1e-2, weight_decay=0)


def train(corpus: Corpus) -> Model:
    random, surroundings = np.random.default_rng(0), corpus.surroundings("train")
    torch.manual_seed(0)
    calls, truth = labelled_calls(random, corpus.clips("train"), LABELS, 10_000, surroundings, 2.0)
    calls = [replace(call, source=label) for call, label in zip(calls, truth, strict=True)]
    others = [simulate_nobody(random, surroundings) for _ in range(2000)]
    others += [simulate_line_signal(random, surroundings) for _ in range(6000)]
    examples = hear_calls(calls + others, front_end(SPEC.features, SAMPLING))
    network = Perceptrons(examples.features.shape[1], [(20, GENDER.size), (44, SPEECH.size)])
    network.standardise(sample_rows(examples))
    fit(network, examples, {GENDER: Target(values=np.eye(2, dtype=np.float32)), SPEECH: Target()}, SCHEDULE)
    model = export(network, SPEC, sample_calls(examples))
    model = with_spec(model, replace(SPEC, heads=(with_searched_weights(Engine(model), calls, truth, random), SPEECH)))
    calls, truth = labelled_calls(random, corpus.clips("dev"), LABELS, 2000, corpus.surroundings("dev"))
    return with_spec(model, replace(SPEC, heads=(calibrate(Engine(model), calls, truth, MAX_MEDIAN_WAIT_S), SPEECH)))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/lin2003.onnx"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)).onnx_bytes)
