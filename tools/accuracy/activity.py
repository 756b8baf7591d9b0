"""Voice activity detection beside Silero VAD, on quiet recordings whose speech can be found by level alone."""

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy.ndimage import binary_closing

from rtmeta import Engine
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.grid import HOP_S, HOP_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import by_phone
from rtmeta.data.lines import Surroundings, excerpt
from rtmeta.data.manifest import Manifest
from rtmeta.data.recordings import load_voice
from rtmeta.data.signals import gain, unit_level
from tools.accuracy.labels import percent
from tools.benchmark.tables import table
from tools.recipes import teachers
from tools.recipes.corpus import WIDE_HZ

_SNRS_DB = (40, 15, 5)
_SPEECH_RANGE_DB, _QUIET_DB, _BRIDGED_HOPS = 30, 40, 15


def _under_loudest_db(voice: Floats) -> Doubles:
    """For each 10 ms."""
    power = np.square(voice[: len(voice) // HOP_SAMPLES * HOP_SAMPLES]).reshape(-1, HOP_SAMPLES).mean(axis=1)
    return np.asarray(10 * np.log10(np.percentile(power, 95) / (power + 1e-12)))


def _is_speech(voice: Floats, pauses: NDArray[np.int64]) -> NDArray[np.bool_]:
    return binary_closing(np.pad(_under_loudest_db(voice) < _SPEECH_RANGE_DB, pauses), np.ones(_BRIDGED_HOPS))


def errors(calls: Manifest, around: Surroundings, model: str) -> str:
    engine, random = Engine(model), np.random.default_rng(0)
    voices = (unit_level(load_voice(entry)) for entry in calls.entries)
    quiet = (voice for voice in voices if np.percentile(_under_loudest_db(voice), 95) > _QUIET_DB)
    voices = [voice[: len(voice) // HOP_SAMPLES * HOP_SAMPLES] for voice in quiet]
    pauses = random.integers(50, 200, (len(voices), 2))
    truth = np.concatenate(list(map(_is_speech, voices, pauses, strict=True)))
    padded = [np.pad(voice, hops * HOP_SAMPLES) for voice, hops in zip(voices, pauses, strict=True)]
    backgrounds = around.noises, around.music, around.events

    def ours(call: Floats) -> Doubles:
        frames = engine.frames(call, sample_rate=RATE_HZ)
        return np.interp((np.arange(len(call) // HOP_SAMPLES) + 0.5) * HOP_S, frames.time_s, frames.speech)

    def rates(probabilities: list[Doubles]) -> list[str]:
        found = np.concatenate(probabilities) >= 0.5
        missed, false = np.mean(~found[truth]), np.mean(found[~truth])
        return [percent(missed), percent(false), percent((missed + false) / 2)]

    rows = []
    for snr_db in _SNRS_DB:
        heard = [
            by_phone(voice + excerpt(random, backgrounds[number % 3], len(voice)) * gain(-snr_db))
            for number, voice in enumerate(padded)
        ]
        rows.append([f"{snr_db} dB", "rtmeta", *rates(list(map(ours, heard)))])
        wide = [2 * soxr.resample(call, RATE_HZ, WIDE_HZ) for call in heard]  # `silero` halves what it is given.
        rows.append(["", "Silero VAD", *rates(teachers.silero(wide))])
    return table([f"SNR, {len(voices)} calls", "Detector", "Missed, %", "False alarms, %", "Error, %"], rows)
