"""The real recordings that the measurements draw on, at 8 kHz."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.signals import unit_level
from tools.events.calls import trimmed

Rows = list[dict[str, str]]


def read_rows(folder: Path, **wanted: str) -> Rows:
    with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
    return [row | {"path": str(folder / row["path"])} for row in rows]


def load(row: dict[str, str]) -> Floats:
    samples, rate = soundfile.read(row["path"], dtype="float32")
    return soxr.resample(samples, rate, RATE_HZ)


def joined(rows: Rows, clips_at_once: int = 200) -> Iterator[Floats]:
    """Long recordings at -20 dBFS, with a pause after each clip."""
    for start in range(0, len(rows), clips_at_once):
        clips = (unit_level(load(row)) / 10 for row in rows[start : start + clips_at_once])
        yield np.concatenate([np.pad(clip, (0, RATE_HZ // 10)) for clip in clips])


def speakers(random: Generator, rows: Rows, count: int) -> list[list[Floats]]:
    """Up to three trimmed clips of each of `count` adults."""
    by_speaker: dict[tuple[str, str], Rows] = defaultdict(list)
    for row in rows:
        if row["age_group"] == "adult":
            by_speaker[row["corpus"], row["speaker"]].append(row)
    groups = list(by_speaker.values())
    return [[trimmed(load(row)) for row in groups[index][:3]] for index in random.permutation(len(groups))[:count]]
