"""Examples for the speaker embedding: damaged stretches of each voice, and the teacher's view of it undamaged."""

import importlib.util
from pathlib import Path

import librosa
import numpy as np
import torch

from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.core.resample import RATE_HZ
from rtmeta.speakers.features import window_features
from tools.triage.corpus import WIDE_HZ, Corpus, Person
from tools.triage.damage import Damager

SPEEDS = (0.86, 0.93, 1.0, 1.075, 1.16)
BYTE_SCALE = 127
_PARTIAL_FRAMES, _MOST_PARTIALS = 160, 8
_STRETCH_S, _MOST_STRETCHES, _LOUD_SLOTS = 3.0, 8, 96
_LEAST_EXAMPLES = {"librispeech": 28, "common_voice": 6}  # of each voice; 16 elsewhere


class Teacher:
    """Resemblyzer's encoder, batched. A speed is heard by stretching its mel filters."""

    def __init__(self) -> None:
        folder = Path(importlib.util.find_spec("resemblyzer").origin).parent
        weights = torch.load(folder / "pretrained.pt", map_location="cpu")["model_state"]
        lstm, linear = torch.nn.LSTM(40, 256, 3, batch_first=True), torch.nn.Linear(256, 256)
        self._net = torch.nn.ModuleDict({"lstm": lstm, "linear": linear})
        self._net.load_state_dict(weights, strict=False)
        self._net.bfloat16()
        banks = [librosa.filters.mel(sr=WIDE_HZ * speed, n_fft=400, n_mels=40, fmax=WIDE_HZ / 2) for speed in SPEEDS]
        self._banks = torch.tensor(np.stack(banks))

    def partials(self, wide: np.ndarray) -> torch.Tensor:
        """Partials by speeds by frames by bands, without the long pauses."""
        power = torch.stft(torch.tensor(wide), 400, 160, window=torch.hann_window(400), return_complex=True)
        power = power.real**2 + power.imag**2
        nearby = torch.nn.functional.max_pool1d(power.sum(0)[None], 15, 1, 7)[0]
        power = power[:, nearby > nearby.max() / 1000]
        count = min(_MOST_PARTIALS, max(1, round(power.shape[1] / _PARTIAL_FRAMES)))
        starts = torch.linspace(0, max(0, power.shape[1] - _PARTIAL_FRAMES), count).long()
        frames = (starts[:, None] + torch.arange(_PARTIAL_FRAMES)) % power.shape[1]
        return (self._banks @ power)[:, :, frames].permute(2, 0, 3, 1).bfloat16()

    @torch.no_grad()
    def __call__(self, people: list[np.ndarray]) -> np.ndarray:
        """People by speeds by 256."""
        partials = [self.partials(wide * np.float32(0.04 / wide.std())) for wide in people]
        last = self._net["lstm"](torch.cat(partials).flatten(0, 1))[1][0][-1]
        each = torch.nn.functional.normalize(self._net["linear"](last).relu().float()).unflatten(0, (-1, len(SPEEDS)))
        means = torch.stack([part.mean(0) for part in each.split([len(part) for part in partials])])
        return torch.nn.functional.normalize(means, dim=-1).numpy()


def _stretches(corpus: Corpus, person: Person, speed: float) -> list[np.ndarray]:
    """At least two that share no words, so that only the voice can pair them."""
    clips = [corpus.narrow(path, speed) for path in person.paths[:_MOST_STRETCHES]]
    least = 2 if len(clips) == 1 else 1
    parts = [np.array_split(clip, max(least, round(len(clip) / RATE_HZ / _STRETCH_S))) for clip in clips]
    return [stretch for clip in parts for stretch in clip][:_MOST_STRETCHES]


def make_examples(corpus: Corpus, seed: int) -> None:
    random, spare = np.random.default_rng(seed), corpus.spare_people()
    people = [person for person in corpus.people("train") if person not in spare]
    teacher, damage = Teacher(), Damager(random, corpus.surroundings("train"))
    taught = [
        teacher([np.concatenate([corpus.wide(path) for path in person.paths[:6]]) for person in people[at : at + 4]])
        for at in range(0, len(people), 4)
    ]
    rows, floors, louds, frames = [], [], [], 0
    with (corpus.work / "spectra.int8").open("wb") as file:
        for number, person in enumerate(people):
            for speed_number, speed in enumerate(SPEEDS):
                stretches = _stretches(corpus, person, speed)
                rounds = max(2, round(_LEAST_EXAMPLES.get(person.corpus, 16) / len(stretches)))
                for stretch_number, stretch in enumerate(stretches):
                    for round_ in range(rounds):
                        gentle = round_ % 3 == 0  # as enrolment recordings tend to be
                        features = window_features(damage(stretch, 0.15 if gentle else 1.15).samples)
                        file.write(np.round(features.spectra * BYTE_SCALE).astype(np.int8).tobytes())
                        louds.append(frames + features.loud[np.arange(_LOUD_SLOTS) * len(features.loud) // _LOUD_SLOTS])
                        floors.append(features.floor.astype(np.float16))
                        rows.append((number * len(SPEEDS) + speed_number, stretch_number, gentle))
                        frames += len(features.spectra)
    corpora = np.repeat([person.corpus for person in people], len(SPEEDS))
    arrays = {"rows": rows, "floors": floors, "loud": np.array(louds, np.int32), "corpora": corpora}
    np.savez(corpus.work / "examples.npz", teacher=np.concatenate(taught).reshape(-1, 256), **arrays)


def load_examples(corpus: Corpus) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    spectra = np.memmap(corpus.work / "spectra.int8", np.int8, "r").reshape(-1, SPECTRUM_BINS)
    return np.asarray(spectra), dict(np.load(corpus.work / "examples.npz"))
