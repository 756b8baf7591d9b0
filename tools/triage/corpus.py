"""The recordings that the triage recipes draw on, decoded once."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import unit_level

WIDE_HZ = 16000
_SPARE_READERS, _SPARE_LEARNERS = 20, 12


@dataclass(frozen=True)
class Person:
    corpus: str
    name: str
    paths: list[str]

    def sessions(self) -> list[list[str]]:
        """LibriSpeech names its chapters. Elsewhere a person was recorded once."""
        chapters = defaultdict(list)
        for path in self.paths:
            chapters[path.split("-")[1] if self.corpus == "librispeech" else ""].append(path)
        return list(chapters.values())


class Corpus:
    """`data` holds `speech/` and `nonspeech/`, each with a manifest. `work` takes what is made on the way."""

    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work
        work.mkdir(parents=True, exist_ok=True)

    def _rows(self, folder: str, split: str) -> list[dict[str, str]]:
        with (self.data / folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row["split"] == split]

    def wide(self, path: str, folder: str = "speech") -> Floats:
        decoded = (self.work / "decoded" / folder / path).with_suffix(".npy")
        if not decoded.exists():
            samples, rate = soundfile.read(self.data / folder / path, dtype="float32", always_2d=True)
            decoded.parent.mkdir(parents=True, exist_ok=True)
            np.save(decoded, soxr.resample(samples[:, 0], rate, WIDE_HZ).astype(np.float16))
        return np.load(decoded).astype(np.float32)

    def narrow(self, path: str, speed: float = 1.0, folder: str = "speech") -> Floats:
        """At 8 kHz and unit level. Another speed makes another voice."""
        return unit_level(soxr.resample(self.wide(path, folder), WIDE_HZ * speed, RATE_HZ))

    def people(self, split: str) -> list[Person]:
        paths = defaultdict(list)
        for row in self._rows("speech", split):
            paths[row["corpus"], row["speaker"]].append(row["path"])
        return [Person(*key, sorted(paths[key])) for key in sorted(paths)]

    def spare_people(self) -> list[Person]:
        """Training speakers whom the embedding never hears, so that fusion and calibration meet honest scores."""
        people = self.people("train")
        readers = [person for person in people if person.corpus == "librispeech"]
        returning = [person for person in readers if len(person.sessions()) > 1]
        others = [person for person in readers if person not in returning][::11][:_SPARE_READERS]
        learners = [person for person in people if person.corpus == "speechocean762"][::15][:_SPARE_LEARNERS]
        return returning + others + learners

    def surroundings(self, split: str) -> Surroundings:
        sounds = defaultdict(list)
        for row in self._rows("nonspeech", split):
            sounds[row["kind"]].append(self.narrow(row["path"], folder="nonspeech"))
        return Surroundings(sounds["noise"], sounds["event"], sounds["music"], sounds["rir"])
