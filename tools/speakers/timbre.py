"""Train models/timbre.onnx, which tells the people on one line apart by their voices and their microphones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
import soxr
import torch
from numpy.random import Generator
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

from rtmeta.core.compiled import Floats
from rtmeta.core.features import FEATURE_KINDS, ROOT_BINS, Features
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.grid import FRAME_SAMPLES, HOP_SAMPLES, PAIR_HOPS
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import by_phone
from rtmeta.data.lines import Surroundings, add_room, excerpt, transmit
from rtmeta.data.signals import gain, unit_level
from rtmeta.tasks.voices import TIMBRE_FEATURES, TIMBRE_PATH, TIMBRE_SIZE
from rtmeta.training.export import Graph, add_trunk, model_of
from rtmeta.training.fit import Schedule, optimise, randomly_equalised
from rtmeta.training.network import TRUNK_SAMPLING, Trunk
from tools.recipes.corpus import Corpus, Person, recipe_parser
from tools.speakers.conversations import spoken

_LINES, _PEOPLE, _TAKES, _TAKE_ROWS = 2000, 20, 3, 37
_TAKE_SAMPLES = _TAKE_ROWS * PAIR_HOPS * HOP_SAMPLES
_WIDTHS, _STEPS = (224, 160, 128), 15_000
_TAKE_COLOURING = 0.2
_LEAST_SPEED, _MOST_SPEED = 0.86, 1.16


def _groups(corpus: Corpus) -> list[list[Floats]]:
    """A session's speech from each person, grouped by corpus and gender, so that neither tells them apart."""
    people, groups = corpus.people("train"), defaultdict(list)
    people += [Person(clip.corpus, "", [[clip]]) for clip in corpus.clips("train", "unlabelled")]
    for person in people:
        voice = spoken(max(person.sessions, key=len)[:12]).samples
        if len(voice) > _TAKES * _TAKE_SAMPLES * _MOST_SPEED + _TAKES:
            groups[person.corpus, person.gender].append(voice)
    return [group for group in groups.values() if len(group) >= _PEOPLE]


def _takes(random: Generator, voice: Floats, speed: float) -> Floats:
    """One from each part of the session, end to end."""
    size = int(_TAKE_SAMPLES * speed)
    parts = [part[random.integers(len(part) - size + 1) :][:size] for part in np.array_split(voice, _TAKES)]
    return np.resize(soxr.resample(np.concatenate(parts), RATE_HZ * speed, RATE_HZ, "LQ"), _TAKES * _TAKE_SAMPLES)


def _line(random: Generator, group: Sequence[Floats], around: Surroundings) -> Features:
    """People by takes by rows by features, with zeros for the rows that are skipped."""
    speed, direct_db = random.uniform(_LEAST_SPEED, _MOST_SPEED), random.uniform(0, 16)
    has_rooms, has_handsets, voices = random.random() < 0.4, random.random() < 0.2, []
    for number in random.choice(len(group), _PEOPLE, replace=False):
        voice = _takes(random, group[number], speed * random.uniform(0.97, 1))
        voice = add_room(random, voice, around, direct_db + random.normal(0, 2)) if has_rooms else voice
        voices.append(unit_level(transmit(random, voice) if has_handsets else voice))
    samples = np.concatenate([*voices, np.zeros(FRAME_SAMPLES + 1, np.float32)])
    takes = samples[: _PEOPLE * _TAKES * _TAKE_SAMPLES].reshape(-1, _TAKE_SAMPLES)
    takes *= 10 ** (random.normal(0, 3, (len(takes), 1)) / 20)
    samples += excerpt(random, around.noises, len(samples)) * gain(-random.uniform(10, 45))
    samples = by_phone(samples) if random.random() < 0.4 else transmit(random, samples)
    features, marks = FrontEnd(TIMBRE_FEATURES, TRUNK_SAMPLING).process(samples)
    rows = np.zeros((len(marks), features.shape[1]), np.uint8)
    rows[marks["is_kept"]] = features
    return rows.reshape(_PEOPLE, _TAKES, _TAKE_ROWS, -1)[:, :, :-1]  # The last row hears the next take.


def lines(corpus: Corpus) -> Features:
    random, groups, around = np.random.default_rng(0), _groups(corpus), corpus.surroundings("train")
    chances = np.array([len(group) for group in groups]) ** 0.45
    chosen = random.choice(len(groups), _LINES, p=chances / chances.sum())
    made = (_line(random, groups[number], around) for number in chosen)
    return np.fromiter(made, (np.uint8, (_PEOPLE, _TAKES, _TAKE_ROWS - 1, FEATURE_KINDS[TIMBRE_FEATURES].size)), _LINES)


class Contrast(nn.Module):
    """Each take, and each third of one, must be nearer to its speaker's other takes than to anyone else's."""

    def __init__(self) -> None:
        super().__init__()
        self.scales, self.thresholds = nn.Parameter(torch.tensor([1.2, 1.0])), nn.Parameter(torch.tensor([0.5, 0.4]))

    def forward(self, rows: Tensor) -> Tensor:
        thirds = rows.unflatten(2, (3, -1)).sum(3)
        takes, is_own = thirds.sum(2, keepdim=True), torch.eye(_PEOPLE)[:, None, None]
        references, loss = functional.normalize(takes.sum(1, keepdim=True) - takes, dim=-1)[:, :, 0], 0
        for queries, scale, threshold in zip((takes, thirds), self.scales, self.thresholds, strict=True):
            cosines = torch.einsum("ptqd,otd->ptqo", functional.normalize(queries, dim=-1), references)
            logits = 10 * scale * (cosines - threshold)
            loss -= (is_own * logits.log_softmax(-1)).sum(-1).mean()
            # This makes one threshold serve on every line.
            errors = functional.softplus(logits * (1 - 2 * is_own))
            loss += (errors * (is_own + 2 * (1 - is_own) / _PEOPLE)).sum(-1).mean()
        return loss


def train(examples: Features) -> Trunk:
    torch.manual_seed(0)
    network, contrast, random = (
        Trunk(examples.shape[-1], TIMBRE_SIZE, _WIDTHS, taps=()),
        Contrast(),
        np.random.default_rng(0),
    )
    network.standardise(_kept(examples[::50]))

    def loss_of(number: int) -> Tensor:
        features = torch.from_numpy(examples[number]).float()
        takes = features.flatten(0, 1)
        takes = takes.lerp(randomly_equalised(takes), _TAKE_COLOURING)  # People turn their heads.
        rows = network(randomly_equalised(takes.view(1, -1, takes.shape[-1]))).view(*features.shape[:-1], -1)
        return contrast(rows * (features[..., :ROOT_BINS].sum(-1, keepdim=True) > 0))

    order = chain.from_iterable(random.permutation(len(examples)) for _ in count())
    optimise(network, contrast, order, loss_of, Schedule(_STEPS, learning_rate=4e-3))
    return network


def _kept(examples: Features) -> Tensor:
    return torch.from_numpy(examples[examples.any(axis=-1)]).float()


def exported(network: Trunk, examples: Features) -> bytes:
    graph = Graph(helper.make_graph([], "timbre", [], []))
    graph.port("features", TensorProto.UINT8, "rows", examples.shape[-1])
    graph.port("logits", TensorProto.FLOAT, "rows", TIMBRE_SIZE)
    add_trunk(graph, network, _kept(examples[::4, 0])[None])
    return model_of(graph.proto, {}).SerializeToString()


def main() -> None:
    args = recipe_parser(__doc__).parse_args()
    corpus = Corpus(args.data, args.cache)
    torch.set_num_threads(1)
    examples = corpus.cached("timbre-lines", lambda: lines(corpus))
    TIMBRE_PATH.write_bytes(exported(train(examples), examples))


if __name__ == "__main__":
    main()
