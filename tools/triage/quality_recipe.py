"""The quality network. Its teacher is an intrusive measure: it compares the damaged sound with the voice before."""

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from rtmeta.core.compiled import Floats
from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.core.frontend import power_spectra
from rtmeta.core.grid import FFT_SIZE, PRE_EMPHASIS
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.impairments import impair
from rtmeta.data.simulator import other_sound
from rtmeta.speakers.features import FRAME_STEP, PATCH_SIZE, STATISTICS, window_features
from rtmeta.speakers.snr import speech_snr_db
from rtmeta.training.fit import Schedule, optimise
from rtmeta.triage.measures import CAUSES
from tools.recipes.corpus import Corpus
from tools.triage.layers import BYTE_SCALE, Layer, add_dense, add_layer, finished, graph_on

_PATCHES, _WIDTH, _JOINT = 24, 64, 96
_LEAST_SNR_DB = 30  # of a recording that can stand as its own reference
_LOUDNESS_EXPONENT = 0.23  # Zwicker's
_HEARING_THRESHOLD = 1e-6  # of the voice's power, in each band
_MASKED_SHARE = 10**-2.2  # A voiced sound hides noise about 22 dB under it in the same band.
_MIDDLING_DISTURBANCE = 0.28
"""That of white noise 20 dB under a voice, which scores 3. It sets the scale and leaves the order alone."""


def _bark_bands() -> Floats:
    """Bins by bands of one Bark from 250 to 3500 Hz, undoing the pre-emphasis."""
    hz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE_HZ)
    bark = 6 * np.arcsinh(hz / 600)
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(-2j * np.pi * hz / RATE_HZ)) ** 2
    return (np.maximum(0, 1 - np.abs(bark[:, None] - np.arange(3, 15))) / emphasis[:, None]).astype(np.float32)


_BANDS = _bark_bands()


def teach(voice: Floats, damaged: Floats) -> tuple[float, float]:
    """Quality from 1 to 5, by how loud the error is beside the voice that masks it; and the share that is speech."""
    before, after = (power_spectra(samples, step=FRAME_STEP) for samples in (voice, damaged))
    clean, error = before @ _BANDS, np.square(np.sqrt(after) - np.sqrt(before)) @ _BANDS
    power = clean.sum(axis=1)
    is_speech = power > np.quantile(power, 0.95) / 1000
    own_noise = clean[power <= np.quantile(power, 0.1)].mean(axis=0) * (is_speech.mean() < 0.9)
    mask = clean * _MASKED_SHARE + power[is_speech].mean() * _HEARING_THRESHOLD + 1e-12
    audible = ((error + own_noise + mask) ** _LOUDNESS_EXPONENT - mask**_LOUDNESS_EXPONENT).mean(axis=1)
    # Pauses count for a fixed share, so that a long silence does not change the verdict on the speech.
    in_pauses = audible[~is_speech] if not is_speech.all() else audible
    loudness = (clean[is_speech] ** _LOUDNESS_EXPONENT).mean()
    disturbance = (0.8 * audible[is_speech].mean() + 0.2 * in_pauses.mean()) / loudness
    return 1 + 4 / (1 + (disturbance / _MIDDLING_DISTURBANCE) ** 1.3), is_speech.mean()


def _quieten_pauses(voice: Floats) -> Floats:
    """Studio recordings are quieter between words than any at hand."""
    power = np.square(voice[: len(voice) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    gain = np.minimum(1, np.convolve(power, np.ones(5) / 5, "same") / 0.003)
    return voice * np.interp(np.arange(len(voice)) / 160 - 0.5, np.arange(len(gain)), gain).astype(np.float32)


def make_examples(corpus: Corpus, split: str, count: int, seed: int) -> list[torch.Tensor]:
    """Patches, context, and targets from 0 to 1: quality, the share of speech, then the causes."""
    random, around = np.random.default_rng(seed), corpus.surroundings(split)
    clips = (clip.narrow() for person in corpus.people(split) for clip in person.clips[:4])
    voices = [clip for clip in clips if speech_snr_db(clip * np.float32(0.1)) >= _LEAST_SNR_DB]
    patches = np.empty((count, _PATCHES, PATCH_SIZE), np.int8)
    contexts, targets = [], []
    for number in range(count):
        size = int(RATE_HZ * (random.uniform(2, 6) if random.random() < 0.85 else random.uniform(0.4, 2)))
        if is_speech := random.random() < 0.85:
            voice = voices[random.integers(len(voices))]
            voice = voice[random.integers(max(1, len(voice) - size)) :][:size]
            voice = _quieten_pauses(voice) if random.random() < 0.4 else voice
            voice = np.pad(voice, random.multinomial(size - len(voice), random.dirichlet([1, 1])))
        else:
            voice = other_sound(random, around, size)
        damaged = impair(random, voice, around, random.choice([0.3, 0.7, 1.3]))
        quality, share = teach(voice, damaged.unfiltered) if is_speech else (1, 0)
        is_bare = random.random() < 0.03 and not is_speech  # a tone or digital silence with nothing added
        features = window_features(voice * np.float32(random.random() < 0.8) if is_bare else damaged.samples)
        rows = features.patches(_PATCHES)
        patches[number] = np.round(rows[np.arange(_PATCHES) * len(rows) // _PATCHES] * BYTE_SCALE)
        contexts.append(np.concatenate([features.floor, features.statistics]))
        targets.append([(quality - 1) / 4, share, *(damaged.causes[name] if is_speech else np.nan for name in CAUSES)])
    return [torch.from_numpy(patches), torch.tensor(np.array(contexts)), torch.tensor(np.array(targets, np.float32))]


class QualityNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = Layer(PATCH_SIZE, _WIDTH), Layer(_WIDTH, _WIDTH)
        self.third, self.fourth = Layer(_WIDTH + SPECTRUM_BINS + STATISTICS, _JOINT), Layer(_JOINT, _JOINT)
        self.head = nn.Linear(_JOINT, 2 + len(CAUSES))

    def forward(self, patches: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            pooled = self.second(self.first(patches.bfloat16() / BYTE_SCALE)).mean(1)
        return self.head(self.fourth(self.third(torch.cat([pooled.float(), context], 1)[:, None])))[:, 0]

    @torch.no_grad()
    def to_onnx(self) -> onnx.ModelProto:
        graph = graph_on(patches=("count", PATCH_SIZE), floor=(1, SPECTRUM_BINS), statistics=(1, STATISTICS))
        hidden = add_layer(graph, add_layer(graph, "patches", self.first), self.second)
        joint = graph.add("Concat", graph.add("ReduceMean", hidden, axes=[0]), "floor", "statistics", axis=1)
        joint = add_layer(graph, add_layer(graph, joint, self.third), self.fourth)
        graph.add("Sigmoid", add_dense(graph, joint, self.head.weight, self.head.bias), name="verdict")
        return finished(graph, "quality", "verdict", self.head.out_features)


def fit(examples: list[torch.Tensor], steps: int = 7000) -> QualityNetwork:
    network, weights = QualityNetwork(), torch.tensor([6.0, 3.0, *[1.0] * len(CAUSES)])

    def loss_of(chosen: torch.Tensor) -> torch.Tensor:
        patches, context, targets = (part[chosen] for part in examples)
        logits = network(patches, context)
        losses = functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
        return (losses * weights * targets.isfinite()).mean()

    batches = torch.randint(len(examples[0]), (steps, 192))
    optimise(network, nn.Module(), batches, loss_of, Schedule(steps, learning_rate=6e-3))
    return network.eval()
