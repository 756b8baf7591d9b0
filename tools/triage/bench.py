"""A labelled archive: `enroll/`, `archive/` and a truth.csv with the columns name, speaker, gender and channel."""

import csv
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.files import read_audio
from rtmeta.core.compiled import Floats
from rtmeta.triage import Hit, Queue, Run, Speakers, enroll, search

_TIMED_FILES = 600


class Bench:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self._scratch = folder, scratch
        with (folder / "truth.csv").open(newline="") as file:
            self.truth = {row["name"]: row for row in csv.DictReader(file)}
        self.paths = [folder / "archive" / name for name in self.truth]

    @cached_property
    def speakers(self) -> Speakers:
        return enroll(self.folder / "enroll")

    def search(self, **options) -> Queue:
        return search(self.folder / "archive", self.speakers, run=Run(cache=self._scratch / "cache"), **options)

    def known(self, hit: Hit, column: str) -> str:
        return self.truth[Path(hit.path).name][column]

    def right(self, hits: Sequence[Hit]) -> NDArray[np.bool_]:
        return np.array([self.known(hit, "speaker") == hit.speaker for hit in hits], bool)

    def top_precision(self, right: NDArray[np.bool_]) -> float:
        """In as many places as 1% of the whole archive: what a listener gets through."""
        return right[: len(self.truth) // 100].sum() / (len(self.truth) // 100)

    def microseconds(self, work: Callable[[Floats], object] | None = None) -> float:
        """CPU time per file for work on its samples, or else for reading it."""
        total, paths = 0.0, self.paths[:_TIMED_FILES]
        for path in [paths[0], *paths]:
            total = 0.0 if path is paths[0] else total  # The first call loads code.
            started = time.process_time()
            samples = read_audio(path)[0][:, 0]
            if work is not None:
                started = time.process_time()
                work(samples)
            total += time.process_time() - started
        return 1e6 * total / len(paths)

    def command_microseconds(self, *options: str) -> float:
        """CPU time per file of the whole command, with its start and its workers. The first call has no cache."""
        self.speakers.save(speakers := self._scratch / "speakers.npz")
        command = ["search", self.folder / "archive", "--speakers", speakers, "--out", self._scratch / "queue.csv"]
        for path in self.paths:  # The yardstick's audio is in memory, so the disk is left out here too.
            path.read_bytes()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        arguments = [sys.executable, "-m", "rtmeta", *command, "--cache", self._scratch / "cache", *options]
        subprocess.run(arguments, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1e6 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / len(self.truth)
