"""Large pretrained models that label and describe clean voices, at training time only."""

import importlib.util
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import parselmouth
import soxr
import torch
from torch import Tensor
from torch.nn import functional
from transformers import WhisperModel
from transformers.audio_utils import mel_filter_bank

from rtmeta.core.compiled import Floats
from rtmeta.core.model import open_session
from tools.recipes.corpus import WIDE_HZ

Encoder = Callable[[Tensor], Tensor]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_WHISPER_LAYERS = 4  # Later layers keep the words and lose the voice.
_SILERO_HOP, _SILERO_CONTEXT = 512, 64


def _package_folder(name: str) -> Path:
    """Without importing it: only its weights are wanted."""
    return Path(importlib.util.find_spec(name).origin).parent


def _mel_power(audio: Tensor, bands: int) -> Tensor:
    filters = torch.from_numpy(mel_filter_bank(201, bands, 0, WIDE_HZ / 2, WIDE_HZ, "slaney", "slaney").T).to(audio)
    spectra = torch.stft(audio, 400, 160, window=torch.hann_window(400).to(audio), return_complex=True)
    return filters @ spectra.abs().square()


def resemblyzer() -> Encoder:
    """Resemblyzer's weights, run on whole batches; its own code takes one clip at a time."""
    # The installed package's own file is in a format that PyTorch reads only as a full pickle.
    weights = torch.load(_package_folder("resemblyzer") / "pretrained.pt", DEVICE, weights_only=False)["model_state"]
    lstm = torch.nn.LSTM(40, 256, 3, batch_first=True, device=DEVICE)
    lstm.load_state_dict({name: weights[f"lstm.{name}"] for name in lstm.state_dict()})

    def encode(audio: Tensor) -> Tensor:
        states = lstm(_mel_power(audio, 40).transpose(1, 2))[0][:, 100::10]
        embeddings = functional.linear(states, weights["linear.weight"], weights["linear.bias"]).relu()
        return functional.normalize(embeddings, dim=-1).mean(1)

    return encode


def whisper() -> Encoder:
    """The early layers of Whisper small's encoder, without its padding to 30 s."""
    encoder = WhisperModel.from_pretrained("openai/whisper-small").encoder.to(DEVICE, torch.float32).eval()

    def encode(audio: Tensor) -> Tensor:
        mel = _mel_power(audio, 80)[..., :-1].clamp(min=1e-10).log10()
        mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(mel)))).transpose(1, 2)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        for layer in encoder.layers[:_WHISPER_LAYERS]:
            hidden = layer(hidden, None)
        return torch.cat([hidden.mean(1), hidden.std(1)], 1)

    return encode


@torch.no_grad()
def describe(encode: Encoder, voices: Sequence[Floats], speed: float = 1.0, seconds: float = 2.5) -> Floats:
    """A row for the middle of each 16 kHz voice, looped if it is short."""

    def middle(voice: Floats) -> Floats:
        samples, size = soxr.resample(voice, round(WIDE_HZ * speed), WIDE_HZ, "MQ"), int(seconds * WIDE_HZ)
        samples = np.resize(samples[max(0, len(samples) - size) // 2 :], size)
        return samples * (0.04 / (samples.std() + 1e-9))

    groups = (voices[start : start + 128] for start in range(0, len(voices), 128))
    with ThreadPoolExecutor() as threads:
        batches = (torch.from_numpy(np.stack(list(threads.map(middle, group)))).to(DEVICE) for group in groups)
        return np.concatenate([encode(batch).cpu().numpy() for batch in batches])


def silero(voices: Sequence[Floats]) -> list[Floats]:
    """Silero VAD's probability of speech every 10 ms of each 16 kHz voice."""
    session = open_session((_package_folder("silero_vad") / "data/silero_vad.onnx").read_bytes())
    found: list[Floats] = [np.empty(0, np.float32)] * len(voices)
    for group in np.array_split(np.argsort([len(voice) for voice in voices]), len(voices) // 64 + 1):
        steps = len(voices[group[-1]]) // _SILERO_HOP + 1
        audio = np.zeros((len(group), _SILERO_CONTEXT + steps * _SILERO_HOP), np.float32)
        for row, number in zip(audio, group, strict=True):
            row[_SILERO_CONTEXT : _SILERO_CONTEXT + len(voices[number])] = voices[number] / 2
        state, columns = np.zeros((2, len(group), 128), np.float32), []
        for start in range(0, steps * _SILERO_HOP, _SILERO_HOP):
            chunk = audio[:, start : start + _SILERO_CONTEXT + _SILERO_HOP]
            speech, state = session.run(None, {"input": chunk, "state": state, "sr": np.array(WIDE_HZ)})
            columns.append(speech)
        for row, number in zip(np.hstack(columns), group, strict=True):
            found[number] = row[np.arange(len(voices[number]) // 160) * 160 // _SILERO_HOP]
    return found


def praat_pitch_hz(voice: Floats) -> Floats:
    """At 0, 10, 20 ms and so on of a 16 kHz voice; 0 where unvoiced."""
    narrow = parselmouth.Sound(soxr.resample(voice, WIDE_HZ, 5000).astype(float), 5000)
    pitch = narrow.to_pitch_ac(time_step=0.01, pitch_floor=65, max_number_of_candidates=6)
    found = np.pad(pitch.selected_array["frequency"], (round(pitch.x1 * 100), 8))
    return found[: len(voice) // 160].astype(np.float32)
