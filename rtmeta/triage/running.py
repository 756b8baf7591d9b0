"""Run a job over many files: from the cache where it can be, else on the cores or on a cluster."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rtmeta.audio.files import open_audio
from rtmeta.audio.recording import from_array
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, ModelError, OptionError
from rtmeta.core.pcm import bytes_per_sample
from rtmeta.core.resample import RATE_HZ, checked_rate
from rtmeta.overwriting import Place
from rtmeta.triage.archive import File
from rtmeta.triage.cache import Cache, open_cache
from rtmeta.triage.jobs import Job
from rtmeta.triage.remote import Opener
from rtmeta.workers import batch_slices, results_in_order, usable_cores

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
Batch = list[tuple[int, Floats]]
"""Files' numbers, each with its job's rows."""

_BATCH_ROWS = 512
_TYPICAL_CLUSTER_THREADS = 16


@dataclass(frozen=True, kw_only=True)
class Run:
    """How the work is done. None of it changes the results, except for the format of audio with no header."""

    cache: Place | None = None
    """A file that lets a run resume, and later searches skip the measuring."""
    keep_cache: bool = True
    """False for a cache that is only there to resume from, which the caller discards when its results are safe."""
    jobs: int | None = 1
    """Processes to use; None means one per core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, to use in place of this machine's cores."""
    sample_rate: int | None = None
    encoding: str | None = None
    progress: Progress = lambda *_: nullcontext(lambda _: None)
    """Given a stage's name and its count of files, a context that yields a function to call with files done."""

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise OptionError(f"jobs must be 1 or more, not {self.jobs}")
        checked_rate(RATE_HZ if self.sample_rate is None else self.sample_rate)
        bytes_per_sample(self.encoding or "s16le")


class Cost(NamedTuple):
    stage: str
    files: int
    reused: int
    """Files whose results were in the cache."""
    cpu_s: float


@dataclass(frozen=True)
class _Work:
    job: Job
    key: str
    sample_rate: int | None
    encoding: str | None
    opener: Opener = field(default_factory=Opener)

    def _one(self, address: str) -> Floats | str:
        try:
            with (
                self.opener.reach(address) as source,
                open_audio(source, sample_rate=self.sample_rate, encoding=self.encoding) as recording,
            ):
                return self.job(recording)
        except (AudioError, OptionError) as error:
            return str(error)

    def __call__(self, addresses: list[str]) -> tuple[list[Floats | str], float]:
        if self.job.key != self.key:
            raise ModelError("a worker has other models than this machine: install the same rtmeta on both")
        started = time.thread_time()
        return [self._one(address) for address in addresses], time.thread_time() - started


def _load(job: Job) -> None:
    """Its models and compiled code: once, for all forked workers."""
    with suppress(AudioError):
        job(from_array(np.random.default_rng(0).normal(0, 0.1, RATE_HZ), RATE_HZ))


@dataclass
class Runner:
    run: Run
    files: Sequence[File]
    cache: Cache | None
    faults: dict[int, str]
    """Why a file could not be read, by its number. These are never cached: the next run tries again."""
    last_job: Job | None
    """Loaded while the workers do the first stage, which saves time and shows its faults early."""
    costs: list[Cost] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def stage(self, name: str, job: Job, numbers: Sequence[int]) -> Iterator[Batch]:
        """The results for these files, in no fixed order."""
        key = f"{job.key} {self.run.sample_rate} {self.run.encoding}"
        wanted, missing, recalled, size = [number for number in numbers if number not in self.faults], [], Batch(), 0
        for number in wanted:
            if self.cache is None or (rows := self.cache.recall(key, self.files[number])) is None:
                missing.append(number)
                continue
            recalled.append((number, rows))
            if (size := size + len(rows)) >= _BATCH_ROWS:
                yield recalled
                recalled, size = [], 0
        if recalled:
            yield recalled
        cpu_s = (yield from self._compute(name, job, key, missing)) if missing else 0.0
        self.costs.append(Cost(name, len(wanted), len(wanted) - len(missing), cpu_s))

    def _compute(self, name: str, job: Job, key: str, numbers: list[int]) -> Generator[Batch, None, float]:
        jobs, total_s = _TYPICAL_CLUSTER_THREADS if self.run.scheduler else self.run.jobs or usable_cores(), 0.0
        batches = [numbers[part] for part in batch_slices([self.files[n].size_bytes for n in numbers], jobs)]
        tasks = [[self.files[number].address for number in batch] for batch in batches]
        with self._spread(job, tasks, jobs) as results, self.run.progress(name, len(numbers)) as advance:
            if self.last_job and not self.run.scheduler:
                _load(self.last_job)
                self.last_job = None
            for batch, (outcomes, cpu_s) in zip(batches, results, strict=True):
                pairs = list(zip(batch, outcomes, strict=True))
                self.faults |= {number: fault for number, fault in pairs if isinstance(fault, str)}
                done = [(number, rows) for number, rows in pairs if not isinstance(rows, str)]
                if self.cache is not None:
                    self.cache.remember(key, [(self.files[number], rows) for number, rows in done])
                total_s += cpu_s
                advance(len(batch))
                if done:
                    yield done
        return total_s

    def _spread(
        self, job: Job, tasks: list[list[str]], jobs: int
    ) -> AbstractContextManager[Iterator[tuple[list[Floats | str], float]]]:
        work = _Work(job, job.key, self.run.sample_rate, self.run.encoding)
        if self.run.scheduler:
            from rtmeta.triage.cluster import results_from_cluster

            return results_from_cluster(work, tasks, self.run.scheduler)
        _load(job)
        return results_in_order(work, tasks, jobs)


@contextmanager
def start(files: Sequence[File], run: Run, last_job: Job | None = None) -> Iterator[Runner]:
    with ExitStack() as cleanup:
        cleanup.enter_context(threadpool_limits(1))  # On matrices this small, BLAS's threads only spin.
        cache = None if run.cache is None else cleanup.enter_context(open_cache(run.cache, keep=run.keep_cache))
        faults = {number: file.fault for number, file in enumerate(files) if file.fault}
        runner = Runner(run, files, cache, faults, last_job)
        if cache and (outdated := cache.remove_outdated()):
            runner.notes.append(
                f"the cache is from an earlier release, so files are measured again: its {outdated:,} old voiceprints "
                "and measures were removed"
            )
        yield runner
