"""Work through the files and folders that a command was given, in order, on every core."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial

import numpy as np

from rtmeta import Engine, Error, OptionError
from rtmeta.audio.files import describe_skipped, find_audio
from rtmeta.cli.console import complain, progress_bar
from rtmeta.overwriting import STDIN
from rtmeta.workers import batch_slices, results_in_order, usable_cores

_LONG_JOB_BYTES = 16 << 20


class Batch:
    def __init__(self, paths: Sequence[str], jobs: int | None) -> None:
        if STDIN in paths and len(paths) > 1:
            raise OptionError("a pipe goes alone, with no other path")
        self.files: list[str] = []
        self.is_complete = True
        """Whether every path has given audio, and every file so far has been read."""
        self._jobs, skipped = jobs or usable_cores(), list[str]()
        for path in paths:
            found = [path] if path == STDIN else list(find_audio([path], skipped.append))
            self.files += found
            if not found:
                self._fail(f"{path}: no audio files in this folder")
        if skipped:
            complain(describe_skipped(skipped))

    def results[Result](
        self, work: Callable[[str], Result], engines: Iterable[Engine], description: str
    ) -> Generator[list[Result]]:
        """Those of a few files at a time. An `Error` from `work`, which must name its file, is printed."""
        sizes_bytes = list(map(_size_bytes, self.files))
        tasks, total_bytes = batch_slices(sizes_bytes, self._jobs), sum(sizes_bytes)
        if min(self._jobs, len(tasks)) > 1:
            _load_compiled_code(engines)
        is_long = total_bytes > _LONG_JOB_BYTES or self.files == [STDIN]
        with (
            results_in_order(partial(_attempt, work), [self.files[task] for task in tasks], self._jobs) as outcomes,
            progress_bar(description, total_bytes if len(tasks) > 1 else None, wanted=is_long) as advance,
        ):
            for task, (results, failures) in zip(tasks, outcomes, strict=True):
                if results:
                    yield results
                for failure in failures:
                    self._fail(failure)
                advance(sum(sizes_bytes[task]))

    def _fail(self, message: str) -> None:
        complain(message)
        self.is_complete = False


def _size_bytes(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116
    except OSError:  # Reading the file will report it.
        return 0


def _load_compiled_code(engines: Iterable[Engine]) -> None:
    """Once, before forking, in place of once in every worker."""
    noise = np.random.default_rng(0).standard_normal(4000)
    for engine in engines:
        engine.analyze_channels(noise, sample_rate=16_000)


def _attempt[Result](work: Callable[[str], Result], paths: Sequence[str]) -> tuple[list[Result], list[str]]:
    results, failures = [], []
    for path in paths:
        try:
            results.append(work(path))
        except Error as error:
            failures.append(str(error))
    return results, failures
