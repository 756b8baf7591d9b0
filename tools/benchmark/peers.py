"""Other tools, each loaded on demand and called in its fastest documented way, on one thread."""

import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import soxr
from numpy.typing import NDArray

Hear = Callable[[NDArray[np.float32], int], object]
_NETWORK_HZ = 16000


def _mfcc() -> Hear:
    from python_speech_features import mfcc

    return lambda samples, rate_hz: mfcc(samples, rate_hz, winlen=0.0256, nfft=256 * rate_hz // 8000)


def _praat() -> Hear:
    import parselmouth

    return lambda samples, rate_hz: parselmouth.Sound(samples, rate_hz).to_pitch()


def _resemblyzer(**options: Any) -> Hear:
    import torch

    with warnings.catch_warnings(action="ignore"):  # It imports from SciPy by an old name.
        from resemblyzer import VoiceEncoder

    torch.set_num_threads(1)
    with patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"), warnings.catch_warnings(action="ignore"):
        encoder = VoiceEncoder("cpu", verbose=False)  # Its own weights are in PyTorch's old format.
    return lambda samples, rate_hz: encoder.embed_utterance(_widened(samples, rate_hz), **options)


def _silero_batched() -> Hear:
    from silero_vad import load_silero_vad

    model = load_silero_vad(sequence=True)
    return lambda samples, rate_hz: model.audio_forward(_widened(samples, rate_hz))


def _silero_live() -> Hear:
    import torch
    from silero_vad import load_silero_vad

    model = load_silero_vad(onnx=True)
    return lambda samples, rate_hz: model.audio_forward(torch.from_numpy(samples), rate_hz)


def _diarizer() -> Hear:
    from scipy.cluster.vq import kmeans2

    detect, embed = _silero_batched(), _resemblyzer(return_partials=True)

    def diarize(samples: NDArray[np.float32], rate_hz: int) -> object:
        wide = _widened(samples, rate_hz)
        _, windows, _ = embed(wide, _NETWORK_HZ)
        return detect(wide, _NETWORK_HZ), kmeans2(windows, min(2, len(windows)), minit="points", seed=0)

    return diarize


def _widened(samples: NDArray[np.float32], rate_hz: int) -> Any:
    return samples if rate_hz == _NETWORK_HZ else soxr.resample(samples, rate_hz, _NETWORK_HZ)


class Peer(NamedTuple):
    name: str
    modules: str
    load: Callable[[], Hear]

    @property
    def is_installed(self) -> bool:
        return all(map(importlib.util.find_spec, self.modules.split()))

    @property
    def title(self) -> str:
        return self.name if self.is_installed else f"{self.name} (not installed)"


MFCC = Peer("python_speech_features, MFCCs alone", "python_speech_features", _mfcc)
PRAAT = Peer("Praat pitch", "parselmouth", _praat)
SILERO = Peer("Silero VAD, batched", "silero_vad", _silero_batched)
RESEMBLYZER = Peer("Resemblyzer", "resemblyzer webrtcvad librosa", _resemblyzer)
DIARIZER = Peer("Silero VAD, Resemblyzer and k-means", f"{SILERO.modules} {RESEMBLYZER.modules}", _diarizer)
LIVE_PEER = Peer("Silero VAD, 32 ms chunks", "silero_vad", _silero_live)
