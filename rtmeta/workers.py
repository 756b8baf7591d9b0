"""Spread work over the cores. Small files spend most of their time in Python, so threads would not do."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from rtmeta.core.errors import Error

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# A batch is worth a trip between processes, and little is lost if it is interrupted.
_SMALLEST_BATCH_BYTES, _LARGEST_BATCH_BYTES = 1 << 20, 8 << 20
_BYTES_PER_FILE = 32 << 10  # Opening a file takes about as long as hearing this much of it.
_MOST_JOBS = 61 if sys.platform == "win32" else sys.maxsize  # ProcessPoolExecutor refuses more.
_ORPHAN_CHECK_S = 0.1

_work: Callable[[Any], Any]
_between_tasks = threading.Lock()


@dataclass
class LoadsLazily:
    """A worker that is not forked loads its own models."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def batch_slices(sizes_bytes: Sequence[int], jobs: int) -> list[slice]:
    """Group files of these sizes into tasks. They shrink towards the end, so that the workers finish together.

    >>> [part.stop - part.start for part in batch_slices([480 << 10] * 24, jobs=2)]
    [6, 5, 4, 3, 2, 2, 2]
    """
    left, slices, start, filled = sum(sizes_bytes) + _BYTES_PER_FILE * len(sizes_bytes), [], 0, 0
    for stop, size in enumerate(sizes_bytes, 1):
        filled += size + _BYTES_PER_FILE
        if filled >= _LARGEST_BATCH_BYTES or filled == left or _SMALLEST_BATCH_BYTES <= filled >= left / (2 * jobs):
            slices.append(slice(start, stop))
            left, start, filled = left - filled, stop, 0
    return slices


@contextmanager
def results_in_order(
    work: Callable[[_Task], _Result], tasks: Sequence[_Task], jobs: int
) -> Iterator[Iterator[_Result]]:
    """On Linux the workers are forked, and inherit the loaded libraries, models and compiled code."""
    jobs = min(jobs, len(tasks), _MOST_JOBS)
    if jobs < 2 or multiprocessing.current_process().daemon:  # A daemon, as in another pool, may have no children.
        yield map(work, tasks)
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    abandoned, abandon = context.Pipe(duplex=False)
    with abandoned, abandon, ProcessPoolExecutor(jobs, context, _start_worker, (work, abandoned)) as pool:
        try:
            futures = [pool.submit(_do, task) for task in tasks][::-1]
            yield (futures.pop().result() for _ in tasks)
        except BrokenExecutor as error:
            raise Error("a worker was killed, perhaps for lack of memory: try --jobs 1") from error
        except BaseException:
            abandon.send(None)
            pool.shutdown(cancel_futures=True)
            raise


def _start_worker(work: Callable[[Any], Any], abandoned: Connection) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork inherits the handler of the program that called us.
    _between_tasks.acquire()
    threading.Thread(target=_end_when_unwanted, args=(abandoned,), daemon=True).start()


def _end_when_unwanted(abandoned: Connection) -> None:
    """Only in the midst of a task: if a worker dies while sending a result, the pool waits for the rest for ever."""
    if parent := multiprocessing.parent_process():
        wait([abandoned, parent.sentinel])
        while parent.is_alive() and not _between_tasks.acquire(timeout=_ORPHAN_CHECK_S):
            pass
        os._exit(1)


def _do(task: Any) -> Any:
    _between_tasks.release()
    try:
        return _work(task)
    finally:
        _between_tasks.acquire()
