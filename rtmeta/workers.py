"""Spread work over the cores. Small files spend most of their time in Python, so threads would not do."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from rtmeta.core.errors import Error

# A batch is worth a trip between processes, and little is lost if it is interrupted.
_SMALLEST_BATCH_BYTES, _LARGEST_BATCH_BYTES = 1 << 20, 8 << 20
_BYTES_PER_FILE = 32 << 10  # Opening a file takes about as long as hearing this much of it.


@dataclass
class LoadsLazily:
    """A worker that is not forked loads its own models."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def usable_cores() -> int:
    return os.process_cpu_count() or 1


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
def results_in_order[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[Iterator[Result]]:
    """On Linux the workers are forked, and inherit the loaded libraries, models and compiled code.

    Each has a pipe of its own, which ends if it dies. The standard library's pools share one, and wait for ever for the
    rest of a result whose sender was killed.
    """
    jobs = min(jobs, len(tasks))
    if jobs < 2 or multiprocessing.current_process().daemon:  # A daemon, as in another pool, may have no children.
        yield map(work, tasks)
        return
    waiting: SimpleQueue[tuple[Task, Future[Result]] | None] = SimpleQueue()
    futures = [Future[Result]() for _ in tasks]
    for item in (*zip(tasks, futures, strict=True), *[None] * jobs):
        waiting.put(item)
    futures.reverse()
    with ExitStack() as threads, ExitStack() as workers:
        pipes = [threads.enter_context(_start_worker(work, workers)) for _ in range(jobs)]  # All fork before a thread.
        for pipe in pipes:
            (thread := threading.Thread(target=_keep_busy, args=(pipe, waiting), daemon=True)).start()
            threads.callback(thread.join)
        yield (futures.pop().result() for _ in tasks)


def _start_worker(work: Callable[[Any], Any], cleanup: ExitStack) -> Connection:
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with theirs:
        (worker := context.Process(target=_serve, args=(work, theirs))).start()
    cleanup.callback(worker.join)
    cleanup.callback(worker.kill)
    return ours


def _keep_busy(pipe: Connection, waiting: SimpleQueue[tuple[Any, Future[Any]] | None]) -> None:
    for task, future in iter(waiting.get, None):
        try:
            pipe.send(task)
            result, error = pipe.recv()
        except EOFError, OSError:
            future.set_exception(Error("a worker was killed, perhaps for lack of memory: try --jobs 1"))
            return
        except Exception as unpicklable:
            result, error = None, unpicklable
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


def _serve(work: Callable[[Any], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork inherits the handler of the program that called us.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            task = pipe.recv()
            try:
                pipe.send((work(task), None))
            except Exception as error:
                error.add_note(traceback.format_exc())
                pipe.send((None, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
