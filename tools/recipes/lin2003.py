"""Train `lin2003`: Lin's 12-20-2 MLP on c1 to c12, with PowerDiff weights from a greedy search.

A second small MLP on the same numbers says whether a frame is speech, which keeps line signals out.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from rtmeta.core.model import Model
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import Head, ModelSpec, Stopping
from rtmeta.data.conditions import by_phone
from rtmeta.data.signals import find_onset
from rtmeta.data.simulator import CALLER, TRUTH, Call, Voice, simulate_line_signal, simulate_nobody
from rtmeta.engine import Engine
from rtmeta.training.calibrate import calibrate, with_searched_weights
from rtmeta.training.examples import front_end, hear_calls
from rtmeta.training.export import export, with_spec
from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
from rtmeta.training.losses import Target
from rtmeta.training.network import Perceptrons
from tools.recipes.calls import labelled_calls
from tools.recipes.corpus import Clip, Corpus, recipe_parser

LABELS = ("female", "male")
SAMPLING = Sampling(rate=0.5, max_power_diff=3, min_rise_db=7.0, hold_s=0.3, tone_range_db=20.0, dynamic_range_db=160)
STOPPING = Stopping(min_confidence=0.85, min_speech_s=0.4, check_every_s=0.2)
MAX_MEDIAN_WAIT_S = 0.8
GENDER, SPEECH = Head("lin2003", "labels", 0, 2, LABELS, stopping=STOPPING), Head("speech", "probability", 2, 1)
SPEC = ModelSpec("mfcc", SAMPLING, (GENDER, SPEECH))
SCHEDULE = Schedule(4000, 64, 1e-2, weight_decay=0)


def _plain_call(random: Generator, clip: Clip, label: int) -> Call:
    """Two seconds of it, as recorded or through a clean telephone line."""
    samples = clip.narrow()
    onset = find_onset(samples)
    start = random.integers(onset, max(onset, len(samples) - 3 * RATE_HZ) + 1)
    voice = Voice.by_level(samples[max(0, start - RATE_HZ // 10) :][: 2 * RATE_HZ], label)
    truth = np.zeros(len(voice.is_speech), TRUTH)
    truth["talker"][voice.is_speech] = CALLER
    return Call(by_phone(voice.samples) if random.random() < 0.7 else voice.samples / 20, truth, label)


def train(corpus: Corpus) -> Model:
    random, surroundings = np.random.default_rng(0), corpus.surroundings("train")
    torch.manual_seed(0)
    clips, hearing = corpus.clips("train"), front_end(SPEC.features, SAMPLING)
    calls, truth = labelled_calls(random, clips, LABELS, 8000, surroundings, 2.0)
    plain = [_plain_call(random, clips[call.source], label) for call, label in zip(calls, truth, strict=True)]
    calls = [replace(call, source=label) for call, label in zip(calls, truth, strict=True)]
    others = [simulate_nobody(random, surroundings) for _ in range(1600)]
    others += [simulate_line_signal(random, surroundings) for _ in range(4800)]
    # Twenty units cannot learn every line as well as the voices, so they hear only speech, mostly on plain ones.
    for_labels = plain + calls[::4]
    examples = hear_calls(for_labels, hearing)
    network = Perceptrons(examples.features.shape[1], [(20, GENDER.size), (44, SPEECH.size)])
    network.standardise(sample_rows(examples))
    targets = {GENDER: Target(values=np.eye(2, dtype=np.float32)), SPEECH: Target()}
    fit(network, examples, targets, SCHEDULE)
    for layers in network.hidden, network.output:
        layers[0].requires_grad_(False)
    fit(network, hear_calls(calls + others, hearing), targets, SCHEDULE)
    model = export(network, SPEC, sample_calls(examples))
    head = with_searched_weights(Engine(model), for_labels, np.array([call.source for call in for_labels]), random)
    return calibrated(with_spec(model, replace(SPEC, heads=(head, SPEECH))), corpus)


def calibrated(model: Model, corpus: Corpus) -> Model:
    random = np.random.default_rng(1)
    calls, truth = labelled_calls(random, corpus.clips("dev"), LABELS, 2000, corpus.surroundings("dev"))
    return with_spec(model, replace(SPEC, heads=(calibrate(Engine(model), calls, truth, MAX_MEDIAN_WAIT_S), SPEECH)))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/lin2003.onnx"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)).onnx_bytes)
