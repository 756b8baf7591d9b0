"""Fit all of a trained default model further, in an hour of one core. It is its own teacher."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.special import expit, logit

from rtmeta.core.model import Model
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.spec import Head
from rtmeta.engine import Engine
from rtmeta.training.fit import Schedule, sample_rows
from rtmeta.training.losses import Target
from rtmeta.training.network import Trunk
from tools.recipes import targets
from tools.recipes.annotations import HOP, NATURAL, SPEEDS
from tools.recipes.corpus import WIDE_HZ, Corpus, recipe_parser
from tools.recipes.gender import AGE, GENDER, HEADS, SPEAKER, SPEECH, Recipe, new_network
from tools.recipes.voices import change_speed

SCHEDULE = Schedule(9000, 64, 6e-4, weight_decay=0.01, averaged_share=0.25)
_BYTES_PER_UNIT = 40  # Makes the activations about as large as in training from scratch.
_RARE_LOGIT = -4.0
_TUNED_SHARE = 0.75


@torch.no_grad()
def dequantised(model: Model, rows: torch.Tensor) -> Trunk:
    """What `export` was given, standardised to `rows`. A head that the model lacks starts as another or as rare."""
    graph, network = onnx.load_from_string(model.onnx_bytes).graph, new_network()
    arrays = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)).float() for each in graph.initializer}
    constants = [(node.op_type, [arrays.get(name) for name in node.input]) for node in graph.node]
    layers = iter((c[3].flatten(1) * c[4][:, None], c[8] * c[4]) for kind, c in constants if kind == "QLinearConv")

    def put(layer: torch.nn.Linear, weight: torch.Tensor, bias: torch.Tensor) -> None:
        layer.load_state_dict({"weight": weight, "bias": bias / _BYTES_PER_UNIT})

    network.standardise(rows)
    weight, bias = next(layers)
    put(network.dense[0], weight * network.spread / _BYTES_PER_UNIT, bias + weight @ network.mean)
    put(network.dense[1], *next(layers))
    for convolution, mixer in zip(network.filters, network.mixers, strict=True):
        (taps, offsets), (weight, bias) = next(layers), next(layers)
        convolution.weight.copy_(taps)
        put(mixer, weight, bias + weight @ offsets)
    last = {kind: c[1] for kind, c in constants if kind in ("MatMulInteger", "Mul", "Add")}
    weight = (last["MatMulInteger"] * last["Mul"] * _BYTES_PER_UNIT).T
    own = {(head.name, head.delay_rows): head for head in model.spec.heads}
    for head in HEADS:
        old = own.get((head.name, head.delay_rows)) or model.spec.find(head.name, head.kind)
        network.output.weight[head.columns] = weight[old.columns] if old else 0
        network.output.bias[head.columns] = last["Add"][old.columns] if old else _RARE_LOGIT
    return network


def _opinion(engine: Engine, samples: np.ndarray) -> np.ndarray:
    """The probabilities of `female` and of `child`, then the embedding."""
    logits = engine.runner(RATE_HZ).process(samples).logits
    speech, *parts, embeddings = (
        logits[:, engine.model.spec.find(head.name, head.kind).columns] for head in (SPEECH, GENDER, AGE, SPEAKER)
    )
    gate, shares = expit(speech[:, 0]), []
    for first, second, weight in (part.T for part in parts):
        weights = gate * expit(weight)
        shares.append((weights @ expit(first - second) + 0.02) / (weights.sum() + 0.04))
    embedding = gate @ embeddings
    return np.float32([*shares, *embedding / (np.sqrt(np.square(embedding).mean()) + 1e-9)])


@dataclass
class Tuning(Recipe):
    start: Engine = field(default_factory=Engine)

    @property
    def name(self) -> str:
        return f"tuned-{self.start.model.digest[:8]}"

    def teach(self) -> targets.Labels:
        """Its opinion of each clean clip, drawn towards that of the speaker's others and the corpus's label."""
        clips, found = self.notes.clips, []
        for clip, is_speech in zip(clips, self.notes.is_speech, strict=True):
            samples = clip.samples[is_speech.argmax() * HOP :][: 4 * WIDE_HZ] / 5
            found.append([_opinion(self.start, change_speed(samples, speed)) for speed in SPEEDS])
        opinions, speakers = np.stack(found, 1), targets.speaker_numbers(clips)
        female = logit(opinions[..., 0])
        female += (targets.speaker_means(female[NATURAL], speakers) - female[NATURAL]) / 2
        female += [{"female": 0.5, "male": -0.5, "": 0}[clip.gender] * (clip.age_group != "child") for clip in clips]
        return targets.Labels(expit(female), opinions[..., 1], targets.age_weights(clips), opinions[..., 2:])

    def targets(self) -> dict[Head, Target]:
        wanted = super().targets()
        wanted[SPEAKER].importance, wanted[SPEAKER].imitation = 1.5, 0.15
        return wanted

    def untrained(self) -> Trunk:
        return dequantised(self.start.model, sample_rows(self.shard(0)))

    def weights(self) -> dict:
        """A step back towards the start does better on other voices. New heads have nothing to go back to."""
        start, tuned = self.untrained().state_dict(), super().weights()
        known = {(head.name, head.delay_rows) for head in self.start.model.spec.heads}
        for head in HEADS:
            if (head.name, head.delay_rows) not in known:
                for name in "output.weight", "output.bias":
                    start[name][head.columns] = tuned[name][head.columns]
        return {name: start[name].lerp(tuned[name], _TUNED_SHARE) for name in tuned}


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--from", dest="start", default="gender", help="the model to start from")
    parser.add_argument("--out", type=Path, default=Path("models/gender.onnx"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    tuning = Tuning(Corpus(args.data, args.cache, args.sounds), SCHEDULE, Engine(args.start))
    args.out.write_bytes(tuning.train().onnx_bytes)
