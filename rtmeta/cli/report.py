"""Print the rows of `rtmeta analyze` in order as they come, from every core."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtmeta import Error
from rtmeta.cli.analysis import Analyzer
from rtmeta.cli.console import complain, progress_bar
from rtmeta.cli.rows import RowFormat
from rtmeta.workers import batch_slices, results_in_order

_LONG_JOB_BYTES = 16 << 20


def _size_bytes(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116
    except OSError:  # Reading the file will report it.
        return 0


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
        sizes_bytes, header, all_read = list(map(_size_bytes, paths)), self.row_format.header(), True
        batches, total_bytes = batch_slices(sizes_bytes, jobs), sum(sizes_bytes)
        if min(jobs, len(batches)) > 1:
            self._load_compiled_code()
        with (
            results_in_order(self._work, [paths[batch] for batch in batches], jobs) as results,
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
                advance(sum(sizes_bytes[batch]))
        return all_read

    def _load_compiled_code(self) -> None:
        """Once, before forking, in place of once in every worker."""
        noise = np.random.default_rng(0).standard_normal(4000)
        for engine in self.analyzer.engines:
            engine.analyze_channels(noise, sample_rate=16_000)

    def _work(self, paths: Sequence[str]) -> tuple[str, list[str]]:
        rows, failures = [], []
        for path in paths:
            try:
                rows += self.analyzer.whole_file(path)
            except Error as error:
                failures.append(f"{path}: {error}")
        return self.row_format.lines(rows), failures
