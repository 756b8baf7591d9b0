"""The recordings that the recipes draw on, decoded once and cached."""

import argparse
import csv
import pickle
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile
import soxr
from rtmeta.training.lines import Surroundings

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ

WIDE_HZ = 16000
_Result = TypeVar("_Result")

# Encoder options, and the container that carries the result.
_FFMPEG_CODECS = (
    ("-c:a libopencore_amrnb -b:a 4750", "amr"),
    ("-c:a libopencore_amrnb -b:a 12200", "amr"),
    ("-c:a libspeex -b:a 8k -compression_level 1", "ogg"),
    ("-c:a libopus -b:a 8k -application voip -compression_level 1", "ogg"),
    ("-c:a g726 -b:a 16k", "wav"),
    ("-c:a g726 -b:a 32k", "wav"),
    ("-c:a libgsm_ms", "wav"),
)


@dataclass(frozen=True)
class Clip:
    corpus: str
    speaker: str
    gender: str
    age_group: str
    pcm: np.ndarray

    @property
    def samples(self) -> Floats:
        """At 16 kHz."""
        return self.pcm * np.float32(1 / 32768)


def through_ffmpeg(options: str, container: str, samples: Floats) -> Floats:
    raw, data = ["-f", "f32le", "-ar", str(RATE_HZ), "-ac", "1"], samples.astype("<f4").tobytes()
    for command in ([*raw, "-i", "-", *options.split(), "-f", container, "-"], ["-i", "-", *raw, "-"]):
        data = subprocess.run(["ffmpeg", "-v", "error", *command], input=data, capture_output=True, check=True).stdout
    return np.resize(np.frombuffer(data, "<f4"), len(samples))


def _read(path: Path, rate_hz: int) -> Floats:
    samples, native_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), native_hz, rate_hz)


@dataclass(frozen=True)
class Corpus:
    data: Path
    cache: Path
    sounds: Path | None = None

    def cached(self, name: str, make: Callable[[], _Result]) -> _Result:
        path = self.cache / f"{name}.pickle"
        if path.exists():
            with path.open("rb") as file:
                return pickle.load(file)
        result = make()
        self.cache.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
        path.with_suffix(".part").rename(path)
        return result

    def rows(self, folder: str, split: str) -> list[dict[str, str]]:
        with (self.data / folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row["split"] == split]

    def clips(self, split: str) -> list[Clip]:
        def load(row: dict[str, str]) -> Clip:
            samples = _read(self.data / "speech" / row["path"], WIDE_HZ)
            pcm = (samples * (30000 / np.abs(samples).max())).astype(np.int16)
            return Clip(row["corpus"], row["speaker"], row["gender"], row["age_group"], pcm)

        return self.cached(f"clips-{split}", lambda: [load(row) for row in self.rows("speech", split)])

    def _sounds(self, split: str, kind: str) -> list[Floats]:
        rows = [row for row in self.rows("nonspeech", split) if row["kind"] == kind]
        return [np.trim_zeros(_read(self.data / "nonspeech" / row["path"], RATE_HZ)) for row in rows]

    def _more_music(self) -> list[Floats]:
        paths = sorted((self.sounds / "music").rglob("*.ogg"))
        return [track for path in paths if len(track := _read(path, RATE_HZ)) > 20 * RATE_HZ]

    def _more_events(self) -> list[Floats]:
        """With a pause after each, since an excerpt loops."""
        paths = sorted((self.sounds / "events").rglob("*.*"))
        return [np.pad(_read(path, RATE_HZ), (0, RATE_HZ // 4)) for path in paths]

    def surroundings(self, split: str) -> Surroundings:
        noises, events, music, rooms = self.cached(
            f"sounds-{split}", lambda: [self._sounds(split, kind) for kind in ("noise", "event", "music", "rir")]
        )
        if split == "train" and self.sounds:
            events = events * 3 + self.cached("events", self._more_events)  # The corpus's own are nearer to voices.
            music = music + self.cached("music", self._more_music)
        talkers = [soxr.resample(clip.samples, WIDE_HZ, RATE_HZ) for clip in self.clips(split)[::20]]
        codecs = [partial(through_ffmpeg, *codec) for codec in _FFMPEG_CODECS]
        return Surroundings(noises, events, music, rooms, talkers, codecs)


def recipe_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds speech/ and nonspeech/")
    parser.add_argument("--cache", type=Path, default=Path("build/cache"), help="for decoded audio and examples")
    parser.add_argument("--sounds", type=Path, help="the folder that tools/recipes/fetch-sounds filled")
    return parser
