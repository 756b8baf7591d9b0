"""Print the rows of `rtmeta analyze` in order as they come, from every core."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from rtmeta import Error
from rtmeta.cli.analysis import Analyzer
from rtmeta.cli.console import complain, progress_bar
from rtmeta.cli.rows import RowFormat
from rtmeta.workers import results_in_order

# A batch is worth a trip between processes, and is still done in a few hundredths of a second.
_BATCH_BYTES = 4 << 20
_BYTES_PER_FILE = 32 << 10  # Opening a file takes about as long as hearing this much of it.
_LONG_JOB_BYTES = 16 << 20


@dataclass
class _Batch:
    paths: list[str] = field(default_factory=list)
    size_bytes: int = 0


def _batches(paths: Sequence[str]) -> list[_Batch]:
    batches: list[_Batch] = []
    for path in paths:
        if not batches or batches[-1].size_bytes >= _BATCH_BYTES:
            batches.append(_Batch())
        batches[-1].paths.append(path)
        batches[-1].size_bytes += _BYTES_PER_FILE
        with suppress(OSError):  # Reading the file will report it.
            batches[-1].size_bytes += os.stat(path).st_size  # noqa: PTH116
    return batches


@dataclass
class Report:
    analyzer: Analyzer
    row_format: RowFormat

    def print_pipe(self) -> None:
        try:
            for count, row in enumerate(self.analyzer.pipe()):
                print(("" if count else self.row_format.header()) + self.row_format.lines([row]), end="", flush=True)
        except Error as error:
            raise Error(f"standard input: {error}") from error

    def print_files(self, paths: Sequence[str], jobs: int) -> bool:
        """Returns whether every file could be read."""
        batches, header, all_read = _batches(paths), self.row_format.header(), True
        total_bytes = sum(batch.size_bytes for batch in batches)
        if min(jobs, len(batches)) > 1:
            self._load_compiled_code()
        with (
            results_in_order(self._work, [batch.paths for batch in batches], jobs) as results,
            progress_bar(
                "Analysing", total_bytes if len(batches) > 1 else None, wanted=total_bytes > _LONG_JOB_BYTES
            ) as advance,
        ):
            for batch, (lines, failures) in zip(batches, results, strict=True):
                if lines:
                    print(header + lines, end="", flush=True)
                    header = ""
                for failure in failures:
                    complain(failure)
                    all_read = False
                advance(batch.size_bytes)
        return all_read

    def _load_compiled_code(self) -> None:
        """Once, before forking, in place of once in every worker."""
        noise = np.random.default_rng(0).standard_normal(4000)
        for engine in self.analyzer.engines:
            engine.analyze_channels(noise, sample_rate=16_000)

    def _work(self, paths: list[str]) -> tuple[str, list[str]]:
        rows, failures = [], []
        for path in paths:
            try:
                rows += self.analyzer.whole_file(path)
            except Error as error:
                failures.append(f"{path}: {error}")
        return self.row_format.lines(rows), failures
