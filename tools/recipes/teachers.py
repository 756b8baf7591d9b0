"""Large pretrained encoders that label and describe clean voices, at training time only."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path

import librosa
import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from rtmeta.core.compiled import Floats
from tools.recipes.corpus import WIDE_HZ, Clip
from tools.recipes.voices import change_speed

SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.2)
NATURAL = SPEEDS.index(1.0)
Encoder = Callable[[Tensor], Tensor]
_WHISPER_LAYERS = 4  # Later layers keep the words and lose the voice.


def _mel_power(audio: Tensor, bands: int) -> Tensor:
    filters = torch.from_numpy(librosa.filters.mel(sr=WIDE_HZ, n_fft=400, n_mels=bands))
    return filters @ torch.stft(audio, 400, 160, window=torch.hann_window(400), return_complex=True).abs().square()


def resemblyzer() -> Encoder:
    """Resemblyzer's weights, run on whole batches; its own code takes one clip at a time."""
    folder = Path(importlib.util.find_spec("resemblyzer").origin).parent
    weights = torch.load(folder / "pretrained.pt", map_location="cpu")["model_state"]
    lstm = torch.nn.LSTM(40, 256, 3, batch_first=True)
    lstm.load_state_dict({name: weights[f"lstm.{name}"] for name in lstm.state_dict()})

    def encode(audio: Tensor) -> Tensor:
        states = lstm(_mel_power(audio, 40).transpose(1, 2))[0][:, 100::10]
        embeddings = functional.linear(states, weights["linear.weight"], weights["linear.bias"]).relu()
        return functional.normalize(embeddings, dim=-1).mean(1)

    return encode


def whisper() -> Encoder:
    """The early layers of Whisper base's encoder, without its padding to 30 s."""
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-base").encoder.bfloat16().eval()

    def encode(audio: Tensor) -> Tensor:
        mel = _mel_power(audio, 80)[..., :-1].clamp(min=1e-10).log10()
        mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(mel.bfloat16())))).transpose(1, 2)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        for layer in encoder.layers[:_WHISPER_LAYERS]:
            hidden = layer(hidden, None)
        return torch.cat([hidden.float().mean(1), hidden.float().std(1)], 1)

    return encode


@torch.no_grad()
def describe(encode: Encoder, clips: Sequence[Clip], speed: float, seconds: float) -> Floats:
    def middle(clip: Clip) -> Floats:
        samples, size = change_speed(clip.samples, speed, WIDE_HZ), int(seconds * WIDE_HZ)
        samples = np.resize(samples[max(0, len(samples) - size) // 2 :], size)
        return samples * (0.04 / samples.std())

    groups = (clips[start : start + 32] for start in range(0, len(clips), 32))
    return np.concatenate([encode(torch.from_numpy(np.stack(list(map(middle, group))))).numpy() for group in groups])


def standardised(voices: Floats) -> Floats:
    return (voices - voices[NATURAL].mean(0)) / (voices[NATURAL].std(0) + 0.01)


def female_logits(clips: Sequence[Clip], voices: Floats, words: Floats) -> Floats:
    """Speeds by clips. `voices` is Resemblyzer's view at every speed, `words` Whisper's at the natural one.

    A head never judges a speaker that it was fitted on, so it can disagree with a wrong label.
    """
    is_female = np.array([clip.gender == "female" for clip in clips])
    speakers = [f"{clip.corpus}/{clip.speaker}" for clip in clips]
    is_adult = np.array([clip.age_group == "adult" for clip in clips])
    folds = [(fit[is_adult[fit]], judge) for fit, judge in GroupKFold(5).split(is_female, groups=speakers)]
    head = LogisticRegression(C=0.01, class_weight="balanced", max_iter=300)
    voices = standardised(voices)
    by_voice = np.zeros(voices.shape[:2], np.float32)
    for fit, judge in folds:
        head.fit(voices[NATURAL, fit], is_female[fit])
        by_voice[:, judge] = voices[:, judge] @ head.coef_[0] + head.intercept_
    words = StandardScaler().fit_transform(words)
    by_words = cross_val_predict(head, words, is_female, cv=folds, method="decision_function")
    return by_voice + (by_words - by_voice[NATURAL]).astype(np.float32) / 2


def compress(voices: Floats, size: int = 48) -> Floats:
    """The embeddings' main directions, with a mean square of 1."""
    reduced = PCA(size, random_state=0).fit_transform(voices.reshape(-1, voices.shape[-1]))
    reduced /= np.sqrt(reduced.std(0))
    return (reduced / reduced.std()).astype(np.float32)
