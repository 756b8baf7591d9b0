"""The recordings that the recipes draw on, decoded once and cached."""

import argparse
import csv
import os
import pickle
import subprocess
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import LOSSY_CODECS, Surroundings, through_soundfile
from rtmeta.data.signals import unit_level

WIDE_HZ = 16000

_LONGEST_TRACK_S = 120


@dataclass(frozen=True)
class Clip:
    corpus: str
    speaker: str
    gender: str
    """Empty, like `age_group`, for an unlabelled speaker."""
    age_group: str
    age: int | None
    pcm: np.ndarray

    @property
    def samples(self) -> Floats:
        """At 16 kHz."""
        return self.pcm * np.float32(1 / 32768)

    def narrow(self, speed: float = 1.0) -> Floats:
        """At 8 kHz and unit level. Another speed makes another voice."""
        return unit_level(soxr.resample(self.samples, WIDE_HZ * speed, RATE_HZ))


@dataclass(frozen=True, eq=False)
class Person:
    corpus: str
    gender: str
    sessions: list[list[Clip]]
    """LibriSpeech names its chapters. Elsewhere a person was recorded once."""

    @property
    def clips(self) -> list[Clip]:
        return [clip for session in self.sessions for clip in session]


def through_commands(samples: Floats, *commands: str) -> Floats:
    """Piped through each in turn. The first reads 32-bit floats, and the last writes them."""
    data = samples.astype("<f4").tobytes()
    for command in commands:
        data = subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout
    return np.resize(np.frombuffer(data, "<f4"), len(samples))


def through_amr(mode: int, samples: Floats) -> Floats:
    """Mode 0 is 4.75 kbit/s, and 7 is 12.2."""
    raw = f"-t f32 -r {RATE_HZ} -c 1 -"
    return through_commands(samples, f"sox -D {raw} -t amr-nb -C {mode} -", f"sox -D -t amr-nb - {raw}")


CODECS = (
    *LOSSY_CODECS,
    *(partial(through_amr, mode) for mode in (0, 4, 7)),
    partial(through_soundfile, "OPUS", level=0.99),
)


def _read(path: Path, rate_hz: int, most_s: int | None = None) -> Floats:
    with soundfile.SoundFile(path) as file:
        samples = file.read(most_s * file.samplerate if most_s else -1, "float32", always_2d=True)
        return soxr.resample(samples.mean(axis=1), file.samplerate, rate_hz)


def _by_speaker(pair: tuple[dict[str, str], Clip]) -> tuple[str, ...]:
    return tuple(pair[0][column] for column in ("corpus", "speaker", "path"))


@dataclass(frozen=True)
class Corpus:
    data: Path
    cache: Path
    sounds: Path | None = None

    def has(self, name: str) -> bool:
        return (self.cache / f"{name}.pickle").exists()

    def cached[Result](self, name: str, make: Callable[[], Result]) -> Result:
        if self.has(name):
            with (self.cache / f"{name}.pickle").open("rb") as file:
                return pickle.load(file)
        result = make()
        self.store(name, result)
        return result

    def store(self, name: str, value: object) -> None:
        self.cache.mkdir(parents=True, exist_ok=True)
        part = self.cache / f"{name}.{os.getpid()}.part"
        part.write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        part.rename(self.cache / f"{name}.pickle")

    def rows(self, folder: str, split: str) -> list[dict[str, str]]:
        with (self.data / folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row["split"] == split]

    def clips(self, split: str, folder: str = "speech") -> list[Clip]:
        """A speaker's single words from Speech Commands are joined into one clip."""

        def load(rows: list[dict[str, str]]) -> Clip:
            parts = [_read(self.data / folder / row["path"], WIDE_HZ) for row in rows]
            pcm = np.concatenate([part * (30000 / (np.abs(part).max() + 1e-9)) for part in parts]).astype(np.int16)
            row = defaultdict(str, rows[0])
            age = int(row["age"]) if row["age"].isdigit() else None
            return Clip(row["corpus"], row["speaker"], row["gender"], row["age_group"], age, pcm)

        def make() -> list[Clip]:
            groups = defaultdict(list)
            for row in self.rows(folder, split):
                groups[row["speaker"] if row["corpus"] == "speech_commands" else row["path"]].append(row)
            with ThreadPoolExecutor(os.cpu_count()) as threads:
                return list(threads.map(load, groups.values()))

        return self.cached(f"{folder}-{split}", make)

    def people(self, split: str) -> list[Person]:
        found = defaultdict(lambda: defaultdict(list))
        for row, clip in sorted(zip(self.rows("speech", split), self.clips(split), strict=True), key=_by_speaker):
            chapter = row["path"].split("-")[1] if clip.corpus == "librispeech" else ""
            found[clip.corpus, clip.speaker, clip.gender][chapter].append(clip)
        return [Person(name, gender, list(sessions.values())) for (name, _, gender), sessions in found.items()]

    def _sounds(self, split: str, kind: str) -> list[Floats]:
        rows = [row for row in self.rows("nonspeech", split) if row["kind"] == kind]
        return [np.trim_zeros(_read(self.data / "nonspeech" / row["path"], RATE_HZ)) for row in rows]

    def _more_sounds(self) -> tuple[list[Floats], list[Floats]]:
        """Events, with a pause after each since an excerpt loops, and music."""
        events, music = [], []
        for path in sorted((self.sounds / "events").rglob("*.*")):
            is_music = path.name.startswith(("loop_", "guit_", "bass_")) or "Instruments" in path.parts
            (music if is_music else events).append(np.pad(_read(path, RATE_HZ), (0, RATE_HZ // 4 * (not is_music))))
        tracks = [_read(path, RATE_HZ, _LONGEST_TRACK_S) for path in sorted((self.sounds / "music").rglob("*.ogg"))]
        return events, music + [track for track in tracks if len(track) > 20 * RATE_HZ] * 3

    def surroundings(self, split: str) -> Surroundings:
        noises, events, music, rooms = self.cached(
            f"sounds-{split}", lambda: [self._sounds(split, kind) for kind in ("noise", "event", "music", "rir")]
        )
        if split == "train" and self.sounds:  # The corpus's own are nearer to what a line carries.
            more_events, more_music = self.cached("more-sounds", self._more_sounds)
            events, music = events * 5 + more_events, music * 4 + more_music
        return Surroundings(noises, events, music, rooms, CODECS)


def recipe_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds speech/ and nonspeech/")
    parser.add_argument("--cache", type=Path, default=Path("build/cache"), help="for decoded audio and examples")
    parser.add_argument("--sounds", type=Path, help="the folder that tools/recipes/fetch-sounds filled")
    return parser
