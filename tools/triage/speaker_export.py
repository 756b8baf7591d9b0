"""Write the speaker network as 8-bit ONNX, and gather the background that its scores are set against."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from rtmeta.core.compiled import Floats
from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.impairments import impair
from rtmeta.speakers.features import PATCH_SIZE, TRIAGE_PATCHES, window_features
from rtmeta.speakers.mixtures import Mixture, speech_frames
from rtmeta.speakers.networks import embed
from rtmeta.speakers.recognizers import FAST_GMM, GMM_UBM
from rtmeta.speakers.windows import WINDOW_S
from tools.recipes.corpus import Corpus
from tools.triage.layers import add_dense, add_layer, finished, folded, graph_on
from tools.triage.speaker_examples import split_people
from tools.triage.speaker_network import SpeakerNetwork

_WHITENING_POWER, _WHITENING_FLOOR = 0.3, 0.3
_COHORT_EMBEDDINGS, _COHORT_MIXTURES = 768, 96


def in_windows(samples: Floats) -> list[Floats]:
    return np.array_split(samples * np.float32(0.05), max(1, round(len(samples) / RATE_HZ / WINDOW_S)))


def strangers(corpus: Corpus, random: np.random.Generator) -> Iterator[list[Floats]]:
    """Training voices, each at a changed speed so that no real person's voiceprint ships. None is Common Voice's."""
    for person in split_people(corpus)[0]:
        if person.corpus != "common_voice":
            for side in (-1, 1) if person.corpus == "librispeech" else (random.choice([-1, 1]),):
                speed = round(1 + side * random.uniform(0.05, 0.12), 2)
                yield in_windows(np.concatenate([clip.narrow(speed) for clip in person.clips[:8]]))


@torch.no_grad()
def _whitening(network: SpeakerNetwork, voices: list[list[Floats]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Evens out the directions in which voices differ, which training on damage leaves lopsided."""
    described = (window_features(window) for voice in voices for window in voice[:3])
    each = [network(torch.tensor(d.patches(TRIAGE_PATCHES))[None], torch.tensor(d.floor)[None]) for d in described]
    embeddings = torch.cat(each)
    variances, axes = torch.linalg.eigh(embeddings.T.cov())
    scales = (variances + _WHITENING_FLOOR * variances.mean()) ** -_WHITENING_POWER
    return embeddings.mean(0), (axes * scales).T


@torch.no_grad()
def export(network: SpeakerNetwork, voices: list[list[Floats]], path: Path) -> None:
    graph = graph_on(patches=("count", PATCH_SIZE), floor=(1, SPECTRUM_BINS))
    scale, bias = folded(network.first.norm)
    on_floor, on_mean = (network.first.context.weight * scale).chunk(2, dim=1)
    middle_frame = np.array([SPECTRUM_BINS]), np.array([2 * SPECTRUM_BINS]), np.array([1])
    mean = graph.add("Slice", graph.add("ReduceMean", "patches", axes=[0]), *middle_frame)
    context = add_dense(graph, graph.add("Concat", "floor", mean, axis=1), torch.cat([on_floor, on_mean], 1), bias)
    hidden = graph.add("Relu", add_dense(graph, "patches", network.first.linear.weight * scale, context))
    for layer in network.middle:
        hidden = graph.add("Add", hidden, add_layer(graph, hidden, layer))
    weights = graph.add("Softmax", graph.add("Gemm", network.attention.weight, hidden, transB=1))
    pooled = graph.add("Gemm", weights, add_layer(graph, hidden, network.last))
    (scale, bias), (centre, whiten) = folded(network.norm), _whitening(network, voices)
    whitened = add_dense(graph, pooled, whiten @ (network.project.weight * scale), whiten @ (bias - centre))
    graph.add("LpNormalization", whitened, name="embedding")
    # Seven-bit weights, since processors without VNNI would saturate on eight.
    options = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
    quantize_dynamic(finished(graph, "speaker", "embedding", len(centre)), path, ["MatMul"], **options)


def write_background(corpus: Corpus, voices: list[list[Floats]], random: np.random.Generator, path: Path) -> None:
    """After `export`, whose network it uses."""
    around = corpus.surroundings("train")
    heard = [impair(random, voice[random.integers(len(voice))] * 20, around, 0.7).samples for voice in voices * 2]
    described = (window_features(heard[index]) for index in random.permutation(len(heard))[:_COHORT_EMBEDDINGS])
    arrays = {"embeddings": np.array([embed(features, features.patches()) for features in described], np.float16)}
    for kind in (GMM_UBM, FAST_GMM):
        frames = np.concatenate([speech_frames(window, kind.frame_step) for voice in voices for window in voice[:2]])
        arrays[kind.name] = Mixture.fit(frames, kind.components).table
    mixture, chosen = Mixture(arrays[GMM_UBM.name]), random.permutation(len(voices))[:_COHORT_MIXTURES]
    shifts = [mixture.adapt(np.concatenate([speech_frames(window) for window in voices[index]])) for index in chosen]
    np.savez(path, shifts=np.array(shifts, np.float16), **arrays)
