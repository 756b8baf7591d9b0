"""The files that are timed, cut from held-out speech and kept for the next run."""

import csv
import hashlib
import itertools
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from rtmeta.audio.files import read_audio

Samples = NDArray[np.int16]
PHONE_HZ, WIDE_HZ = 8000, 16000
WORD_S, CLIP_S = 0.3, 4
_VERSION = 1
_ENROLMENT_S = 20
_FORMATS = {"wav": ("WAV", "PCM_16"), "mp3": ("MP3", "MPEG_LAYER_III"), "opus": ("OGG", "OPUS")}


@dataclass(frozen=True)
class Sizes:
    speech_s: int
    """Distinct speech, which longer inputs repeat."""
    medium_s: int
    long_s: int
    files: int
    clips: int
    speakers: int
    load: float
    """The share of the server's full count of calls."""
    patience_s: float
    """How long a short measurement is repeated for."""


FULL = Sizes(speech_s=1200, medium_s=60, long_s=3600, files=1000, clips=40, speakers=35, load=1, patience_s=0.3)
QUICK = Sizes(speech_s=60, medium_s=9, long_s=60, files=20, clips=2, speakers=2, load=0.02, patience_s=0.02)


class Inputs:
    def __init__(self, data: Path, cache: Path, sizes: Sizes) -> None:
        self.sizes, self._manifest = sizes, data / "speech" / "manifest.csv"
        key = hashlib.sha256(self._manifest.read_bytes() + f"{_VERSION} {sizes.speech_s}".encode()).hexdigest()[:12]
        self._folder = cache.resolve() / key
        self._folder.mkdir(parents=True, exist_ok=True)
        self._already_read: set[Path] = set()

    def _cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """An interrupted run leaves nothing under the final name."""
        path, draft = self._folder / name, self._folder / "draft"
        if not path.exists():
            shutil.rmtree(draft / name, ignore_errors=True)
            draft.mkdir(exist_ok=True)
            make(draft / name)
            (draft / name).rename(path)
        if path not in self._already_read:  # Or the first to be timed on it would pay for the disk.
            self._already_read.add(path)
            for file in path.iterdir() if path.is_dir() else [path]:
                file.read_bytes()
        return path

    def _join_speech(self, path: Path) -> None:
        with self._manifest.open(newline="") as file:
            names = [row["path"] for row in csv.DictReader(file) if row["split"] == "test"]
        if not names:
            raise SystemExit(f"{self._manifest} has no row whose split is test")
        random.Random(0).shuffle(names)
        with soundfile.SoundFile(path, "w", WIDE_HZ, 1) as joined:
            for name in itertools.cycle(names):
                samples, rate_hz = read_audio(self._manifest.parent / name)
                joined.write(soxr.resample(samples[:, 0], rate_hz, WIDE_HZ).clip(-1, 1))
                if joined.frames >= self.sizes.speech_s * WIDE_HZ:
                    return

    @cached_property
    def _wide(self) -> Samples:
        return soundfile.read(self._cached("speech.wav", self._join_speech), dtype="int16")[0]

    @cached_property
    def _phone(self) -> Samples:
        return soxr.resample(self._wide, WIDE_HZ, PHONE_HZ)

    def speech(self, seconds: float, rate_hz: int = PHONE_HZ, place: int = 0) -> Samples:
        """Each `place` starts somewhere else."""
        source, source_hz = (self._phone, PHONE_HZ) if rate_hz == PHONE_HZ else (self._wide, WIDE_HZ)
        start, count = int(random.Random(place).random() * len(source)), round(seconds * source_hz)
        samples = source[start : start + count]
        while len(samples) < count:
            samples = np.concatenate([samples, source[: count - len(samples)]])
        return samples if rate_hz == source_hz else soxr.resample(samples, source_hz, rate_hz)

    def clips(self, seconds: float, rate_hz: int = PHONE_HZ) -> list[Samples]:
        return [self.speech(seconds, rate_hz, place) for place in range(self.sizes.clips)]

    def file(self, seconds: float, rate_hz: int = PHONE_HZ, suffix: str = "wav") -> Path:
        def write(path: Path) -> None:
            container, codec = _FORMATS[suffix]
            soundfile.write(path, self.speech(seconds, rate_hz), rate_hz, codec, format=container)

        return self._cached(f"{seconds:g}s-{rate_hz}.{suffix}", write)

    def folder(self, files: int, seconds: float = CLIP_S) -> Path:
        def write(folder: Path) -> None:
            folder.mkdir()
            for place in range(files):
                soundfile.write(folder / f"{place:05}.wav", self.speech(seconds, place=place), PHONE_HZ)

        return self._cached(f"{files}x{seconds:g}s", write)

    def people(self) -> dict[str, list[Path]]:
        """Stretches of mixed voices stand in for people: the cost of a search does not depend on who they are."""
        return {path.stem: [path] for path in sorted(self.folder(self.sizes.speakers, _ENROLMENT_S).iterdir())}
